find_package(GTest REQUIRED)
find_package(rapidcheck QUIET)

file(GLOB test_sources CONFIGURE_DEPENDS */*.cpp)
file(GLOB property_sources CONFIGURE_DEPENDS graph/program*.cpp)
list(REMOVE_ITEM test_sources ${property_sources})
add_executable(kiln-tests ${test_sources})
target_include_directories(kiln-tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
if(KILN_CUDA_HEADERS)
  set_source_files_properties(codegen/cuda_source_test.cpp tools/ptx_test.cpp PROPERTIES
    COMPILE_DEFINITIONS KILN_HAS_CUDA SKIP_PRECOMPILE_HEADERS ON)
endif()
target_include_directories(kiln-tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
if(OPENCL_INCLUDE_DIR)
  set_source_files_properties(runtime/opencl_interop_test.cpp PROPERTIES
    COMPILE_DEFINITIONS KILN_HAS_OPENCL)
  target_include_directories(kiln-tests SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
endif()
set_source_files_properties(runtime/headers_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(kiln-tests PRIVATE kiln::kiln fmt::fmt GTest::gtest Threads::Threads)
target_precompile_headers(kiln-tests PRIVATE <gtest/gtest.h> <random> <kiln/kiln.hpp>)

# Optimising the tests would take longer than running them; only the host reference has hot loops.
target_compile_options(kiln-tests PRIVATE -O0)
set_source_files_properties(support/array_layout.cpp support/array_maths.cpp support/checks.cpp
  tensor/matmul_accuracy_test.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

if(rapidcheck_FOUND)
  target_sources(kiln-tests PRIVATE ${property_sources})
  target_link_libraries(kiln-tests PRIVATE rapidcheck)
else()
  message(WARNING "RapidCheck is missing (librapidcheck-dev): the property tests are left out")
endif()

# Runs the suite on one device. Further arguments are environment variables.
function(kiln_add_device_test name device)
  add_test(NAME ${name} COMMAND kiln-tests --gtest_filter=-CudaSource.*)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "KILN_DEVICE=${device};${ARGN}" SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

# OpenCL compilers are slow, and compile on one core.
kiln_add_device_test(opencl-1-of-2 opencl:0 GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=0)
kiln_add_device_test(opencl-2-of-2 opencl:0 GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=1)
kiln_add_device_test(cuda cuda:0)
kiln_add_device_test(cpu cpu)
kiln_add_device_test(cpu-avx2 cpu GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F)

add_test(NAME cuda-source COMMAND kiln-tests --gtest_filter=CudaSource.*)
set_tests_properties(cuda-source PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")

# Callers' own CUDA code, which only nvcc compiles.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER AND KILN_CUDA_HEADERS)
  set(CMAKE_CUDA_ARCHITECTURES 80 90)
  enable_language(CUDA)
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake knows it from 3.25.2 on.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
  add_executable(kiln-cuda-tests ${cuda_sources}
    support/array_layout.cpp support/array_maths.cpp support/checks.cpp)
  # The project's warning options are the host compiler's.
  set_target_properties(kiln-cuda-tests PROPERTIES CUDA_RUNTIME_LIBRARY Static CUDA_STANDARD 20
    COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
  target_include_directories(kiln-cuda-tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(kiln-cuda-tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  target_link_libraries(kiln-cuda-tests PRIVATE kiln::kiln fmt::fmt GTest::gtest ${CMAKE_DL_LIBS})
  add_test(NAME cuda-interop COMMAND kiln-cuda-tests)
  set_tests_properties(cuda-interop PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
else()
  message(STATUS "Kiln: leaving out kiln-cuda-tests, which needs nvcc")
endif()

find_package(Python3 REQUIRED)
add_test(NAME package-and-docs COMMAND Python3::Interpreter
  ${CMAKE_CURRENT_SOURCE_DIR}/package/test_docs.py ${PROJECT_BINARY_DIR})
if(TARGET fashion-mnist)
  add_test(NAME demo COMMAND Python3::Interpreter
    ${CMAKE_CURRENT_SOURCE_DIR}/package/test_demo.py $<TARGET_FILE:fashion-mnist>)
endif()
