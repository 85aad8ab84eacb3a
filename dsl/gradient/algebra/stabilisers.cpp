#include "dsl/gradient/algebra/stabilisers.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <set>

#include "dsl/gradient/rules.h"
#include "dsl/transforms/algebra.h"

namespace tw::ir::algebra {
namespace {

/// What becomes of a value when t is added to one element of the maximum.
struct Response {
  enum class Kind : std::uint8_t {
    none,
    shifts,  ///< It grows by rate * t.
    scales,  ///< It is multiplied by exp(rate * t).
    unknown,
  };
  Kind kind = Kind::none;
  double rate = 0;
  std::vector<Index> element;  ///< The element of the maximum that the value follows.

  [[nodiscard]] Response times(double factor) const { return {kind, rate * factor, element}; }
};
using Reply = Response::Kind;
const Response kUnknown{Reply::unknown};

bool is_negligible(double rate) { return std::abs(rate) < 1e-12; }

/// The response of a sum if `kind` is `shifts`, or of a product if it is `scales`.
Response combined(Reply kind, const Response& a, const Response& b) {
  if (a.kind == Reply::none && b.kind == kind) return b;
  if (b.kind == Reply::none && a.kind == kind) return a;
  if (a.kind != kind || b.kind != kind || a.element != b.element) return kUnknown;
  return is_negligible(a.rate + b.rate) ? Response{} : Response{kind, a.rate + b.rate, a.element};
}

/// The response that `a` and `b` have in common.
Response alike(const Response& a, const Response& b) {
  return a.kind == b.kind && a.element == b.element && is_negligible(a.rate - b.rate) ? a
                                                                                      : kUnknown;
}

/// Follows the response to one maximum through the Funcs after it.
class Shift {
 public:
  Shift(const Program& program, const Definition& peak) : program_(program) {
    funcs_[peak.name] = {Reply::shifts, 1, {peak.axes.begin(), peak.axes.end()}};
  }

  /// Works out the response of `func`, whose operands have been followed.
  Reply follow(const Definition& func) {
    Response response;
    for (const Expr& value : expressions_of(func)) {
      response = of(value);
      if (response.kind != Reply::none) break;
    }
    if (response.kind == Reply::none) return Reply::none;
    if (func.scatter || func.values.size() > 1 || !func.carries.empty() ||
        (func.reduction && !passes_through(*func.reduction, response))) {
      return Reply::unknown;
    }
    return (funcs_[func.name] = response).kind;
  }

 private:
  static bool passes_through(const Reduction& reduction, const Response& term) {
    const auto is_reduced = [&](const Index& index) {
      return uses_any(make_index_value(index), reduction.axes);
    };
    const Combiner::Kind kind = reduction.combiner.kind;
    return !reduction.cumulative && std::ranges::none_of(term.element, is_reduced) &&
           (kind == Combiner::Kind::max ||
            (kind == Combiner::Kind::sum && term.kind == Reply::scales));
  }

  Response of(const Expr& value) {
    if (const auto known = values_.find(value); known != values_.end()) return known->second;
    Response response;
    if (is_float(value->type)) {
      if (const auto* read = as<Read>(value)) response = of_read(*read);
      if (const auto* call = as<Apply>(value)) response = of_call(*call);
    }
    return values_[value] = response;
  }

  [[nodiscard]] Response of_read(const Read& read) const {
    const auto source = funcs_.find(read.tensor);
    if (source == funcs_.end()) return {};
    if (read.fill) return kUnknown;
    Substitution at;
    for (std::size_t d = 0; const Symbol& axis : find_definition(program_, read.tensor)->axes)
      at[axis.name()] = read.indices[d++];
    Response response = source->second;
    for (Index& index : response.element) index = substitute(index, at);
    return response;
  }

  Response of_call(const Apply& call) {
    const std::vector<Expr>& args = call.args;
    if (std::ranges::all_of(args, [&](auto& arg) { return of(arg).kind == Reply::none; }))
      return {};
    Response a = of(args.front());
    const Response b = of(args.back());
    const auto converted = [&](Reply from, Reply to, double factor) {
      return a.kind == from ? Response{to, a.rate * factor, a.element} : kUnknown;
    };
    switch (call.op) {
      case Op::cast:
      case Op::narrow: return a;
      case Op::neg: return a.times(a.kind == Reply::shifts ? -1 : 1);
      case Op::exp: return converted(Reply::shifts, Reply::scales, 1);
      case Op::exp2: return converted(Reply::shifts, Reply::scales, std::numbers::ln2);
      case Op::log: return converted(Reply::scales, Reply::shifts, 1);
      case Op::log2: return converted(Reply::scales, Reply::shifts, std::numbers::log2e);
      case Op::add:
      case Op::sub:
        if (a.kind == Reply::scales) return alike(a, b);
        return combined(Reply::shifts, a, b.times(call.op == Op::add ? 1 : -1));
      case Op::mul:
      case Op::div: return of_product(call);
      case Op::select: return of_choice(args[0], args[1], args[2]);
      case Op::max:
      case Op::min:
      case Op::differentiate_as: return alike(a, b);
      default: return kUnknown;
    }
  }

  Response of_product(const Apply& call) {
    const Response a = of(call.args[0]);
    const Response b = of(call.args[1]);
    const bool divides = call.op == Op::div;
    if (const auto* factor = as<Constant>(call.args[1]);
        factor != nullptr && a.kind == Reply::shifts)
      return a.times(divides ? 1 / factor->real : factor->real);
    if (const auto* factor = as<Constant>(call.args[0]);
        factor != nullptr && b.kind == Reply::shifts && !divides) {
      return b.times(factor->real);
    }
    return combined(Reply::scales, a, b.times(divides ? -1 : 1));
  }

  /// A shift leaves -inf as it is, and a scale 0. Nor does a shift matter where the maximum is
  /// infinite.
  Response of_choice(const Expr& condition, const Expr& yes, const Expr& no) {
    const auto absorbs = [](const Expr& fixed, const Response& other) {
      return is_constant(plain(fixed), other.kind == Reply::shifts ? -HUGE_VAL : 0);
    };
    const Apply* test = as(condition, Op::equal);
    const Apply* size = test != nullptr ? as(test->args[0], Op::abs) : nullptr;
    if (size != nullptr && is_constant(test->args[1], HUGE_VAL) && same(size->args[0], yes) &&
        of(yes).kind == Reply::shifts) {
      return of(no);
    }
    if (absorbs(yes, of(no))) return of(no);
    return absorbs(no, of(yes)) ? of(yes) : alike(of(yes), of(no));
  }

  const Program& program_;
  std::map<std::string, Response> funcs_;  ///< Those that respond.
  std::map<Expr, Response> values_;
};

/// Whether `func` is a maximum, or the value of one that also finds its position.
bool may_stabilise(const Program& program, const Definition& func) {
  if (func.values.size() > 1 || func.scatter || !is_float(func.values[0]->type)) return false;
  if (func.reduction)
    return reduces_axes(func) && func.reduction->combiner.kind == Combiner::Kind::max;
  return std::ranges::any_of(tensors_read(func), [&](const std::string& read) {
    const Definition* source = find_definition(program, read);
    return source != nullptr && source->reduction && source->values.size() > 1;
  });
}

}  // namespace

std::set<std::string> stabilisers_in(const Program& program) {
  std::map<std::string, std::vector<std::size_t>> readers;
  std::set<std::string> exposed;  // These must not respond at all.
  for (std::size_t n = 0; const Definition& func : program.definitions) {
    for (const std::string& read : tensors_read(func)) readers[read].push_back(n);
    ++n;
  }
  for (const Output& output : program.outputs) exposed.insert(output.func);
  for (const CustomGradient& custom : program.custom_gradients) {
    for (const std::string& tensor : tensors_of(custom)) exposed.insert(tensor);
  }
  const auto cancels = [&](const Definition& peak) {
    Shift shift(program, peak);
    std::set<std::size_t> waiting;
    for (const Definition* func = &peak;;) {
      const Reply reply = func == &peak ? Reply::shifts : shift.follow(*func);
      if (reply == Reply::unknown || (reply != Reply::none && exposed.contains(func->name)))
        return false;
      if (reply != Reply::none)
        waiting.insert(readers[func->name].begin(), readers[func->name].end());
      if (waiting.empty()) return true;
      func = &program.definitions[waiting.extract(waiting.begin()).value()];
    }
  };
  std::set<std::string> stabilisers;
  for (const Definition& func : program.definitions) {
    if (may_stabilise(program, func) && cancels(func)) stabilisers.insert(func.name);
  }
  return stabilisers;
}

}  // namespace tw::ir::algebra
