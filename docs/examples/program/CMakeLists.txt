cmake_minimum_required(VERSION 3.20...4.0)
project(program LANGUAGES CXX)

find_package(paddle_lite_ops REQUIRED)
add_executable(program program.cc ../plugins/softplus_op.cc)
target_link_libraries(program PRIVATE paddle_lite_ops::paddle_lite_ops)

add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE paddle_lite_ops::paddle_lite_ops)
