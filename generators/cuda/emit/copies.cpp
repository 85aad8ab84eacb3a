// Prints a Copy (plain loads, cp.async, TMA, or a read from another block) and a Prefetch.
#include <fmt/core.h>

#include <algorithm>

#include "generators/cuda/emit/blocks.h"
#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/runs.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::cuda {
namespace {

using namespace tile;

void copy_from_peer(Context& context, const Copy& copy) {
  const Type type = context.kernel.tiles.at(copy.to).type;
  for_each_vector(context, copy.domain, 1, [&](const Index& number) {
    context.out.line(
        guarded(context, within_tile(copy.domain),
                fmt::format("fill<1>({}, {}, load_shared_in_cta<{}>({}, {}));",
                            context.ids.of(copy.to), print(context, number), storage_name(type),
                            address_of(context, copy.from), print(context, *copy.rank))));
  });
}

/// The statement that loads `width` elements. `operands` is the text of the destination tile, the
/// position in that tile, and the source address.
std::string load(Context& context, const Copy& copy, int width, const Conditions& mask,
                 const std::string& operands) {
  const char* space = context.kernel.buffers.contains(copy.from.memory) ? "global" : "shared";
  return mask.empty() ? fmt::format("load_{}<{}>({});", space, width, operands)
                      : fmt::format("load_{}_if<{}>({}, {}, {});", space, width,
                                    print(context, mask), operands, print(context, copy.fill));
}

/// Gives each division, remainder, min or max in an index a variable, so that many loads share it.
class AtomNames {
 public:
  explicit AtomNames(Context& context) : context_(context) {}

  Index in(const Index& index) {
    Index named = index.offset();
    for (const ir::Term& term : index.terms()) {
      Index product = term.coefficient;
      for (const ir::Atom& atom : term.factors) product = product * name_of(ir::index_of(atom));
      named = named + product;
    }
    return named;
  }

 private:
  Index name_of(const Index& atom) {
    if (atom.symbol()) return atom;
    const auto known = std::ranges::find(names_, atom, &std::pair<Index, Symbol>::first);
    if (known != names_.end()) return known->second;
    const Symbol name = Symbol::size(fmt::format("$at{}", names_.size()), ir::range_of(atom));
    define(context_, name, print(context_, atom));
    return names_.emplace_back(atom, name).second;
  }

  Context& context_;
  std::vector<std::pair<Index, Symbol>> names_;
};

void load_runs(Context& context, const Copy& copy, Runs runs) {
  AtomNames names(context);
  for (Run& run : runs.runs) {
    run.offset = names.in(run.offset);
    for (ir::Less& test : run.mask) {
      const Index margin = names.in(test.right);
      const bool falls = !margin.terms().empty() && margin.terms().front().coefficient < 0;
      test = falls ? ir::Less{margin.offset() - margin, margin.offset() + 1} : ir::Less{-1, margin};
    }
  }
  const std::string& loaded = context.ids.of("$loaded");
  const std::string& places = context.ids.of("$places");
  context.out.line(fmt::format("Packed<{}, {}> {} = {{}};",
                               storage_name(context.kernel.tiles.at(copy.to).type), runs.elements,
                               loaded));
  const auto address = [&](const Index& offset) {
    if (context.kernel.tiles.contains(copy.from.memory))
      return shared_address(context, copy.from.memory, offset);
    const std::string pointer = context.parameters.pointer(copy.from.memory);
    return print_sum(context, print_sum(context, pointer, offset - offset.offset()),
                     offset.offset());
  };
  for (const Run& run : runs.runs) {
    context.out.line(load(context, copy, run.width, run.mask,
                          fmt::format("{}, {}, {}", loaded, run.place, address(run.offset))));
  }
  std::string list;
  for (const int place : runs.places) list += fmt::format("{}{}", list.empty() ? "" : ", ", place);
  context.out.line(fmt::format("constexpr int {}[] = {{{}}};", places, list));
  unrolled(context, "r", static_cast<int>(runs.places.size()), [&](const Index& number) {
    context.out.line(fmt::format("move_element({0}, {1}, {2}, {3}[{1}]);", context.ids.of(copy.to),
                                 print(context, number), loaded, places));
  });
}

/// Prints `copy` as aligned runs (see schedules/tile/resources/runs.h), if that takes clearly fewer
/// loads than `plain_loads`. Otherwise prints nothing and returns false.
bool copy_in_runs(Context& context, Copy copy, int plain_loads) {
  const Layout& layout = *copy.domain.layout;
  std::vector<Index> origin;
  std::vector<std::pair<Symbol, Index>> shares;
  for (int dim = 0; dim < std::ssize(copy.domain.dims); ++dim) {
    const Index first = coordinate(layout.thread, dim, context.thread()) +
                        coordinate({layout.block}, dim, rank_symbol(context.kernel));
    const std::int64_t step = std::max<std::int64_t>(ir::known_factor(first), 1);
    const Symbol share =
        Symbol::axis(copy.domain.dims[dim].name() + "_share", ir::range_of(first).max / step + 1);
    shares.emplace_back(share, first / step);
    origin.push_back(Index(share) * step);
  }
  append(copy.from.mask, within_tile(copy.domain));
  const std::optional<Runs> runs = runs_for(context.kernel, copy, origin, plain_loads);
  if (!runs) return false;
  context.out.braces("", [&] {
    for (const auto& [share, value] : shares) define(context, share, print(context, value));
    load_runs(context, copy, *runs);
  });
  return true;
}

void copy_to_registers(Context& context, const Copy& copy) {
  const Digits& registers = copy.domain.layout->offset;
  const Vector vector = held_vector(context.kernel, copy.from, copy.domain);
  const int width = vector.width > 1 && registers.front().dim == vector.dim ? vector.width : 1;
  const bool is_widest =
      width * ir::bytes_of(context.kernel.tiles.at(copy.to).type) == kWidestAccess;
  if (!is_widest && copy_in_runs(context, copy, count(registers) / width)) return;
  const Conditions mask = joined(within_tile(copy.domain), copy.from.mask);
  for_each_vector(context, copy.domain, width, [&](const Index& first) {
    const std::string address = address_of(context, copy.from);
    context.out.line(
        load(context, copy, width, mask,
             fmt::format("{}, {}, {}", context.ids.of(copy.to), print(context, first), address)));
  });
}

void copy_asynchronously(Context& context, const Copy& copy) {
  // In a peeled iteration the mask may have simplified away, which would allow wider vectors than
  // the layout gives a thread.
  Vector vector = direct_vector(context.kernel, copy);
  const Access to{copy.to, indices_of(copy.domain.dims)};
  vector.width = std::min(vector.width, held_vector(context.kernel, to, copy.domain).width);
  Domain domain = copy.domain;
  domain.layout = with_neighbours_first(*domain.layout, vector.dim);
  const int bytes = vector.width * ir::bytes_of(context.kernel.tiles.at(copy.to).type);
  const Conditions mine =
      joined(within_tile(domain), is_first_replica(context, *domain.layout, false));
  const auto copy_vectors = [&](const Index& first, int vectors) {
    context.temporaries = 0;
    unrolled(context, "r", vectors, [&](const Index& round) {
      take_element(context, domain, (first + round) * vector.width);
      context.out.line(
          guarded(context, mine,
                  fmt::format("copy_async<{}>({}, {}, {});", bytes, address_of(context, to),
                              address_of(context, copy.from), print(context, copy.from.mask))));
    });
  };
  // The compiler would keep the address of each unrolled copy in registers from tile to tile.
  constexpr int kMostUnrolled = 32;
  const int vectors = count(domain.layout->offset) / vector.width;
  if (vectors <= kMostUnrolled) return copy_vectors(0, vectors);
  int together = kMostUnrolled / 2;
  const int period = vectors / std::min(domain.layout->offset.back().size, vectors);
  while (vectors % together != 0 || (together % period != 0 && period % together != 0)) --together;
  const Symbol group = Symbol::axis("$group", vectors / together);
  context.out.line("#pragma unroll 1");
  context.out.braces(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})",
                                 context.ids.of(group.name()), vectors / together),
                     [&] { copy_vectors(Index(group) * together, together); });
}

std::string load_box(Context& context, const Copy& copy, const TensorCopy& plan, const Index& box) {
  ir::Substitution corner;
  for (int dim = 0; dim < std::ssize(copy.domain.dims); ++dim) {
    corner[copy.domain.dims[dim].name()] = coordinate(plan.boxes, dim, box);
  }
  const std::string common =
      fmt::format("{}, {}, {}", shared_address(context, copy.to, box * plan.box_elements, false),
                  context.parameters.tensor_map(copy.to, plan.map),
                  full_barrier(context, context.filling.ring, context.filling.value));
  const std::string coordinates = print_coordinates(context, plan.coordinates, corner);
  const char* kind = plan.multicast ? "_multicast" : "";
  const std::string blocks =
      plan.multicast ? fmt::format(", {:#b}", (1 << context.kernel.cluster) - 1) : "";
  if (!plan.map.im2col)
    return fmt::format("tma_load{}({}{}, {});", kind, common, blocks, coordinates);
  return fmt::format("tma_load_im2col{}({}{}, {{{}}}, {{{}}});", kind, common, blocks, coordinates,
                     print_coordinates(context, plan.taps, corner));
}

void copy_by_tma(Context& context, const Copy& copy) {
  const TensorCopy plan = *plan_tensor_load(context.kernel, copy);
  const int sharers = plan.multicast ? context.kernel.cluster : 1;
  const Index mine = plan.multicast ? Index(rank_symbol(context.kernel)) : 0;
  const auto load = [&](const Index& round) {
    context.out.line(guarded(context, drives_tma(context),
                             load_box(context, copy, plan, round * sharers + mine)));
  };
  if (count(plan.boxes) == sharers) {
    load(0);
  } else {
    unrolled(context, "box", count(plan.boxes) / sharers, load);
  }
}

}  // namespace

std::string print_coordinates(Context& context, const std::vector<Index>& indices,
                              const ir::Substitution& at) {
  std::string text;
  for (const Index& index : indices) {
    const std::string one = print(context, substitute(index, at));
    text += (text.empty() ? "" : ", ") +
            (one.find("i64(") == std::string::npos ? one : "int(" + one + ")");
  }
  return text;
}

void emit(Context& context, const Prefetch& prefetch) {
  for_each_vector(context, prefetch.domain, 1, [&](const Index&) {
    context.out.line(
        guarded(context, joined(within_tile(prefetch.domain), prefetch.from.mask),
                fmt::format("prefetch_global({});", address_of(context, prefetch.from))));
  });
}

void emit(Context& context, const Copy& copy) {
  if (copy.engine == Engine::tensor) {
    copy_by_tma(context, copy);
  } else if (copy.engine == Engine::async) {
    copy_asynchronously(context, copy);
  } else if (copy.rank) {
    copy_from_peer(context, copy);
  } else {
    for_interior_and_edge(context, copy.from, copy.domain, [&](const Access& from) {
      copy_to_registers(context, {copy.domain, copy.to, from, copy.fill});
    });
  }
}

}  // namespace tw::cuda
