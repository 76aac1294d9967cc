cmake_minimum_required(VERSION 3.16)
project(predict CXX)

find_package(OpenVINO REQUIRED COMPONENTS Runtime)
add_executable(predict predict.cpp)
target_compile_features(predict PRIVATE cxx_std_17)
target_link_libraries(predict PRIVATE openvino::runtime)
