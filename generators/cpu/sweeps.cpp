#include "generators/cpu/sweeps.h"

#include <fmt/core.h>

#include <algorithm>

#include "generators/cpu/indices.h"
#include "generators/cpu/packing.h"
#include "generators/cpu/scan_loops.h"
#include "schedules/analysis/recurrences.h"
#include "schedules/analysis/segments.h"

namespace tw::cpu {
namespace {

// A float32 total of more blocks than this is kept in float64.
constexpr std::int64_t kMostBlocksInFloat32 = 32;

using Loops = std::span<const FuncLoop>;

/// Whether successive iterations add to one total.
bool accumulates(const FuncLoop& loop) { return loop.reduces && !loop.is_lane; }

/// The loops along which each iteration has a total of its own.
std::vector<FuncLoop> totals_of(Loops loops) {
  std::vector<FuncLoop> kept;
  for (const FuncLoop& loop : loops) {
    if (!accumulates(loop)) kept.push_back(loop);
  }
  return kept;
}

/// The index of the loop at which an inner level of partial totals starts, or loops.size() if none
/// does. The first of `loops` must accumulate.
std::size_t next_total(Loops loops) {
  bool after_loop = false;
  for (std::size_t i = 1; i < loops.size(); ++i) {
    if (accumulates(loops[i]) && (loops[i].new_total || after_loop)) return i;
    after_loop |= !loops[i].reduces && loops[i].loop.kind != Loop::Kind::unrolled;
  }
  return loops.size();
}

std::vector<ir::Expr> reads_of(const Array& array, const std::vector<ir::Index>& indices) {
  std::vector<ir::Expr> reads;
  reads.reserve(array.types.size());
  for (const Type type : array.types) {
    reads.push_back(ir::make_read(type, {array.name, static_cast<int>(reads.size()), indices}));
  }
  return reads;
}

std::vector<ir::Expr> cast_to(const std::vector<Type>& types, std::vector<ir::Expr> values) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = ir::make_cast(types[i], values[i]);
  return values;
}

/// Rewrites a recurrence's `value` as a combiner. The previous step becomes a0, and the
/// subexpressions that do not use it become b0, b1, ... and are appended to `parts`.
ir::Expr as_merge(const ir::Expr& value, std::vector<ir::Expr>& parts,
                  std::map<ir::Expr, ir::Expr>& done) {
  if (const auto found = done.find(value); found != done.end()) return found->second;
  if (ir::as<ir::Constant>(value) != nullptr) return value;
  if (!sched::uses_previous(value)) {
    parts.push_back(value);
    return done[value] = ir::make_variable(value->type, fmt::format("b{}", parts.size() - 1));
  }
  const auto* apply = ir::as<ir::Apply>(value);
  if (apply == nullptr) return ir::make_variable(value->type, "a0");
  std::vector<ir::Expr> args = apply->args;
  for (ir::Expr& arg : args) arg = as_merge(arg, parts, done);
  const ir::Expr merged = ir::make_apply(value->type, apply->op, args, value->where);
  return done[value] = apply->is_exact ? ir::make_exact(merged) : merged;
}

class SweepBuilder {
 public:
  SweepBuilder(Nest& nest, const sched::Scheduled& scheduled, const ir::Definition& definition,
               const FuncLoops& loops)
      : nest_(nest), scheduled_(scheduled), definition_(definition), func_(loops) {}

  std::map<std::string, Scope> build(Array result, const std::vector<ir::Index>& indices) {
    if (ir::cumulative_of(definition_) != nullptr) return build_scan(std::move(result), indices);
    const Loops loops = func_.loops;
    const auto cut =
        static_cast<std::size_t>(std::ranges::find_if(loops, accumulates) - loops.begin());
    Sweep sweep{.loops = plain(loops.first(cut)), .indices = indices};
    const Scope inside = open(result, loops.first(cut));
    if (cut == loops.size()) {
      sweep.values = values();
      if (sched::is_recurrence(definition_)) recur(sweep, result);
    } else {
      std::vector<FuncLoop> kept = totals_of(loops.subspan(cut));
      const Array& totals = merge_lanes(accumulate(loops.subspan(cut), inside), kept);
      sweep.values = cast_to(result.types, reads_of(totals, indices_of(plain(kept))));
      for (const FuncLoop& loop : kept) sweep.loops.push_back(loop.loop);
    }
    for (const ir::Less& condition : func_.mask) {
      if (!uses(condition, is(&FuncLoop::reduces))) sweep.mask.push_back(condition);
    }
    result.sweeps.push_back(sweep);
    add(std::move(result));
    return sites_;
  }

 private:
  /// Makes a test on axes out of a test on their FuncLoops.
  template <class Test>
  AxisTest is(Test test) const {
    return [this, test](const ir::Symbol& axis) {
      return std::ranges::any_of(func_.loops, [&](const FuncLoop& loop) {
        return loop.loop.axis == axis && std::invoke(test, loop);
      });
    };
  }

  /// A cumulative Func first fills an array of running results, and then copies them.
  std::map<std::string, Scope> build_scan(Array result, const std::vector<ir::Index>& indices) {
    const ScanLoops scan(definition_, func_, scheduled_.funcs.at(definition_.name).where);
    const Scope inside = open(result, scan.outer);
    Array running = scan.running_results(fresh_name(), inside);
    std::vector<ir::Expr> terms;
    // Values that take arithmetic are computed in vectors first, unless the axis has none.
    const auto is_computed = [&](const ir::Expr& value) {
      const ir::Apply* cast = ir::as(value, ir::Op::cast);
      return ir::as<ir::Apply>(cast != nullptr ? cast->args[0] : value) != nullptr;
    };
    if (scan.has_vectors_along() &&
        std::ranges::any_of(sched::inlined_values(scheduled_, definition_), is_computed)) {
      Array computed{.name = fresh_name(), .scope = inside, .types = result.types};
      open(computed, scan.inner);
      const std::vector<ir::Index> at = scan.indices_at(0);
      computed.shape = running.shape;
      computed.sweeps = {{plain(scan.inner), func_.mask, at, values()}};
      terms = reads_of(add(std::move(computed)), at);
    } else {
      open(running, scan.inner);
      terms = values();
    }
    running.sweeps.back().values = cast_to(running.types, terms);
    const int own = ir::cumulative_of(definition_)->exclusive ? 0 : 1;
    result.sweeps.push_back({plain(func_.loops), func_.mask, indices,
                             cast_to(result.types, reads_of(running, scan.indices_at(own)))});
    add(std::move(running));
    add(std::move(result));
    return sites_;
  }

  void recur(Sweep& sweep, const Array& array) const {
    std::vector<ir::Expr> parts;
    std::map<ir::Expr, ir::Expr> done;
    sweep.combiner = {.kind = ir::Combiner::Kind::custom,
                      .merged = {as_merge(sweep.values[0], parts, done)}};
    sweep.values = parts;
    const std::vector<int>& order = definition_.storage_order;
    const auto time = array.buffers.empty() ? std::ranges::find(order, 0) - order.begin() : 0;
    sweep.previous = sweep.indices;
    sweep.previous[time] = ir::max(sweep.indices[time] - 1, 0);
  }

  std::string fresh_name() { return fmt::format("{}${}", definition_.name, ++arrays_); }

  const Array& add(Array array) {
    const std::string name = array.name;
    return nest_.arrays[name] = std::move(array);
  }

  /// Records the scope inside each of `loops`, the outer loops of the last sweep of `array`, and
  /// returns the innermost scope.
  Scope open(const Array& array, Loops loops) {
    Scope scope = array.scope;
    for (const FuncLoop& loop : loops) {
      scope = enter(scope, array.name, {&loop.loop, 1});
      sites_[loop.loop.axis.name()] = scope;
      if (!loop.leaf.empty()) sites_[loop.leaf] = scope;
    }
    return scope;
  }

  /// The Func's values in terms of its loops. Requires open() to have recorded every loop.
  std::vector<ir::Expr> values() {
    const auto& stagings = scheduled_.funcs.at(definition_.name).stagings;
    std::vector<ir::Expr> values;
    for (const ir::Expr& value : definition_.values) {
      values.push_back(ir::substitute(inline_funcs(scheduled_, value, stagings), func_.axes));
    }
    for (const sched::Staging& staging : stagings) stage(staging, values);
    return values;
  }

  void stage(const sched::Staging& staging, std::vector<ir::Expr>& values) {
    const auto site = std::ranges::find(func_.loops, staging.axis, &FuncLoop::leaf);
    const Loops inner(site + 1, func_.loops.end());
    std::vector<std::pair<ir::Expr, ir::Expr>> done;
    const auto packed_read = [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr || read->tensor != staging.operand) return node;
      for (const auto& [before, after] : done) {
        if (ir::same(before, node)) return after;
      }
      // Pack in the arithmetic type, so that the inner loops need no conversions.
      const ir::Expr wide = ir::make_cast(ir::arithmetic_type(node->type), node);
      Packed packed =
          pack(scheduled_, wide, fresh_name(), sites_.at(staging.axis), inner, func_.mask);
      add(std::move(packed.array));
      ir::Expr narrow = packed.read;
      if (wide != node) narrow = ir::make_apply(node->type, ir::Op::narrow, {narrow});
      return done.emplace_back(node, narrow).second;
    };
    for (ir::Expr& value : values) value = ir::rewrite(value, packed_read);
  }

  ir::Combiner combiner_for(const std::vector<Type>& types) const {
    const ir::Combiner& given = definition_.reduction->combiner;
    return given.kind == ir::Combiner::Kind::sum ? ir::make_combiner(given.kind, types[0]) : given;
  }

  std::vector<Type> total_types(Loops own, bool of_totals) const {
    std::vector<Type> types;
    for (const ir::Expr& value : definition_.values) types.push_back(value->type);
    ir::Index blocks = 1;
    for (const FuncLoop& loop : own) {
      if (accumulates(loop)) blocks = blocks * loop.loop.axis.extent();
    }
    if (of_totals && definition_.reduction->combiner.kind == ir::Combiner::Kind::sum &&
        types[0] == Type::f32 && ir::range_of(blocks).max > kMostBlocksInFloat32) {
      types[0] = Type::f64;
    }
    return types;
  }

  /// Adds the array of totals over `loops`, whose first loop accumulates.
  const Array& accumulate(Loops loops, const Scope& scope) {
    const std::size_t cut = next_total(loops);
    const std::vector<Loop> kept = plain(totals_of(loops));
    Array totals{.name = fresh_name(),
                 .scope = scope,
                 .types = total_types(loops.first(cut), cut < loops.size()),
                 .shape = extents_of(kept)};
    const ir::Combiner combiner = combiner_for(totals.types);
    Sweep sweep{
        .loops = plain(loops.first(cut)), .indices = indices_of(kept), .combiner = combiner};
    const Scope inside = open(totals, loops.first(cut));
    if (cut == loops.size()) {
      sweep.values = values();
    } else {
      const Array& parts = accumulate(loops.subspan(cut), inside);
      const std::vector<Loop> rest = plain(totals_of(loops.subspan(cut)));
      sweep.values = cast_to(totals.types, reads_of(parts, indices_of(rest)));
      sweep.loops.insert(sweep.loops.end(), rest.begin(), rest.end());
    }
    sweep.mask = mask_of_totals(sweep, scope, cut < loops.size());
    if (cut == loops.size()) mask_by_condition(sweep);
    totals.sweeps = {{.loops = kept, .indices = sweep.indices, .values = combiner.identity}, sweep};
    return add(std::move(totals));
  }

  /// Moves the outermost condition on the terms into the mask, if gathers are under it. The reads
  /// of a mask are not predicated, so any further conditions keep their guards.
  void mask_by_condition(Sweep& sweep) const {
    const ir::Program& program = scheduled_.program;
    const auto is_checked = [&](const ir::Read& read) {
      return is_tensor(program, read.tensor) && !read.fill &&
             !ir::unproved_bounds(read.indices, ir::shape_of(program, read.tensor)).empty();
    };
    auto [conditions, values] =
        sched::chosen_terms(sweep.values, definition_.reduction->combiner.identity, is_checked, 1);
    if (conditions.empty()) return;
    std::ranges::copy(conditions.front(), std::back_inserter(sweep.mask));
    sweep.values = std::move(values);
  }

  /// The mask of a sweep that accumulates. Totals past the end of an axis are never stored, so
  /// computing them from clamped reads is quicker than branching. The mask stays exact where
  /// clamping would turn a vector load into a gather, or could report a bad index by mistake.
  ir::Conditions mask_of_totals(const Sweep& sweep, const Scope& scope, bool of_totals) const {
    const auto is_vector = [](const FuncLoop& loop) {
      return loop.loop.kind == Loop::Kind::vector;
    };
    bool lanes_read_tensors = false;
    for (const ir::Expr& value : sweep.values) {
      visit_reads(value, [&](const ir::Read& read) {
        if (nest_.arrays.contains(read.tensor)) return;
        for (const auto& index : read.indices) lanes_read_tensors |= uses(index, is(is_vector));
      });
    }
    const bool may_fail = std::ranges::any_of(sweep.values, gathers);
    const AxisTest spare = is([&](const FuncLoop& loop) {
      if (loop.reduces) return loop.is_lane && of_totals;
      if (may_fail) return false;
      return is_vector(loop) ? !lanes_read_tensors : loop.loop.kind == Loop::Kind::unrolled;
    });
    const std::vector<ir::Symbol> own = axes_of(sweep.loops);
    ir::Conditions mask;
    for (const ir::Less& condition : func_.mask) {
      const bool exact = lanes_read_tensors && uses(condition, is(is_vector));
      const auto varies = [&](const ir::Symbol& axis) {
        return contains(own, axis) ? !exact && spare(axis) : !contains(scope.loops, axis);
      };
      for (const ir::Less& part : relaxed({condition}, varies)) require(mask, part);
    }
    return mask;
  }

  /// Reduces across vector lanes: halves each reducing lane loop of `kept` until one lane is left,
  /// and removes that loop from the list.
  const Array& merge_lanes(const Array& totals, std::vector<FuncLoop>& kept) {
    const auto found = std::ranges::find(kept, true, &FuncLoop::reduces);
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the nest owns every Array.
    if (found == kept.end()) return totals;
    const auto d = static_cast<std::size_t>(found - kept.begin());
    const std::int64_t width = ir::range_of(totals.shape[d]).max;
    const std::int64_t half = (width + 1) / 2;
    Array merged{.name = fresh_name(), .scope = totals.scope, .types = totals.types};
    found->loop.axis = ir::Symbol::axis(merged.name + "$lane", half);

    std::vector<ir::Index> indices = indices_of(plain(kept));
    if (half == 1) indices[d] = 0;
    std::vector<ir::Expr> values = reads_of(totals, indices);
    if (width > 1) {
      const ir::Combiner combiner = combiner_for(totals.types);
      ir::Conditions has_partner;
      require(has_partner, {indices[d] + half, width});
      indices[d] = ir::min(indices[d] + half, width - 1);
      std::vector<ir::Expr> partners = reads_of(totals, indices);
      for (std::size_t i = 0; i < partners.size(); ++i) {
        partners[i] = ir::make_masked(has_partner, partners[i], combiner.identity[i]);
      }
      values = ir::combine(combiner, values, partners);
    }
    if (half == 1) kept.erase(found);
    const std::vector<Loop> loops = plain(kept);
    merged.shape = extents_of(loops);
    merged.sweeps = {{.loops = loops, .indices = indices_of(loops), .values = values}};
    return merge_lanes(add(std::move(merged)), kept);
  }

  Nest& nest_;
  const sched::Scheduled& scheduled_;
  const ir::Definition& definition_;
  const FuncLoops& func_;
  std::map<std::string, Scope> sites_;
  int arrays_ = 0;
};

}  // namespace

std::map<std::string, Scope> add_sweeps(Nest& nest, const sched::Scheduled& scheduled,
                                        const ir::Definition& definition, const FuncLoops& loops,
                                        Array result, const std::vector<ir::Index>& indices) {
  return SweepBuilder(nest, scheduled, definition, loops).build(std::move(result), indices);
}

}  // namespace tw::cpu
