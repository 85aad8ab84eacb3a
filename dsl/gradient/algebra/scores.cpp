#include "dsl/gradient/algebra/scores.h"

#include <algorithm>

#include "dsl/ir/scans.h"
#include "dsl/transforms/algebra.h"
#include "dsl/transforms/reads.h"

namespace tw::ir::algebra {
namespace {

Index element_count(const Definition& func) {
  Index count = 1;
  for (const Symbol& axis : func.axes) count = count * axis.extent();
  return count;
}

double most_positions(const std::vector<Symbol>& axes) {
  double count = 1;
  for (const Symbol& axis : axes) count *= static_cast<double>(range_of(axis.extent()).max);
  return count;
}

/// The axes of the matmul `func` that only its factor `side` uses.
std::vector<Symbol> own_axes(const Definition& func, int side) {
  const std::vector<Expr>& factors = as(func.values[0], Op::mul)->args;
  std::vector<Symbol> own = used_by({factors[side]}, func.axes);
  std::erase_if(own, [&](const Symbol& axis) { return uses_any(factors[1 - side], {axis}); });
  return own;
}

/// Whether the matmul `func` may have at least half as many elements as its factors together.
bool is_large(const Definition& func) {
  const double rows = most_positions(own_axes(func, 0));
  const double columns = most_positions(own_axes(func, 1));
  return 2 * rows * columns >= (rows + columns) * most_positions(func.reduction->axes);
}

/// Whether `value` is a read, or a sum of reads, as a matmul's result with its bias is.
bool is_epilogue(const Expr& value) {
  const Apply* call = as(value, is_widening(value) ? Op::cast : Op::add);
  return call != nullptr ? std::ranges::all_of(call->args, is_epilogue)
                         : as<Read>(value) != nullptr;
}

/// Finds `axis` from the indices `ours` of a read that should equal `theirs`. The axis may be one
/// index, a digit of one as h is in 8 * b + h, or several as in (bh / 8, bh % 8).
std::optional<Index> solved(const Symbol& axis, const std::vector<Index>& ours,
                            const std::vector<Index>& theirs, const std::vector<Index>& shape) {
  Index digits;
  Index check;
  for (std::size_t d = 0; d < ours.size(); ++d) {
    if (ours[d] == axis) return theirs[d];
    if (!uses(ours[d], axis.name())) continue;
    const std::optional<Index> stride = stride_along(ours[d], axis);
    if (stride && stride->range().min >= 1) return theirs[d] / *stride % axis.extent();
    digits = digits * shape[d] + theirs[d];
    check = check * shape[d] + ours[d];
  }
  return check == axis ? std::optional(digits) : std::nullopt;
}

}  // namespace

bool is_plain_sum(const Definition& func) {
  return reduces_axes(func) && func.reduction->combiner.kind == Combiner::Kind::sum &&
         func.values.size() == 1 && is_float(func.values[0]->type);
}

bool is_matmul(const Definition& func) {
  return is_plain_sum(func) && as(func.values[0], Op::mul) != nullptr &&
         !own_axes(func, 0).empty() && !own_axes(func, 1).empty();
}

std::vector<Symbol> all_axes_of(const Definition& func) {
  std::vector<Symbol> axes = func.axes;
  if (func.reduction)
    axes.insert(axes.end(), func.reduction->axes.begin(), func.reduction->axes.end());
  return axes;
}

Scores::Scores(const Program& program, std::set<std::string> backward)
    : program_(program), backward_(std::move(backward)) {
  std::set<std::string> in_scans;
  for (const Scan& scan : scans_of(program)) in_scans.insert(scan.funcs.begin(), scan.funcs.end());
  for (const Definition& func : program.definitions) {
    if (!func.scatter && func.values.size() == 1 && !in_scans.contains(func.name)) consider(func);
  }
}

void Scores::consider(const Definition& func) {
  const std::vector<std::string> reads = tensors_read(func);
  const auto maps = [&](const std::set<std::string>& sources) {
    return std::ranges::any_of(reads, [&](const std::string& read) {
      return sources.contains(read) &&
             element_count(*find_definition(program_, read)) == element_count(func);
    });
  };
  const auto is_of_positions = [&](const std::string& read) {
    return opened_.contains(read) && !has(read) && !totals_.contains(read);
  };
  if (func.reduction) {
    if (!is_matmul(func)) {
      if (sums_scores(func)) totals_.insert(func.name);
    } else if (is_large(func)) {
      products_.insert(func.name);
      scores_.insert(func.name);
    }
  } else if (maps(scores_)) {
    scores_.insert(func.name);
    // A forward product's own rounding is left in place, so that it can still be saved in 16 bits.
    const bool ends_product =
        as(func.values[0], Op::narrow) != nullptr &&
        std::ranges::any_of(reads, [&](auto& it) { return is_product(it); }) &&
        is_epilogue(as(func.values[0], Op::narrow)->args[0]);
    if (is_backward(func.name) || !ends_product) opened_.insert(func.name);
  } else if (maps(totals_)) {
    totals_.insert(func.name);
    opened_.insert(func.name);
  } else if (std::ranges::all_of(reads, is_of_positions)) {
    opened_.insert(func.name);
  }
}

bool Scores::sums_scores(const Definition& func) const {
  return is_plain_sum(func) && func.reduction->axes.size() == 1 &&
         std::ranges::any_of(tensors_read(func), [&](auto& read) { return has(read); });
}

const Definition* Scores::product_in(const std::string& func) const {
  const Definition* definition = find_definition(program_, func);
  if (definition == nullptr || is_product(func)) return definition;
  const Apply* rounding = as(definition->values[0], Op::narrow);
  const Read* read = rounding != nullptr ? as<Read>(rounding->args[0]) : nullptr;
  return read != nullptr && is_product(read->tensor) ? find_definition(program_, read->tensor)
                                                     : nullptr;
}

Polynomial Scores::terms_of(const Expr& value) const {
  const Expr whole = inline_reads(program_, value, [&](auto& it) { return opened_.contains(it); });
  return expanded(plain(whole), [&](const Expr& sum) {
    return std::ranges::any_of(tensors_read({.values = {sum}}),
                               [&](const std::string& read) { return is_backward(read); });
  });
}

std::optional<Substitution> position_like(const Program& program, const std::vector<Symbol>& axes,
                                          const Expr& pattern, const Expr& target) {
  Substitution position;
  for (const std::string& tensor : tensors_read({.values = {pattern}})) {
    const std::vector<Expr> theirs = reads_of(target, tensor);
    if (theirs.empty()) continue;
    const std::vector<Index> ours = indices_of(reads_of(pattern, tensor).front());
    for (const Symbol& axis : axes) {
      const auto found = solved(axis, ours, indices_of(theirs.front()), shape_of(program, tensor));
      const bool is_whole = std::ranges::count(ours, Index(axis)) != 0;
      if (found && (is_whole || !position.contains(axis.name()))) position[axis.name()] = *found;
    }
  }
  for (const Symbol& axis : axes) {
    if (axis.extent() == 1) position[axis.name()] = 0;
  }
  return position.size() == axes.size() ? std::optional(position) : std::nullopt;
}

}  // namespace tw::ir::algebra
