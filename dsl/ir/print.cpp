// Prints expressions and programs for people to read. serialise.h has the format that is parsed.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "dsl/ir/program.h"
#include "dsl/ir/text.h"

namespace tw::ir {
namespace {

enum Precedence : std::uint8_t { kLogic, kComparison, kSum, kProduct, kPrefix, kAtom };

struct Text {
  std::string text;
  int precedence = kAtom;
};

std::optional<Text> infix(Op op) {
  switch (op) {
    case Op::add: return Text{"+", kSum};
    case Op::sub: return Text{"-", kSum};
    case Op::mul: return Text{"*", kProduct};
    case Op::div: return Text{"/", kProduct};
    case Op::mod: return Text{"%", kProduct};
    case Op::bit_and: return Text{"&", kLogic};
    case Op::bit_or: return Text{"|", kLogic};
    case Op::bit_xor: return Text{"^", kLogic};
    case Op::shift_left: return Text{"<<", kLogic};
    case Op::shift_right: return Text{">>", kLogic};
    case Op::less: return Text{"<", kComparison};
    case Op::less_equal: return Text{"<=", kComparison};
    case Op::equal: return Text{"==", kComparison};
    case Op::not_equal: return Text{"!=", kComparison};
    default: return std::nullopt;
  }
}

std::string list_of(const std::vector<Index>& indices) {
  return join(indices, [](const Index& index) { return to_string(index); });
}

std::string constant_text(Type type, const Constant& constant) {
  if (type == Type::boolean) return constant.integer != 0 ? "true" : "false";
  if (!is_float(type)) return std::to_string(constant.integer);
  const std::string digits = fmt::format("{}", constant.real);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

// Prints an expression. A long subexpression that is used more than once is bound to a name
// (`let $0 = ... in ...`), which keeps the text linear in the size of the graph.
class Printer {
 public:
  std::string print(const Expr& expr) {
    ir::visit(expr, [&](const Expr& node) {
      const auto* apply = as<Apply>(node);
      if (uses_.emplace(node, 0).second && apply != nullptr) {
        for (const Expr& arg : apply->args) ++uses_[arg];
      }
    });
    const std::string body = text_of(expr).text;
    return bindings_.empty() ? body : fmt::format("let {} in {}", join(bindings_), body);
  }

 private:
  static constexpr std::size_t kLongOperand = 32;

  Text text_of(const Expr& node) {
    if (const auto found = texts_.find(node); found != texts_.end()) return found->second;
    Text text = spell(node);
    if (uses_[node] > 1 && text.text.size() > kLongOperand) {
      const std::string name = fmt::format("${}", bindings_.size());
      bindings_.push_back(fmt::format("{} = {}", name, text.text));
      text = {name};
    }
    return texts_[node] = text;
  }

  std::string operand(const Expr& node, int precedence) {
    const Text text = text_of(node);
    return text.precedence < precedence ? "(" + text.text + ")" : text.text;
  }

  Text spell(const Expr& node) {
    if (const auto* constant = as<Constant>(node)) return {constant_text(node->type, *constant)};
    if (const auto* variable = as<Variable>(node)) return {variable->name};
    if (const auto* value = as<IndexValue>(node)) {
      const bool simple = value->index.symbol() || value->index.constant();
      return {to_string(value->index), simple ? kAtom : kSum};
    }
    if (const auto* read = as<Read>(node)) {
      return {fmt::format(
          "{}({}){}",
          read->fill ? fmt::format("pad({}, {})", read->tensor, to_string(read->fill))
                     : read->tensor,
          list_of(read->indices), read->component > 0 ? fmt::format("[{}]", read->component) : "")};
    }
    return spell(node->type, *as<Apply>(node));
  }

  Text spell(Type type, const Apply& apply) {
    if (const auto sign = infix(apply.op)) {
      const int right = sign->precedence + 1;
      const std::string left = operand(apply.args[0], right <= kSum ? right : sign->precedence);
      return {fmt::format("{} {} {}", left, sign->text, operand(apply.args[1], right)),
              sign->precedence};
    }
    if (apply.op == Op::neg) return {"-" + operand(apply.args[0], kAtom), kPrefix};
    if (apply.op == Op::bit_not) return {"~" + operand(apply.args[0], kAtom), kPrefix};
    const std::string args = join(apply.args, [&](const Expr& arg) { return text_of(arg).text; });
    if (apply.op == Op::narrow || apply.op == Op::bit_cast) {
      return {fmt::format("{}({}, {})", name_of(apply.op), name_of(type), args)};
    }
    return {fmt::format("{}({})", apply.op == Op::cast ? name_of(type) : name_of(apply.op), args)};
  }

  std::unordered_map<Expr, int, ExprHash, ExprSame> uses_;
  std::unordered_map<Expr, Text, ExprHash, ExprSame> texts_;
  std::vector<std::string> bindings_;
};

std::string tuple_text(const std::vector<Expr>& values) {
  const std::string text = join(values, [](const Expr& value) { return to_string(value); });
  return values.size() == 1 ? text : "{" + text + "}";
}

std::string axes_text(const std::vector<Symbol>& axes) {
  return join(axes, [](const Symbol& axis) {
    return fmt::format("{} < {}", axis.name(), to_string(axis.extent()));
  });
}

std::string order_text(const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return "";
  return fmt::format(" order({})", join(order, [](int d) { return std::to_string(d); }));
}

std::string value_text(const Definition& definition) {
  std::string values = tuple_text(definition.values);
  if (!definition.carries.empty())
    return values + ", then what " + definition.carries + " was given";
  if (!definition.reduction) return values;
  const auto& [axes, combiner, cumulative] = *definition.reduction;
  if (combiner.kind == Combiner::Kind::custom) {
    values +=
        fmt::format(", from {}, by {}", tuple_text(combiner.identity), tuple_text(combiner.merged));
  }
  if (!cumulative)
    return fmt::format("{}({}: {})", name_of(combiner.kind), axes_text(axes), values);
  return fmt::format("{}({} {}: {})", name_of(combiner.kind),
                     cumulative->exclusive ? "before" : "up to",
                     definition.axes[cumulative->dimension].name(), values);
}

/// "for r < 8, j < 4 where keep(r): y(at(r), j) += rows(r, j)"
std::string scatter_text(const Definition& func) {
  const auto& [axes, positions, value, condition, combiner, is_distinct] = *func.scatter;
  std::string sign = "=";
  std::string merge;
  if (combiner && combiner->kind == Combiner::Kind::custom) {
    sign = "merged with";
    merge = fmt::format(", from {}, by {}", tuple_text(combiner->identity),
                        tuple_text(combiner->merged));
  } else if (combiner) {
    const Op op = as<Apply>(combiner->merged.front())->op;
    sign = (infix(op) ? infix(op)->text : std::string(name_of(op))) + "=";
  }
  return fmt::format("{}{}{}: {}({}) {} {}{}", axes.empty() ? "once" : "for " + axes_text(axes),
                     condition ? " where " + to_string(condition) : "",
                     is_distinct ? ", distinct" : "", func.name, list_of(positions), sign,
                     to_string(value), merge);
}

std::string dim_text(const Program& program, const Symbol& dim) {
  std::string text = fmt::format("{} = {}..{}", dim.name(), dim.range().min, dim.range().max);
  if (dim.multiple_of() > 1) text += fmt::format(", a multiple of {}", dim.multiple_of());
  const auto typical = program.typical_sizes.find(dim.name());
  if (typical != program.typical_sizes.end())
    text += fmt::format(", typically {}", typical->second);
  return text;
}

}  // namespace

std::string_view name_of(Combiner::Kind kind) {
  constexpr std::array kNames = {"sum", "product", "min", "max", "reduce", "last"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string to_string(const Expr& expr) { return Printer().print(expr); }

std::string to_string(const Program& program) {
  std::string text = fmt::format("pipeline {}\n", program.name);
  for (const Symbol& dim : program.dims) text += fmt::format("  dim {}\n", dim_text(program, dim));
  for (const InputTensor& input : program.inputs) {
    text += fmt::format("  {} {}: {}[{}]{}\n", input.is_weight ? "weight" : "input", input.name,
                        name_of(input.type), list_of(input.shape), order_text(input.storage_order));
  }
  for (const ScalarParameter& scalar : program.scalars) {
    text += fmt::format("  scalar {}: {}\n", scalar.name, name_of(scalar.type));
  }
  for (const Requirement& requirement : program.requirements) {
    text += fmt::format("  require {}\n", to_string(requirement.condition));
  }
  for (const Definition& func : program.definitions) {
    text += fmt::format("  {}({}){} = {}\n", func.name, axes_text(func.axes),
                        order_text(func.storage_order), value_text(func));
    if (func.scatter) text += fmt::format("    {}\n", scatter_text(func));
  }
  for (const auto& [func, update] : program.outputs) {
    text += "  output " + func;
    if (update) text += fmt::format(" into {} at ({})", update->input, list_of(update->offsets));
    text += "\n";
  }
  return text;
}

}  // namespace tw::ir
