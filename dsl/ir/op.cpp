#include "dsl/ir/op.h"

#include <algorithm>
#include <array>

namespace tw::ir {
namespace {

constexpr auto kOps = std::to_array<OpFacts>({
    {Op::cast, "cast", 1, OpKind::conversion, OpDomain::any},
    {Op::narrow, "narrow", 1, OpKind::conversion, OpDomain::floats},
    {Op::neg, "neg", 1, OpKind::arithmetic, OpDomain::numbers},
    {Op::abs, "abs", 1, OpKind::arithmetic, OpDomain::numbers},
    {Op::bit_not, "bit_not", 1, OpKind::bitwise, OpDomain::bits},
    {Op::floor, "floor", 1, OpKind::rounding, OpDomain::floats},
    {Op::ceil, "ceil", 1, OpKind::rounding, OpDomain::floats},
    {Op::round, "round", 1, OpKind::rounding, OpDomain::floats},
    {Op::trunc, "trunc", 1, OpKind::rounding, OpDomain::floats},
    {Op::sqrt, "sqrt", 1, OpKind::elementary, OpDomain::floats},
    {Op::rsqrt, "rsqrt", 1, OpKind::elementary, OpDomain::floats},
    {Op::exp, "exp", 1, OpKind::elementary, OpDomain::floats},
    {Op::exp2, "exp2", 1, OpKind::elementary, OpDomain::floats},
    {Op::expm1, "expm1", 1, OpKind::elementary, OpDomain::floats},
    {Op::log, "log", 1, OpKind::elementary, OpDomain::floats},
    {Op::log2, "log2", 1, OpKind::elementary, OpDomain::floats},
    {Op::log1p, "log1p", 1, OpKind::elementary, OpDomain::floats},
    {Op::sin, "sin", 1, OpKind::elementary, OpDomain::floats},
    {Op::cos, "cos", 1, OpKind::elementary, OpDomain::floats},
    {Op::tanh, "tanh", 1, OpKind::elementary, OpDomain::floats},
    {Op::erf, "erf", 1, OpKind::elementary, OpDomain::floats},
    {Op::add, "add", 2, OpKind::arithmetic, OpDomain::numbers},
    {Op::sub, "sub", 2, OpKind::arithmetic, OpDomain::numbers},
    {Op::mul, "mul", 2, OpKind::arithmetic, OpDomain::numbers},
    {Op::div, "div", 2, OpKind::division, OpDomain::floats},
    {Op::floor_div, "floor_div", 2, OpKind::whole_division, OpDomain::numbers},
    {Op::mod, "mod", 2, OpKind::whole_division, OpDomain::numbers},
    {Op::trunc_div, "trunc_div", 2, OpKind::whole_division, OpDomain::numbers},
    {Op::fmod, "fmod", 2, OpKind::whole_division, OpDomain::numbers},
    {Op::pow, "pow", 2, OpKind::elementary, OpDomain::floats},
    {Op::atan2, "atan2", 2, OpKind::elementary, OpDomain::floats},
    {Op::min, "min", 2, OpKind::arithmetic, OpDomain::numbers},
    {Op::max, "max", 2, OpKind::arithmetic, OpDomain::numbers},
    {Op::bit_and, "bit_and", 2, OpKind::bitwise, OpDomain::bits},
    {Op::bit_or, "bit_or", 2, OpKind::bitwise, OpDomain::bits},
    {Op::bit_xor, "bit_xor", 2, OpKind::bitwise, OpDomain::bits},
    {Op::less, "less", 2, OpKind::comparison, OpDomain::numbers},
    {Op::less_equal, "less_equal", 2, OpKind::comparison, OpDomain::numbers},
    {Op::equal, "equal", 2, OpKind::comparison, OpDomain::numbers},
    {Op::not_equal, "not_equal", 2, OpKind::comparison, OpDomain::numbers},
    {Op::select, "select", 3, OpKind::selection, OpDomain::any},
    {Op::shift_left, "shift_left", 2, OpKind::bitwise, OpDomain::integers},
    {Op::shift_right, "shift_right", 2, OpKind::bitwise, OpDomain::integers},
    {Op::mul_high, "mul_high", 2, OpKind::arithmetic, OpDomain::integers},
    {Op::popcount, "popcount", 1, OpKind::bitwise, OpDomain::integers},
    {Op::bit_cast, "bit_cast", 1, OpKind::bit_cast, OpDomain::numbers},
    {Op::differentiate_as, "differentiate_as", 2, OpKind::selection, OpDomain::floats},
});
static_assert(std::ranges::all_of(kOps,
                                  [](const OpFacts& facts) {
                                    return &kOps.at(static_cast<std::size_t>(facts.op)) == &facts;
                                  }),
              "facts_of looks a row up by its position");

}  // namespace

std::span<const OpFacts> all_ops() { return kOps; }

const OpFacts& facts_of(Op op) { return kOps.at(static_cast<std::size_t>(op)); }

}  // namespace tw::ir
