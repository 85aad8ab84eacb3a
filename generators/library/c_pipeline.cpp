#include "generators/library/c_pipeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/text.h"
#include "generators/library/derivatives.h"

namespace tw::library {
namespace {

// The names that a parameter may not have: keywords of C and C++, common macros, and names that the
// generated functions use.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl "
    "complex concept const consteval constexpr constinit continue decltype default delete do "
    "double else enum errno explicit export extern false float for friend goto I if inline int "
    "linux long mutable namespace new noexcept not not_eq NULL nullptr operator or or_eq private "
    "protected public register requires restrict return short signed sizeof static static_assert "
    "thread_local stderr stdin "
    "stdout struct switch template this throw true try typedef typeid typename typeof union unix "
    "unsigned using virtual void volatile while xor xor_eq "
    "device gradients library options saved saved_bytes scalars shapes stream tensors "
    "workspace_bytes ";

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// Whether `name` looks like a type, a macro or a function that a header may have declared.
bool may_be_declared(std::string_view name) {
  const bool is_in_capitals =
      name.size() > 2 && std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return is_in_capitals || name.ends_with("_t") || name.ends_with("_library") ||
         name.starts_with("tw_") || name.starts_with("DL");
}

// Describes a tensor's storage order for the header. The result is empty for a row-major tensor.
std::string layout_note(const runtime::Tensor& tensor) {
  if (std::ranges::is_sorted(tensor.storage_order)) return "";
  std::vector<std::string> axes;
  for (const std::uint32_t axis : tensor.storage_order) axes.push_back(std::to_string(axis));
  return fmt::format(", stored with its axes in the order {}", ir::join(axes));
}

// Whether P_set_weights takes the tensor. A weight with no key is a constant.
bool is_settable(const runtime::Tensor& tensor) {
  return tensor.role == runtime::Tensor::Role::weight && !tensor.keys.empty();
}

}  // namespace

PipelineApi::PipelineApi(const runtime::Plan& plan, std::size_t position)
    : plan_(plan),
      position_(position),
      signature_(plan.pipelines[position].signature),
      pass_of_(derivative_with(plan, plan.pipelines[position].name)),
      name_(pass_of_ == nullptr ? plan.pipelines[position].name : pass_of_->name),
      prefix_(name_ == plan.name ? plan.name : plan.name + "_" + name_),
      handle_(plan.name + "_library* library") {
  for (const runtime::Tensor& tensor : signature_.tensors) {
    tensors_.push_back(fresh_name(tensor.name));
  }
  for (const runtime::Scalar& scalar : signature_.scalars) {
    scalars_.push_back(fresh_name(scalar.name));
  }
  for (const std::string& tensor : tensors_) shapes_.push_back(fresh_name(tensor + "_shape"));
}

void PipelineApi::add_calls(std::vector<CFunction>& functions) const {
  functions.push_back(run(true));
  functions.push_back(query(true));
  if (std::ranges::any_of(signature_.tensors, runtime::is_state)) {
    functions.push_back(run(false));
    functions.push_back(query(false));
  }
}

std::string PipelineApi::fresh_name(std::string name) {
  std::ranges::replace_if(name, std::not_fn(is_word_character), '_');
  if (!is_identifier(name) || name.starts_with('_')) name.insert(0, "t");
  if (may_be_declared(name)) name += '_';
  while (kReserved.find(" " + name + " ") != std::string_view::npos || taken_.contains(name)) {
    name += '_';
  }
  return *taken_.insert(name).first;
}

bool PipelineApi::is_input(std::size_t i, bool with_state) const {
  if (runtime::is_state(signature_.tensors[i])) return with_state;
  return role(i) == Role::input || role(i) == Role::updated;
}

bool PipelineApi::gives_a_dim(std::size_t i) const {
  return std::ranges::any_of(signature_.dims, [&](const runtime::Dim& dim) {
    return dim.source && dim.source->tensor == i;
  });
}

bool PipelineApi::is_output(std::size_t i) const {
  return role(i) == Role::output &&
         (pass_of_ == nullptr ||
          std::ranges::count(pass_of_->saved, signature_.tensors[i].name) == 0);
}

void PipelineApi::take(CFunction& function, Words& list,
                       const std::function<bool(std::size_t)>& chosen) const {
  list.resize(tensors_.size(), "NULL");
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (!chosen(i)) continue;
    function.parameters.push_back("const DLTensor* " + tensors_[i]);
    list[i] = tensors_[i];
  }
}

std::string PipelineApi::take_call(CFunction& function, bool with_state) const {
  Words tensors;
  take(function, tensors, [&](auto i) { return is_input(i, with_state); });
  Words values;
  for (std::size_t i = 0; i < scalars_.size(); ++i) {
    const runtime::Type type = signature_.scalars[i].type;
    function.parameters.push_back(
        fmt::format("{} {}", runtime::facts_of(type).scalar_in_c, scalars_[i]));
    values.push_back(runtime::is_float(type) ? fmt::format("{{{}, 0}}", scalars_[i])
                                             : fmt::format("{{0, {}}}", scalars_[i]));
  }
  take(function, tensors, [&](auto i) { return is_output(i); });
  return fmt::format("const DLTensor* tensors[] = {{{}}};\n  const tw_scalar scalars[] = {{{}}};\n",
                     ir::join(tensors), values.empty() ? "{0, 0}" : ir::join(values));
}

std::string PipelineApi::take_query(CFunction& function, bool with_state) const {
  Words tensors;
  take(function, tensors,
       [&](auto i) { return is_output(i) ? gives_a_dim(i) : is_input(i, with_state); });
  Words shapes(tensors_.size(), "NULL");
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const std::size_t rank = signature_.tensors[i].shape.size();
    if (!is_output(i) || gives_a_dim(i) || rank == 0) continue;
    function.parameters.push_back(fmt::format("int64_t {}[{}]", shapes_[i], rank));
    shapes[i] = shapes_[i];
  }
  return fmt::format("const DLTensor* tensors[] = {{{}}};\n  int64_t* shapes[] = {{{}}};\n",
                     ir::join(tensors), ir::join(shapes));
}

std::string PipelineApi::line_for(const runtime::Tensor& tensor, const std::string& name) {
  return fmt::format("\n     {:8} {}: {}[{}]{}",
                     runtime::is_state(tensor) ? "state" : runtime::name_of(tensor.role), name,
                     runtime::name_of(tensor.type), ir::join(tensor.shape_text),
                     layout_note(tensor));
}

std::string PipelineApi::summary() const {
  std::string text;
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (role(i) != Role::output || is_output(i))
      text += line_for(signature_.tensors[i], tensors_[i]);
  }
  for (const runtime::Dim& dim : signature_.dims) {
    text += fmt::format("\n     {:8} {}: {}..{}", "dim", dim.name, dim.min, dim.max);
    if (dim.multiple_of > 1) text += fmt::format(", a multiple of {}", dim.multiple_of);
  }
  return text;
}

CFunction PipelineApi::run(bool with_state) const {
  CFunction function{.comment = fmt::format("Runs {}.{}", name_, summary()),
                     .name = prefix_ + "_run",
                     .parameters = {handle_}};
  if (!with_state) {
    function.comment =
        fmt::format("Like {}, but uses the state that the handle holds.", function.name);
    function.name = prefix_ + "_step";
  }
  function.body = take_call(function, with_state);
  function.parameters.emplace_back("const tw_options* options");
  function.body +=
      fmt::format("  return tw_run(library, {}, tensors, scalars, options);", position_);
  return function;
}

CFunction PipelineApi::query(bool with_state) const {
  CFunction function{
      .comment =
          "Gives the shapes of the outputs and the size of the workspace, each unless its "
          "pointer is NULL.\n   Reads only the types, shapes and devices of the tensors.",
      .name = prefix_ + "_query",
      .parameters = {handle_}};
  if (!with_state) {
    function.comment =
        fmt::format("Like {}, but for the arguments of {}_step.", function.name, prefix_);
    function.name += "_step";
  }
  function.body = take_query(function, with_state);
  function.parameters.emplace_back("size_t* workspace_bytes");
  function.body +=
      fmt::format("  return tw_query(library, {}, tensors, shapes, workspace_bytes);", position_);
  return function;
}

void PipelineApi::add_set_weights(std::vector<CFunction>& functions) const {
  if (std::ranges::none_of(signature_.tensors, is_settable)) return;
  CFunction function{.comment =
                         "Copies the weights, which lie on `device` or on the host, into the "
                         "handle, and returns "
                         "when\n   they are ready for calls on `device`.",
                     .name = prefix_ + "_set_weights",
                     .parameters = {handle_}};
  Words tensors;
  take(function, tensors, [&](auto i) { return is_settable(signature_.tensors[i]); });
  function.parameters.insert(function.parameters.end(), {"DLDevice device", "void* stream"});
  function.body = fmt::format(
      "const DLTensor* tensors[] = {{{}}};\n"
      "  return tw_set_weights(library, {}, tensors, device, stream);",
      ir::join(tensors), position_);
  functions.push_back(std::move(function));
}

bool is_identifier(std::string_view name) {
  return !name.empty() && (name[0] < '0' || name[0] > '9') &&
         std::ranges::all_of(name, is_word_character);
}

}  // namespace tw::library
