#include <fmt/core.h>

#include <algorithm>

#include "dsl/transforms/editing.h"
#include "dsl/transforms/guards.h"
#include "schedules/analysis/gathers.h"
#include "schedules/analysis/leaves.h"
#include "schedules/apply/operands.h"
#include "schedules/rewrites/cumulative.h"
#include "schedules/rewrites/rewrites.h"

namespace tw::sched {
namespace {

bool checks_when_inlined(const Draft& draft, const ir::Expr& value) {
  const ir::Program& program = draft.scheduled.program;
  const auto is_inlined = [&](const std::string& func) { return draft.is_inlined(func); };
  return checks_an_index(program, ir::inline_reads(program, value, is_inlined));
}

/// Rewrites a reduction's values over its split axes, and masks the tails with the identity.
class TailMasker {
 public:
  TailMasker(const Draft& draft, const ir::Definition& func, const LeafSpace& space,
             const ir::Substitution& renamed)
      : draft_(draft), func_(func), mask_(ir::substitute(space.mask, renamed)) {
    for (const ir::Symbol& axis : func.reduction->axes) {
      const ir::Index position = ir::substitute(space.axes.at(axis.name()), renamed);
      positions_[axis.name()] = position;
      clamped_[axis.name()] = ir::min(position, axis.extent() - 1);
    }
  }

  std::vector<ir::Expr> values() const {
    const ir::Expr& first = func_.values[0];
    if (const auto sides = product_sides(draft_, func_); sides && !mask_.empty()) {
      // Both factors are zeroed in the tail, since zero times a stray infinity would be NaN.
      return {ir::make_apply(first->type, ir::Op::mul, {zeroed((*sides)[0]), zeroed((*sides)[1])},
                             first->where)};
    }
    std::vector<ir::Expr> masked;
    for (std::size_t n = 0; n < func_.values.size(); ++n) {
      masked.push_back(
          ir::make_masked(mask_, moved(func_.values[n]), func_.reduction->combiner.identity[n]));
    }
    return masked;
  }

 private:
  /// Substitutes the split axes into `value`. A bad gather index is an error even under a mask, so
  /// the gathers get guards, and an inlined Func that gathers is read at the last valid position.
  ir::Expr moved(const ir::Expr& value) const {
    if (mask_.empty() || !checks_when_inlined(draft_, value))
      return ir::substitute(value, positions_);
    const ir::Expr clamped = ir::rewrite(value, [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      const bool hides_gather =
          read != nullptr && draft_.is_inlined(read->tensor) && checks_when_inlined(draft_, node);
      return hides_gather ? ir::substitute(node, clamped_) : node;
    });
    const ir::Expr is_inside = ir::operands_of(ir::make_masked(mask_, value, value)).front();
    return ir::with_guards(ir::substitute(clamped, positions_), is_inside);
  }

  bool tail_is_outside(const ir::Read& read) const {
    const ir::Conditions inside =
        ir::unproved_bounds(read.indices, ir::shape_of(draft_.scheduled.program, read.tensor));
    return std::ranges::all_of(mask_, [&](const ir::Less& c) { return ir::proves(c, inside); });
  }

  /// Makes one factor 0 in the tail. A read with a zero fill is preferred to a select, because TMA
  /// and cp.async can fill with zeros.
  ir::Expr zeroed(const ir::Expr& side) const {
    const ir::Expr narrow = unwidened(draft_, side);
    const ir::Expr plain = moved(exposed(draft_, narrow));
    const auto* read = ir::as<ir::Read>(plain);
    if (read != nullptr && (!read->fill || is_zero(read->fill)) &&
        std::ranges::none_of(read->indices, ir::is_data_dependent) && tail_is_outside(*read)) {
      return ir::make_cast(side->type, with_zero_fill(plain));
    }
    return ir::make_cast(side->type,
                         ir::make_masked(mask_, moved(narrow), ir::make_integer(narrow->type, 0)));
  }

  const Draft& draft_;
  const ir::Definition& func_;
  ir::Conditions mask_;
  ir::Substitution positions_;
  ir::Substitution clamped_;
};

void check_can_factor(Draft& draft, const Step& step, const Rfactor& verb) {
  const FuncSchedule& func = draft.func(step);
  if (!draft.leaf(step, verb.axis).reduces) {
    refuse(step,
           verb.axis + " does not reduce. Name a reducing axis, such as k.outer after a split.");
  }
  if (std::ranges::count(func.leaves, true, &Leaf::reduces) == 1) {
    refuse(step, fmt::format("{0} is the only reducing axis, so the parts would have nothing to "
                             "reduce. Write split({0}, n).rfactor({0}.outer).",
                             verb.axis));
  }
  const bool marked = std::ranges::any_of(func.leaves, [](const Leaf& leaf) {
    return leaf.reduces && (leaf.unrolled || leaf.vector_width != 0 || leaf.threads != 0 ||
                            leaf.warps != 0 || leaf.cluster != 0);
  });
  if (marked || func.tensorization || !func.stagings.empty()) {
    refuse(step,
           "earlier steps say how this reduction runs, and it is about to move. Put rfactor "
           "first, and those steps on the Func that it makes.");
  }
}

ir::Symbol new_axis(const Step& step, const LeafSpace& space, const std::string& leaf) {
  const std::string name = plain_name(leaf);
  if (name != leaf && space.symbols.contains(name)) {
    refuse(step, fmt::format("{} becomes {}, but that name is taken. Rename one.", leaf, name));
  }
  return ir::Symbol::axis(name, space.symbols.at(leaf).extent());
}

ir::Definition partial_of(Draft& draft, const Step& step, const Rfactor& verb,
                          const Relations& relations) {
  const ir::Definition& whole = draft.definition(step);
  const LeafSpace space = leaf_space(whole, relations.reducing);
  ir::Definition partial{.name = verb.into.empty() ? whole.name + "_partial" : verb.into,
                         .axes = whole.axes,
                         .reduction = ir::Reduction{{}, whole.reduction->combiner},
                         .storage_order = {0},
                         .where = step.where};
  for (const int dimension : whole.storage_order) partial.storage_order.push_back(dimension + 1);
  ir::Substitution renamed;
  for (const Leaf& leaf : draft.func(step).leaves) {
    if (!leaf.reduces) continue;
    const ir::Symbol axis = new_axis(step, space, leaf.name);
    renamed[leaf.name] = axis;
    if (leaf.name == verb.axis) {
      partial.axes.insert(partial.axes.begin(), axis);
    } else {
      partial.reduction->axes.push_back(axis);
    }
  }
  const Factoring factoring{whole, relations.reducing, renamed};
  partial.values = partial_values(draft, factoring);
  draft.factorings.insert_or_assign(partial.name, factoring);
  return partial;
}

}  // namespace

std::vector<ir::Expr> partial_values(const Draft& draft, const Factoring& factoring) {
  const LeafSpace space = leaf_space(factoring.whole, factoring.relations);
  return TailMasker(draft, factoring.whole, space, factoring.renamed).values();
}

void perform(Draft& draft, const Step& step, const Rfactor& verb) {
  if (ir::cumulative_of(draft.definition(step)) != nullptr) return factor_scan(draft, step, verb);
  check_can_factor(draft, step, verb);
  FuncSchedule& func = draft.func(step);
  Relations relations = sorted_relations(draft.definition(step), func);
  const ir::Definition partial = partial_of(draft, step, verb, relations);
  draft.add_func(step, partial, step.func);

  ir::Definition& whole = draft.definition(step);
  const ir::Symbol& part = partial.axes[0];
  whole.reduction->axes = {part};
  for (int component = 0; ir::Expr& value : whole.values) {
    value = ir::read_of(partial, {partial.axes.begin(), partial.axes.end()}, component++);
  }
  func.relations = std::move(relations.pure);
  std::erase_if(func.leaves, [](const Leaf& leaf) { return leaf.reduces; });
  func.leaves.push_back(draft.fresh_schedule(whole).leaves.back());
}

}  // namespace tw::sched
