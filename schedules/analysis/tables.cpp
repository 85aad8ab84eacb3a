#include "schedules/analysis/tables.h"

namespace tw::sched {

bool is_table(const ir::Definition& func) {
  if (func.reduction || !func.carries.empty()) return false;
  bool is_costly = false;
  bool has_operands = false;
  for (const ir::Expr& value : func.values) {
    ir::visit(value, [&](const ir::Expr& node) {
      const auto* apply = ir::as<ir::Apply>(node);
      has_operands |= ir::as<ir::Read>(node) != nullptr || ir::as<ir::Variable>(node) != nullptr;
      is_costly |= apply != nullptr && node->type == Type::f64 &&
                   ir::kind_of(apply->op) == ir::OpKind::elementary;
    });
  }
  return is_costly && !has_operands;
}

}  // namespace tw::sched
