find_package(ZLIB REQUIRED)

add_executable(fashion-mnist fashion_mnist/train.cpp fashion_mnist/dataset.cpp)
target_link_libraries(fashion-mnist PRIVATE kiln::kiln fmt::fmt ZLIB::ZLIB)
