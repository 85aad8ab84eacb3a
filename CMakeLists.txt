cmake_minimum_required(VERSION 3.28)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TILEWRIGHT_CPU "Build the CPU back end, which needs Halide" ON)
option(TILEWRIGHT_PYTHON "Build the Python modules" ON)
option(TILEWRIGHT_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/Components.cmake)

foreach(folder dsl schedules autoscheduler runtime generators/cuda generators/cpu
               generators/emulator generators/library generators/driver python tests)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
