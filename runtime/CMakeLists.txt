find_package(Threads REQUIRED)
tilewright_component(runtime Threads::Threads ${CMAKE_DL_LIBS})
