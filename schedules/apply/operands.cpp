#include "schedules/apply/operands.h"

namespace tw::sched {
namespace {

/// Whether the type `to` can represent every value of `from`.
bool widens(Type from, Type to) {
  if (from == Type::tf32 && to == Type::f32) return true;
  if (ir::is_float(from) && !ir::is_float(to)) return false;
  return ir::bytes_of(from) < ir::bytes_of(to);
}

}  // namespace

ir::Expr exposed(const Draft& draft, const ir::Expr& value) {
  const auto* read = ir::as<ir::Read>(value);
  if (read == nullptr || !draft.is_inlined(read->tensor)) return value;
  const auto is_outermost = [&](const std::string& func) { return func == read->tensor; };
  return exposed(draft, ir::inline_reads(draft.scheduled.program, value, is_outermost));
}

std::optional<std::array<ir::Expr, 2>> product_sides(const Draft& draft,
                                                     const ir::Definition& func) {
  if (!ir::reduces_axes(func) || func.reduction->combiner.kind != ir::Combiner::Kind::sum) {
    return std::nullopt;
  }
  const ir::Expr value = exposed(draft, func.values.at(0));
  const ir::Apply* product = ir::as(value, ir::Op::mul);
  if (product == nullptr) return std::nullopt;
  return std::array{product->args[0], product->args[1]};
}

ir::Expr unwidened(const Draft& draft, const ir::Expr& value) {
  const ir::Expr top = exposed(draft, value);
  if (const ir::Apply* cast = ir::as(top, ir::Op::cast)) {
    return widens(cast->args[0]->type, top->type) ? cast->args[0] : value;
  }
  const ir::Apply* select = ir::as(top, ir::Op::select);
  if (select == nullptr || !is_zero(select->args[2])) return value;
  const ir::Expr inside = unwidened(draft, select->args[1]);
  if (inside->type == value->type) return value;
  return ir::make_apply(inside->type, ir::Op::select,
                        {select->args[0], inside, ir::make_integer(inside->type, 0)}, top->where);
}

ir::Expr with_zero_fill(const ir::Expr& read) {
  ir::Read filled = std::get<ir::Read>(read->what);
  filled.fill = ir::make_integer(read->type, 0);
  return ir::make_read(read->type, std::move(filled), read->where);
}

}  // namespace tw::sched
