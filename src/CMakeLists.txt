# The folders are Kiln's layers, lowest first; scripts/check_layers.py holds them to that order.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  core/*.cpp ir/*.cpp codegen/*.cpp runtime/*.cpp backend/cpu/*.cpp
  lang/*.cpp kernels/*.cpp graph/*.cpp tensor/*.cpp nn/*.cpp)

add_library(kiln ${sources})
add_library(kiln::kiln ALIAS kiln)
set_target_properties(kiln PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(kiln PUBLIC cxx_std_20)
target_compile_options(kiln PRIVATE -fno-semantic-interposition -ffunction-sections)
# GCC clears a shape with `rep stos`, which takes longer than recording an operation.
target_compile_options(kiln PRIVATE $<$<CXX_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
target_include_directories(kiln
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kiln PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(kiln SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

# A back end needs only its headers to build: its libraries are opened at run time.
function(kiln_add_backend name headers what)
  if(headers)
    file(GLOB backend_sources CONFIGURE_DEPENDS backend/${name}/*.cpp)
    list(FILTER backend_sources EXCLUDE REGEX "left_out.cpp$")
    target_sources(kiln PRIVATE ${backend_sources})
    target_include_directories(kiln SYSTEM PRIVATE ${headers})
  else()
    message(STATUS "Kiln: building without the ${name} back end, which needs ${what}")
    target_sources(kiln PRIVATE backend/${name}/left_out.cpp)
  endif()
endfunction()

find_package(CUDAToolkit 12.3 QUIET)
if(CUDAToolkit_FOUND)
  set(KILN_CUDA_HEADERS ${CUDAToolkit_INCLUDE_DIRS} CACHE INTERNAL "")
else()
  unset(KILN_CUDA_HEADERS CACHE)
endif()
kiln_add_backend(cuda "${KILN_CUDA_HEADERS}" "the CUDA toolkit, 12.3 or later")

find_path(OPENCL_INCLUDE_DIR CL/cl.h)
kiln_add_backend(opencl "${OPENCL_INCLUDE_DIR}" "the OpenCL headers")
