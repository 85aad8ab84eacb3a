// The adjoint of a fold with any combiner. With s(k) = merge(s(k - 1), v(k)), and A(k) and B(k) the
// Jacobians of that merge in its two operands, the gradient of s(k) is
//
//   l(k) = g(k) + A(k + 1)' l(k + 1),    and that of v(k) is B(k)' l(k).
//
// That is a linear recurrence from the last position to the first, and so an associative scan of
// affine maps. It divides by nothing, so a product may hold zeros. A reduction is a fold whose g is
// 0 at every position but the last.
#include <algorithm>
#include <map>

#include "dsl/gradient/adjoints.h"
#include "dsl/ir/scatters.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

/// The entries of a sparse matrix, by (row, column). Both are components of the fold's tuple.
using Matrix = std::map<std::pair<std::size_t, std::size_t>, Expr>;

/// The merge to differentiate. As in PyTorch's cummax, the later of two equal values wins.
Expr merge_of(const Combiner& combiner, std::size_t n) {
  const Combiner::Kind kind = combiner.kind;
  if (kind != Combiner::Kind::min && kind != Combiner::Kind::max) return combiner.merged[n];
  const Expr a = make_variable(combiner.merged[n]->type, "a" + std::to_string(n));
  const Expr b = make_variable(combiner.merged[n]->type, "b" + std::to_string(n));
  const Expr is_beyond =
      kind == Combiner::Kind::max ? call(Op::less_equal, {a, b}) : call(Op::less_equal, {b, a});
  return choose(call(Op::bit_or, {is_beyond, call(Op::not_equal, {b, b})}), b, a);
}

Expr with_operands(const Expr& value, const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return rewrite(value, [&](const Expr& node) {
    const auto* operand = as<Variable>(node);
    if (operand == nullptr) return node;
    return (operand->name[0] == 'a' ? a : b).at(std::stoul(operand->name.substr(1)));
  });
}

bool is_identity(const Matrix& matrix, const std::vector<std::size_t>& components) {
  return matrix.size() == components.size() && std::ranges::all_of(matrix, [](const auto& entry) {
           return entry.first.first == entry.first.second && is_number(entry.second, 1);
         });
}

class Fold {
 public:
  Fold(Adjoints& adjoints, const Definition& func, const Gradients& gradients)
      : adjoints_(adjoints), func_(func), gradients_(gradients), running_(running_form()) {
    dimension_ = running_.reduction->cumulative->dimension;
    differentiate_merge();
  }

  void run() {
    const Definition backward = define_recurrence();
    const Index k = reduces_axes(func_) ? flattened(as_indices(func_.reduction->axes),
                                                    extents_of(func_.reduction->axes))
                                        : Index(along());
    const auto flowing = [&](std::size_t n) {
      const auto place = std::ranges::find(live_, n) - live_.begin();
      if (place == std::ssize(live_)) return make_constant(type_, 0);
      return read_of(backward, at(along().extent() - 1 - k), static_cast<int>(place));
    };
    std::vector<NodeGradient> roots;
    for (std::size_t n = 0; n < func_.values.size(); ++n) {
      std::vector<Expr> terms;
      for (const auto& [place, entry] : later_) {
        if (place.first != n) continue;
        terms.push_back(with_operands(entry, before(k), func_.values) * flowing(place.second));
      }
      // The first value is merged with the identity, at which the derivative may be NaN.
      const Expr gradient = choose(compare(Op::less, 0, k), sum_of(terms, type_), flowing(n));
      if (is_float(func_.values[n]->type)) roots.push_back({func_.values[n], {gradient}});
    }
    adjoints_.send(func_, domain_of(func_), roots);
  }

 private:
  [[nodiscard]] const Symbol& along() const { return running_.axes[dimension_]; }

  [[nodiscard]] std::vector<Index> at(const Index& position) const {
    std::vector<Index> indices = as_indices(running_.axes);
    indices[dimension_] = position;
    return indices;
  }

  /// The cumulative Func that holds the fold's partial results.
  Definition running_form() {
    if (!reduces_axes(func_)) return func_;
    Builder& builder = adjoints_.builder;
    const std::vector<Symbol>& reduced = func_.reduction->axes;
    Index length = 1;
    for (const Symbol& axis : reduced) length = length * axis.extent();
    const Symbol k = Symbol::axis(reduced.front().name(), length);
    const std::vector<Index> digits = unflattened(k, extents_of(reduced));
    Substitution flat;
    for (std::size_t d = 0; d < reduced.size(); ++d) flat[reduced[d].name()] = digits[d];
    Definition running = shaped_like(func_, builder.fresh_name(func_.name + "_running"), {});
    for (const Expr& value : func_.values) running.values.push_back(substitute(value, flat));
    running.reduction =
        Reduction{{}, func_.reduction->combiner, Cumulative{func_.axes.size(), true}};
    running.storage_order.push_back(static_cast<int>(running.axes.size()));
    running.axes.push_back(k);
    return builder.add(running);
  }

  /// The tuple s(position - 1).
  [[nodiscard]] std::vector<Expr> before(const Index& position) const {
    const int shift = running_.reduction->cumulative->exclusive ? 0 : 1;
    std::vector<Expr> tuple;
    for (int n = 0; n < std::ssize(running_.values); ++n)
      tuple.push_back(read_of(running_, at(position - shift), n));
    return tuple;
  }

  /// Finds the components whose gradient is not 0, and the transposes of A and B for them.
  void differentiate_merge() {
    for (std::size_t n = 0; n < gradients_.size(); ++n) {
      if (gradients_[n]) live_.push_back(n);
      if (func_.values[n]->type == Type::f64) type_ = Type::f64;
    }
    const Activity operands = adjoints_.activity.of_operands(func_);
    for (std::size_t next = 0; next < live_.size(); ++next) {
      const std::size_t n = live_[next];
      const Expr merge = merge_of(func_.reduction->combiner, n);
      for (const auto& [leaf, partial] : partials({{merge, {number(merge, 1)}}}, operands, func_)) {
        const std::string& name = as<Variable>(leaf)->name;
        const std::size_t source = std::stoul(name.substr(1));
        (name[0] == 'a' ? earlier_ : later_)[{source, n}] = converted(type_, selected(partial));
        if (name[0] == 'a' && std::ranges::count(live_, source) == 0) live_.push_back(source);
      }
    }
  }

  /// The gradient g of component `n` of s(position).
  [[nodiscard]] Expr given(std::size_t n, const Index& position) const {
    Expr zero = make_constant(type_, 0);
    if (!gradients_[n]) return zero;
    const Index last = along().extent() - 1;
    if (reduces_axes(func_)) {
      return choose(compare(Op::less, position, last), zero,
                    converted(type_, gradients_[n]->at(func_.axes)));
    }
    if (!running_.reduction->cumulative->exclusive)
      return converted(type_, gradients_[n]->at(at(position)));
    return choose(compare(Op::less, position, last),
                  converted(type_, gradients_[n]->at(at(position + 1))), zero);
  }

  /// The places at which a product of the matrices A' may be nonzero.
  [[nodiscard]] std::vector<Matrix::key_type> pattern() const {
    std::set<Matrix::key_type> places;
    for (const std::size_t n : live_) places.insert({n, n});
    for (const auto& [place, entry] : earlier_) places.insert(place);
    for (const std::size_t middle : live_) {
      for (const std::size_t row : live_) {
        for (const std::size_t column : live_) {
          if (places.contains({row, middle}) && places.contains({middle, column}))
            places.insert({row, column});
        }
      }
    }
    return {places.begin(), places.end()};
  }

  /// Composes affine maps, each a tuple of the vector's `live_` components and then `places`.
  [[nodiscard]] Combiner composition(const std::vector<Matrix::key_type>& places) const {
    const auto operand = [&](const char* side, std::size_t n) {
      return make_variable(type_, side + std::to_string(n));
    };
    const auto entry = [&](const char* side, std::size_t row, std::size_t column) {
      const auto found = std::ranges::find(places, std::pair(row, column));
      if (found == places.end()) return make_constant(type_, row == column ? 1 : 0);
      return operand(side, live_.size() + (found - places.begin()));
    };
    Combiner combiner{.kind = Combiner::Kind::custom};
    for (std::size_t n = 0; n < live_.size(); ++n) {
      Expr sum = make_constant(type_, 0);
      for (std::size_t m = 0; m < live_.size(); ++m)
        sum = sum + entry("b", live_[n], live_[m]) * operand("a", m);
      combiner.identity.push_back(make_constant(type_, 0));
      combiner.merged.push_back(sum + operand("b", n));
    }
    for (const auto& [row, column] : places) {
      Expr sum = make_constant(type_, 0);
      for (const std::size_t m : live_) sum = sum + entry("b", row, m) * entry("a", m, column);
      combiner.identity.push_back(make_constant(type_, row == column ? 1 : 0));
      combiner.merged.push_back(sum);
    }
    return combiner.merged.size() == 1 ? make_combiner(Combiner::Kind::sum, type_) : combiner;
  }

  /// Defines l, with its positions in reverse order.
  Definition define_recurrence() {
    Builder& builder = adjoints_.builder;
    Definition func =
        shaped_like(running_, builder.fresh_name(builder.stem_for(func_.name) + "_scan"), {});
    const Index position = along().extent() - 1 - along();
    for (const std::size_t n : live_) func.values.push_back(given(n, position));
    std::vector<Expr> next;
    for (const Expr& value : running_.values)
      next.push_back(with_padded_gathers(substitute(value, {{along().name(), position + 1}})));
    const auto places = is_identity(earlier_, live_) ? std::vector<Matrix::key_type>{} : pattern();
    const Expr zero = make_constant(type_, 0);
    for (const auto& place : places) {
      const Expr entry = earlier_.contains(place) ? earlier_.at(place) : zero;
      func.values.push_back(choose(compare(Op::less, 0, along()),
                                   with_operands(entry, before(position + 1), next), zero));
    }
    func.reduction = Reduction{{}, composition(places), Cumulative{dimension_}};
    return builder.add(func);
  }

  Adjoints& adjoints_;
  const Definition& func_;
  const Gradients& gradients_;
  Definition running_;
  std::size_t dimension_ = 0;
  Type type_ = Type::f32;
  std::vector<std::size_t> live_;
  Matrix earlier_;  ///< A', over the combiner's operands.
  Matrix later_;    ///< B'.
};

}  // namespace

void through_fold(Adjoints& adjoints, const Definition& func, const Gradients& gradients) {
  if (std::ranges::count(domain_of(func), Index(0), &Symbol::extent) == 0)
    Fold(adjoints, func, gradients).run();
}

}  // namespace tw::ir::adjoint
