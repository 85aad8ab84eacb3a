tilewright_component(dsl fmt::fmt nlohmann_json::nlohmann_json)
