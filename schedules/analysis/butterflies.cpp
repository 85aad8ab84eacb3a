#include "schedules/analysis/butterflies.h"

#include <algorithm>
#include <map>

namespace tw::sched {
namespace {

/// The axis q, if `value` is select(q == constant, ...).
std::optional<ir::Symbol> picking_axis(const ir::Expr& value) {
  const ir::Apply* select = ir::as(value, ir::Op::select);
  const ir::Apply* test = select != nullptr ? ir::as(select->args[0], ir::Op::equal) : nullptr;
  if (test == nullptr) return {};
  const auto* axis = ir::as<ir::IndexValue>(test->args[0]);
  const auto* position = ir::as<ir::IndexValue>(test->args[1]);
  if (axis == nullptr || position == nullptr || !position->index.constant()) return {};
  const std::optional<ir::Symbol> symbol = axis->index.symbol();
  return symbol && symbol->is_axis() ? symbol : std::nullopt;
}

/// The most distinct reads that `values` make of one tensor, or 0 if some read moves along `axis`.
int shared_reads(const std::vector<ir::Expr>& values, const std::string& axis) {
  std::map<std::string, int> counts;
  int most = 0;
  bool moves = false;
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr) return;
      for (const ir::Index& index : read->indices) moves = moves || ir::uses(index, axis);
      most = std::max(most, ++counts[read->tensor]);
    });
  }
  return moves ? 0 : most;
}

}  // namespace

std::optional<std::string> butterfly_axis(const ir::Definition& func) {
  constexpr std::int64_t kMostResults = 32;
  constexpr int kFewestReads = 4;
  if (func.reduction || func.scatter || !func.carries.empty()) return {};
  const std::optional<ir::Symbol> axis = picking_axis(func.values.front());
  if (!axis || axis->extent().constant().value_or(ir::kUnbounded) > kMostResults) return {};
  // A Func that only rearranges what it reads, as a stack of slices does, is a view.
  const bool computes =
      ir::as<ir::Apply>(ir::as<ir::Apply>(func.values.front())->args[1]) != nullptr;
  if (!computes || shared_reads(func.values, axis->name()) < kFewestReads) return {};
  return axis->name();
}

}  // namespace tw::sched
