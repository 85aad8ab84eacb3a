#include "dsl/front/reductions.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "dsl/front/nesting.h"
#include "dsl/front/restriction.h"
#include "dsl/front/value.h"
#include "dsl/ir/number.h"
#include "dsl/maths.h"

namespace tw::front {
namespace {

bool contains(const std::vector<ir::Symbol>& axes, const std::string& name) {
  return std::ranges::find(axes, name, &ir::Symbol::name) != axes.end();
}

std::vector<ir::Symbol> reduced_axes(const ReductionRequest& request) {
  std::vector<ir::Symbol> axes;
  for (const Axis& axis : request.axes.list) {
    if (contains(axes, axis.name())) {
      throw AlgorithmError(fmt::format("{} lists the axis {} twice.", request.word, axis.name()),
                           request.where);
    }
    axes.push_back(*axis.value().declaration->symbol);
  }
  if (axes.empty()) throw AlgorithmError(request.word + " needs at least one axis.", request.where);
  return axes;
}

ir::Expr multiplied_in_i32(const ir::Expr& node) {
  // Promotion of u8 with i8 has cast both factors to i16. Cast the original to i32 instead.
  const auto* widened = ir::as(node, ir::Op::cast);
  if (widened != nullptr && node->type == i16 && ir::bytes_of(widened->args[0]->type) == 1) {
    return ir::make_cast(i32, widened->args[0]);
  }
  const auto* product = ir::as(node, ir::Op::mul);
  if (product == nullptr) return ir::make_cast(i32, node);
  const ir::Expr left = multiplied_in_i32(product->args[0]);
  const bool square = product->args[0] == product->args[1];
  return ir::make_apply(i32, ir::Op::mul,
                        {left, square ? left : multiplied_in_i32(product->args[1])}, node->where);
}

Tuple operands(char side, const std::vector<ir::Expr>& identity) {
  Tuple variables;
  for (const ir::Expr& like : identity) {
    const std::string name = fmt::format("{}{}", side, variables.size());
    variables.emplace_back(Value{.node = ir::make_variable(like->type, name)});
  }
  return variables;
}

}  // namespace

Tuple hoist(const ReductionRequest& request) {
  const auto func = declare(Declaration::Kind::func, "", request.where);
  Tuple sources = parts_of(request.axes);
  sources.insert(sources.begin(), request.values.begin(), request.values.end());
  func->uses = uses_of(sources, request.where);
  func->reduction = request.word;

  ir::Definition& definition = func->definition;
  definition.where = request.where;
  definition.reduction = {reduced_axes(request), request.combiner};
  Uses uses = {{func->key, func}};
  if (request.cumulative) {
    definition.reduction->cumulative = request.cumulative;
    definition.axes = std::exchange(definition.reduction->axes, {});
    uses.insert(*func->uses.find(definition.axes.front().name()));
  }
  for (std::size_t n = 0; n < request.values.size(); ++n) {
    func->types.push_back(request.combiner.identity[n]->type);
    definition.values.push_back(converted(request.values[n], func->types.back()));
  }
  definition.values = restricted(request.axes, definition.values, request.combiner, request.where);
  for (const ir::Expr& value : definition.values) {
    for (const ir::Symbol& symbol : ir::symbols_of(value)) {
      if (!symbol.is_axis() || contains(definition.reduction->axes, symbol.name())) continue;
      if (uses.insert(*func->uses.find(symbol.name())).second) definition.axes.push_back(symbol);
    }
  }
  if (request.empty == Empty::refused && !is_restricted(request.axes)) {
    for (const ir::Symbol& axis : definition.reduction->axes) {
      const auto reason =
          fmt::format("{} over {} needs at least one element", request.word, axis.name());
      func->requirements.push_back({{0, axis.extent()}, reason, request.where});
    }
  }

  Tuple results;
  for (const Type type : func->types) {
    const ir::Read read{.tensor = func->key,
                        .component = static_cast<int>(results.size()),
                        .indices = {definition.axes.begin(), definition.axes.end()}};
    results.emplace_back(Value{.node = ir::make_read(type, read, request.where),
                               .uses = uses,
                               .nesting = nesting_of_reduction(sources, request.where)});
  }
  return results;
}

Expr widened_term(const Operand& x) {
  return ir::is_wider(u32, x.type()) ? derive(multiplied_in_i32(x.value().node), {x}, x.where)
                                     : Expr(x);
}

Type ordered_type(Type type) { return type == boolean ? u8 : ir::arithmetic_type(type); }

std::vector<ir::Expr> identity_for(const std::string& word, const Tuple& values,
                                   const Tuple& identity, const Caller& where) {
  if (values.empty() || values.size() != identity.size()) {
    throw AlgorithmError(fmt::format("{} has {} values and an identity of {}. It needs as many of "
                                     "each, and at least one.",
                                     word, values.size(), identity.size()),
                         where);
  }
  std::vector<ir::Expr> constants;
  for (std::size_t n = 0; n < values.size(); ++n) {
    if (!number_of(identity[n])) {
      throw AlgorithmError(fmt::format("the identity of this {} must be literals, not {}.", word,
                                       identity[n].to_string()),
                           where);
    }
    const Type type = ir::arithmetic_type(common_type({values[n], identity[n]}));
    constants.push_back(cast(type, identity[n]).value().node);
  }
  return constants;
}

ir::Combiner custom_combiner(const std::string& word, const std::vector<ir::Expr>& identity,
                             const std::function<Tuple(const Tuple&, const Tuple&)>& merge,
                             const Caller& where) {
  const Tuple merged = merge(operands('a', identity), operands('b', identity));
  if (merged.size() != identity.size()) {
    throw AlgorithmError(fmt::format("{} has {} values, but its merge gives {}.", word,
                                     identity.size(), merged.size()),
                         where);
  }
  if (const Uses uses = uses_of(merged, where); !uses.empty()) {
    throw AlgorithmError(
        fmt::format("the merge of this {} uses {}, but may use only its operands and "
                    "literals. Apply it to the values instead.",
                    word, describe(*uses.begin()->second)),
        where);
  }
  ir::Combiner combiner{.kind = ir::Combiner::Kind::custom, .identity = identity};
  for (std::size_t n = 0; n < merged.size(); ++n) {
    const Type type = identity[n]->type;
    if (!ir::is_float(type) && ir::is_float(merged[n].type())) {
      throw AlgorithmError(
          fmt::format("value {} of this {} is {}, but the merge makes it {}. Start "
                      "from a float, such as 1.0.",
                      n, word, ir::name_of(type), ir::name_of(merged[n].type())),
          where);
    }
    combiner.merged.push_back(converted(merged[n], type));
  }
  return combiner;
}

}  // namespace tw::front
