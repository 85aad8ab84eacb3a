#include "schedules/analysis/buffers.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/prepared.h"

namespace tw::sched {
namespace {

constexpr std::int64_t kRowAlignmentBytes = 16;
constexpr std::int64_t kShortRowBytes = 64;

/// Whether `func` is an operand of a sum of products that reads it row by row, without wrapping
/// from one row into the next. A matmul reads each row many times, which is over twice as fast when
/// the rows start on cache lines.
bool is_factor(const ir::Program& program, const ir::Definition& func) {
  const auto wraps = [](const ir::Term& term) {
    return std::ranges::count(term.factors, ir::Atom::Kind::mod, &ir::Atom::kind) != 0;
  };
  const auto stays_in_its_row = [&](const ir::Expr& read) {
    const ir::Index& along_row = ir::as<ir::Read>(read)->indices[func.storage_order.back()];
    return std::ranges::none_of(along_row.terms(), wraps);
  };
  return std::ranges::any_of(program.definitions, [&](const ir::Definition& reader) {
    return ir::reduces_axes(reader) && ir::as(reader.values.front(), ir::Op::mul) != nullptr &&
           std::ranges::any_of(ir::reads_of(reader.values.front(), func.name), stays_in_its_row);
  });
}

/// Whether `func` is one of the two buffers of a multi-launch scan's state. They are swapped after
/// each step, so they must have the same layout.
bool is_traded(const ir::Program& program, const ir::Definition& func) {
  return !func.carries.empty() ||
         std::ranges::count(program.definitions, func.name, &ir::Definition::carries) != 0;
}

/// Returns the padded length of the Func's rows, in elements. A row whose length is known only at
/// run time is padded unless it can never exceed kShortRowBytes.
ir::Index padded_row(const ir::Program& program, const ir::Definition& func, Type type) {
  ir::Index length = ir::shape_of(program, func.name)[func.storage_order.back()];
  const std::int64_t bytes = ir::bytes_of(type);
  if (ir::range_of(length).max <= kShortRowBytes / bytes) return length;
  const std::int64_t known = length.constant().value_or(0) * bytes;
  const bool to_lines = known > kLongRowBytes && known % kLineBytes != 0 &&
                        is_factor(program, func) && !is_traded(program, func);
  const std::int64_t step = (to_lines ? kLineBytes : kRowAlignmentBytes) / bytes;
  return ir::ceil_div(length, step) * step;
}

Buffer laid_out(Buffer buffer, const std::vector<int>& storage_order,
                const std::optional<ir::Index>& row = {}) {
  ir::expect(storage_order.size() == buffer.shape.size(), "a storage order has every dimension");
  buffer.strides.resize(buffer.shape.size());
  buffer.elements = 1;
  buffer.is_padded = row && *row != buffer.shape[storage_order.back()];
  for (const int dimension : std::views::reverse(storage_order)) {
    buffer.strides[dimension] = buffer.elements;
    buffer.elements = buffer.elements *
                      (row && dimension == storage_order.back() ? *row : buffer.shape[dimension]);
  }
  return buffer;
}

}  // namespace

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
  const std::set<std::string> prepared = prepared_funcs(scheduled);
  for (const ir::Definition& definition : program.definitions) {
    const ir::Output* output = ir::find_output(program, definition.name);
    const FuncSchedule& func = scheduled.funcs.at(definition.name);
    if (func.placement != Placement::root && !func.is_stored_too) continue;
    if (output != nullptr && output->update) continue;
    if (scheduled.shards.contains(definition.name)) continue;
    if (!func.writes_into.empty()) continue;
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
