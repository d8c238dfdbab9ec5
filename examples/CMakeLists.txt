find_package(ZLIB REQUIRED)

add_executable(fashion-mnist fashion_mnist/train.cpp fashion_mnist/dataset.cpp)
target_link_libraries(fashion-mnist PRIVATE kiln::kiln fmt::fmt ZLIB::ZLIB)

# nvcc is called directly: enabling CMake's CUDA language would add seconds to every first
# configuration, and a toolkit that rejects the host's compiler would stop the other examples too.
if(KILN_CUDA_HEADERS)
  find_program(KILN_NVCC nvcc HINTS ${KILN_CUDA_HEADERS}/../bin)
  find_library(KILN_CUDART cudart_static HINTS ${KILN_CUDA_HEADERS}/.. PATH_SUFFIXES lib64 lib)
endif()
if(KILN_CUDA_HEADERS AND KILN_NVCC AND KILN_CUDART)
  add_custom_command(OUTPUT thrust.o
    COMMAND ${KILN_NVCC} -std=c++20 -O2 -Xcompiler=-fPIE,-Wall,-Wextra
      -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]
      -I${PROJECT_SOURCE_DIR}/include -MD -MF thrust.d
      -c ${CMAKE_CURRENT_SOURCE_DIR}/thrust/main.cu -o thrust.o
    DEPENDS thrust/main.cu
    DEPFILE thrust.d
    VERBATIM)
  add_executable(thrust-example thrust.o)
  set_target_properties(thrust-example PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(thrust-example PRIVATE kiln::kiln ${KILN_CUDART} rt)
  # Thrust is slow to compile, so a plain build leaves it until it is asked for.
  if(NOT KILN_BUILD_TESTS)
    set_target_properties(thrust-example PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endif()

# Not find_package(Torch), which wants a CUDA toolkit that matches the package.
set(KILN_TORCH_DIR "" CACHE PATH "The folder of the torch Python package, for libtorch-example")
if(KILN_TORCH_DIR)
  if(NOT EXISTS ${KILN_TORCH_DIR}/lib/libtorch_cpu.so)
    message(FATAL_ERROR "KILN_TORCH_DIR: ${KILN_TORCH_DIR} has no lib/libtorch_cpu.so; "
      "name the folder of the torch package, such as .../site-packages/torch")
  endif()
  add_executable(libtorch-example libtorch/main.cpp)
  target_include_directories(libtorch-example SYSTEM PRIVATE ${KILN_TORCH_DIR}/include)
  target_link_directories(libtorch-example PRIVATE ${KILN_TORCH_DIR}/lib)
  target_link_options(libtorch-example PRIVATE LINKER:--allow-shlib-undefined)
  target_link_libraries(libtorch-example PRIVATE kiln::kiln torch_cpu c10)
  if(EXISTS ${KILN_TORCH_DIR}/lib/libtorch_cuda.so)
    # Nothing names its symbols: it registers its kernels as it loads.
    target_link_libraries(libtorch-example PRIVATE -Wl,--no-as-needed torch_cuda)
  endif()
endif()
