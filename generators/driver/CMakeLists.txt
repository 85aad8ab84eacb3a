tilewright_component(driver tilewright_library tilewright_autoscheduler tilewright_emulator)
target_link_libraries(tilewright_driver PRIVATE CLI11::CLI11)
set_property(SOURCE command_line.cpp PROPERTY COMPILE_DEFINITIONS
             TILEWRIGHT_VERSION="${PROJECT_VERSION}")
