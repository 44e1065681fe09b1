# The test builds the op itself. To make a library for plo.load_op_library instead:
#   cmake -B build -Dpaddle_lite_ops_DIR="$(plo info --path cmake)" && cmake --build build

cmake_minimum_required(VERSION 3.20...4.0)
project(op_library LANGUAGES CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(paddle_lite_ops REQUIRED)

include(CheckLanguage)
check_language(CUDA)
if(paddle_lite_ops_WITH_CUDA AND CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()

plo_add_op_library(my_op_ops my_op.cc)
