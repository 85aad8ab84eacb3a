#include "schedules/analysis/quantised.h"

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/products.h"
#include "schedules/analysis/whole_numbers.h"

namespace tw::sched {
namespace {

constexpr std::int64_t kShortestBlock = 16;

ir::Expr sunk_select(const ir::Expr& test, const ir::Expr& yes, const ir::Expr& no);

/// Turns select(test, table(a), table(b)) into table(select(test, a, b)). Null for any other reads.
ir::Expr one_lookup(const ir::Expr& test, const ir::Expr& yes, const ir::Expr& no) {
  const std::vector<ir::Expr> first = ir::operands_of(yes);
  const std::vector<ir::Expr> second = ir::operands_of(no);
  if (first.size() != 1 || second.size() != 1 || first[0]->type != second[0]->type) return nullptr;
  const auto looked_up_at = [&](const ir::Expr& position) {
    ir::Read read = *ir::as<ir::Read>(yes);
    for (ir::Index& index : read.indices)
      index = ir::map_opaque(index, [&](const ir::Expr&) { return position; });
    return ir::make_read(yes->type, std::move(read), yes->where);
  };
  if (!ir::same(looked_up_at(second[0]), no)) return nullptr;
  return looked_up_at(sunk_select(test, first[0], second[0]));
}

/// select(test, yes, no), with the select below what the branches have in common. Code that
/// converts the two halves of a byte apart, and then interleaves them, thus has one code.
ir::Expr sunk_select(const ir::Expr& test, const ir::Expr& yes, const ir::Expr& no) {
  if (ir::same(yes, no)) return yes;
  if (ir::as<ir::Read>(yes) != nullptr && ir::as<ir::Read>(no) != nullptr) {
    if (ir::Expr lookup = one_lookup(test, yes, no)) return lookup;
  }
  const auto* a = ir::as<ir::Apply>(yes);
  const ir::Apply* b = a != nullptr ? ir::as(no, a->op) : nullptr;
  if (b != nullptr && a->args.back()->type == b->args.back()->type) {
    const auto [left, right] = std::ranges::mismatch(a->args, b->args, ir::same);
    if (left != a->args.end() &&
        std::equal(left + 1, a->args.end(), right + 1, b->args.end(), ir::same)) {
      std::vector<ir::Expr> args = a->args;
      args[left - a->args.begin()] = sunk_select(test, *left, *right);
      const ir::Expr merged = ir::make_apply(yes->type, a->op, std::move(args), yes->where);
      return a->is_exact ? ir::make_exact(merged) : merged;
    }
  }
  return ir::make_apply(yes->type, ir::Op::select, {test, yes, no}, yes->where);
}

ir::Expr with_sunk_selects(const ir::Expr& value) {
  return ir::rewrite(value, [](const ir::Expr& node) {
    const ir::Apply* select = ir::as(node, ir::Op::select);
    if (select == nullptr || !ir::tensors_read({.values = {select->args[0]}}).empty()) return node;
    return sunk_select(select->args[0], select->args[1], select->args[2]);
  });
}

/// Whether `value` reads `tensor` anywhere but inside its node `part`.
bool reads_apart_from(const ir::Expr& value, const ir::Expr& part, const std::string& tensor) {
  const ir::Expr rest = ir::rewrite(value, [&](const ir::Expr& node) {
    return ir::same(node, part) ? ir::make_variable(node->type, "$part") : node;
  });
  return !ir::reads_of(rest, tensor).empty();
}

}  // namespace

std::optional<Code> code_of(const ir::Program& program, const ir::Expr& factor,
                            const std::string& operand) {
  const ir::Expr whole = with_sunk_selects(factor);
  std::optional<Code> best;
  // Operands are visited first, so the outermost node wins a tie.
  ir::visit(whole, [&](const ir::Expr& node) {
    const bool is_byte = ir::is_float8(node->type) && ir::as<ir::Read>(node) != nullptr;
    if ((ir::is_float(node->type) && !is_byte) || ir::reads_of(node, operand).empty()) return;
    const std::optional<ir::Range> range =
        is_byte ? ir::Range{0, 255} : whole_range(node, &program);
    if (!range || range->max - range->min > 255) return;
    const std::int64_t span = range->max - range->min;
    const int bits = span < 4 ? 2 : span < 16 ? 4 : 8;
    if ((!best || bits <= best->bits) && !reads_apart_from(whole, node, operand))
      best = Code{whole, node, *range, bits};
  });
  return best;
}

ir::Expr quantised_read(const ir::Definition& func, const ir::Expr& factor) {
  constexpr std::int64_t kMostCodesInAnElement = 32;
  ir::Expr found;
  std::int64_t shortest = kMostCodesInAnElement + 1;
  ir::visit(factor, [&](const ir::Expr& node) {
    const bool is_narrow = ir::is_float8(node->type) || !ir::is_float(node->type);
    if (ir::as<ir::Read>(node) == nullptr || !is_narrow || node->type == Type::boolean) return;
    const auto moves = [&](const ir::Symbol& axis) { return depends_on(node, axis.name()); };
    if (std::ranges::none_of(func.axes, moves)) return;
    // Of reads that change equally often, the first is the innermost, and so is no lookup.
    const std::int64_t length = block_length(node, func.reduction->axes);
    if (length >= shortest) return;
    found = node;
    shortest = length;
  });
  return found;
}

bool unpacks(const ir::Expr& factor, const std::string& tensor) {
  bool found = false;
  ir::visit(factor, [&](const ir::Expr& node) {
    const auto* apply = ir::as<ir::Apply>(node);
    if (found || apply == nullptr || ir::is_float(node->type) || node->type == Type::boolean)
      return;
    const ir::OpKind kind = ir::kind_of(apply->op);
    found = (kind == ir::OpKind::bitwise || kind == ir::OpKind::whole_division) &&
            !ir::reads_of(apply->args.front(), tensor).empty();
  });
  return found;
}

std::int64_t block_length(const ir::Expr& value, const std::vector<ir::Symbol>& axes) {
  const auto moves = [&](const ir::Symbol& axis) { return depends_on(value, axis.name()); };
  if (std::ranges::none_of(axes, moves)) return kLongestBlock;
  std::int64_t longest = 1;
  for (std::int64_t length = kShortestBlock; length <= kLongestBlock; length *= 2) {
    const auto block = ir::Symbol::axis("$block", ir::ceil_div(combinations_of(axes), length));
    const auto term = ir::Symbol::axis("$term", length);
    const ir::Substitution at = combination_at(axes, ir::Index(block) * length + term);
    if (depends_on(ir::substitute(value, at), term.name())) break;
    longest = length;
  }
  return longest;
}

ir::Index combinations_of(const std::vector<ir::Symbol>& axes) {
  ir::Index count = 1;
  for (const ir::Symbol& axis : axes) count = count * axis.extent();
  return count;
}

ir::Substitution combination_at(const std::vector<ir::Symbol>& axes, const ir::Index& position) {
  std::vector<std::string> names;
  AxisExtents extents;
  for (const ir::Symbol& axis : axes) {
    names.push_back(axis.name());
    extents[axis.name()] = ir::max(axis.extent(), 1);
  }
  return unfuse(names, extents, position);
}

}  // namespace tw::sched
