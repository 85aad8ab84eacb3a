#include "generators/cuda/emit/scalars.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "generators/cuda/emit/elements.h"
#include "schedules/tile/ir/walk.h"

namespace tw::cuda {
namespace {

using ir::Expr;

/// A longer operand gets a line of its own.
constexpr std::size_t kLongestOperand = 60;

/// A C++ expression, with the precedence of its outermost operator.
struct Text {
  enum Binding : std::uint8_t { loose, sum, product, atom };
  std::string text;
  Binding binding = atom;

  [[nodiscard]] std::string within(Binding outer) const {
    return binding >= outer ? text : "(" + text + ")";
  }
};

Text print_real(Type type, double value) {
  const bool is_double = type == Type::f64;
  std::string text = is_double ? fmt::format("{}", std::abs(value))
                               : fmt::format("{}", static_cast<float>(std::abs(value)));
  if (text == "nan" || text == "inf") {
    text = fmt::format(fmt::runtime(is_double ? "double({})" : "{}"),
                       text == "nan" ? "kNaN" : "kInfinity");
  } else {
    text += fmt::format("{}{}", text.find_first_of(".e") == std::string::npos ? ".0" : "",
                        is_double ? "" : "f");
  }
  return std::signbit(value) ? Text{"-" + text, Text::sum} : Text{text};
}

Text print_constant(Type type, const ir::Constant& constant) {
  if (ir::is_float(type)) return print_real(type, constant.real);
  const std::int64_t value = constant.integer;
  if (type == Type::boolean) return {value != 0 ? "true" : "false"};
  if (value == std::numeric_limits<std::int64_t>::min()) return {"i64(1ull << 63)"};
  if (type == Type::i32 && value >= 0) return {std::to_string(value)};
  return {fmt::format("{}({})", value_name(type), value)};
}

bool is_one(const Expr& value) {
  const auto* constant = ir::as<ir::Constant>(value);
  return constant != nullptr && constant->real == 1;
}

class Printer {
 public:
  Printer(Context& context, const std::vector<Expr>& values) : context_(context) {
    for (const Expr& value : values) count(value);
  }

  Text operator()(const Expr& value) {
    if (const auto named = names_.find(value); named != names_.end()) return {named->second};
    Text text = std::visit([&](const auto& what) { return node(value->type, what); }, value->what);
    const bool worth_naming =
        uses_[value] > 1 && ir::as<ir::Apply>(value) != nullptr && !is_free(value);
    return worth_naming ? name(value, text) : text;
  }

 private:
  void count(const Expr& value) {
    const auto* apply = ir::as<ir::Apply>(value);
    if ((uses_[value]++ > 0 && !is_free(value)) || apply == nullptr) return;
    for (const Expr& arg : apply->args) count(arg);
  }

  /// Whether `value` is a conversion that needs no code, since the register already has the wide
  /// type.
  static bool is_free(const Expr& value) {
    const auto* apply = ir::as<ir::Apply>(value);
    if (apply == nullptr) return false;
    const Type held = ir::arithmetic_type(apply->args.front()->type);
    return (apply->op == ir::Op::cast && held == value->type) ||
           (apply->op == ir::Op::narrow && held == ir::arithmetic_type(value->type));
  }

  Text name(const Expr& value, const Text& text) {
    const std::string id = context_.ids.of(fmt::format("$t{}", context_.temporaries++));
    context_.out.line(fmt::format("const {} {} = {};", value_name(value->type), id, text.text));
    names_[value] = id;
    return {id};
  }

  Text operand(const Expr& value) {
    const Text text = (*this)(value);
    return text.text.size() > kLongestOperand ? name(value, text) : text;
  }

  static Text node(Type type, const ir::Constant& constant) {
    return print_constant(type, constant);
  }

  Text node(Type /*type*/, const ir::IndexValue& value) {
    return {fmt::format("i64({})", print(context_, value.index))};
  }

  Text node(Type type, const ir::Variable& variable) {
    if (variable.name.starts_with('$')) return {context_.ids.of(variable.name)};
    return {context_.parameters.scalar(variable.name, type)};
  }

  Text node(Type type, const ir::Read& read) {
    const auto buffer = context_.kernel.buffers.find(read.tensor);
    if (buffer == context_.kernel.buffers.end())
      return {fmt::format("{}[{}]", context_.ids.of(read.tensor), print_register(context_, read))};
    const std::string pointer = context_.parameters.pointer(read.tensor);
    const std::string address =
        print_sum(context_, pointer, tile::offset_of(context_.kernel, {read.tensor, read.indices}));
    const ir::Conditions inside = ir::safe_to_load(read.indices, buffer->second.shape);
    if (inside.empty()) return {fmt::format("load_scalar({})", address)};
    const Text fill = (*this)(read.fill ? read.fill : ir::make_constant(type, 0));
    return {fmt::format("load_scalar_if({}, {}, {})", print(context_, inside), address, fill.text)};
  }

  Text node(Type type, const ir::Apply& apply) {
    const std::vector<Expr>& args = apply.args;
    if (apply.is_exact && apply.op != ir::Op::cast) return call(function_for(type, apply), args);
    switch (apply.op) {
      case ir::Op::cast:
      case ir::Op::narrow: return conversion(type, apply);
      case ir::Op::bit_cast: return reinterpretation(type, args[0]);
      case ir::Op::add: return addition(type, apply);
      case ir::Op::sub: return arithmetic(type, args, "-", Text::sum);
      case ir::Op::mul:
      case ir::Op::div: return scaling(type, apply);
      case ir::Op::neg:
        if (ir::is_float(type)) return {"-" + operand(args[0]).within(Text::atom), Text::sum};
        return arithmetic(type, {ir::make_integer(type, 0), args[0]}, "-", Text::sum);
      case ir::Op::bit_not:
        if (type == Type::boolean) return {"!" + operand(args[0]).within(Text::atom)};
        return {fmt::format("{}(~{})", value_name(type), operand(args[0]).within(Text::atom))};
      case ir::Op::bit_and: return bitwise(type, args, "&");
      case ir::Op::bit_or: return bitwise(type, args, "|");
      case ir::Op::bit_xor: return bitwise(type, args, "^");
      case ir::Op::less: return comparison(args, "<");
      case ir::Op::less_equal: return comparison(args, "<=");
      case ir::Op::equal: return comparison(args, "==");
      case ir::Op::not_equal: return comparison(args, "!=");
      case ir::Op::select: return choice(args);
      default: return call(function_for(type, apply), args);
    }
  }

  /// Whether the _fast functions of device/math.cuh are accurate enough for `apply`.
  [[nodiscard]] bool may_be_fast(const ir::Apply& apply) const {
    return context_.precision.may_be_fast(apply);
  }

  /// Whether an approximate function such as exp has a part in `value`. A quotient of such a value
  /// gains nothing from being correctly rounded.
  bool is_approximate(const Expr& value) {
    const auto* apply = ir::as<ir::Apply>(value);
    if (apply == nullptr || apply->is_exact) return false;
    if (const auto known = approximate_.find(value); known != approximate_.end()) {
      return known->second;
    }
    const bool is_root = apply->op == ir::Op::sqrt;
    const bool found = (ir::kind_of(apply->op) == ir::OpKind::elementary && !is_root) ||
                       has_approximate_operand(*apply);
    return approximate_[value] = found;
  }

  bool has_approximate_operand(const ir::Apply& apply) {
    return std::ranges::any_of(apply.args, [&](const Expr& arg) { return is_approximate(arg); });
  }

  [[nodiscard]] std::string function_for(Type type, const ir::Apply& apply) {
    using enum ir::Op;
    std::string name(ir::name_of(apply.op));
    const auto is_among = [&](std::initializer_list<ir::Op> ops) {
      return std::ranges::count(ops, apply.op) != 0;
    };
    if (apply.is_exact && is_among({add, sub, mul, div, exp, exp2, expm1, log1p, rsqrt}))
      return name + "_exact";
    // div_fast may round a subnormal dividend to 0, and an exact one is on its way to a logarithm.
    if (apply.op == div && type == Type::f32 && has_approximate_operand(apply)) {
      const auto* dividend = ir::as<ir::Apply>(apply.args.front());
      return dividend != nullptr && dividend->is_exact && dividend->op == exp ? name : "div_fast";
    }
    if (may_be_fast(apply) && is_among({div, sqrt, exp, exp2, tanh})) return name + "_fast";
    return name;
  }

  Text call(const std::string& function, const std::vector<Expr>& args) {
    std::string text;
    for (const Expr& arg : args) text += (text.empty() ? "" : ", ") + operand(arg).text;
    return {fmt::format("math::{}({})", function, text)};
  }

  Text conversion(Type type, const ir::Apply& apply) {
    const Expr& from = apply.args[0];
    const Type held = ir::arithmetic_type(type);
    const auto* index = ir::as<ir::IndexValue>(from);
    Text text = index != nullptr ? index_as(type, index->index) : (*this)(from);
    if (ir::arithmetic_type(from->type) != held) {
      text = {fmt::format("convert<{}>({})", value_name(type), text.text)};
    }
    const bool widens = ir::is_float8(from->type) && !ir::is_float8(type);
    if (held == type || apply.op == ir::Op::narrow || widens) return text;
    return {fmt::format("round_to<{}>({})", storage_name(type), text.text)};
  }

  /// Prints a quotient in terms of the thread and the register, so that neighbours for which it is
  /// equal get equal code. NVRTC then computes what they share, such as a call of Philox, once.
  Text index_as(Type type, const ir::Index& index) {
    const bool divides = std::ranges::any_of(index.terms(), [](const ir::Term& term) {
      return term.factors.front().kind == ir::Atom::Kind::div;
    });
    const bool expands = divides && !ir::is_float(type) && !ir::is_data_dependent(index);
    return {print(context_, expands ? substitute(index, context_.coordinates) : index), Text::sum};
  }

  Text reinterpretation(Type type, const Expr& from) {
    const std::string to = storage_name(type);
    const auto* read = ir::as<ir::Read>(from);
    if (read != nullptr && context_.kernel.buffers.contains(read->tensor)) {
      return {fmt::format("load_scalar((const {}*)({}))", to,
                          address_of(context_, {read->tensor, read->indices}))};
    }
    if (read != nullptr && context_.kernel.tiles.at(read->tensor).packed) {
      return {fmt::format("math::bit_cast_packed<{}>({})[{}]", to, context_.ids.of(read->tensor),
                          print_register(context_, *read))};
    }
    return call(fmt::format("bit_cast<{}, {}>", to, storage_name(from->type)), {from});
  }

  /// The constant by which `apply` multiplies its first operand, if it does.
  static std::optional<double> factor_of(const ir::Apply& apply) {
    if (apply.op != ir::Op::mul && apply.op != ir::Op::div) return {};
    const auto* constant = ir::as<ir::Constant>(apply.args[1]);
    if (constant == nullptr) return {};
    return apply.op == ir::Op::mul ? constant->real : 1 / constant->real;
  }

  /// Prints a multiplication or a division. Where fast maths is allowed, a chain of constant
  /// factors and divisors is folded into one factor: x * 3 / 4 becomes x * 0.75.
  Text scaling(Type type, const ir::Apply& apply) {
    if (context_.precision.is_fast_sigmoid(apply)) {
      const char* how =
          context_.precision.spares_special_functions() ? "reciprocal_by_fma" : "reciprocal_approx";
      const Text dividend = operand(apply.args[0]);
      return {dividend.within(Text::product) + " * " + call(how, {apply.args[1]}).text,
              Text::product};
    }
    Expr scaled;
    double factor = 1;
    for (const ir::Apply* step = &apply; step != nullptr && may_be_fast(*step);) {
      const std::optional<double> more = factor_of(*step);
      if (!more || !std::isnormal(static_cast<float>(factor * *more))) break;
      factor *= *more;
      scaled = step->args[0];
      while (is_free(scaled)) scaled = ir::as<ir::Apply>(scaled)->args[0];
      step = ir::as<ir::Apply>(scaled);
    }
    if (!scaled) {
      return apply.op == ir::Op::mul ? arithmetic(type, apply.args, "*", Text::product)
                                     : call(function_for(type, apply), apply.args);
    }
    // A division is never contracted into an FMA with a later addition, so the multiplication that
    // replaces it must not be either, unless the factor is a power of two and the product exact.
    const std::vector<Expr> args = {scaled, ir::make_constant(type, factor)};
    int exponent = 0;
    const bool may_fuse = apply.op == ir::Op::mul || std::abs(std::frexp(factor, &exponent)) == 0.5;
    return may_fuse ? arithmetic(type, args, "*", Text::product) : call("mul_exact", args);
  }

  /// Prints an addition. In 1 + erf(x), erf needs only absolute accuracy, which is much cheaper.
  Text addition(Type type, const ir::Apply& apply) {
    for (std::size_t n = 0; n < 2; ++n) {
      const ir::Apply* erf = ir::as(apply.args[n], ir::Op::erf);
      if (erf != nullptr && is_one(apply.args[1 - n])) {
        return call(may_be_fast(apply) ? "one_plus_erf_fast" : "one_plus_erf", erf->args);
      }
    }
    return arithmetic(type, apply.args, "+", Text::sum);
  }

  Text arithmetic(Type type, const std::vector<Expr>& args, const char* sign,
                  Text::Binding binding) {
    const Text left = operand(args[0]);
    const Text right = operand(args[1]);
    if (ir::is_float(type)) {
      return {fmt::format("{} {} {}", left.within(binding), sign,
                          right.within(static_cast<Text::Binding>(binding + 1))),
              binding};
    }
    // Integer arithmetic wraps, which C++ guarantees only for unsigned types.
    return {fmt::format("{0}({1}({2}) {3} {1}({4}))", value_name(type),
                        type == Type::i64 ? "u64" : "u32", left.text, sign, right.text)};
  }

  Text bitwise(Type type, const std::vector<Expr>& args, const char* sign) {
    const Text left = operand(args[0]);
    return {fmt::format("{}({} {} {})", value_name(type), left.within(Text::atom), sign,
                        operand(args[1]).within(Text::atom))};
  }

  Text comparison(const std::vector<Expr>& args, const char* sign) {
    const auto side = [&](const Expr& arg) {
      const std::optional<ir::Index> index = tile::as_index(arg);
      const bool is_plain =
          index && (ir::as<ir::Constant>(arg) == nullptr || index_type(*index) == Type::i32);
      return is_plain ? print(context_, *index) : operand(arg).within(Text::sum);
    };
    const std::string left = side(args[0]);
    return {fmt::format("{} {} {}", left, sign, side(args[1])), Text::loose};
  }

  Text choice(const std::vector<Expr>& args) {
    const Text test = operand(args[0]);
    const Text yes = operand(args[1]);
    return {fmt::format("{} ? {} : {}", test.within(Text::sum), yes.within(Text::sum),
                        operand(args[2]).within(Text::sum)),
            Text::loose};
  }

  Context& context_;
  std::unordered_map<Expr, int, ir::ExprHash, ir::ExprSame> uses_;
  std::unordered_map<Expr, std::string, ir::ExprHash, ir::ExprSame> names_;
  std::unordered_map<Expr, bool, ir::ExprHash, ir::ExprSame> approximate_;
};

}  // namespace

std::vector<std::string> print(Context& context, const std::vector<Expr>& values) {
  Printer printer(context, values);
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const Expr& value : values) texts.push_back(printer(value).text);
  return texts;
}

std::string print(Context& context, const Expr& value) {
  return print(context, std::vector{value}).front();
}

std::string print_register(Context& context, const ir::Read& read) {
  std::vector<ir::Index> coordinates;
  coordinates.reserve(read.indices.size());
  for (const ir::Index& dim : read.indices)
    coordinates.push_back(substitute(dim, context.in_registers));
  const ir::Index number =
      number_of(context.kernel.tiles.at(read.tensor).layout->offset, coordinates);
  return print(context, number);
}

std::string print_unrounded(Context& context, const Expr& value, Type type) {
  const ir::Apply* cast = ir::as(value, ir::Op::cast);
  const bool rounds_twice = cast != nullptr && value->type == type &&
                            ir::arithmetic_type(cast->args[0]->type) == ir::arithmetic_type(type);
  return print(context, rounds_twice ? cast->args[0] : value);
}

}  // namespace tw::cuda
