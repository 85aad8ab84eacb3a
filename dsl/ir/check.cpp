#include "dsl/ir/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <tuple>

#include "dsl/gradient/rules.h"
#include "dsl/ir/bounds.h"
#include "dsl/ir/scans.h"
#include "dsl/ir/sizes.h"
#include "dsl/ir/text.h"
#include "dsl/transforms/editing.h"

namespace tw::ir {
namespace {

bool takes(Op op, Type type) {
  switch (facts_of(op).domain) {
    case OpDomain::numbers: return type != Type::boolean;
    case OpDomain::floats: return is_float(type);
    case OpDomain::bits: return !is_float(type);
    case OpDomain::integers: return !is_float(type) && type != Type::boolean;
    default: return true;
  }
}

bool is_well_typed(Type type, const Apply& apply) {
  const std::vector<Expr>& args = apply.args;
  if (args.size() != facts_of(apply.op).arity) return false;
  const Type first = args[0]->type;
  const OpKind kind = kind_of(apply.op);
  if (kind == OpKind::conversion) return takes(apply.op, first) && takes(apply.op, type);
  if (kind == OpKind::bit_cast) {
    const auto has_bits = [](Type it) { return it != Type::boolean && it != Type::tf32; };
    return has_bits(first) && has_bits(type) && bytes_of(first) == bytes_of(type);
  }
  if (apply.op == Op::differentiate_as)
    return first == type && is_float(type) && is_float(args[1]->type);
  if (kind == OpKind::selection) {
    return first == Type::boolean && args[1]->type == type && args[2]->type == type;
  }
  return args.back()->type == first && first == arithmetic_type(first) && takes(apply.op, first) &&
         type == (kind == OpKind::comparison ? Type::boolean : first);
}

bool alike(const Symbol& a, const Symbol& b) {
  if (a.is_axis() || b.is_axis()) return a.is_axis() && b.is_axis() && a.extent() == b.extent();
  return a.range().min == b.range().min && a.range().max == b.range().max &&
         a.multiple_of() == b.multiple_of();
}

struct TensorType {
  std::vector<Type> components;
  std::size_t rank = 0;
};

// The symbols, scalar variables and tensors that an expression may refer to.
struct Scope {
  std::map<std::string, Symbol> symbols;
  std::map<std::string, Type> variables;
  const std::map<std::string, TensorType>* tensors = nullptr;
};

bool is_known(const Scope& scope, Type type, const Read& read) {
  if (scope.tensors == nullptr || !scope.tensors->contains(read.tensor)) return false;
  const auto& [components, rank] = scope.tensors->at(read.tensor);
  const auto component = static_cast<std::size_t>(read.component);
  return component < components.size() && components[component] == type &&
         read.indices.size() == rank &&
         (!read.fill || (as<Constant>(read.fill) != nullptr && read.fill->type == type));
}

bool is_valid(const Scope& scope, const Expr& node) {
  if (const auto* apply = as<Apply>(node)) return is_well_typed(node->type, *apply);
  if (const auto* variable = as<Variable>(node)) {
    const auto found = scope.variables.find(variable->name);
    return found != scope.variables.end() && found->second == node->type;
  }
  const auto* read = as<Read>(node);
  return read == nullptr || is_known(scope, node->type, *read);
}

void check_expr(const Scope& scope, const Expr& expr, const std::string& owner,
                const SourceLocation& where) {
  ir::visit(expr, [&](const Expr& node) {
    if (is_valid(scope, node)) return;
    const auto* apply = as<Apply>(node);
    throw AlgorithmError(
        fmt::format("{} cannot use {}: it is not declared there, or its types or rank do "
                    "not fit.",
                    owner, apply ? std::string(name_of(apply->op)) : to_string(node)),
        where);
  });
  for (const Symbol& symbol : symbols_of(expr)) {
    const auto found = scope.symbols.find(symbol.name());
    if (found != scope.symbols.end() && alike(found->second, symbol)) continue;
    throw AlgorithmError(fmt::format("{} uses {}, which is not bound there.", owner, symbol.name()),
                         where);
  }
}

class Checker {
 public:
  Checker(const Program& program, SourceLocation where)
      : program_(program), where_(std::move(where)) {}

  void run() {
    check_identifier(program_.name, where_);
    for (const Symbol& dim : program_.dims) add_dim(dim);
    for (const InputTensor& input : program_.inputs) add_input(input);
    for (const ScalarParameter& scalar : program_.scalars) {
      claim(scalar.name, scalar.where);
      scalars_[scalar.name] = scalar.type;
    }
    for (const Definition& func : program_.definitions) claim(func.name, func.where);
    if (program_.outputs.empty()) throw AlgorithmError(program_.name + " has no results.", where_);
    // An update's offsets may read only inputs, so outputs are checked before Funcs are in scope.
    for (const Output& output : program_.outputs) check_output(output);
    for (const Definition& func : program_.definitions) add_func(func);
    check_custom_gradients(program_);
    for (const auto& [condition, reason, where] : program_.requirements) {
      check_size(condition.right - condition.left, "a requirement", where);
    }
  }

 private:
  void check_free(const std::string& name, const SourceLocation& where) const {
    check_identifier(name, where);
    if (!names_.contains(name)) return;
    throw AlgorithmError(
        fmt::format("two things in {} are named {}. Rename one of them.", program_.name, name),
        where);
  }

  void claim(const std::string& name, const SourceLocation& where) {
    check_free(name, where);
    names_.insert(name);
  }

  void check_size(const Index& size, const std::string& owner, const SourceLocation& where) const {
    check_expr({.symbols = dims_}, make_index_value(size), owner, where);
  }

  void add_dim(const Symbol& dim) {
    claim(dim.name(), where_);
    const auto typical = program_.typical_sizes.find(dim.name());
    if (dim.is_axis() || dim.range().min < 0 || typical == program_.typical_sizes.end() ||
        typical->second < dim.range().min || typical->second > dim.range().max) {
      throw AlgorithmError(fmt::format("the Dim {} has no typical size in its range.", dim.name()),
                           where_);
    }
    dims_.emplace(dim.name(), dim);
  }

  void add_input(const InputTensor& input) {
    claim(input.name, input.where);
    for (const Index& extent : input.shape) check_size(extent, input.name, input.where);
    tensors_[input.name] = {{input.type}, input.shape.size()};
  }

  void bind(Scope& scope, const std::vector<Symbol>& axes, const Definition& func) const {
    for (const Symbol& axis : axes) {
      check_free(axis.name(), func.where);
      if (!axis.is_axis() || !scope.symbols.emplace(axis.name(), axis).second) {
        throw AlgorithmError(fmt::format("{} binds {} twice.", func.name, axis.name()), func.where);
      }
      check_size(axis.extent(), func.name, func.where);
    }
  }

  static void check_combiner(const Definition& func) {
    const Combiner& combiner = func.reduction->combiner;
    bool fits = combiner.identity.size() == func.values.size() &&
                combiner.merged.size() == func.values.size();
    Scope operands;
    for (std::size_t n = 0; fits && n < func.values.size(); ++n) {
      const Type type = func.values[n]->type;
      fits = type == arithmetic_type(type) && as<Constant>(combiner.identity[n]) != nullptr &&
             combiner.identity[n]->type == type && combiner.merged[n]->type == type;
      operands.variables[fmt::format("a{}", n)] = operands.variables[fmt::format("b{}", n)] = type;
    }
    if (const Cumulative* cumulative = cumulative_of(func)) {
      fits = fits && cumulative->dimension < func.axes.size() && func.reduction->axes.empty() &&
             combiner.kind != Combiner::Kind::last;
    }
    if (!fits)
      throw AlgorithmError(func.name + " has a combiner that does not fit its values.", func.where);
    for (const Expr& merged : combiner.merged) check_expr(operands, merged, func.name, func.where);
  }

  void add_func(const Definition& func) {
    Scope scope{dims_, scalars_, &tensors_};
    bind(scope, func.axes, func);
    if (func.reduction) {
      bind(scope, func.reduction->axes, func);
      check_combiner(func);
    }
    TensorType type{.rank = func.axes.size()};
    for (const Expr& value : func.values) {
      check_expr(scope, value, func.name, func.where);
      type.components.push_back(value->type);
    }
    if (func.scatter) check_scatter(func);
    tensors_[func.name] = type;
  }

  void check_scatter(const Definition& func) const {
    const Scatter& scatter = *func.scatter;
    const Type type = func.values.front()->type;
    const auto agrees = [&](const Symbol& axis) {
      const auto own = std::ranges::find(func.axes, axis.name(), &Symbol::name);
      return own == func.axes.end() || alike(*own, axis);
    };
    if (func.values.size() != 1 || func.reduction || !func.carries.empty() ||
        scatter.positions.size() != func.axes.size() ||
        !std::ranges::all_of(scatter.axes, agrees) ||
        scatter.value->type != (scatter.combiner ? arithmetic_type(type) : type) ||
        (scatter.condition && scatter.condition->type != Type::boolean) ||
        (scatter.combiner && scatter.combiner->kind == Combiner::Kind::last)) {
      throw AlgorithmError(func.name + " has a scatter that does not fit it.", func.where);
    }
    Scope scope{dims_, scalars_, &tensors_};
    bind(scope, scatter.axes, func);
    for (const Expr& part : expressions_of({.scatter = scatter}))
      check_expr(scope, part, func.name, func.where);
    if (!scatter.combiner) return;
    check_combiner({.name = func.name,
                    .values = {scatter.value},
                    .reduction = Reduction{.combiner = *scatter.combiner},
                    .where = func.where});
  }

  void check_output(const Output& output) {
    const Definition* func = find_definition(program_, output.func);
    if (func == nullptr) throw AlgorithmError("the result " + output.func + " is no Func.", where_);
    if (func->values.size() != 1) {
      throw AlgorithmError(
          fmt::format("{0} is a tuple, so it cannot be a result. Define a Func for each "
                      "component: {0}(...)[0].",
                      func->name),
          where_);
    }
    if (!written_.insert(func->name).second) {
      throw AlgorithmError(
          fmt::format("{} is a result twice. Copy it into a second Func.", func->name), where_);
    }
    if (output.update) check_update(*output.update, *func);
  }

  void check_update(const Update& update, const Definition& func) {
    const auto refuse = [&](const std::string& why) {
      throw AlgorithmError(fmt::format("{} cannot update {}: {}.", func.name, update.input, why),
                           where_);
    };
    const InputTensor* input = find_input(program_, update.input);
    if (input == nullptr || input->is_weight)
      return refuse("only an Input can change, not a Weight");
    if (!written_.insert(input->name).second) refuse("another result does, and only one may");
    if (update.offsets.size() != input->shape.size() || func.axes.size() != input->shape.size()) {
      refuse(fmt::format("the ranks are {} and {}, with {} offsets, and all three must agree",
                         func.axes.size(), input->shape.size(), update.offsets.size()));
    }
    if (func.values[0]->type != input->type) {
      refuse(fmt::format("it is {0}, not {1}. Convert it with cast({1}, ...)",
                         name_of(func.values[0]->type), name_of(input->type)));
    }
    for (const Index& offset : update.offsets) {
      check_expr({dims_, scalars_, &tensors_}, make_index_value(offset),
                 "an offset into " + input->name, where_);
    }
  }

  const Program& program_;
  SourceLocation where_;
  std::set<std::string> names_;
  std::set<std::string> written_;
  std::map<std::string, Symbol> dims_;
  std::map<std::string, Type> scalars_;
  std::map<std::string, TensorType> tensors_;
};

}  // namespace

void check_identifier(const std::string& name, const SourceLocation& where) {
  const auto in_word = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  if (!name.empty() && std::ranges::all_of(name, in_word) && std::isdigit(name[0]) == 0) return;
  throw AlgorithmError(
      fmt::format("'{}' cannot be a name. Use ASCII letters, digits and underscores, and "
                  "do not start with a digit.",
                  name),
      where);
}

std::vector<int> checked_order(const std::vector<int>& order, std::size_t rank,
                               const std::string& tensor, const SourceLocation& where) {
  if (order.empty()) return row_major(rank);
  if (std::ranges::is_permutation(order, row_major(rank))) return order;
  throw AlgorithmError(
      fmt::format("the storage order of {} is ({}), but it must list each of its {} "
                  "dimensions once, from 0.",
                  tensor, join(order, [](int d) { return std::to_string(d); }), rank),
      where);
}

void settle_requirements(Program& program) {
  std::vector<Requirement> kept;
  Conditions known;
  for (const Requirement& requirement : program.requirements) {
    const Less& condition = requirement.condition;
    if (std::ranges::find(known, condition) != known.end() || proves(condition, known)) continue;
    if (proves({condition.right, condition.left + 1})) {
      throw AlgorithmError(
          fmt::format("{}, but {} is false.", requirement.reason, to_string(condition)),
          requirement.where);
    }
    known.push_back(condition);
    kept.push_back(requirement);
  }
  program.requirements = std::move(kept);
}

Program checked(Program program, const SourceLocation& where) {
  for (InputTensor& input : program.inputs) {
    input.storage_order =
        checked_order(input.storage_order, input.shape.size(), input.name, input.where);
  }
  for (Definition& func : program.definitions) {
    func.storage_order = checked_order(func.storage_order, func.axes.size(), func.name, func.where);
  }
  Checker(program, where).run();
  check_scans(program);
  std::ignore = dim_sources(program, where);
  for (const Requirement& needed : requirements_for_bounds(program))
    program.requirements.push_back(needed);
  settle_requirements(program);
  return program;
}

}  // namespace tw::ir
