#include "dsl/expr.h"

#include "dsl/front/value.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/sizes.h"

namespace tw {
namespace {

front::Value standing_for(const std::shared_ptr<front::Declaration>& declared, ir::Expr node) {
  front::Value value{.node = std::move(node), .uses = declared->uses, .declaration = declared};
  front::add_use(value.uses, declared, declared->where);
  return value;
}

front::Value dim_value(const std::string& name, const DimRange& range, const Caller& caller) {
  const auto dim = front::declare(front::Declaration::Kind::dim, name, caller);
  const ir::DimChoice choice = ir::choose_dim(name, range, caller);
  dim->symbol = choice.size.symbol();
  dim->typical = choice.typical;
  if (!dim->symbol) return Expr(choice.typical).value();
  return standing_for(dim, ir::make_index_value(choice.size));
}

front::Value axis_value(const std::string& name, const Operand& extent) {
  const auto axis = front::declare(front::Declaration::Kind::axis, name, extent.where);
  axis->symbol =
      ir::Symbol::axis(name, front::to_size(extent, "the extent of " + name, extent.where));
  axis->shape = {extent};
  axis->uses = extent.value().uses;
  return standing_for(axis, ir::make_index_value(*axis->symbol));
}

front::Value scalar_value(const std::string& name, Type type, const Caller& caller) {
  const auto scalar = front::declare(front::Declaration::Kind::scalar, name, caller);
  scalar->types = {type};
  return standing_for(scalar, ir::make_variable(type, name));
}

}  // namespace

Expr::Expr(front::Value value) : value_(std::make_shared<const front::Value>(std::move(value))) {}

Expr Expr::literal(bool truth) {
  return Expr(front::Value{.node = ir::make_integer(boolean, truth ? 1 : 0)});
}

Expr Expr::literal(std::int64_t number) {
  return Expr(front::Value{.node = ir::make_integer(i64, number), .weak = true});
}

Expr Expr::literal(double number) {
  return Expr(front::Value{.node = ir::make_constant(f64, number), .weak = true});
}

Type Expr::type() const {
  const Type type = value_->node->type;
  return value_->weak && type == f64 ? f32 : type;
}

std::string Expr::to_string() const {
  return ir::to_string(ir::without_gradient_rules(value_->node));
}

Dim::Dim(const std::string& name, const DimRange& range, const Caller& caller)
    : Expr(dim_value(name, range, caller)) {}

Axis::Axis(const std::string& name, const Operand& extent) : Expr(axis_value(name, extent)) {}

const std::string& Axis::name() const { return value().declaration->key; }

Expr Axis::extent() const { return value().declaration->shape.front(); }

Scalar::Scalar(const std::string& name, Type type, const Caller& caller)
    : Expr(scalar_value(name, type, caller)) {}

}  // namespace tw
