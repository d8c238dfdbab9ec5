cmake_minimum_required(VERSION 3.25)
project(kiln VERSION 0.1.0 LANGUAGES CXX)

option(KILN_BUILD_TESTS "Build the tests" OFF)
option(KILN_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(KILN_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)

# The hot loops are generated at run time; -O3 would only add size and GCC's false warnings.
add_compile_options($<$<CONFIG:Release>:-O2>)

include(GNUInstallDirs)
find_package(fmt 9 REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(src)
add_subdirectory(tools)
if(KILN_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(KILN_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

include(cmake/Package.cmake)
