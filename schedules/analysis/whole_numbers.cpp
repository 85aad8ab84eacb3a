#include "schedules/analysis/whole_numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "dsl/ir/number.h"

namespace tw::sched {
namespace {

using WholeRange = std::optional<ir::Range>;

constexpr std::int64_t kLargestWhole = std::int64_t{1} << 40;
constexpr std::int64_t kLargestWholeFactor = std::int64_t{1} << 20;

bool is_within(const ir::Range& range, std::int64_t size) {
  return -size <= range.min && range.max <= size;
}

/// The range of `a op b`, before any rounding or wrapping.
WholeRange range_of_binary(ir::Op op, const ir::Range& a, const ir::Range& b) {
  const auto at_corners = [&](auto function) {
    const auto [low, high] = std::minmax({function(a.min, b.min), function(a.min, b.max),
                                          function(a.max, b.min), function(a.max, b.max)});
    return ir::Range{low, high};
  };
  const bool are_small = is_within(a, kLargestWholeFactor) && is_within(b, kLargestWholeFactor);
  const bool is_count = 0 <= b.min && b.max < 32;
  switch (op) {
    case ir::Op::add: return at_corners(std::plus{});
    case ir::Op::sub: return at_corners(std::minus{});
    case ir::Op::mul: return are_small ? at_corners(std::multiplies{}) : WholeRange{};
    case ir::Op::min: return ir::Range{std::min(a.min, b.min), std::min(a.max, b.max)};
    case ir::Op::max: return ir::Range{std::max(a.min, b.min), std::max(a.max, b.max)};
    case ir::Op::shift_right:
      return is_count ? at_corners([](auto x, auto n) { return x >> n; }) : WholeRange{};
    case ir::Op::shift_left:
      if (!is_count || !are_small) return {};
      return at_corners([](auto x, auto n) { return x << n; });
    case ir::Op::floor_div:
      return a.min >= 0 && b.min > 0 ? at_corners(std::divides{}) : WholeRange{};
    case ir::Op::bit_or:
    case ir::Op::bit_xor: {
      if (a.min < 0 || b.min < 0) return {};
      const auto highest = static_cast<std::uint64_t>(std::max(a.max, b.max));
      return ir::Range{0, (std::int64_t{1} << std::bit_width(highest)) - 1};
    }
    default: return {};
  }
}

class WholeRanges {
 public:
  explicit WholeRanges(const ir::Program* program) : program_(program) {}

  WholeRange of(const ir::Expr& value) {
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    WholeRange range = std::visit([&](const auto& what) { return node(value, what); }, value->what);
    if (!range || !holds_range(value->type, *range)) range = range_of_type(value->type);
    return known_[value] = range && is_within(*range, kLargestWhole) ? range : std::nullopt;
  }

 private:
  static WholeRange range_of_type(Type type) {
    if (ir::is_float(type)) return {};
    return ir::Range{ir::lowest_integer(type), ir::highest_integer(type)};
  }

  static WholeRange node(const ir::Expr& value, const ir::Constant& constant) {
    if (!ir::is_float(value->type)) return ir::Range{constant.integer, constant.integer};
    const std::int64_t whole = ir::truncate_to(Type::i64, constant.real);
    return static_cast<double>(whole) == constant.real ? ir::Range{whole, whole} : WholeRange{};
  }

  static WholeRange node(const ir::Expr& /*value*/, const ir::Variable& /*variable*/) { return {}; }

  WholeRange node(const ir::Expr& /*value*/, const ir::IndexValue& value) {
    ir::Range sum{value.index.offset(), value.index.offset()};
    for (const ir::Term& term : value.index.terms()) {
      const bool is_data = term.factors.size() == 1 && term.factors.front().value;
      const WholeRange factor = is_data ? of(term.factors.front().value)
                                        : ir::range_of(ir::index_of(ir::Term{1, term.factors}));
      const WholeRange scaled =
          factor ? range_of_binary(ir::Op::mul, *factor, {term.coefficient, term.coefficient})
                 : std::nullopt;
      if (!scaled || !is_within(sum, kLargestWhole)) return ir::range_of(value.index);
      sum = {sum.min + scaled->min, sum.max + scaled->max};
    }
    return sum;
  }

  WholeRange node(const ir::Expr& value, const ir::Read& read) {
    // A float tensor is not followed, since that would walk back through a whole model.
    if (program_ == nullptr || read.fill || ir::is_float(value->type)) return {};
    const ir::Definition* func = ir::find_definition(*program_, read.tensor);
    if (func == nullptr || func->reduction || func->scatter || !func->carries.empty()) return {};
    return of(func->values.at(read.component));
  }

  WholeRange node(const ir::Expr& /*value*/, const ir::Apply& apply) {
    if (apply.op == ir::Op::select) return of_select(apply.args[0], apply.args[1], apply.args[2]);
    if (apply.op == ir::Op::bit_cast || ir::kind_of(apply.op) == ir::OpKind::comparison) return {};
    const WholeRange a = of(apply.args.front());
    const WholeRange b = of(apply.args.back());
    if (ir::kind_of(apply.op) == ir::OpKind::conversion) return a;
    if (apply.op == ir::Op::neg && a) return ir::Range{-a->max, -a->min};
    if (apply.op == ir::Op::mod && b && b->min > 0 && (a || !ir::is_float(apply.args[0]->type)))
      return ir::Range{0, b->max - 1};
    if (apply.op != ir::Op::bit_and)
      return a && b ? range_of_binary(apply.op, *a, *b) : std::nullopt;
    WholeRange masked;
    for (const WholeRange& mask : {a, b}) {
      if (mask && mask->min >= 0 && (!masked || mask->max < masked->max)) masked = {0, mask->max};
    }
    return masked;
  }

  /// In select(q < 8, q, q - 16), each branch knows on which side of 8 q lies.
  WholeRange of_select(const ir::Expr& test, const ir::Expr& yes, const ir::Expr& no) {
    const ir::Apply* less = ir::as(test, ir::Op::less);
    const ir::Apply* order = less != nullptr ? less : ir::as(test, ir::Op::less_equal);
    WholeRange hull;
    for (const bool outcome : {true, false}) {
      const ir::Expr& branch = outcome ? yes : no;
      WholeRange range = of(branch);
      if (order != nullptr && range) {
        const ir::Expr& lower = order->args[outcome ? 0 : 1];
        const ir::Expr& upper = order->args[outcome ? 1 : 0];
        const int gap = (less != nullptr) == outcome ? 1 : 0;
        const WholeRange low = of(lower);
        const WholeRange high = of(upper);
        if (low && high && low->min + gap > high->max) continue;
        if (low && high) {
          WholeRanges knowing = *this;
          knowing.known_.erase(branch);
          knowing.known_[lower] = {low->min, std::min(low->max, high->max - gap)};
          knowing.known_[upper] = {std::max(high->min, low->min + gap), high->max};
          range = knowing.of(branch);
        }
      }
      if (!range) return {};
      hull = {std::min(hull.value_or(*range).min, range->min),
              std::max(hull.value_or(*range).max, range->max)};
    }
    return hull;
  }

  const ir::Program* program_;
  std::unordered_map<ir::Expr, WholeRange, ir::ExprHash, ir::ExprSame> known_;
};

}  // namespace

std::optional<ir::Range> whole_range(const ir::Expr& value, const ir::Program* program) {
  return WholeRanges(program).of(value);
}

bool holds_range(Type type, const ir::Range& range) {
  if (ir::is_float(type)) return is_within(range, std::int64_t{2} << ir::fraction_bits(type));
  return ir::lowest_integer(type) <= range.min && range.max <= ir::highest_integer(type);
}

}  // namespace tw::sched
