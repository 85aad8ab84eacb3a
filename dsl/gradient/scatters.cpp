// The adjoint of a Func that takes a scatter. Each scattered value gathers its gradient from the
// position that it went to, and the initial value keeps what the scatter left of it.
#include "dsl/ir/scatters.h"

#include <algorithm>

#include "dsl/gradient/adjoints.h"
#include "dsl/ir/number.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

class ScatterAdjoint {
 public:
  ScatterAdjoint(Adjoints& adjoints, const Definition& func, const Gradient& gradient)
      : adjoints_(adjoints),
        builder_(adjoints.builder),
        func_(func),
        scatter_(*func.scatter),
        gradient_(gradient),
        initial_(widened(func.values.front())) {}

  void run() {
    if (!scatter_.combiner)
      return has_distinct_positions(func_) ? through_distinct_stores() : through_stores();
    switch (const Combiner::Kind kind = kind_of_component(*scatter_.combiner, 0)) {
      case Combiner::Kind::sum:
        return send_both([](const Expr& g, const Expr&, const Reader&) { return g; });
      case Combiner::Kind::product: return through_product();
      case Combiner::Kind::min:
      case Combiner::Kind::max: return through_extreme(kind);
      default: return through_any_combiner();
    }
  }

 private:
  /// Reads a Func of this shape at the element that a value goes to.
  using Reader = std::function<Expr(const Definition&)>;
  /// Given the element's gradient and a value that was merged into it, returns the value's
  /// gradient.
  using Rule = std::function<Expr(const Expr& g, const Expr& value, const Reader& read)>;

  /// A position is out of range only where the scatter's condition fails.
  [[nodiscard]] Expr at_positions(const Expr& read) const {
    return scatter_.condition ? with_padded_gathers(read) : read;
  }
  [[nodiscard]] Expr read_at_positions(const Definition& func) const {
    return at_positions(read_of(func, scatter_.positions));
  }
  [[nodiscard]] Expr gathered_gradient() const {
    return at_positions(gradient_.at(scatter_.positions));
  }

  void send_to_initial(const Masked& gradient) {
    adjoints_.send(func_, domain_of(func_), {{func_.values.front(), gradient}});
  }

  void send_to_values(Masked gradient) {
    if (scatter_.condition)
      gradient.conditions.insert(gradient.conditions.begin(), scatter_.condition);
    adjoints_.send(func_, scatter_.axes, {{scatter_.value, gradient}});
  }

  void send_both(const Rule& rule) {
    const Reader own = [&](const Definition& it) { return read_of(it, as_indices(func_.axes)); };
    const Reader gathered = [&](const Definition& it) { return read_at_positions(it); };
    send_to_initial({rule(gradient_.at(func_.axes), initial_, own)});
    send_to_values({rule(gathered_gradient(), scatter_.value, gathered)});
  }

  /// A Func that starts as `initial`, and takes `value` at the same positions.
  [[nodiscard]] Definition alike(const std::string& role, const Expr& initial, const Expr& value,
                                 std::optional<Combiner::Kind> kind) const {
    Definition func =
        shaped_like(func_, builder_.fresh_name(builder_.stem_for(func_.name) + role), {initial});
    func.scatter = scatter_;
    func.scatter->value = value;
    func.scatter->combiner = kind ? std::optional(make_combiner(*kind, value->type)) : std::nullopt;
    return func;
  }

  void through_distinct_stores() {
    const Expr g = converted(gradient_.type, gradient_.at(func_.axes));
    const Definition& kept = builder_.add(alike("_kept", g, number(g, 0), {}));
    send_to_initial({widened(read_of(kept, as_indices(func_.axes)))});
    send_to_values({gathered_gradient()});
  }

  /// Only the last value for a position counts, so a second scatter finds which that is.
  void through_stores() {
    const Index turn = flattened(as_indices(scatter_.axes), extents_of(scatter_.axes));
    const Type type = turn.range().max <= highest_integer(Type::i32) ? Type::i32 : Type::i64;
    const Expr own = make_cast(type, make_index_value(turn));
    const Definition& last =
        builder_.add(alike("_last", make_integer(type, -1), own, Combiner::Kind::max));
    const Expr writer = read_of(last, as_indices(func_.axes));
    send_to_initial({gradient_.at(func_.axes), {call(Op::less, {writer, number(writer, 0)})}});
    send_to_values({gathered_gradient(), {call(Op::equal, {read_at_positions(last), own})}});
  }

  /// Equal values share the gradient evenly. The extreme is found again, as for a reduction.
  void through_extreme(Combiner::Kind kind) {
    const Definition& peak = builder_.add_unsaved(alike("_peak", initial_, scatter_.value, kind));
    const auto ties = [](const Expr& value, const Expr& extreme) {
      return make_cast(Type::i32, call(Op::equal, {value, extreme}));
    };
    const Definition& count =
        builder_.add(alike("_ties", ties(initial_, read_of(peak, as_indices(func_.axes))),
                           ties(scatter_.value, read_at_positions(peak)), Combiner::Kind::sum));
    send_both([&](const Expr& g, const Expr& value, const Reader& read) {
      return make_cast(g->type, ties(value, read(peak))) * (g / make_cast(g->type, read(count)));
    });
  }

  /// The product of the other factors, without dividing by a zero. If exactly one of those is zero,
  /// the sum of the zeros stands for it, which keeps the second derivative right.
  void through_product() {
    const auto is_nought = [](const Expr& x) { return call(Op::equal, {x, number(x, 0)}); };
    const auto unless_zero = [&](const Expr& x) { return choose(is_nought(x), number(x, 1), x); };
    const auto if_zero = [&](const Expr& x) { return choose(is_nought(x), x, number(x, 0)); };
    const auto counted = [&](const Expr& x) { return make_cast(Type::i32, is_nought(x)); };
    const auto define = [&](const char* role, const auto& part, Combiner::Kind kind) {
      return builder_.add(alike(role, part(initial_), part(scatter_.value), kind));
    };
    const Definition product = define("_nonzero", unless_zero, Combiner::Kind::product);
    const Definition zeros = define("_zeros", if_zero, Combiner::Kind::sum);
    const Definition count = define("_count", counted, Combiner::Kind::sum);
    send_both([&](const Expr& g, const Expr& value, const Reader& read) {
      const Expr others = read(count) - counted(value);
      const auto are = [&](int n) { return call(Op::equal, {others, number(others, n)}); };
      const Expr zero = choose(are(1), read(zeros) - if_zero(value), number(g, 0));
      return g * (read(product) / unless_zero(value)) * choose(are(0), number(g, 1), zero);
    });
  }

  /// Differentiates the equal reduction in which each element looks at all of the values.
  void through_any_combiner() {
    const Combiner& combiner = *scatter_.combiner;
    Substitution own;
    std::vector<Expr> conditions;
    std::vector<std::size_t> searched;
    for (std::size_t d = 0; d < func_.axes.size(); ++d) {
      const std::optional<Symbol> axis = scatter_.positions[d].symbol();
      const bool is_shared = axis && axis->is_axis() && axis->extent() == func_.axes[d].extent() &&
                             own.emplace(axis->name(), func_.axes[d]).second;
      if (!is_shared) searched.push_back(d);
    }
    std::vector<Symbol> bound = func_.axes;
    for (const Symbol& axis : scatter_.axes) {
      if (own.contains(axis.name())) continue;
      bound.push_back(Symbol::axis(builder_.axis_name(axis.name(), bound), axis.extent()));
      own[axis.name()] = bound.back();
    }
    if (scatter_.condition) conditions.push_back(substitute(scatter_.condition, own));
    for (const std::size_t d : searched)
      conditions.push_back(
          compare(Op::equal, func_.axes[d], substitute(scatter_.positions[d], own)));
    Expr value = substitute(scatter_.value, own);
    if (!conditions.empty()) value = choose(all_of(conditions), value, combiner.identity.front());

    Definition merged = shaped_like(func_, builder_.fresh_name(func_.name + "_merged"), {value});
    std::vector<Symbol> over(bound.begin() + std::ssize(func_.axes), bound.end());
    if (over.empty()) over.push_back(Symbol::axis(builder_.axis_name("once", bound), 1));
    merged.reduction = Reduction{over, combiner};
    builder_.add(merged);
    adjoints_.activity.raise(merged);
    const Expr whole = combine(combiner, {initial_}, {read_of(merged, as_indices(func_.axes))})[0];
    adjoints_.send(func_, domain_of(func_), {{whole, {gradient_.at(func_.axes)}}});
    through_reduction(adjoints_, merged, adjoints_.total_of(merged));
  }

  Adjoints& adjoints_;
  Builder& builder_;
  const Definition& func_;
  const Scatter& scatter_;
  const Gradient& gradient_;
  Expr initial_;  ///< In the type of its arithmetic.
};

}  // namespace

void through_scatter(Adjoints& adjoints, const Definition& func, const Gradient& gradient) {
  ScatterAdjoint(adjoints, func, gradient).run();
}

}  // namespace tw::ir::adjoint
