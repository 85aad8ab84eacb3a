#include "generators/library/c_functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "dsl/error.h"
#include "generators/library/c_pipeline.h"
#include "generators/library/derivatives.h"
#include "runtime/weights/module.h"

namespace tw::library {
namespace {

// Adds PREFIX_load_weights and PREFIX_load_checkpoint.
void add_loading(std::vector<CFunction>& functions, const std::string& prefix,
                 const std::string& handle, const runtime::Module& module, std::size_t pipeline,
                 bool for_its_module) {
  const bool needs_own_file = std::ranges::any_of(
      module.held, [](const runtime::Held& held) { return !held.tensor->initial_key.empty(); });
  const char* warning = needs_own_file ? "\n   Load the library's own file first: only it has the "
                                         "model's large constants or initial state."
                                       : "";
  const auto body = [&](const char* strict) {
    return fmt::format("return tw_load_weights(library, {}, {:d}, path, {}, device, stream);",
                       pipeline, for_its_module, strict);
  };
  functions.push_back(
      {.comment = fmt::format("Copies a checkpoint's weights to `device`, and returns when they "
                              "are ready. `path` is a\n"
                              "   safetensors file such as {}.safetensors, an index of shards, or "
                              "a folder with either.{}",
                              module.name(), warning),
       .name = prefix + "_load_weights",
       .parameters = {handle, "const char* path", "DLDevice device", "void* stream"},
       .body = body("1")});
  functions.push_back(
      {.comment = "Like load_weights. With `strict` 0, the checkpoint may have keys that the model "
                  "lacks and\n"
                  "   tied weights that differ, and may omit weights that are set already.",
       .name = prefix + "_load_checkpoint",
       .parameters = {handle, "const char* path", "int strict", "DLDevice device", "void* stream"},
       .body = body("strict")});
}

// Adds the functions of a library that has state.
void add_state(std::vector<CFunction>& functions, const std::string& name,
               const std::string& handle) {
  functions.push_back({.comment = "Resets the handle's state on `device`, such as a KV cache, to "
                                  "its initial values, and waits.",
                       .name = name + "_reset_state",
                       .parameters = {handle, "DLDevice device", "void* stream"},
                       .body = "return tw_reset_state(library, device, stream);"});
  functions.push_back(
      {.comment =
           "Creates another handle, as for one more conversation. It shares the code and the "
           "weights of\n   `library`, and has state of its own, which starts at the initial "
           "values. Close each handle,\n   in any order.",
       .name = name + "_fork",
       .parameters = {handle, name + "_library** fork"},
       .body = "return tw_fork(library, (void**)fork);"});
  functions.push_back(
      {.comment = "Gives the handle's state on `device` the values that `source` has there, and "
                  "waits. The two\n   handles must share their weights.",
       .name = name + "_copy_state",
       .parameters = {handle, name + "_library* source", "DLDevice device", "void* stream"},
       .body = "return tw_copy_state(library, source, device, stream);"});
}

}  // namespace

std::vector<CFunction> functions_of(const runtime::Plan& plan) {
  const std::string& name = plan.name;
  const std::string handle = name + "_library* library";
  std::vector<CFunction> functions = {
      {.comment = "Creates a handle, which many threads may share. This needs no GPU.",
       .name = name + "_open",
       .parameters = {name + "_library** library"},
       .body = fmt::format("return tw_open(\"lib{}\", tw_plan, (size_t)(tw_plan_end - tw_plan), "
                           "tw_symbols, TW_SYMBOL_COUNT,\n                 (void**)library);",
                           name)},
      {.comment = "Frees the handle's code, weights and state. All its calls must have finished on "
                  "the GPU.\n"
                  "   NULL is allowed.",
       .result = "void",
       .name = name + "_close",
       .parameters = {handle},
       .body = "tw_close(library);"},
      {.comment = "Returns the message of the last call that failed on this thread.",
       .result = "const char*",
       .name = name + "_last_error",
       .parameters = {"void"},
       .body = "return tw_last_error();"},
      {.comment = "Waits for the stream. Returns TW_BAD_INDEX if a call with "
                  "TW_DEFER_INDEX_ERRORS, or in a\n"
                  "   captured graph, met an index out of range.",
       .name = name + "_check",
       .parameters = {handle, "DLDevice device", "void* stream"},
       .body = "return tw_check(library, device, stream);"}};
  std::vector<runtime::Module> modules = runtime::modules_of(plan);
  if (std::ranges::any_of(modules, &runtime::Module::has_state)) add_state(functions, name, handle);
  for (std::size_t i = 0; i < plan.pipelines.size(); ++i) {
    const runtime::Derivative* derivative = derivative_with(plan, plan.pipelines[i].name);
    if (derivative != nullptr && plan.pipelines[i].name == derivative->backward()) continue;
    PipelineApi api(plan, i);
    derivative == nullptr ? api.add_calls(functions) : api.add_passes(functions);
    // The passes share the weights of their pipeline, if the library has that too.
    if (derivative != nullptr && runtime::find_pipeline(plan, derivative->name)) continue;
    api.add_set_weights(functions);
    const runtime::Module& module = runtime::module_of(modules, i);
    if (module.takes_files()) add_loading(functions, api.prefix(), handle, module, i, false);
  }
  std::erase_if(modules, std::not_fn(&runtime::Module::takes_files));
  const bool is_prefix_taken =
      runtime::find_pipeline(plan, name) ||
      std::ranges::count(plan.derivatives, name, &runtime::Derivative::name) > 0;
  if (modules.size() == 1 && modules[0].pipelines.size() > 1 && !is_prefix_taken) {
    add_loading(functions, name, handle, modules[0], modules[0].pipelines.begin()->first, true);
  }
  std::set<std::string_view> names;
  for (const CFunction& function : functions) {
    if (names.insert(function.name).second) continue;
    throw BuildError(
        fmt::format("two pipelines would both have the C function {}. Rename one, or "
                    "the library.",
                    function.name));
  }
  return functions;
}

}  // namespace tw::library
