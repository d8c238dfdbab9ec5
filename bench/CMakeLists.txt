find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# libtorch/main.cpp is left out: the harness builds it against the peers' own PyTorch.
add_executable(kiln-bench
  main.cpp
  workloads/latency.cpp
  workloads/memory_bound.cpp
  workloads/products.cpp
  workloads/reference_training.cpp
  workloads/training.cpp)
target_include_directories(kiln-bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kiln-bench PRIVATE
  kiln::kiln CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json)
add_custom_target(bench-programs DEPENDS kiln-bench)

add_executable(kiln-kernel-bench
  kernels/main.cpp
  kernels/per_block.cpp
  kernels/per_element.cpp
  kernels/problem.cpp
  kernels/tiled.cpp)
# The peers open their libraries at run time with Kiln's own loaders, and so need only headers.
target_include_directories(kiln-kernel-bench PRIVATE
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(kiln-kernel-bench PRIVATE kiln::kiln CLI11::CLI11 fmt::fmt-header-only)
if(OPENCL_INCLUDE_DIR)
  target_sources(kiln-kernel-bench PRIVATE kernels/pocl_peer.cpp)
  target_include_directories(kiln-kernel-bench SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_compile_definitions(kiln-kernel-bench PRIVATE KILN_HAS_OPENCL)
endif()
if(KILN_CUDA_HEADERS)
  target_sources(kiln-kernel-bench PRIVATE kernels/cuda_peer.cpp)
  target_include_directories(kiln-kernel-bench SYSTEM PRIVATE ${KILN_CUDA_HEADERS})
  target_compile_definitions(kiln-kernel-bench PRIVATE KILN_HAS_CUDA)
endif()

# The static library comes first, so that the peer can move to a machine without CLBlast.
find_library(CLBLAST_LIBRARY NAMES libclblast.a clblast)
find_path(CLBLAST_INCLUDE_DIR clblast.h)
find_package(OpenCL QUIET)
if(CLBLAST_LIBRARY AND CLBLAST_INCLUDE_DIR AND OpenCL_FOUND)
  add_executable(clblast-peer clblast/main.cpp)
  target_compile_definitions(clblast-peer PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_include_directories(clblast-peer PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(clblast-peer SYSTEM PRIVATE ${CLBLAST_INCLUDE_DIR})
  target_compile_features(clblast-peer PRIVATE cxx_std_20)
  target_link_libraries(clblast-peer PRIVATE
    ${CLBLAST_LIBRARY} OpenCL::OpenCL nlohmann_json::nlohmann_json)
  add_dependencies(bench-programs clblast-peer)
endif()

# KILN_CUDA_HEADERS stands for a toolkit that is recent enough, whose nvcc need not be on the PATH.
if(KILN_CUDA_HEADERS)
  include(CheckLanguage)
  block()
    set(path $ENV{PATH})
    set(ENV{PATH} "${KILN_CUDA_HEADERS}/../bin:${path}")
    check_language(CUDA)
    set(ENV{PATH} "${path}")
  endblock()
endif()
if(KILN_CUDA_HEADERS AND CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  # CMake knows this flag only from 3.25.2 on, and Debian 12 has 3.25.1.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  add_executable(kiln-memory-bench memory/main.cu)
  # The options replace the project's: nvcc's generated code does not pass -Wpedantic.
  set_target_properties(kiln-memory-bench PROPERTIES
    COMPILE_OPTIONS "-Xcompiler=-Wall,-Wextra,-Wshadow"
    CUDA_ARCHITECTURES "80;90"
    CUDA_EXTENSIONS OFF
    CUDA_RUNTIME_LIBRARY Static
    CUDA_STANDARD 20)
  target_include_directories(kiln-memory-bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(kiln-memory-bench PRIVATE kiln::kiln)
endif()
