cmake_minimum_required(VERSION 3.28)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TILEWRIGHT_CPU "Build the CPU back end, which needs Halide" ON)
option(TILEWRIGHT_PYTHON "Build the Python modules" ON)
option(TILEWRIGHT_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_LINK_PATH_IN_RPATH "An installed copy looks for Halide where it is now" ON)
set(TILEWRIGHT_NOTICES "" CACHE PATH "A folder with the licences of bundled libraries, to install")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Most of the compiler runs for milliseconds, and -O1 builds far sooner. Folders whose speed matters
# ask for more.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ${TILEWRIGHT_LINK_PATH_IN_RPATH})

include(cmake/Dependencies.cmake)
include(cmake/Components.cmake)

foreach(folder dsl schedules autoscheduler runtime generators/cuda generators/cpu
               generators/host generators/emulator generators/library generators/driver
               generators/tuner generators/command python tests)
  add_subdirectory(${folder})
endforeach()

include(cmake/Package.cmake)
