#include "generators/cpu/halide/late_unrolling.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "generators/cpu/indices.h"

namespace tw::cpu {
namespace {

namespace hi = Halide::Internal;

/// Takes the lets that do not depend on a loop's variable out of the loop's body.
class LetLifter final : public hi::IRMutator {
 public:
  explicit LetLifter(const std::string& variable) { varying_.push(variable); }

  std::vector<std::pair<std::string, Halide::Expr>> lifted;

 private:
  using IRMutator::visit;

  Halide::Expr visit(const hi::Let* let) override { return lift(let); }
  hi::Stmt visit(const hi::LetStmt* let) override { return lift(let); }
  // A branch may guard the loads inside it.
  hi::Stmt visit(const hi::IfThenElse* branch) override { return branch; }
  hi::Stmt visit(const hi::For* loop) override { return loop; }
  Halide::Expr visit(const hi::Call* call) override {
    return call->is_intrinsic(hi::Call::if_then_else) ? Halide::Expr(call) : IRMutator::visit(call);
  }

  template <class Let>
  decltype(Let::body) lift(const Let* let) {
    const Halide::Expr value = mutate(let->value);
    if (hi::expr_uses_vars(value, varying_)) {
      varying_.push(let->name);
      return Let::make(let->name, value, mutate(let->body));
    }
    // Lets in different stores may have the same name, so a lifted let gets a new one.
    const std::string name = hi::unique_name('u');
    lifted.emplace_back(name, value);
    return mutate(hi::substitute(let->name, hi::Variable::make(value.type(), name), let->body));
  }

  hi::Scope<> varying_;
};

/// `body` once for each value of `loop`, after its lets and inside its masks.
hi::Stmt copies_of(const hi::For& loop, const hi::Stmt& body) {
  LetLifter lifter(loop.name);
  const hi::Stmt rest = lifter.mutate(body);
  const auto* branch = rest.as<hi::IfThenElse>();
  hi::Stmt unrolled;
  if (branch != nullptr && !hi::expr_uses_var(branch->condition, loop.name)) {
    unrolled = hi::IfThenElse::make(
        branch->condition, copies_of(loop, branch->then_case),
        branch->else_case.defined() ? copies_of(loop, branch->else_case) : hi::Stmt());
  } else {
    std::vector<hi::Stmt> copies;
    for (int n = 0; n < *hi::as_const_int(loop.extent); ++n)
      copies.push_back(hi::simplify(hi::substitute(loop.name, loop.min + n, rest)));
    unrolled = hi::Block::make(copies);
  }
  for (const auto& [name, value] : std::views::reverse(lifter.lifted))
    unrolled = hi::LetStmt::make(name, value, unrolled);
  return unrolled;
}

class LateUnroller final : public hi::IRMutator {
 public:
  explicit LateUnroller(std::set<std::string> loops) : loops_(std::move(loops)) {}

 private:
  using IRMutator::visit;

  hi::Stmt visit(const hi::For* loop) override {
    const bool is_listed = loops_.contains(loop->name.substr(loop->name.rfind('.') + 1));
    return is_listed && hi::as_const_int(loop->extent) ? copies_of(*loop, loop->body)
                                                       : IRMutator::visit(loop);
  }

  std::set<std::string> loops_;
};

}  // namespace

bool only_selects(const Array& array, const Sweep& sweep, std::size_t n) {
  const Loop& loop = sweep.loops[n];
  const std::size_t inside = sweep.loops.back().kind == Loop::Kind::vector ? 1 : 0;
  if (loop.kind != Loop::Kind::unrolled || n + 1 + inside != sweep.loops.size() || sweep.combiner ||
      ir::as(sweep.values.front(), ir::Op::select) == nullptr) {
    return false;
  }
  bool is_apart = true;
  for (const ir::Expr& value : sweep.values) {
    visit_reads(value, [&](const ir::Read& read) {
      const auto moves = [&](const ir::Index& index) { return ir::uses(index, loop.axis.name()); };
      is_apart = is_apart && std::ranges::none_of(read.indices, moves) &&
                 read.tensor != kReportFailure &&
                 std::ranges::count(array.buffers, read.tensor, &sched::Buffer::name) == 0;
    });
  }
  return is_apart;
}

void unroll_late(Halide::Pipeline& pipeline, std::set<std::string> loops) {
  if (!loops.empty()) pipeline.add_custom_lowering_pass(new LateUnroller(std::move(loops)));
}

}  // namespace tw::cpu
