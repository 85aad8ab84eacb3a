# Finds the third-party libraries that Tilewright is built with, and fetches any that are missing.
include(${CMAKE_CURRENT_LIST_DIR}/Fetch.cmake)

set(apt "apt install libfmt-dev nlohmann-json3-dev libcli11-dev libboost-context-dev libxxhash-dev")
tilewright_dependency(fmt https://github.com/fmtlib/fmt/archive/9.1.0.tar.gz
  5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2 "${apt}" 9)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  # From fmt 12 on, <fmt/core.h> declares fmt::format only with this definition.
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()
tilewright_dependency(nlohmann_json
  https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
  d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d "${apt}" 3.10)
tilewright_dependency(CLI11 https://github.com/CLIUtils/CLI11/archive/v2.4.2.tar.gz
  f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a "${apt}" 2.1)

option(Boost_USE_STATIC_LIBS "Link Boost.Context statically" ON)
set(BOOST_INCLUDE_LIBRARIES context)
tilewright_dependency(Boost
  https://github.com/boostorg/boost/releases/download/boost-1.86.0/boost-1.86.0-cmake.tar.xz
  2c5ec5edcdff47ff55e27ed9560b0a0b94b07bd07ed9928b476150e16b0efc57 "${apt}"
  1.70 CONFIG COMPONENTS context)

# xxHash is used as a header-only library, and has no CMake package to find.
find_path(xxHash_INCLUDE_DIR xxhash.h)
if(NOT xxHash_INCLUDE_DIR)
  tilewright_fetch(xxHash https://github.com/Cyan4973/xxHash/archive/v0.8.2.tar.gz
    baee0c6afd4f03165de7a4e67988d16f0f2b257b51d0e3cb91909302a26a79c4 "${apt}")
  FetchContent_GetProperties(xxHash SOURCE_DIR xxHash_INCLUDE_DIR)
endif()

if(TILEWRIGHT_TESTS)
  tilewright_dependency(GTest https://github.com/google/googletest/archive/v1.15.2.tar.gz
    7b42b4d6ed48810c5362c265a17faebe90dc2373c885e5216439d37927f02926
    "apt install libgtest-dev libgmock-dev" CONFIG)
  enable_testing()
endif()

if(TILEWRIGHT_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  tilewright_dependency(pybind11 https://github.com/pybind/pybind11/archive/v3.0.1.tar.gz
    741633da746b7c738bb71f1854f957b9da660bcd2dce68d71949037f0969d0ca
    "pip install pybind11" 3.0 CONFIG HINTS "${Python_SITELIB}/pybind11")
endif()
