#include "generators/cuda/emit/elements.h"

#include <fmt/core.h>

#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::cuda {

using namespace tile;

void unrolled(Context& context, const std::string& name, int count,
              const std::function<void(const Index&)>& body) {
  if (count == 1) {
    context.out.braces("", [&] { body(0); });
    return;
  }
  const Symbol round = Symbol::axis("$" + name, count);
  context.out.line("#pragma unroll");
  context.out.braces(
      fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", context.ids.of(round.name()), count),
      [&] { body(round); });
}

void take_element(Context& context, const Domain& domain, const Index& number) {
  const Layout& layout = *domain.layout;
  context.coordinates.clear();
  context.in_registers.clear();
  for (int dim = 0; dim < std::ssize(domain.dims); ++dim) {
    const std::string& name = domain.dims[dim].name();
    context.in_registers[name] = coordinate(layout.offset, dim, number);
    context.coordinates[name] = context.in_registers[name] +
                                coordinate(layout.thread, dim, context.thread()) +
                                coordinate({layout.block}, dim, rank_symbol(context.kernel));
    const std::string& id = context.ids.of(name);
    context.out.definition(
        id, fmt::format("const int {} = {};", id, print(context, context.coordinates[name])));
  }
}

void for_each_vector(Context& context, const Domain& domain, int width,
                     const std::function<void(const Index&)>& body) {
  context.temporaries = 0;
  unrolled(context, "r", count(domain.layout->offset) / width, [&](const Index& round) {
    take_element(context, domain, round * width);
    body(round * width);
  });
}

std::string compute_packed(Context& context, const Domain& domain, const Expr& value, Type type,
                           const Index& first, int width) {
  if (const ir::Apply* bits = ir::as(value, ir::Op::bit_cast); bits && value->type == type) {
    const Expr& source = bits->args[0];
    return fmt::format("math::bit_cast_packed<{}>({})", storage_name(type),
                       compute_packed(context, domain, source, source->type, first, width));
  }
  const auto* read = ir::as<ir::Read>(value);
  const bool only_moves = read != nullptr && context.kernel.tiles.at(read->tensor).packed &&
                          context.kernel.tiles.at(read->tensor).type == type;
  // A 16-bit value that is only moved keeps its bits below, since pack() would widen and round it.
  if (width == 1 && (!only_moves || ir::arithmetic_type(type) == type)) {
    return fmt::format("pack<{}, 1>({{{}}})", storage_name(type),
                       print_unrounded(context, value, type));
  }
  const std::string& values = context.ids.of("$values");
  const ir::Substitution coordinates = context.coordinates;
  const ir::Substitution in_registers = context.in_registers;

  context.out.line(only_moves
                       ? fmt::format("Packed<{}, {}> {} = {{}};", storage_name(type), width, values)
                       : fmt::format("{} {}[{}];", value_name(type), values, width));
  unrolled(context, "v", width, [&](const Index& v) {
    take_element(context, domain, first + v);
    context.out.line(only_moves
                         ? fmt::format("move_element({}, {}, {}, {});", values, print(context, v),
                                       context.ids.of(read->tensor), print_register(context, *read))
                         : fmt::format("{}[{}] = {};", values, print(context, v),
                                       print_unrounded(context, value, type)));
  });
  context.coordinates = coordinates;
  context.in_registers = in_registers;
  return only_moves ? values : fmt::format("pack<{}>({})", storage_name(type), values);
}

void for_interior_and_edge(Context& context, const Access& access, const Domain& domain,
                           const std::function<void(const Access&)>& body) {
  const Interior interior = interior_of(context.kernel, access, domain.dims);
  if (interior.when.empty()) return body(access);
  context.out.braces(fmt::format("if ({})", print(context, interior.when)),
                     [&] { body(interior.access); });
  context.out.braces("else", [&] { body(access); });
}

Conditions within_tile(const Domain& domain) {
  Conditions inside;
  for (int dim = 0; dim < std::ssize(domain.dims); ++dim) {
    const Symbol& symbol = domain.dims[dim];
    if (coverage(*domain.layout, dim) > extent_of(symbol))
      inside.push_back({symbol, symbol.extent()});
  }
  return inside;
}

Conditions is_first_replica(const Context& context, const Layout& layout, bool in_cluster) {
  Conditions first;
  int below = 1;
  for (const Digit& digit : layout.thread) {
    if (digit.dim == kReplicated) first.push_back({context.thread() / below % digit.size, 1});
    below *= digit.size;
  }
  const tile::Kernel& kernel = context.kernel;
  if (in_cluster && kernel.cluster > 1 && !kernel.cluster_axis && layout.block.dim == kReplicated) {
    first.push_back({rank_symbol(kernel), 1});
  }
  return first;
}

std::string guarded(Context& context, const Conditions& when, const std::string& statement) {
  return when.empty() ? statement : fmt::format("if ({}) {}", print(context, when), statement);
}

Index slot_start(const Context& context, const std::string& name) {
  const Tile& tile = context.kernel.tiles.at(name);
  return tile.slots > 1 ? context.slots.at(name) * slot_bytes(tile) : 0;
}

std::string shared_address(Context& context, const std::string& name, const Index& offset,
                           bool swizzled) {
  const Tile& tile = context.kernel.tiles.at(name);
  const Index bytes = offset * ir::bytes_of(tile.type);
  const Index slot = slot_start(context, name);
  const int width = swizzled ? tile.layout->swizzle_bytes : 0;
  if (width == 0) return print_sum(context, context.ids.of(name), slot + bytes);
  // Multiples of the swizzle's period are added outside the XOR, where they can become the
  // immediate offset of an instruction.
  const int period = 8 * width;
  Index periods = bytes.offset() / period * period;
  for (const ir::Term& term : bytes.terms()) {
    if (term.coefficient % period == 0) periods = periods + index_of(term);
  }
  return fmt::format("{} + swizzle<{}>({})",
                     print_sum(context, context.ids.of(name), slot + periods), width,
                     print(context, bytes - periods));
}

std::string address_of(Context& context, const Access& access) {
  const Index offset = offset_of(context.kernel, access);
  if (context.kernel.buffers.contains(access.memory)) {
    const std::string pointer = context.parameters.pointer(access.memory);
    if (!is_global_without_multiply(context.kernel, access))
      return print_sum(context, pointer, offset);
    // What is known after unrolling is added to the pointer last, so that it becomes the
    // instruction's immediate offset, and all of a thread's accesses share one 64-bit address.
    Index shared;
    Index known = offset.offset();
    for (const ir::Term& term : offset.terms()) {
      const std::optional<Symbol> dim = index_of(ir::Term{1, term.factors}).symbol();
      if (!dim || !context.in_registers.contains(dim->name())) {
        shared = shared + index_of(term);
        continue;
      }
      const Index& own = context.in_registers.at(dim->name());
      shared = shared + (context.coordinates.at(dim->name()) - own) * term.coefficient;
      known = known + own * term.coefficient;
    }
    return print_sum(context, print_sum(context, pointer, shared), known);
  }
  return shared_address(
      context, access.memory,
      is_data_dependent(offset) ? offset : substitute(offset, context.coordinates));
}

}  // namespace tw::cuda
