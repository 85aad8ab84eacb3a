tilewright_component(dsl fmt::fmt nlohmann_json::nlohmann_json)

# Nearly every test waits for the reference, so its inner loop is optimised in every build type.
set_source_files_properties(ir/arithmetic.cpp ir/number.cpp reference/interpreter.cpp
  reference/scan_interpreter.cpp reference/scatter_interpreter.cpp reference/tape.cpp
  PROPERTIES COMPILE_OPTIONS -O2)
