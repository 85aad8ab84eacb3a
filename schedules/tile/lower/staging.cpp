#include "schedules/tile/lower/staging.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/transforms/algebra.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/products.h"
#include "schedules/analysis/quantised.h"
#include "schedules/tile/ir/dim_text.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/boxes.h"
#include "schedules/tile/lower/packed_operands.h"
#include "schedules/tile/lower/region.h"
#include "schedules/tile/lower/register_operands.h"

namespace tw::tile {
namespace {

bool is_inlined(const sched::Scheduled& scheduled, const std::string& tensor) {
  const auto func = scheduled.funcs.find(tensor);
  return func != scheduled.funcs.end() && func->second.placement == sched::Placement::inlined;
}

std::string first_tensor_in(const Expr& value, const std::string& otherwise) {
  const std::vector<std::string> tensors = ir::tensors_read({.values = {value}});
  return tensors.empty() ? otherwise : tensors.front();
}

/// The outermost level to which `operand` can be hoisted: just inside the last loop that it uses.
int needed_level(const Nest& nest, const StagedOperand& operand) {
  const Symbols used = ir::symbols_of(
      ir::make_masked(operand.nonzero, operand.value, ir::make_constant(operand.value->type, 0)));
  int level = static_cast<int>(nest.iteration.loops.size());
  while (nest.place(level) && position_of(used, nest.place(level)->name()) < 0) --level;
  return level;
}

/// Whether the product is really a matrix times a vector, as in attention with a single query: the
/// only axis that one factor has to itself has extent 1. In a Func under compute_at, such an axis
/// gives no tile dimension under any schedule, so the product cannot use tensor cores. Axes before
/// that axis are taken to be batch axes.
bool has_single_row(const sched::Scheduled& scheduled, const Factors& factors, const Nest& nest) {
  Symbols later;
  bool has_single = false;
  for (const Symbol& axis : nest.definition->axes) {
    later.push_back(axis);
    if (ir::range_of(axis.extent()).max > 1) continue;
    has_single = true;
    later.clear();
  }
  const auto uses_all = [](const Expr& value, const Symbols& axes) {
    const Symbols used = ir::symbols_of(value);
    return std::ranges::all_of(
        axes, [&](const Symbol& axis) { return position_of(used, axis.name()) >= 0; });
  };
  return has_single && std::ranges::any_of(factors.sides, [&](const Expr& side) {
           const Expr value = inline_all(scheduled, side);
           return uses_all(value, later) &&
                  uses_all(ir::substitute(value, nest.iteration.axes), nest.iteration.dims);
         });
}

/// If the product is a quantised matrix times a vector, returns the side of the vector. Tensor
/// cores still pay there, since unpacking alone takes most of the instructions that memory leaves
/// time for.
std::optional<std::size_t> vector_to_pad(const sched::Scheduled& scheduled, const Factors& factors,
                                         const Nest& nest) {
  if (!nest.around.empty() || nest.schedule->roll || nest.iteration.dims.empty()) return {};
  for (std::size_t n = 0; n < 2; ++n) {
    const Expr value =
        ir::substitute(inline_all(scheduled, factors.sides.at(n)), nest.iteration.axes);
    const auto is_used = [&](const Symbol& dim) { return sched::depends_on(value, dim.name()); };
    if (std::ranges::any_of(nest.iteration.dims, is_used)) continue;
    const Expr matrix = inline_all(scheduled, factors.sides.at(1 - n));
    const Expr placed = ir::substitute(matrix, nest.iteration.axes);
    const auto moves = [&](const Symbol& dim) { return sched::depends_on(placed, dim.name()); };
    if (std::ranges::all_of(nest.iteration.dims, moves) &&
        sched::quantised_read(*nest.definition, matrix)) {
      return n;
    }
  }
  return {};
}

/// Stages one tuple component of an operand in shared memory, and redirects `reads` to the tile.
/// If a factor `is_gathered` from the tile, the tile is a box along every axis.
void stage_reads(const sched::Scheduled& scheduled, const sched::Staging& staging,
                 const std::vector<Expr>& reads, bool is_gathered, Nest& nest, Kernel& kernel) {
  const Symbols dims = joined(nest.iteration.dims, nest.iteration.reduced);
  const int level = level_of(nest, staging.axis);
  RegionRequest request{.tensor = staging.operand,
                        .shape = ir::shape_of(scheduled.program, staging.operand),
                        .scope = scope_at(nest, level),
                        .where = staging.where};
  request.boxed.resize(request.shape.size(), is_gathered);
  ir::Read source = *ir::as<ir::Read>(reads.front());
  for (const Expr& node : reads) {
    const ir::Read& read = *ir::as<ir::Read>(node);
    request.uses.push_back({read.indices, dims});
    if (source.fill && !(read.fill && ir::same(read.fill, source.fill))) source.fill = nullptr;
  }
  const Region region = infer_region(request, kernel);
  for (std::size_t n = 0; n < region.axes.size(); ++n) {
    const Region::Axis& axis = region.axes[n];
    source.indices[n] = axis.position + (axis.box_dim ? Index(region.dims[*axis.box_dim]) : 0);
  }
  const Type type = reads.front()->type;
  const std::string tile =
      kernel.add_tile(staging.operand + "_tile",
                      {.type = type, .shape = shape_of(region.dims), .space = Space::shared});
  nest.staged.push_back({.name = tile,
                         .dims = region.dims,
                         .value = inline_all(scheduled, ir::make_read(type, source)),
                         .level = level,
                         .slots = staging.depth,
                         .requested = true});
  for (Expr& value : nest.values) {
    value = ir::redirect_reads(value, staging.operand, [&](const Expr& node, const ir::Read& read) {
      if (read.component != source.component) return node;
      const Expr held = region.read_from(tile, node, dims);
      // A padded read needs no mask of its own if the tile already holds the padding value. That
      // requires all reads to have the same padding value, and this read to stay within the tile.
      const Conditions inside = ir::unproved_bounds(read.indices, request.shape);
      const bool covered = source.fill && (inside.empty() || !region.has_box() ||
                                           ir::unproved_bounds(ir::as<ir::Read>(held)->indices,
                                                               {kernel.tiles.at(tile).shape.begin(),
                                                                kernel.tiles.at(tile).shape.end()})
                                               .empty());
      return read.fill && !covered ? ir::make_masked(inside, held, read.fill) : held;
    });
  }
}

void stage_operand(const sched::Scheduled& scheduled, const sched::Staging& staging,
                   bool is_gathered, Nest& nest, Kernel& kernel) {
  std::map<int, std::vector<Expr>> by_component;
  for (const Expr& value : nest.values) {
    for (const Expr& read : ir::reads_of(value, staging.operand)) {
      by_component[ir::as<ir::Read>(read)->component].push_back(read);
    }
  }
  for (const auto& [component, reads] : by_component) {
    stage_reads(scheduled, staging, reads, is_gathered, nest, kernel);
  }
}

StagedOperand factor_of(const sched::Scheduled& scheduled, const Nest& nest, const Expr& named) {
  StagedOperand operand{.name = first_tensor_in(named, nest.name()),
                        .value = ir::substitute(inline_all(scheduled, named), nest.iteration.axes),
                        .nonzero = nest.iteration.counted};
  operand.level = needed_level(nest, operand);
  return operand;
}

/// Applies a `stage` step to the factors that read its operand. Returns false, and changes nothing,
/// if one of them varies in a loop inside the one that the step names.
bool place_factors(const Nest& nest, const sched::Staging& staging, const Factors& named,
                   bool is_persistent, std::vector<StagedOperand>& factors) {
  const int level = level_of(nest, staging.axis);
  std::array<bool, 2> reads = {};
  for (std::size_t n = 0; n < 2; ++n) {
    reads.at(n) = !ir::reads_of(named.sides.at(n), staging.operand).empty() ||
                  !ir::reads_of(factors[n].value, staging.operand).empty();
    reads.at(n) = reads.at(n) && !factors[n].is_packed;
    if (reads.at(n) && factors[n].level > level) return false;
  }
  for (std::size_t n = 0; n < 2; ++n) {
    if (!reads.at(n)) continue;
    // If both factors read this tensor, a factor that is invariant in the loop stays outside it.
    if (reads.at(1 - n) && factors[n].level < level) {
      if (is_persistent) factors[n].slots = std::min(staging.depth, 2);
      continue;
    }
    factors[n].name = staging.operand;
    factors[n].level = level;
    factors[n].slots = staging.depth;
    factors[n].requested = true;
  }
  return true;
}

/// Stages a box of the operand in its own coordinates, such as a convolution's input patch. The
/// factors gather their elements from that box.
void stage_box(const sched::Scheduled& scheduled, const sched::Staging& staging, Factors& named,
               std::vector<StagedOperand>& factors, Nest& nest, Kernel& kernel) {
  for (const Expr& side : named.sides)
    nest.values.push_back(ir::substitute(side, nest.iteration.axes));
  stage_operand(scheduled, staging, true, nest, kernel);
  std::vector<StagedOperand*> readers;
  for (std::size_t n = 0; n < 2; ++n) {
    if (ir::reads_of(named.sides.at(n), staging.operand).empty()) continue;
    named.sides.at(n) = nest.values[n];
    factors[n].value = inline_all(scheduled, nest.values[n]);
    factors[n].is_register_operand = true;
    readers.push_back(&factors[n]);
  }
  if (readers.size() == 1) {
    StagedOperand& factor = *readers.front();
    shape_box(nest.staged.back(), factor, factor.dims.size() - nest.iteration.reduced.size(),
              kernel);
    named.sides.at(&factor - factors.data()) = factor.value;
  }
  nest.values.clear();
}

/// If `staging` names a vector along the depth, which a factor combines with a Func of this kernel,
/// stages the vector alone and returns true. Attention's dK reads its row statistics so.
bool stage_statistics(const sched::Scheduled& scheduled, const sched::Staging& staging,
                      const std::array<Symbols, 2>& own, std::vector<StagedOperand>& factors,
                      Nest& nest, Kernel& kernel) {
  const auto is_computed_here = [&](const std::string& tensor) {
    const auto func = scheduled.funcs.find(tensor);
    return func != scheduled.funcs.end() && func->second.placement == sched::Placement::at;
  };
  for (std::size_t n = 0; n < 2; ++n) {
    const std::vector<Expr> reads = ir::reads_of(factors[n].value, staging.operand);
    const auto has_own_dim = [&](const Expr& read) {
      return ir::algebra::uses_any(read, own.at(n));
    };
    if (reads.empty() || std::ranges::any_of(reads, has_own_dim) ||
        std::ranges::none_of(ir::tensors_read({.values = {factors[n].value}}), is_computed_here)) {
      continue;
    }
    nest.values = {factors[n].value};
    stage_operand(scheduled, staging, false, nest, kernel);
    factors[n].value = std::exchange(nest.values, {}).front();
    return true;
  }
  return false;
}

/// Makes the scale of a tensorized nest its only value, and stages those of its operands that the
/// schedule names, or that can be copied in vectors beside the factors.
void bind_scale(const sched::Scheduled& scheduled, const Factors& named, Nest& nest,
                Kernel& kernel) {
  const auto refuse = [&](const char* reason, std::int64_t terms) {
    throw ScheduleError(
        fmt::format("{}.tensorize: the tile sums over [{}], but {} {} terms.\nSplit "
                    "the sum by that number, or by a divisor of it.",
                    nest.name(), describe(nest.iteration.reduced), reason, terms),
        nest.schedule->tensorization->where);
  };
  if (ir::is_float8(named.type) && elements_of(nest.iteration.reduced) > kMostFloat8Terms)
    refuse("tensor cores sum 8-bit floats accurately for only", kMostFloat8Terms);
  if (!named.scale) return;
  nest.values = {ir::substitute(named.scale, nest.iteration.axes)};
  for (const Symbol& dim : nest.iteration.reduced) {
    if (sched::depends_on(nest.values[0], dim.name())) refuse("a scale changes every", named.block);
  }
  const std::vector<sched::Staging>& stagings = nest.schedule->stagings;
  for (const sched::Staging& staging : stagings)
    stage_operand(scheduled, staging, false, nest, kernel);
  for (const std::string& tensor : ir::tensors_read({.values = nest.values})) {
    if (stagings.empty() || !kernel.buffers.contains(tensor)) continue;
    sched::Staging beside = stagings.front();
    beside.operand = tensor;
    const Access access{tensor, ir::indices_of(ir::reads_of(nest.values[0], tensor).front())};
    if (std::ranges::none_of(access.indices, ir::is_data_dependent) &&
        has_vectors_in_each_step(access, nest, level_of(nest, beside.axis), kernel)) {
      stage_operand(scheduled, beside, false, nest, kernel);
    }
  }
}

void stage_factors(const sched::Scheduled& scheduled, Factors named,
                   std::optional<std::size_t> vector, Nest& nest, Kernel& kernel) {
  Iteration iteration = nest.iteration;
  const sched::FuncSchedule& root = scheduled.funcs.at(kernel.name);
  const sched::Tensorization& tensorization = *nest.schedule->tensorization;
  std::vector factors = {factor_of(scheduled, nest, named.sides[0]),
                         factor_of(scheduled, nest, named.sides[1])};
  std::optional<Symbol> padding;
  if (vector) {
    padding = iteration.dims.emplace_back(Symbol::axis(kernel.names.fresh("padding"), kSlab));
    kernel.constraints[padding->name()] = {};
    factors[*vector].nonzero.push_back({*padding, 1});
  }
  const std::array<Symbols, 2> own =
      classify(nest.name(), {{factors[0].value, factors[1].value}}, iteration, tensorization.where);
  for (std::size_t n = 0; n < 2; ++n) factors[n].dims = joined(own.at(n), iteration.reduced);
  for (const sched::Staging& staging : nest.schedule->stagings) {
    const auto is_packed = [&](auto& factor) {
      return stage_packed(staging, factor, nest, kernel);
    };
    if (std::ranges::any_of(factors, is_packed)) continue;
    if (stage_statistics(scheduled, staging, own, factors, nest, kernel)) continue;
    if (!place_factors(nest, staging, named, root.persistence && root.specialization, factors)) {
      stage_box(scheduled, staging, named, factors, nest, kernel);
    }
  }
  // A thread holds adjacent accumulator columns, so the factor that has the tile's last dimension
  // should give the columns.
  const std::size_t row_side = own[1].back() == iteration.dims.back() ? 0 : 1;
  nest.product = {nest.name(),       tensorization, named.type, own,
                  iteration.reduced, row_side,      padding};
  bind_scale(scheduled, named, nest, kernel);
  if (root.specialization) pass_factor_through_registers(*nest.product, factors, nest, kernel);
  nest.staged = joined(factors, nest.staged);
}

}  // namespace

Expr inline_all(const sched::Scheduled& scheduled, const Expr& value) {
  return ir::inline_reads(scheduled.program, value,
                          [&](const std::string& func) { return is_inlined(scheduled, func); });
}

Summand summand_of(const sched::Scheduled& scheduled, const ir::Definition& definition) {
  const sched::FuncSchedule& schedule = scheduled.funcs.at(definition.name);
  Summand summand;
  for (const Expr& value : definition.values) {
    summand.values.push_back(
        ir::inline_reads(scheduled.program, value, [&](const std::string& func) {
          return is_inlined(scheduled, func) &&
                 std::ranges::count(schedule.stagings, func, &sched::Staging::operand) == 0;
        }));
  }
  if (schedule.tensorization) {
    summand.factors = split_product(definition, summand.values.front(), scheduled.target,
                                    schedule.tensorization->where);
  }
  return summand;
}

void bind_values(const sched::Scheduled& scheduled, const Summand& summand, Nest& nest,
                 Kernel& kernel) {
  if (const std::optional<sched::Roll>& roll = nest.schedule->roll; roll && roll->repair) {
    nest.repair = ir::substitute(inline_all(scheduled, roll->repair), nest.iteration.axes);
  }
  if (const std::optional<Factors>& factors = summand.factors) {
    const std::optional<std::size_t> vector = vector_to_pad(scheduled, *factors, nest);
    if (vector || !has_single_row(scheduled, *factors, nest))
      return stage_factors(scheduled, *factors, vector, nest, kernel);
  }
  for (const Expr& value : summand.values) {
    nest.values.push_back(ir::substitute(value, nest.iteration.axes));
  }
  for (const sched::Staging& staging : nest.schedule->stagings) {
    stage_operand(scheduled, staging, false, nest, kernel);
  }
}

int level_of(const Nest& nest, const std::string& axis) {
  const bool is_own = std::ranges::count(nest.schedule->leaves, axis, &sched::Leaf::name) != 0;
  const std::vector<Level>& loops = is_own ? nest.iteration.loops : nest.around;
  int level = static_cast<int>(loops.size());
  while (level > 0 && loops[level - 1].leaf->name != axis) --level;
  return is_own ? level : level - static_cast<int>(loops.size());
}

Symbols scope_at(const Nest& nest, int level) {
  Symbols scope = nest.scope;
  for (int n = 0; n < level; ++n) scope.push_back(nest.iteration.loops[n].variable);
  for (int n = level; n < 0; ++n) scope.pop_back();
  return scope;
}

bool reads_tile(const Expr& value, const Kernel& kernel, std::optional<Space> space) {
  bool found = false;
  ir::visit(value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    const auto tile = read != nullptr ? kernel.tiles.find(read->tensor) : kernel.tiles.end();
    found = found || (tile != kernel.tiles.end() &&
                      space.value_or(tile->second.space) == tile->second.space);
  });
  return found;
}

bool runs_along_side(const StagedOperand& operand, const Symbols& own, const Symbols& reduced,
                     const Kernel& kernel) {
  bool along_side = false;
  ir::visit(operand.value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || kernel.tiles.contains(read->tensor)) return;
    const std::string buffer = sched::buffer_name(read->tensor, read->component);
    if (!kernel.buffers.contains(buffer)) return;  // The kernel computes it.
    const Index offset = offset_of(kernel, {buffer, read->indices});
    const std::int64_t by_side = distance_along(offset, own.back());
    const std::int64_t by_depth = distance_along(offset, reduced.back());
    along_side = along_side || (by_side != 0 && by_side < by_depth);
  });
  return along_side;
}

}  // namespace tw::tile
