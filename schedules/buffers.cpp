#include "schedules/buffers.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "schedules/leaves.h"
#include "schedules/prepared.h"

namespace tw::sched {
namespace {

using Names = std::set<std::string>;

constexpr std::int64_t kRowAlignmentBytes = 16;
constexpr std::int64_t kShortRowBytes = 64;
constexpr std::int64_t kLineBytes = 128;
constexpr std::int64_t kLongRowBytes = 256;

/// Whether a sum of products reads `func` row by row, rather than on from one row into the next.
/// It reads each row many times, which is over twice as fast from whole lines of the cache.
bool is_factor(const ir::Program& program, const ir::Definition& func) {
  const auto wraps = [](const ir::Term& term) {
    return std::ranges::count(term.factors, ir::Atom::Kind::mod, &ir::Atom::kind) != 0;
  };
  bool found = false;
  for (const ir::Definition& reader : program.definitions) {
    if (!reader.reduction || ir::as(reader.values.front(), ir::Op::mul) == nullptr) continue;
    ir::visit(reader.values.front(), [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr || read->tensor != func.name) return;
      found =
          found || std::ranges::none_of(read->indices[func.storage_order.back()].terms(), wraps);
    });
  }
  return found;
}

/// A row whose length is not known is padded unless it is always short.
ir::Index padded_row(const ir::Program& program, const ir::Definition& func, Type type) {
  const ir::Index length = ir::shape_of(program, func.name)[func.storage_order.back()];
  const std::int64_t bytes = ir::bytes_of(type);
  if (ir::range_of(length).max <= kShortRowBytes / bytes) return length;
  const std::int64_t known = length.constant().value_or(0) * bytes;
  const bool to_lines =
      known > kLongRowBytes && known % kLineBytes != 0 && is_factor(program, func);
  const std::int64_t step = (to_lines ? kLineBytes : kRowAlignmentBytes) / bytes;
  return ir::ceil_div(length, step) * step;
}

Buffer laid_out(Buffer buffer, const std::vector<int>& storage_order,
                const std::optional<ir::Index>& row = {}) {
  ir::expect(storage_order.size() == buffer.shape.size(), "a storage order has every dimension");

  buffer.strides.resize(buffer.shape.size());
  buffer.elements = 1;
  for (const int dimension : std::views::reverse(storage_order)) {
    buffer.strides[dimension] = buffer.elements;
    buffer.elements = buffer.elements *
                      (row && dimension == storage_order.back() ? *row : buffer.shape[dimension]);
  }
  return buffer;
}

/// The weights that no call updates, and the dims that their shapes give.
Names known_between_calls(const ir::Program& program) {
  Names known;
  for (const ir::InputTensor& input : program.inputs) {
    if (!input.is_weight) continue;
    known.insert(input.name);
    for (const ir::Index& extent : input.shape) {
      if (const auto dim = extent.symbol()) known.insert(dim->name());
    }
  }
  for (const ir::Output& output : program.outputs) {
    if (output.update) known.erase(output.update->input);
  }
  return known;
}

/// The tensors, scalars and dims that a Func needs.
Names needs_of(const ir::Definition& definition) {
  Names needs;
  const auto add_dims = [&](const std::vector<ir::Symbol>& symbols) {
    for (const ir::Symbol& symbol : symbols) {
      if (!symbol.is_axis()) needs.insert(symbol.name());
    }
  };
  for (const ir::Symbol& axis : all_axes(definition)) add_dims(ir::symbols_of(axis.extent()));
  for (const ir::Expr& value : definition.values) {
    add_dims(ir::symbols_of(value));
    ir::visit(value, [&](const ir::Expr& node) {
      if (const auto* read = ir::as<ir::Read>(node)) needs.insert(read->tensor);
      if (const auto* scalar = ir::as<ir::Variable>(node)) needs.insert(scalar->name);
    });
  }
  return needs;
}

}  // namespace

Names prepared_funcs(const Scheduled& scheduled) {
  const ir::Program& program = scheduled.program;
  Names known = known_between_calls(program);
  if (known.empty()) return {};
  std::map<std::string, std::vector<std::string>> dependents;
  for (const ir::Definition& definition : program.definitions) {
    const FuncSchedule& func = scheduled.funcs.at(definition.name);
    // A repeat runs in each call, and overwrites its initial values.
    const bool repeats = !func.repeated_with.empty() ||
                         (!definition.carries.empty() && func.placement == Placement::root);
    if (ir::find_output(program, definition.name) == nullptr && !repeats)
      known.insert(definition.name);
    for (const std::string& need : needs_of(definition))
      dependents[need].push_back(definition.name);
    if (!definition.carries.empty()) dependents[definition.name].push_back(definition.carries);
    if (func.with) {  // Funcs that share loops run in the same phase.
      dependents[definition.name].push_back(func.with->func);
      dependents[func.with->func].push_back(definition.name);
    }
  }
  std::vector<std::string> from_calls;
  for (const auto& entry : dependents) {
    if (!known.contains(entry.first)) from_calls.push_back(entry.first);
  }
  while (!from_calls.empty()) {
    const std::string name = from_calls.back();
    from_calls.pop_back();
    for (const std::string& dependent : dependents[name]) {
      if (known.erase(dependent) != 0) from_calls.push_back(dependent);
    }
  }
  return known;
}

bool has_padded_rows(const ir::Program& program, const ir::Definition& func) {
  if (func.axes.size() < 2) return false;
  const ir::Index row = ir::shape_of(program, func.name)[func.storage_order.back()];
  return padded_row(program, func, func.values.front()->type) != row;
}

std::string buffer_name(const std::string& tensor, int component) {
  return component == 0 ? tensor : tensor + "." + std::to_string(component);
}

std::vector<Buffer> buffers_of(const Scheduled& scheduled) {
  using Role = Buffer::Role;
  const ir::Program& program = scheduled.program;
  std::vector<Buffer> buffers;
  buffers.reserve(program.inputs.size());
  for (const ir::InputTensor& input : program.inputs) {
    const Role role = input.is_weight ? Role::weight : Role::input;
    buffers.push_back(laid_out({input.name, role, input.type, input.shape}, input.storage_order));
  }
  const Names prepared = prepared_funcs(scheduled);
  for (const ir::Definition& definition : program.definitions) {
    const ir::Output* output = ir::find_output(program, definition.name);
    if (scheduled.funcs.at(definition.name).placement != Placement::root) continue;
    if (output != nullptr && output->update) continue;
    Role role = prepared.contains(definition.name) ? Role::prepared : Role::workspace;
    if (output != nullptr) role = Role::output;
    for (int component = 0; const ir::Expr& value : definition.values) {
      std::optional<ir::Index> row;
      if (output == nullptr && definition.storage_order.size() > 1)
        row = padded_row(program, definition, value->type);
      buffers.push_back(laid_out({buffer_name(definition.name, component++), role, value->type,
                                  ir::shape_of(program, definition.name)},
                                 definition.storage_order, row));
    }
  }
  return buffers;
}

}  // namespace tw::sched
