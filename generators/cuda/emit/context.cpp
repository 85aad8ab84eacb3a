#include "generators/cuda/emit/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "schedules/tile/ir/walk.h"

namespace tw::cuda {

Parameters::Parameter& Parameters::add(const std::string& name, const std::string& type,
                                       const Argument& argument) {
  const std::string& id = ids_.of(name);
  const auto found = std::ranges::find(all_, id, &Parameter::id);
  return found != all_.end() ? *found : all_.emplace_back(id, type + " " + id, argument);
}

std::string Parameters::pointer(const std::string& buffer) {
  if (const auto found = std::ranges::find(all_, ids_.of(buffer), &Parameter::id);
      found != all_.end()) {
    return found->id;
  }
  const bool written = tile::effects_of(kernel_.body).writes.contains(buffer);
  const std::string type = storage_name(kernel_.buffers.at(buffer).type);
  return add(buffer, (written ? "" : "const ") + type + "*", PointerArgument{buffer}).id;
}

std::string Parameters::size(const ir::Symbol& dim) {
  return add(dim.name(), value_name(index_type(dim)), SizeArgument{dim, index_type(dim)}).id;
}

std::string Parameters::scalar(const std::string& name, Type type) {
  return add(name, value_name(type), ScalarArgument{name, type}).id;
}

std::string Parameters::tensor_map(const std::string& key, const tile::TensorMapArgument& map) {
  return add("$" + key + "_map", "const __grid_constant__ TensorMap", map).id;
}

std::pair<std::string, int> Parameters::error_flag(const std::string& message) {
  Parameter& flag = add("$error_flag", "int*", ErrorFlagArgument{});
  std::vector<std::string>& failures = std::get<ErrorFlagArgument>(flag.argument).failures;
  auto found = std::ranges::find(failures, message);
  if (found == failures.end()) found = failures.insert(found, message);
  return {flag.id, static_cast<int>(found - failures.begin()) + 1};
}

Context::Context(const tile::Kernel& program)
    : kernel(program),
      shared(tile::allocate_shared_memory(program)),
      parameters(program, ids),
      precision(program) {
  // Name the buffers first, so that the user's names win any collision.
  for (const auto& [name, buffer] : kernel.buffers) (void)ids.of(name);
}

std::string storage_name(Type type) {
  switch (type) {
    case Type::f32: return "float";
    case Type::f64: return "double";
    case Type::i32: return "int";
    default: return std::string(ir::name_of(type));
  }
}

std::string value_name(Type type) { return storage_name(ir::arithmetic_type(type)); }

Type index_type(const ir::Index& index) {
  const ir::Range range = ir::range_of(index);
  const bool fits =
      range.min >= std::numeric_limits<int>::min() && range.max <= std::numeric_limits<int>::max();
  return fits ? Type::i32 : Type::i64;
}

}  // namespace tw::cuda
