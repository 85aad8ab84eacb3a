// The pass compensate_sums: uses Kahan summation where one thread adds many f32 terms in a loop.
#include <algorithm>
#include <limits>
#include <utility>

#include "dsl/transforms/reads.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"

namespace tw::tile {
namespace {

constexpr std::int64_t kLongestPlainRun = 128;
/// Compensation triples the accumulator's registers, so a thread with more sums than this keeps
/// plain ones. The vendor's kernels do not compensate in that case either.
constexpr int kMostSums = 32;

/// The combiner of Kahan summation, over the pair (total, rounding error of the total).
ir::Combiner compensated_sum() {
  const Expr zero = ir::make_constant(Type::f32, 0);
  const Expr infinity = ir::make_constant(Type::f32, std::numeric_limits<double>::infinity());
  const Expr before = ir::make_variable(Type::f32, "a0");
  const Expr addend = apply_f32(
      ir::Op::add, {ir::make_variable(Type::f32, "b0"), ir::make_variable(Type::f32, "a1")});
  const Expr total = apply_f32(ir::Op::add, {before, addend});
  const Expr lost = apply_f32(ir::Op::sub, {addend, apply_f32(ir::Op::sub, {total, before})});
  const Expr finite = apply_f32(ir::Op::less, {apply_f32(ir::Op::abs, {total}), infinity});
  return {ir::Combiner::Kind::custom,
          {zero, zero},
          {total, apply_f32(ir::Op::select, {finite, lost, zero})}};
}

class Compensator {
 public:
  explicit Compensator(Kernel& kernel) : kernel_(kernel) {}

  void run(Block& block) {
    Block result;
    for (Op& op : block) {
      const auto* map = std::get_if<Map>(&op);
      if (map != nullptr && !effects_of(op).reads.contains(map->to))
        started_[map->to] = loops_.size();
      const auto* reduce = std::get_if<Reduce>(&op);
      if (reduce != nullptr && may_drift(*reduce)) {
        append(result, in_two_steps(*reduce, result));
        continue;
      }
      const auto* loop = std::get_if<Loop>(&op);
      if (loop != nullptr) loops_.push_back(loop->end);
      for (Block* inner : blocks_in(op)) run(*inner);
      if (loop != nullptr) {
        loops_.pop_back();
        append(result, std::exchange(starts_[loops_.size()], {}));
      }
      result.push_back(std::move(op));
    }
    block = std::move(result);
  }

 private:
  [[nodiscard]] bool may_drift(const Reduce& reduce) const {
    const Tile& sums = kernel_.tiles.at(reduce.into.front());
    const int held = count(sums.layout->offset);
    const std::size_t first = started_.at(reduce.into.front());
    Index terms = count(reduce.domain.layout->offset) / held;
    for (std::size_t n = first; n < loops_.size(); ++n) terms = terms * loops_[n];
    return reduce.combiner.kind == ir::Combiner::Kind::sum && sums.type == Type::f32 &&
           first < loops_.size() && held <= kMostSums && range_of(terms).max > kLongestPlainRun;
  }

  /// Sums one iteration's terms from zero, and adds that to the total with compensation.
  Block in_two_steps(Reduce reduce, Block& earlier) {
    const std::string total = reduce.into.front();
    const Tile sums = kernel_.tiles.at(total);
    const std::string recent = kernel_.add_tile(total + "_recent", sums);
    const std::string lost = kernel_.add_tile(total + "_lost", sums);
    const Symbols& dims = reduce.domain.dims;
    const Domain kept{{dims.begin(), dims.begin() + std::ssize(sums.shape)}, sums.layout};
    const Expr zero = ir::make_constant(Type::f32, 0);
    starts_[started_.at(total)].emplace_back(Map{kept, lost, zero});
    reduce.into = {recent};
    // If a rolling reduction rescales the total, its error term must be rescaled too.
    const auto repair = std::ranges::find_if(earlier, [&](const Op& op) {
      return std::holds_alternative<Map>(op) && std::get<Map>(op).to == total;
    });
    if (repair != earlier.end()) {
      const Map scaled = std::get<Map>(*repair);
      earlier.emplace_back(
          Map{scaled.domain, lost,
              ir::redirect_reads(scaled.value, total, [&](const Expr&, const ir::Read&) {
                return read_tile(kernel_, lost, scaled.domain.dims);
              })});
    }
    // The terms' loads stay next to the Reduce, since only then need they not all be live at once.
    auto loads = earlier.end();
    while (loads != earlier.begin() && std::holds_alternative<Copy>(loads[-1])) --loads;
    earlier.insert(loads, Map{kept, recent, zero});
    return {
        reduce,
        Reduce{
            kept, {total, lost}, {read_tile(kernel_, recent, kept.dims), zero}, compensated_sum()}};
  }

  Kernel& kernel_;
  std::vector<Index> loops_;  ///< The trip count of each enclosing loop.
  /// The loop depth at which each sum is initialised.
  std::map<std::string, std::size_t> started_;
  /// Initialisations to insert before the open loop at each depth.
  std::map<std::size_t, Block> starts_;
};

}  // namespace

void compensate_sums(Kernel& kernel) { Compensator(kernel).run(kernel.body); }

}  // namespace tw::tile
