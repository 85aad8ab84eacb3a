// The verb repack. schedules/analysis/quantised.h explains codes and blocks.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/products.h"
#include "schedules/analysis/quantised.h"
#include "schedules/analysis/whole_numbers.h"
#include "schedules/apply/operands.h"
#include "schedules/rewrites/quantised/formats.h"
#include "schedules/rewrites/rewrites.h"

namespace tw::sched {
namespace {

using ir::Expr;
using ir::Index;
using Symbols = std::vector<ir::Symbol>;

/// A function of the code with more operations than this is worth a lookup.
constexpr int kMostUntabulated = 10;

Expr with_integer(ir::Op op, const Expr& value, std::int64_t number) {
  return ir::make_apply(value->type, op, {value, ir::make_integer(value->type, number)});
}

Expr plus_integer(const Expr& value, std::int64_t number) {
  const Expr wide = ir::make_cast(Type::i32, value);
  return number == 0 ? wide : with_integer(ir::Op::add, wide, number);
}

Index position_along(const Symbols& axes) {
  Index position;
  for (const ir::Symbol& axis : axes) position = position * axis.extent() + axis;
  return position;
}

Expr with_node_replaced(const Expr& value, const Expr& old, const Expr& fresh) {
  return ir::rewrite(value, [&](const Expr& node) { return ir::same(node, old) ? fresh : node; });
}

bool has_node(const Expr& value, const Expr& part) {
  bool found = false;
  ir::visit(value, [&](const Expr& node) { found = found || ir::same(node, part); });
  return found;
}

class Repacker {
 public:
  Repacker(Draft& draft, const Step& step, const Repack& verb)
      : draft_(draft),
        step_(step),
        sum_(draft.definition(step)),
        operand_(draft.operand(step, verb.operand)),
        name_(step.func + "_" + verb.operand) {}

  void run() {
    std::optional<std::array<Expr, 2>> sides = product_sides(draft_, sum_);
    if (!sides) refuse(step_, step_.func + " is not a sum of a product.");
    const std::array factors = {inlined((*sides)[0]), inlined((*sides)[1])};
    const auto reads = [&](const Expr& factor) { return !ir::reads_of(factor, operand_).empty(); };
    if (std::ranges::count_if(factors, reads) != 1) {
      refuse(step_, fmt::format("exactly one factor must read {}, and {} must not be inlined.",
                                operand_, operand_));
    }
    const std::size_t side = reads(factors[0]) ? 0 : 1;
    find_code(with_selectors(factors.at(side)));
    find_axes(factors.at(1 - side));
    field_ = add_words({code_.bits, operands_in_a_register(factors)});
    Expr factor = outlined(code_.factor);
    if (!draft_.on_gpu()) factor = as_func(factor);
    for (const auto& [axis, index] : selectors_)
      factor = ir::substitute(factor, {{axis.name(), index}});
    sides->at(side) = factor;
    draft_.definition(step_).values = {ir::make_apply(
        factor->type, ir::Op::mul, {(*sides)[0], (*sides)[1]}, sum_.values[0]->where)};
    draft_.stands_for[name_] = operand_;
  }

 private:
  [[nodiscard]] Expr inlined(const Expr& value) const {
    return ir::inline_reads(draft_.program(), value,
                            [&](const std::string& func) { return draft_.is_inlined(func); });
  }

  /// Replaces each index from data that picks one matrix of the operand, as an expert's number
  /// does, by a new axis. The copies then hold all matrices, and need nothing of a call.
  Expr with_selectors(Expr factor) {
    const std::vector<Index> shape = ir::shape_of(draft_.program(), operand_);
    const std::vector<Index> indices = ir::indices_of(ir::reads_of(factor, operand_).front());
    for (std::size_t d = 0; d + 2 < indices.size(); ++d) {
      if (!ir::is_data_dependent(indices[d])) continue;
      const auto axis = ir::Symbol::axis(fmt::format("matrix{}", d), shape[d]);
      selectors_.emplace_back(axis, indices[d]);
      factor = ir::rewrite(factor, [&](const Expr& node) {
        if (ir::as<ir::Read>(node) == nullptr) return node;
        ir::Read read = *ir::as<ir::Read>(node);
        std::ranges::replace(read.indices, indices[d], Index(axis));
        return ir::make_read(node->type, std::move(read), node->where);
      });
    }
    return factor;
  }

  void find_code(const Expr& factor) {
    const std::optional<Code> code = code_of(draft_.program(), factor, operand_);
    if (!code) {
      refuse(step_, fmt::format("the factor takes more than 8 bits from {0} for each element. To "
                                "copy the whole factor, write stage({0}, root).",
                                operand_));
    }
    code_ = *code;
  }

  void find_axes(const Expr& other_factor) {
    for (const auto& [axis, index] : selectors_) batch_.push_back(axis);
    for (const ir::Symbol& axis : sum_.axes) {
      if (!depends_on(code_.factor, axis.name())) continue;
      (depends_on(other_factor, axis.name()) ? batch_ : rows_).push_back(axis);
    }
    if (rows_.empty()) refuse(step_, "the factor has no axis that the other factor lacks.");
  }

  [[nodiscard]] int operands_in_a_register(const std::array<Expr, 2>& factors) const {
    if (!draft_.on_gpu()) return 0;
    const Type first = unwidened(draft_, factors[0])->type;
    const Type second = unwidened(draft_, factors[1])->type;
    if (ir::bytes_of(first) == 1 && ir::bytes_of(second) == 1 && code_.bits < 8) return 4;
    return first == Type::tf32 ? 1 : 2;
  }

  /// Defines a Func over the batch axes and `axes`, and returns its read at `indices` along those.
  Expr add_func(const std::string& name, const Symbols& axes, const Expr& value,
                const std::vector<Index>& indices) {
    ir::Definition func{.name = name, .values = {value}, .where = step_.where};
    std::vector<Index> at;
    for (const ir::Symbol& axis : batch_) {
      if (!depends_on(value, axis.name())) continue;
      func.axes.push_back(axis);
      at.emplace_back(axis);
    }
    func.axes.insert(func.axes.end(), axes.begin(), axes.end());
    at.insert(at.end(), indices.begin(), indices.end());
    func.storage_order = ir::row_major(func.axes.size());
    draft_.add_func(step_, func, step_.func);
    return ir::read_of(func, at);
  }

  /// `value` at a position in the matrix. Padding repeats the last row and the last term.
  [[nodiscard]] Expr value_at(const Expr& value, const CodeFormat::Element& element) const {
    const Symbols& terms = sum_.reduction->axes;
    ir::Substitution at = combination_at(rows_, min(element.row, combinations_of(rows_) - 1));
    at.merge(combination_at(terms, min(element.term, combinations_of(terms) - 1)));
    return ir::substitute(value, at);
  }

  /// Defines the Func of the words, and returns the field of them that counts from the least code.
  Expr add_words(const CodeFormat& format) {
    const Symbols& terms = sum_.reduction->axes;
    Symbols axes;
    for (const Index& extent : format.shape(combinations_of(rows_), combinations_of(terms)))
      axes.push_back(ir::Symbol::axis(fmt::format("word{}", axes.size()), extent));
    const Expr number = ir::is_float(code_.value->type)
                            ? ir::make_apply(Type::u8, ir::Op::bit_cast, {code_.value})
                            : code_.value;
    const Expr stored = ir::make_cast(Type::u32, plus_integer(number, -code_.range.min));
    Expr word;
    for (int shift = 0; shift < 32; shift += format.bits) {
      const Expr one = value_at(stored, format.element_at({axes.begin(), axes.end()}, shift));
      const Expr placed = with_integer(ir::Op::shift_left, one, shift);
      word = word ? ir::make_apply(Type::u32, ir::Op::bit_or, {word, placed}) : one;
    }
    const auto [indices, shift] = format.place_of({position_along(rows_), position_along(terms)});
    const Expr shifted = ir::make_apply(Type::u32, ir::Op::shift_right,
                                        {add_func(name_, axes, word, indices),
                                         ir::make_cast(Type::u32, ir::make_index_value(shift))});
    return with_integer(ir::Op::bit_and, shifted, (1 << format.bits) - 1);
  }

  /// The code for which `field` stands.
  [[nodiscard]] Expr decoded(const Expr& field) const {
    const Type type = code_.value->type;
    if (!ir::is_float(type)) return ir::make_cast(type, plus_integer(field, code_.range.min));
    return ir::make_apply(type, ir::Op::bit_cast, {ir::make_cast(Type::u8, field)});
  }

  /// Rewrites a node of the factor so that it reads the copies.
  Expr outlined(const Expr& node) {
    if (const auto known = outlined_.find(node); known != outlined_.end()) return known->second;
    Expr result = ir::same(node, code_.value)   ? decoded(field_)
                  : has_node(node, code_.value) ? as_table(node)
                                                : as_blocks(node);
    const auto* apply = ir::as<ir::Apply>(node);
    if (!result && apply == nullptr)
      result = with_node_replaced(node, code_.value, decoded(field_));
    if (!result) {
      std::vector<Expr> args = apply->args;
      for (Expr& arg : args) arg = outlined(arg);
      result = ir::make_apply(node->type, apply->op, std::move(args), node->where);
      if (apply->is_exact) result = ir::make_exact(result);
    }
    return outlined_[node] = result;
  }

  /// Whether `node` converts its operand with no loss. A copy is made of the operand instead.
  [[nodiscard]] static bool only_widens(const Expr& node) {
    const ir::Apply* cast = ir::as(node, ir::Op::cast);
    return cast != nullptr && ir::bytes_of(cast->args[0]->type) < ir::bytes_of(node->type);
  }

  /// If `node` is a costly function of the code alone, defines a table of its values, and returns
  /// the lookup. Otherwise null.
  Expr as_table(const Expr& node) {
    const Expr function =
        with_node_replaced(node, code_.value, ir::make_variable(code_.value->type, "$code"));
    if (!ir::is_float(node->type) || only_widens(node) || !ir::symbols_of(function).empty())
      return nullptr;
    int operations = 0;
    ir::visit(function, [&](const Expr& part) {
      const auto* apply = ir::as<ir::Apply>(part);
      if (apply != nullptr && ir::kind_of(apply->op) != ir::OpKind::conversion) ++operations;
      if (std::ranges::any_of(ir::indices_of(part), ir::is_data_dependent))
        operations += kMostUntabulated + 1;
    });
    if (operations <= kMostUntabulated || may_fail(node)) return nullptr;
    const auto entry = ir::Symbol::axis("code", 1 << code_.bits);
    const Expr field = ir::make_index_value(min(entry, code_.range.max - code_.range.min));
    const ir::Apply* narrow = ir::as(node, ir::Op::narrow);
    const Expr rounded = narrow != nullptr ? ir::make_cast(node->type, narrow->args[0]) : node;
    const Type wide = ir::arithmetic_type(node->type);
    const Expr value =
        ir::make_cast(wide, with_node_replaced(rounded, code_.value, decoded(field)));
    const Index position = Index::opaque(ir::make_cast(Type::u8, field_)) % entry.extent();
    const Expr lookup = add_func(next_name("table"), {entry}, value, {position});
    return wide == node->type ? lookup : ir::make_apply(node->type, ir::Op::narrow, {lookup});
  }

  /// Whether some code would make an index in `node` fail its check, if that code ever occurred.
  [[nodiscard]] bool may_fail(const Expr& node) const {
    bool fails = false;
    ir::visit(node, [&](const Expr& part) {
      const auto* read = ir::as<ir::Read>(part);
      if (read == nullptr || read->fill || has_node(code_.value, part)) return;
      const std::vector<Index> shape = ir::shape_of(draft_.program(), read->tensor);
      for (std::size_t d = 0; d < shape.size(); ++d) {
        const auto range = whole_range(ir::make_index_value(read->indices[d]), &draft_.program());
        fails = fails || !range || range->min < 0 || range->max >= ir::range_of(shape[d]).min;
      }
    });
    return fails;
  }

  /// If `node` has a value for each block of each row, as a scale or a zero point does, defines a
  /// copy in which the rows are contiguous, and returns its read. Otherwise null.
  Expr as_blocks(const Expr& node) {
    const Symbols& terms = sum_.reduction->axes;
    const auto moves = [&](const ir::Symbol& axis) { return depends_on(node, axis.name()); };
    if (ir::tensors_read({.values = {node}}).empty() || std::ranges::none_of(terms, moves) ||
        std::ranges::none_of(rows_, moves) || only_widens(node) || node->type == Type::boolean) {
      return nullptr;
    }
    const std::int64_t length = block_length(node, terms);
    if (length == 1) return nullptr;
    // Rows of whole vectors let TMA copy the tiles.
    const auto block = ir::Symbol::axis("group", ceil_div(combinations_of(terms), length));
    const auto row = ir::Symbol::axis("row", ceil_div(combinations_of(rows_), 16) * 16);
    const auto copied = [&](const Expr& value) {
      return add_func(next_name("groups"), {block, row},
                      value_at(value, {row, Index(block) * length}),
                      {position_along(terms) / length, position_along(rows_)});
    };
    const std::optional<ir::Range> range = whole_range(node, &draft_.program());
    if (!range || range->max - range->min > 255) return copied(node);
    // A small whole number is stored as a byte. The mask tells later analyses its range.
    const auto span = static_cast<std::uint64_t>(range->max - range->min);
    const Expr byte = copied(ir::make_cast(Type::u8, plus_integer(node, -range->min)));
    const Expr bounded = with_integer(ir::Op::bit_and, byte, (1 << std::bit_width(span)) - 1);
    return ir::make_cast(node->type, plus_integer(bounded, range->min));
  }

  /// Makes `factor` an inlined Func, of which the CPU can stage a panel that is already unpacked.
  Expr as_func(const Expr& factor) {
    Symbols axes = rows_;
    axes.insert(axes.end(), sum_.reduction->axes.begin(), sum_.reduction->axes.end());
    const std::string name = name_ + "_values";
    Expr read = add_func(name, axes, factor, {axes.begin(), axes.end()});
    draft_.place(name, ComputeInline{}, step_.where);
    return read;
  }

  std::string next_name(const std::string& role) {
    const int number = counts_[role]++;
    return fmt::format("{}_{}{}", name_, role, number == 0 ? "" : std::to_string(number + 1));
  }

  Draft& draft_;
  const Step& step_;
  ir::Definition sum_;
  std::string operand_;
  std::string name_;
  std::vector<std::pair<ir::Symbol, Index>> selectors_;
  Code code_;
  Symbols batch_;
  Symbols rows_;
  Expr field_;
  std::map<std::string, int> counts_;
  std::unordered_map<Expr, Expr, ir::ExprHash, ir::ExprSame> outlined_;
};

}  // namespace

void perform(Draft& draft, const Step& step, const Repack& verb) {
  Repacker(draft, step, verb).run();
}

}  // namespace tw::sched
