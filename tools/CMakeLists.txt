find_package(CLI11 REQUIRED)

add_executable(kiln-tool kiln.cpp)
set_target_properties(kiln-tool PROPERTIES OUTPUT_NAME kiln)
target_link_libraries(kiln-tool PRIVATE kiln::kiln CLI11::CLI11 fmt::fmt)
target_include_directories(kiln-tool PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(kiln-tool PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# CLI11 takes twice as long to compile with optimisation, and nothing here is hot.
target_compile_options(kiln-tool PRIVATE -O0)
