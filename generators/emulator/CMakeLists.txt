include(${PROJECT_SOURCE_DIR}/cmake/EmbedText.cmake)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.70 CONFIG REQUIRED COMPONENTS context)

tilewright_component(emulator tilewright_runtime Boost::context tilewright_dsl)
tilewright_embed_text(tilewright_emulator host_headers.inc instructions.h host_cuda.h)
set_property(SOURCE compile.cpp PROPERTY COMPILE_DEFINITIONS
             TILEWRIGHT_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
# Tests spend their time in here, so it is optimised in every kind of build.
target_compile_options(tilewright_emulator PRIVATE -O2)
