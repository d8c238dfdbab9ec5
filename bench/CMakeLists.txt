find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# libtorch/main.cpp is left out: the harness builds it against the peers' own PyTorch.
add_executable(kiln-bench
  main.cpp
  workloads/expressions.cpp
  workloads/latency.cpp
  workloads/reference_training.cpp
  workloads/training.cpp)
target_include_directories(kiln-bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kiln-bench PRIVATE
  kiln::kiln CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json)
