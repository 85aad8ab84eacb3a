#include "autoscheduler/cost/instructions.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_map>

#include "autoscheduler/analysis/shared_runs.h"
#include "schedules/tile/ir/walk.h"

namespace tw::autoscheduler {
namespace {

using Dims = std::uint64_t;  // A bit for each dimension of a domain.

struct Price {
  double instructions = 1;
  double special = 0;
};

/// The instructions of the float32 functions in generators/cuda/device/math.cuh.
Price price_of(const ir::Apply& apply, const tile::Precision& precision) {
  using enum ir::Op;
  if (precision.is_fast_sigmoid(apply))
    return precision.spares_special_functions() ? Price{5} : Price{2, 1};
  const ir::Op op = apply.op;
  const bool is_fast = precision.may_be_fast(apply);
  switch (op) {
    case narrow:
    case bit_cast:
    case neg:
    case abs: return {0};
    case cast: return {0.5};
    case floor:
    case ceil:
    case round:
    case trunc:
    case rsqrt: return {1, 1};
    case exp2: return {is_fast ? 1.0 : 4.0, 1};
    case exp: return {is_fast ? 2.0 : 8.0, 1};
    case sqrt:
    case div: return {is_fast ? 4.0 : 10.0, 1};
    case tanh: return is_fast ? Price{1, 1} : Price{16, 2};
    case erf: return {is_fast ? 8.0 : 11.0, 1};
    case expm1:
    case log:
    case log2:
    case log1p: return {24, 1};
    case sin:
    case cos:
    case atan2: return {30, 2};
    case pow: return {60, 3};
    default: return ir::kind_of(op) == ir::OpKind::whole_division ? Price{25, 2} : Price{};
  }
}

Dims dims_of(const ir::Index& index, const tile::Domain& domain) {
  Dims dims = 0;
  for (const ir::Symbol& symbol : ir::symbols_of(index)) {
    const int dim = tile::position_of(domain.dims, symbol.name());
    if (dim >= 0) dims |= Dims{1} << dim % 64;
  }
  return dims;
}

/// The dimensions along which a value varies.
struct Variation {
  Dims by_element = 0;
  Dims by_run = 0;  ///< Along these, `run` neighbours have one value.
  int run = kLongestSharedRun;

  void add(const Variation& other) {
    by_element |= other.by_element;
    by_run |= other.by_run;
    run = std::min(run, other.run);
  }
};

Variation variation_of(const ir::IndexValue& value, const tile::Domain& domain) {
  Variation variation;
  for (const ir::Symbol& symbol : ir::symbols_of(value.index)) {
    const Dims dim = dims_of(symbol, domain);
    if (dim == 0) continue;
    const int run = shared_run(value.index, symbol);
    variation.add(run > 1 ? Variation{.by_run = dim, .run = run} : Variation{dim});
  }
  return variation;
}

/// How many values a thread has of something that varies so.
double values_along(const Variation& variation, const tile::Domain& domain) {
  double count = 1;
  for (const tile::Digit& digit : domain.layout->offset) {
    const Dims dim = digit.dim >= 0 ? Dims{1} << digit.dim % 64 : 0;
    if ((variation.by_element & dim) != 0) {
      count *= digit.size;
    } else if ((variation.by_run & dim) != 0) {
      count *= std::clamp(digit.size * digit.stride / variation.run, 1, digit.size);
    }
  }
  return count;
}

/// Whether `node` tests a dimension that lies wholly within a thread for equality with a constant,
/// or selects by such a test. Unrolling the thread's elements leaves nothing of either.
bool is_unrolled_away(const ir::Expr& node, const tile::Domain& domain) {
  const ir::Apply* select = ir::as(node, ir::Op::select);
  const ir::Apply* test = ir::as(select != nullptr ? select->args[0] : node, ir::Op::equal);
  if (test == nullptr) return false;
  const std::optional<ir::Index> left = tile::as_index(test->args[0]);
  const std::optional<ir::Index> right = tile::as_index(test->args[1]);
  if (!left || !left->symbol() || !right || !right->constant()) return false;
  const int dim = tile::position_of(domain.dims, left->symbol()->name());
  return dim >= 0 && std::ranges::count(domain.layout->thread, dim, &tile::Digit::dim) == 0;
}

bool needs_64_bits(const ir::Index& index) {
  return index.range().max > std::numeric_limits<int>::max();
}

double instructions_of(const ir::Atom& atom) {
  if (atom.kind == ir::Atom::Kind::min || atom.kind == ir::Atom::Kind::max) return 1;
  const std::optional<std::int64_t> divisor = atom.operands[1].constant();
  const double narrow = !divisor ? 20 : std::has_single_bit<std::uint64_t>(*divisor) ? 1 : 3;
  return (needs_64_bits(atom.operands[0]) ? 4 : 1) * narrow;
}

class IndexCounter {
 public:
  explicit IndexCounter(const tile::Domain& domain) : domain_(domain) {}

  std::vector<IndexWork> found;

  /// Adds the divisions in `index`, and the multiply-adds of its terms.
  void add(const ir::Index& index) {
    for (const ir::Term& term : index.terms()) {
      const ir::Index whole = ir::index_of(term);
      const bool is_step = whole.terms().front().factors.front().symbol && term.factors.size() == 1;
      note(whole, is_step ? 1 : each_register(whole));
      for (const ir::Atom& atom : term.factors) {
        if (atom.operands.empty()) continue;
        const ir::Index value = ir::index_of(atom);
        const double each = instructions_of(atom);
        if (!note(value * -1, each * each_register(value))) continue;
        if (each > 1) found.back().unit = Unit::dividing;
        for (const ir::Index& operand : atom.operands) add(operand);
      }
    }
  }

  void add(const ir::Less& test) {
    const ir::Index margin = test.right - test.left;
    if (note(margin, 1.5 * each_register(margin))) add(margin);
  }

 private:
  [[nodiscard]] double each_register(const ir::Index& index) const {
    return values_along({dims_of(index, domain_)}, domain_);
  }

  /// Returns false if `value` has been counted already.
  bool note(const ir::Index& value, double instructions) {
    if (std::ranges::count(found, value, &IndexWork::value) != 0) return false;
    found.push_back({value, instructions});
    return true;
  }

  const tile::Domain& domain_;
};

}  // namespace

Tally arithmetic_for(const std::vector<ir::Expr>& values, const tile::Domain& domain,
                     const tile::Precision& precision) {
  Tally tally;
  std::unordered_map<ir::Expr, Variation, ir::ExprHash, ir::ExprSame> varies;
  const auto count = [&](const ir::Expr& node) {
    if (varies.contains(node)) return;
    Variation variation;
    if (const auto* value = ir::as<ir::IndexValue>(node)) {
      variation = variation_of(*value, domain);
      for (const IndexWork& work : indexing_for(value->index, {}, domain)) {
        tally[work.unit] += work.instructions;
      }
    } else {
      for (const ir::Index& index : ir::indices_of(node)) variation.add({dims_of(index, domain)});
    }
    for (const ir::Expr& operand : ir::operands_of(node)) variation.add(varies[operand]);
    varies[node] = variation;
    const auto* apply = ir::as<ir::Apply>(node);
    if (apply == nullptr || is_unrolled_away(node, domain)) return;
    const auto is_product = [](const ir::Expr& arg) { return ir::as(arg, ir::Op::mul) != nullptr; };
    const bool is_sum = apply->op == ir::Op::add || apply->op == ir::Op::sub;
    if (is_sum && std::ranges::any_of(apply->args, is_product)) return;  // One FMA does both.
    const Price price = price_of(*apply, precision);
    // The reciprocal in a division depends only on the divisor.
    const bool is_division = apply->op == ir::Op::div;
    const double each = values_along(variation, domain);
    const double hard = is_division ? values_along(varies[apply->args[1]], domain) : each;
    const double easy = is_division ? price.instructions / 2 : 0;
    const double width = ir::bytes_of(node->type) == 8 ? 2 : 1;
    tally[Unit::arithmetic] += width * (easy * each + (price.instructions - easy) * hard);
    tally[Unit::special] += price.special * hard;
  };
  for (const ir::Expr& value : values) ir::visit(value, count);
  return tally;
}

std::vector<IndexWork> indexing_for(const ir::Index& offset, const ir::Conditions& mask,
                                    const tile::Domain& domain) {
  IndexCounter counter(domain);
  counter.add(offset);
  for (const ir::Less& test : mask) counter.add(test);
  return std::move(counter.found);
}

}  // namespace tw::autoscheduler
