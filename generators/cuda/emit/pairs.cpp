// Prints a Map that computes two 16-bit floats at a time. See schedules/tile/resources/pairs.h.
#include "schedules/tile/resources/pairs.h"

#include <fmt/core.h>

#include "dsl/ir/number.h"
#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"

namespace tw::cuda {
namespace {

using namespace tile;

class PairPrinter {
 public:
  PairPrinter(Context& context, const Map& map, Index first)
      : context_(context),
        map_(map),
        type_(context.kernel.tiles.at(map.to).type),
        first_(std::move(first)) {}

  std::string operator()(const Pair& pair) {
    std::vector<std::string> operands;
    operands.reserve(pair.operands.size());
    for (const Pair& operand : pair.operands) operands.push_back((*this)(operand));
    switch (pair.kind) {
      case Pair::Kind::field:
        return fmt::format("mask_and_flip({}, {}, {})", print(context_, pair.value),
                           in_both_halves(pair.mask), in_both_halves(pair.flips));
      case Pair::Kind::fma:
        return fmt::format("fma_pair<{}>({}, {}, {})", storage_name(type_), operands[0],
                           operands[1], operands[2]);
      case Pair::Kind::masked:
        return fmt::format("({} & {})", operands[0], one_by_one(pair.value, Type::u16, {}));
      case Pair::Kind::each: return one_by_one(pair.value, type_, operands);
      case Pair::Kind::both: break;
    }
    const auto* constant = ir::as<ir::Constant>(pair.value);
    if (constant == nullptr) {
      return fmt::format("repeated<{}, 2>({}).words[0]", storage_name(type_),
                         print(context_, pair.value));
    }
    std::uint16_t bits = 0;
    ir::store_real(type_, &bits, constant->real);
    return in_both_halves(bits);
  }

 private:
  static std::string in_both_halves(std::uint16_t bits) {
    return fmt::format("0x{0:04x}{0:04x}", bits);
  }

  /// Computes `value` for each of the two elements, and returns the variable that has both.
  std::string one_by_one(const Expr& value, Type type, const std::vector<std::string>& operands) {
    const std::string id = context_.ids.of(fmt::format("$pair{}", variables_++));
    context_.out.line(fmt::format("u32 {};", id));
    context_.out.braces("", [&] {
      for (std::size_t n = 0; n < operands.size(); ++n) {
        context_.out.line(
            fmt::format("const u32 {} = {};", context_.ids.of(operand_name(n)), operands[n]));
      }
      const std::string packed = compute_packed(context_, map_.domain, value, type, first_, 2);
      context_.out.line(fmt::format("{} = {}.words[0];", id, packed));
    });
    return id;
  }

  Context& context_;
  const Map& map_;
  Type type_;
  Index first_;
  int variables_ = 0;
};

}  // namespace

void emit_in_pairs(Context& context, const Map& map, const Pair& pair) {
  for_each_vector(context, map.domain, 2, [&](const Index& first) {
    const std::string word = PairPrinter(context, map, first)(pair);
    context.out.line(
        fmt::format("{}.words[{}] = {};", context.ids.of(map.to), print(context, first / 2), word));
  });
}

}  // namespace tw::cuda
