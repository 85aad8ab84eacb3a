#include "dsl/transforms/reads.h"

namespace tw::ir {

std::vector<Expr> reads_of(const Expr& value, const std::string& tensor) {
  std::vector<Expr> reads;
  ir::visit(value, [&](const Expr& node) {
    const auto* read = as<Read>(node);
    if (read != nullptr && read->tensor == tensor) reads.push_back(node);
  });
  return reads;
}

std::vector<Expr> reads_of(const Definition& reader, const std::string& tensor) {
  std::vector<Expr> reads;
  for (const Expr& value : expressions_of(reader)) {
    for (const Expr& read : reads_of(value, tensor)) reads.push_back(read);
  }
  return reads;
}

Expr redirect_reads(const Expr& value, const std::string& tensor,
                    const std::function<Expr(const Expr&, const Read&)>& to) {
  return rewrite(value, [&](const Expr& node) {
    const auto* read = as<Read>(node);
    return read != nullptr && read->tensor == tensor ? to(node, *read) : node;
  });
}

Expr with_renamed(const Expr& value, const std::string& from, const std::string& to) {
  return redirect_reads(value, from, [&](const Expr& node, const Read& read) {
    return make_read(node->type, {to, read.component, read.indices, read.fill}, node->where);
  });
}

std::vector<Expr> offsets_of(const Program& program, const std::string& func) {
  std::vector<Expr> values;
  const Output* output = find_output(program, func);
  if (output == nullptr || !output->update) return values;
  for (const Index& offset : output->update->offsets) values.push_back(make_index_value(offset));
  for (const Requirement& guard : output->update->guards.value_or(std::vector<Requirement>{})) {
    values.push_back(make_index_value(guard.condition.right - guard.condition.left));
  }
  return values;
}

}  // namespace tw::ir
