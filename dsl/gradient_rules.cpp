// The front end of stop_gradient, differentiate_as and custom_gradient.
#include <fmt/core.h>

#include <algorithm>

#include "dsl/front/value.h"
#include "dsl/gradient.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/text.h"
#include "dsl/maths.h"

namespace tw {
namespace {

std::vector<ir::Index> sizes_of(const Tensor& tensor, const Caller& caller) {
  std::vector<ir::Index> sizes;
  for (const Expr& size : tensor.shape(caller)) sizes.push_back(*front::plain_index(size));
  return sizes;
}

void require_one_float(const Tensor& tensor, const Caller& caller) {
  if (ir::is_float(tensor.type(caller)) && tensor.declaration()->types.size() == 1) return;
  throw AlgorithmError(fmt::format("{} is not a tensor of floats, so it has no gradient. Leave it "
                                   "out of custom_gradient.",
                                   front::describe(*tensor.declaration())),
                       caller);
}

void require_gradient_fits(const Func& gradient, const Tensor& argument, const Caller& caller) {
  require_one_float(argument, caller);
  require_one_float(gradient, caller);
  if (sizes_of(gradient, caller) == sizes_of(argument, caller)) return;
  const auto shape = [&](const Tensor& tensor) {
    return ir::join(sizes_of(tensor, caller), [](const ir::Index& n) { return ir::to_string(n); });
  };
  throw AlgorithmError(fmt::format("{} has the shape [{}], so it cannot be the gradient of {}, "
                                   "which has the shape [{}].",
                                   front::describe(*gradient.declaration()), shape(gradient),
                                   front::describe(*argument.declaration()), shape(argument)),
                       caller);
}

/// Defines the Func that stands for the gradient of `result` until a pipeline is differentiated.
Func placeholder_for(const Func& result, const Caller& caller) {
  const front::Declaration& declared = *result.declaration();
  std::vector<Expr> axes;
  for (const ir::Symbol& axis : declared.definition.axes)
    axes.emplace_back(Axis(axis.name(), {declared.shape[axes.size()], caller}));
  Func gradient(result.name().empty() ? "" : result.name() + "_gradient", declared.storage_order,
                caller);
  gradient(axes, caller) = cast(result.type(), 0);
  gradient.declaration()->follows_from = "It is the gradient that custom_gradient is given.";
  return gradient;
}

}  // namespace

Expr stop_gradient(const Operand& x) {
  if (front::number_of(x) || !ir::is_float(x.type())) return x;
  return front::derive(ir::make_stopped(x.value().node), {x}, x.where);
}

Expr differentiate_as(const Operand& value, const Operand& like) {
  if (front::number_of(like) || !ir::is_float(like.type())) return stop_gradient(value);
  if (!ir::is_float(value.type())) {
    throw AlgorithmError(fmt::format("differentiate_as needs a float value, but {} is {}. Convert "
                                     "it with cast(f32, ...).",
                                     value.to_string(), ir::name_of(value.type())),
                         value.where);
  }
  const Type type = value.value().weak ? like.type() : value.type();
  return front::derive(ir::make_differentiated_as(front::converted(value, type), like.value().node),
                       {value, like}, value.where);
}

void custom_gradient(const std::vector<Func>& results, const std::vector<Tensor>& arguments,
                     const Backward& backward, const Caller& caller) {
  if (results.empty()) throw AlgorithmError("custom_gradient needs at least one result.", caller);
  const auto rule = std::make_shared<front::CustomRule>();
  rule->links.where = caller;
  const auto key_of = [&](const Tensor& tensor) {
    front::add_use(rule->uses, tensor.declaration(), caller);
    return tensor.declaration()->key;
  };
  std::vector<Func> given;
  for (const Func& result : results) {
    require_one_float(result, caller);
    const front::Declaration& declared = *result.declaration();
    if (declared.custom || rule->uses.contains(declared.key)) {
      throw AlgorithmError(front::describe(declared) + " has a custom gradient already.", caller);
    }
    if (!declared.follows_from.empty()) {
      throw AlgorithmError(
          front::describe(declared) + " cannot have a custom gradient. Copy it into a Func first.",
          caller);
    }
    given.push_back(placeholder_for(result, caller));
    rule->links.results.push_back({key_of(result), key_of(given.back())});
  }
  const std::vector<std::optional<Func>> gradients = backward(given);
  if (gradients.size() != arguments.size()) {
    throw AlgorithmError(fmt::format("custom_gradient has {} arguments, but its backward gives {} "
                                     "gradients. Give one for each argument.",
                                     arguments.size(), gradients.size()),
                         caller);
  }
  for (std::size_t n = 0; n < arguments.size(); ++n) {
    std::ignore = arguments[n].type(caller);  // Throws if the argument is not defined.
    if (gradients[n]) require_gradient_fits(*gradients[n], arguments[n], caller);
    rule->links.arguments.push_back(
        {key_of(arguments[n]), gradients[n] ? key_of(*gradients[n]) : ""});
  }
  for (const Func& result : results) result.declaration()->custom = rule;
}

}  // namespace tw
