add_library(tilewright_cpu STATIC unavailable.cpp)
target_compile_options(tilewright_cpu PRIVATE ${TILEWRIGHT_WARNINGS})
target_link_libraries(tilewright_cpu PUBLIC tilewright_schedules)
