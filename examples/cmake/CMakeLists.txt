cmake_minimum_required(VERSION 3.21)
project(server LANGUAGES C CXX)

set(KERNEL_TARGETS "cpu;sm_86;sm_90a" CACHE STRING "What the kernels are built for")

find_package(Tilewright REQUIRED)
tilewright_add_library(my_ops
  SOURCES my_ops.cpp
  TARGETS ${KERNEL_TARGETS}
  DIMS M=1..4096 N=4
  DTYPE f32
  PARAMS epsilon=1e-12
  GRADIENT
  SCHEDULE squared_relu.schedule
  RECORDS tuned.jsonl  # `cmake --build . --target my_ops_tune` writes it.
  BUDGET 2)

add_executable(server server.c)
target_link_libraries(server PRIVATE my_ops)
