// The pass unmask_whole_tiles: skips the masking of tiles on which a mask holds everywhere, such as
// those below the diagonal in causal attention.
#include <algorithm>

#include "schedules/analysis/margins.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"

namespace tw::tile {
namespace {

/// Removes from operations the masks that vary with a loop. Collects in `whole` the conditions
/// under which those masks hold on the entire tile, so that removing them is valid.
class Unmasker {
 public:
  explicit Unmasker(const Loop& loop) : varying_{loop.variable} {
    for (const Op& op : loop.body) {
      if (const auto* let = std::get_if<Let>(&op)) varying_.push_back(let->variable);
    }
  }

  Conditions whole;

  /// Removes such masks from `op`, and returns whether it had any.
  bool strip(Op& op) {
    if (domain_of(op) == nullptr) return false;
    dims_ = domain_of(op)->dims;
    changed_ = false;
    if (auto* reduce = std::get_if<Reduce>(&op)) {
      std::erase_if(reduce->mask, [&](const ir::Less& test) { return assume({test}); });
    }
    change_exprs(op, [&](const Expr& value) {
      return ir::rewrite(value, [&](const Expr& node) { return without_mask(node); });
    });
    return changed_;
  }

 private:
  /// Guesses whether `value`, one side of a select, is what masked elements get, such as -inf. That
  /// side is the constant one, or of two constants the smaller: -inf beside 0, and 0 beside 1.
  static bool is_fill(const Expr& value, const Expr& other) {
    const auto* mine = ir::as<ir::Constant>(value);
    const auto* theirs = ir::as<ir::Constant>(other);
    return mine != nullptr && (theirs == nullptr || mine->real < theirs->real);
  }

  Expr without_mask(const Expr& node) {
    const ir::Apply* select = ir::as(node, ir::Op::select);
    if (select == nullptr) return node;
    const std::vector<Expr>& args = select->args;
    const bool keeps = !is_fill(args[1], args[2]);
    const Expr rest = remainder(args[0], keeps);
    if (!rest) return args[keeps ? 1 : 2];
    return ir::make_apply(node->type, ir::Op::select, {rest, args[1], args[2]}, node->where);
  }

  /// The part of `test` that must still be evaluated, assuming that its comparisons of indices
  /// favour `outcome`. Null if those comparisons decide it.
  Expr remainder(const Expr& test, bool outcome) {
    if (const ir::Apply* negation = ir::as(test, ir::Op::bit_not)) {
      const Expr rest = remainder(negation->args[0], !outcome);
      return rest ? ir::make_apply(test->type, ir::Op::bit_not, {rest}) : nullptr;
    }
    if (const ir::Apply* both = ir::as(test, outcome ? ir::Op::bit_and : ir::Op::bit_or)) {
      const Expr left = remainder(both->args[0], outcome);
      const Expr right = remainder(both->args[1], outcome);
      if (!left || !right) return left ? left : right;
      return ir::make_apply(test->type, both->op, {left, right});
    }
    const bool orders =
        ir::as(test, ir::Op::less) != nullptr || ir::as(test, ir::Op::less_equal) != nullptr;
    return orders && assume(ir::implied_by(test, outcome)) ? nullptr : test;
  }

  bool assume(const Conditions& tests) {
    if (tests.size() != 1) return false;
    const auto margin = sched::margin_of(tests.front(), [&](const Symbol& symbol) {
      return position_of(dims_, symbol.name()) >= 0;
    });
    const auto moves = [&](const Symbol& symbol) { return ir::uses(margin->min, symbol.name()); };
    if (!margin || std::ranges::none_of(varying_, moves)) return false;
    const ir::Less everywhere{-1, margin->min};
    if (std::ranges::count(whole, everywhere) == 0) whole.push_back(everywhere);
    return changed_ = true;
  }

  Symbols varying_;
  Symbols dims_;
  bool changed_ = false;
};

/// The loop's body with its masked operations under an if/else. Adjacent register operations share
/// one branch. Maps that write a Multiply's accumulator or operand get a separate branch, since
/// pipeline_loops may have to delay them until the previous Multiply is done.
Block with_branches(const Loop& loop) {
  std::set<std::string> multiplied;
  for_each_op(loop.body, [&](const Op& op) {
    if (const auto* multiply = std::get_if<Multiply>(&op)) {
      multiplied.insert({multiply->into, multiply->a.tile});
    }
  });
  const auto kind_of = [&](const Op& op) {
    if (const auto* map = std::get_if<Map>(&op)) return multiplied.contains(map->to) ? 2 : 1;
    return std::holds_alternative<Reduce>(op) || std::holds_alternative<Merge>(op) ? 1 : 0;
  };
  Block result;
  for (auto op = loop.body.begin(); op != loop.body.end();) {
    Unmasker unmasker(loop);
    Block plain = {*op};
    if (kind_of(*op) == 0 || !unmasker.strip(plain.back())) {
      result.push_back(*op++);
      continue;
    }
    auto end = op + 1;
    for (auto next = end; next != loop.body.end() && kind_of(*next) == kind_of(*op); ++next) {
      if (unmasker.strip(plain.emplace_back(*next))) end = next + 1;
    }
    plain.erase(plain.begin() + (end - op), plain.end());
    result.emplace_back(If{unmasker.whole, plain, {op, end}});
    op = end;
  }
  return result;
}

}  // namespace

void unmask_whole_tiles(Kernel& kernel) {
  for_each_op(kernel.body, [&](Op& op) {
    auto* loop = std::get_if<Loop>(&op);
    // A loop without a Multiply is memory-bound, so removing a mask's instructions gains nothing.
    if (loop != nullptr && loop->variable != kernel.turn && contains<Multiply>(op)) {
      loop->body = with_branches(*loop);
    }
  });
}

}  // namespace tw::tile
