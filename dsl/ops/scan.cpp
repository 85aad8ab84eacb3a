#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

// The axes of a scan over a tensor of any rank. The setting "axis" picks the scanned dimension, and
// "reverse" makes the scan start from the end.
struct Walk {
  explicit Walk(Choices& choices)
      : axes(any_rank(choices)),
        all(indices_of(axes)),
        along(axes[dimension(choices, "axis", axes.size())]),
        options{.reverse = choices.flag("reverse", false)} {}

  std::vector<Axis> axes;
  Indices all;
  Axis along;
  ScanOptions options;
};

using Running = Expr (*)(const Axis&, const Operand&, const ScanOptions&);

Entry running_total(const std::string& name, const std::string& summary, Running scan) {
  return {name, summary, [=](Choices& choices) {
            const Precision dtype =
                choices.precision({"f64", "bool", "u8", "i8", "i16", "i32", "i64"});
            Walk walk(choices);
            walk.options.exclusive = choices.flag("exclusive", false);
            const Input x("x", dtype.storage, extents_of(walk.axes));
            const bool is_integer = !ir::is_float(dtype.storage);
            // No order of a product's terms keeps their rounding errors from adding up.
            const bool widens = name == "cumprod" && ir::bytes_of(dtype.storage) == 4;
            const Type type = is_integer ? i64 : widens ? f64 : dtype.storage;
            const Expr running = scan(walk.along, cast(type, x(walk.all)), walk.options);
            const Func y("y");
            y(walk.all) = is_integer ? running : dtype.result(running);
            return Pipeline(choices.op(), {x}, {y});
          }};
}

Entry running_value(const std::string& name, const std::string& summary, Running scan) {
  return {name, summary, [=](Choices& choices) {
            const Precision dtype = choices.precision({"f64"});
            const Walk walk(choices);
            const Input x("x", dtype.storage, extents_of(walk.axes));
            const Func y("y");
            y(walk.all) = dtype.result(scan(walk.along, x(walk.all), walk.options));
            return Pipeline(choices.op(), {x}, {y});
          }};
}

Pipeline linear_recurrence(Choices& choices) {
  const Precision dtype = choices.precision();
  const Walk walk(choices);
  const Input a("a", dtype.storage, extents_of(walk.axes));
  const Input x("x", dtype.storage, extents_of(walk.axes));
  // A pair (a, x) stands for the function h -> a * h + x, and merging composes two of them.
  const auto compose = [](const Tuple& first, const Tuple& second) {
    return Tuple{first[0] * second[0], second[0] * first[1] + second[1]};
  };
  const Func y("y");
  y(walk.all) = dtype.result(
      associative_scan(walk.along, {a(walk.all), x(walk.all)}, {1, 0}, compose, walk.options)[1]);
  return Pipeline(choices.op(), {a, x}, {y});
}

// Returns the shift of a stable logsumexp. An infinite maximum is replaced by 0, so that impossible
// states give -inf rather than NaN.
Expr shift_for(const Expr& peak) { return select(abs(peak) == kInfinity, 0, peak); }

Pipeline hmm(Choices& choices) {
  const Precision dtype = choices.precision();
  const Expr batch = choices.size("B", 64), length = choices.size("T", 100);
  const Expr states = choices.size("S", 32);
  const Input emissions("emissions", dtype.storage, {batch, length, states});
  const Input transitions("transitions", dtype.storage, {states, states});
  const Axis b("b", batch), t("t", length - 1), j("j", states), k("k", states);
  const State alpha("alpha", t);
  const Func score("score"), peak("peak"), total("total"), best("best"), mass("mass"), y("y");
  alpha.initial(b, j) = emissions(b, 0, j);
  score(t, b, j, k) = alpha.before(t, b, k) + transitions(k, j);
  peak(t, b, j) = max(k, score(t, b, j, k));
  total(t, b, j) = sum(k, exp(score(t, b, j, k) - shift_for(peak(t, b, j))));
  alpha.after(t, b, j) = log(total(t, b, j)) + shift_for(peak(t, b, j)) + emissions(b, t + 1, j);
  best(b) = max(j, alpha(b, j));
  mass(b) = sum(j, exp(alpha(b, j) - shift_for(best(b))));
  y(b) = dtype.result(log(mass(b)) + shift_for(best(b)));
  return Pipeline(choices.op(), {emissions, transitions}, {y});
}

}  // namespace

std::vector<Entry> scan_entries() {
  return {
      running_total("cumsum", "the running sum of x along axis", cumsum),
      running_total("cumprod", "the running product of x along axis", cumprod),
      running_value("cummin", "the running minimum of x along axis", cummin),
      running_value("cummax", "the running maximum of x along axis", cummax),
      running_value("logcumsumexp", "the log of the running sum of exp(x) along axis",
                    logcumsumexp),
      {"linear_recurrence", "y[t] = a[t] * y[t - 1] + x[t] along axis, from 0", linear_recurrence},
      {"hmm", "the log-likelihood of each sequence under a hidden Markov model", hmm},
  };
}

}  // namespace tw::ops
