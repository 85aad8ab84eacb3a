// Prints a Let, with the scalar loads that it makes.
#include <fmt/core.h>

#include <unordered_map>

#include "generators/cuda/emit/blocks.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/registers.h"

namespace tw::cuda {
namespace {

using namespace tile;

/// Prints `value` after giving each of its loads a variable. The compiler cannot merge equal loads,
/// since they are volatile.
std::string print_loaded(Context& context, const Index& value) {
  std::unordered_map<Expr, Expr, ir::ExprHash, ir::ExprSame> variables;
  // The operations between two Lets number their own temporaries from 0, in scopes of their own.
  context.temporaries = context.temporaries_of_lets;
  const Expr loaded = ir::rewrite(ir::make_index_value(value), [&](const Expr& node) {
    if (ir::as<ir::Read>(node) == nullptr) return node;
    Expr& variable = variables[node];
    if (variable) return variable;
    const std::string name = fmt::format("$t{}", context.temporaries++);
    const std::string id = context.ids.of(name);
    context.out.definition(
        id, fmt::format("const {} {} = {};", value_name(node->type), id, print(context, node)));
    return variable = ir::make_variable(node->type, name);
  });
  std::string text = print(context, *as_index(loaded));
  context.temporaries_of_lets = context.temporaries;
  return text;
}

/// The lanes of a warp share the positions of `let.over`, and then combine their maxima.
void emit_greatest(Context& context, const Let& let) {
  const std::string id = context.ids.of(let.variable.name());
  const std::string type = value_name(index_type(let.variable));
  const bool is_alone = context.in_producer && has_lone_producer(context.kernel);
  Index count = 1;
  for (const Symbol& symbol : let.over) count = count * symbol.extent();
  const Symbol position = Symbol::axis("$position", count);

  context.out.line(fmt::format("{} {} = {};", type, id, let.variable.range().min));
  context.out.line("#pragma unroll 4");
  const std::string head = fmt::format(
      "for ({0} {1} = {2}; {1} < {3}; {1} += {4})", value_name(index_type(count + kWarpSize)),
      context.ids.of(position.name()), is_alone ? "0" : print(context, Index(Context::lane())),
      print(context, count), is_alone ? 1 : kWarpSize);
  context.out.braces(head, [&] {
    Index rest = position;
    for (std::size_t n = let.over.size(); n-- > 0;) {
      const Index extent = max(let.over[n].extent(), 1);
      define(context, let.over[n], print(context, n == 0 ? rest : rest % extent));
      rest = rest / extent;
    }
    const std::string value = print_loaded(context, let.value);
    context.out.line(fmt::format("{0} = index_max({0}, {1}({2}));", id, type, value));
  });
  if (!is_alone) context.out.line(fmt::format("{0} = greatest_in_warp({0});", id));
}

}  // namespace

void emit(Context& context, const Let& let) {
  if (let.over.empty()) {
    define(context, let.variable, print_loaded(context, let.value));
  } else {
    emit_greatest(context, let);
  }
  context.locals.insert(let.variable.name());
}

}  // namespace tw::cuda
