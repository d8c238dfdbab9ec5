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
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
target_include_directories(kiln SYSTEM PRIVATE
  ${XXHASH_INCLUDE_DIR} ${DLPACK_INCLUDE_DIR} ${JSON_INCLUDE_DIR})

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

# Not FindCUDAToolkit: Debian 12's fails on toolkits from 12 on, over a library that Kiln never links.
find_path(CUDA_INCLUDE_DIR nvrtc.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME PATHS /usr/local/cuda /opt/cuda
  PATH_SUFFIXES include)
unset(KILN_CUDA_HEADERS CACHE)
if(EXISTS ${CUDA_INCLUDE_DIR}/cuda.h AND EXISTS ${CUDA_INCLUDE_DIR}/cublasLt.h)
  file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
  if(cuda_version MATCHES "[0-9]+" AND CMAKE_MATCH_0 GREATER_EQUAL 12030)
    set(KILN_CUDA_HEADERS ${CUDA_INCLUDE_DIR} CACHE INTERNAL "")
  endif()
endif()
kiln_add_backend(cuda "${KILN_CUDA_HEADERS}" "the CUDA toolkit, 12.3 or later")

find_path(OPENCL_INCLUDE_DIR CL/cl.h)
kiln_add_backend(opencl "${OPENCL_INCLUDE_DIR}" "the OpenCL headers")
