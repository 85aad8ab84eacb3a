#include "dsl/ir/bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace tw::ir {
namespace {

bool is_size(const Index& index) {
  return std::ranges::none_of(symbols_of(index), &Symbol::is_axis);
}

// Returns a condition on sizes alone that makes `wanted` hold wherever `given` does.
Less on_sizes(const Less& wanted, const Conditions& given) {
  for (const Less& known : given) {
    const Index slack = (wanted.right - wanted.left) - (known.right - known.left);
    if (!is_size(known.right - known.left) && is_size(slack)) return {-slack, 1};
  }
  const auto varies = [](const Symbol& symbol) { return symbol.is_axis(); };
  return {interval_of(wanted.left, varies)->max, interval_of(wanted.right, varies)->min};
}

class BoundsChecker {
 public:
  explicit BoundsChecker(const Program& program) : program_(program) {
    for (const InputTensor& input : program.inputs) shapes_[input.name] = input.shape;
    for (const Definition& func : program.definitions) {
      std::vector<Index>& shape = shapes_[func.name];
      for (const Symbol& axis : func.axes) shape.push_back(axis.extent());
    }
  }

  std::vector<Requirement> run() {
    for (const Definition& func : program_.definitions) {
      check_func(func);
      if (func.scatter) check_scatter(func);
    }
    for (const Output& output : program_.outputs) {
      if (output.update) check_update(*output.update, *find_definition(program_, output.func));
    }
    return std::move(requirements_);
  }

 private:
  using Seen = std::unordered_set<const ExprNode*>;

  void check_func(const Definition& func) {
    std::vector<Symbol> axes = func.axes;
    if (func.reduction)
      axes.insert(axes.end(), func.reduction->axes.begin(), func.reduction->axes.end());
    // A Func with an empty axis reads nothing, so its reads may assume that every extent is
    // positive.
    Conditions given;
    for (const Symbol& axis : axes) {
      const Index& extent = axis.extent();
      check_divisors(extent, {}, func.where);
      requirements_.push_back({{-1, extent},
                               fmt::format("the extent of {} cannot be negative", axis.name()),
                               func.where});
      if (!proves({0, extent})) given.push_back({0, extent});
    }
    if (std::ranges::any_of(axes, [](const Symbol& axis) { return axis.extent() == Index(0); }))
      return;
    Seen seen;
    for (const Expr& value : func.values) check_expr(value, given, seen, func.where);
  }

  /// Checks a scatter as if, under its condition, it read its value and the element that it writes.
  void check_scatter(const Definition& func) {
    const Scatter& scatter = *func.scatter;
    written_ = make_read(func.values.front()->type, {func.name, 0, scatter.positions}, func.where);
    Definition accesses{
        .axes = scatter.axes, .values = {written_, scatter.value}, .where = func.where};
    for (Expr& access : accesses.values) {
      if (!scatter.condition) break;
      access = make_apply(access->type, Op::select,
                          {scatter.condition, access, make_integer(access->type, 0)});
    }
    check_func(accesses);
  }

  void check_expr(const Expr& node, const Conditions& given, Seen& seen,
                  const SourceLocation& owner) {
    if (!seen.insert(node.get()).second) return;
    const SourceLocation& where = node->where.file.empty() ? owner : node->where;
    for (const Index& index : indices_of(node)) check_divisors(index, given, where);
    if (const auto* read = as<Read>(node); read != nullptr && !read->fill)
      check_read(node, given, where);
    const Apply* select = as(node, Op::select);
    if (select == nullptr) {
      for (const Expr& operand : operands_of(node)) check_expr(operand, given, seen, where);
      return;
    }
    check_expr(select->args[0], given, seen, where);
    for (const bool outcome : {true, false}) {
      Conditions inside = implied_by(select->args[0], outcome);
      // The reads in a branch that is provably never taken need not be in bounds.
      if (std::ranges::any_of(inside,
                              [&](const Less& c) { return proves({c.right, c.left + 1}, given); }))
        continue;
      Seen seen_inside;
      Seen& memory = inside.empty() ? seen : seen_inside;
      inside.insert(inside.end(), given.begin(), given.end());
      check_expr(select->args[outcome ? 1 : 2], inside, memory, where);
    }
  }

  void check_divisors(const Index& index, const Conditions& given, const SourceLocation& where) {
    for (const Term& term : index.terms()) {
      for (const Atom& atom : term.factors) {
        for (const Index& operand : atom.operands) check_divisors(operand, given, where);
        if (atom.kind != Atom::Kind::div && atom.kind != Atom::Kind::mod) continue;
        const Less positive{0, atom.operands[1]};
        if (proves(positive, given)) continue;
        requirements_.push_back(
            {positive, fmt::format("{} cannot divide by zero", to_string(index_of(atom))), where});
      }
    }
  }

  void check_read(const Expr& node, const Conditions& given, const SourceLocation& where) {
    const Read& read = *as<Read>(node);
    const std::vector<Index>& shape = shapes_.at(read.tensor);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const Index& index = read.indices[d];
      if (is_data_dependent(index)) continue;
      for (const Less& wanted : unproved_bounds({index}, {shape[d]})) {
        if (proves(wanted, given)) continue;
        const Less needed = on_sizes(wanted, given);
        if (is_hopeless(needed)) refuse(node, d, where);
        requirements_.push_back(
            {needed, fmt::format("{} must stay inside {}", to_string(node), read.tensor), where});
      }
    }
  }

  // Whether `needed` is provably false, or fails at both the typical and the largest size of its
  // only dim. Reading x(2 * i) for all i < N needs N < 2, for example. That is a mistake rather
  // than an intended limit, so it is reported at once instead of becoming a requirement.
  [[nodiscard]] bool is_hopeless(const Less& needed) const {
    if (proves({needed.right, needed.left + 1})) return true;
    const Index room = needed.right - needed.left;
    const std::vector<Symbol> dims = symbols_of(room);
    return dims.size() == 1 && evaluate(room, program_.typical_sizes) <= 0 &&
           evaluate(room, {{dims[0].name(), dims[0].range().max}}) <= 0;
  }

  [[noreturn]] void refuse(const Expr& node, std::size_t d, const SourceLocation& where) const {
    const Read& read = *as<Read>(node);
    const Interval span =
        *interval_of(read.indices[d], [](const Symbol& s) { return s.is_axis(); });
    if (node == written_) {
      throw AlgorithmError(
          fmt::format("{} writes outside {}: index {} runs from {} to {}, and the size there is "
                      "{}. Shorten the axis, or skip those positions with `where`.",
                      to_string(node), read.tensor, d, to_string(span.min), to_string(span.max),
                      to_string(shape_of(program_, read.tensor)[d])),
          where);
    }
    throw AlgorithmError(
        fmt::format(
            "{0} reads outside {1}: index {2} runs from {3} to {4}, and the size there is {5}. "
            "Shorten the axis, guard the read with select, or read pad({1}).",
            to_string(node), read.tensor, d, to_string(span.min), to_string(span.max),
            to_string(shape_of(program_, read.tensor)[d])),
        where);
  }

  void check_update(const Update& update, const Definition& func) {
    const std::vector<Index> shape = shape_of(program_, update.input);
    Seen seen;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const Index& offset = update.offsets[d];
      check_expr(make_index_value(offset), {}, seen, func.where);
      const Index start = is_data_dependent(offset) ? 0 : offset;
      const auto reason =
          fmt::format("{} must fit into dimension {} of {}", func.name, d, update.input);
      requirements_.push_back({{-1, start}, reason, func.where});
      requirements_.push_back({{start + func.axes[d].extent() - 1, shape[d]}, reason, func.where});
    }
  }

  const Program& program_;
  std::map<std::string, std::vector<Index>> shapes_;
  std::vector<Requirement> requirements_;
  Expr written_;  ///< The element that the scatter being checked writes.
};

}  // namespace

std::vector<Requirement> requirements_for_bounds(const Program& program) {
  return BoundsChecker(program).run();
}

}  // namespace tw::ir
