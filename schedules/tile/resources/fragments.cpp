#include "schedules/tile/resources/fragments.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

constexpr int kLaneBits = 5;
constexpr int kShortestRunBytes = 32;

Digits slice(const Digits& digits, std::ptrdiff_t first, std::ptrdiff_t last) {
  return {digits.begin() + first, digits.begin() + last};
}

/// Orders binary digits by how far they move in the memory that a Store writes.
class MemoryOrder {
 public:
  MemoryOrder(const Kernel& kernel, const Store& store, const Digits& bits) {
    const Index offset = offset_of(kernel, store.to);
    ir::Substitution origin;
    for (const Symbol& symbol : symbols_of(offset)) {
      if (symbol.is_axis() && position_of(store.domain.dims, symbol.name()) < 0)
        origin[symbol.name()] = 0;
    }
    const Index in_tile = substitute(offset, origin);
    for (const Digit& bit : bits) {
      const Symbol& dim = store.domain.dims[bit.dim];
      const Symbol step = Symbol::axis("$step", 2);
      distances_[{bit.dim, bit.stride}] =
          distance_along(substitute(in_tile, {{dim.name(), Index(step) * bit.stride}}), step);
    }
  }

  std::int64_t operator()(const Digit& bit) const { return distances_.at({bit.dim, bit.stride}); }

  /// Those of `bits` that together cover a contiguous run of at most `longest` elements.
  [[nodiscard]] Digits run_of(const Digits& bits, int longest) const {
    Digits run;
    while (count(run) < longest) {
      const auto next = std::ranges::find(bits, count(run), std::cref(*this));
      if (next == bits.end() || next->size != 2) break;
      run.push_back(*next);
    }
    return run;
  }

 private:
  std::map<std::pair<int, int>, std::int64_t> distances_;
};

}  // namespace

std::optional<Pieces> pieces_of(const Kernel& kernel, const Store& store, int longest) {
  const Layout& layout = *store.domain.layout;
  const int bytes = ir::bytes_of(type_of(kernel, store.to.memory));
  const Digits threads = binary_digits(layout.thread);
  if (!kernel.buffers.contains(store.to.memory) || is_global_without_multiply(kernel, store.to) ||
      store.atomic || (bytes != 2 && bytes != 4) || (kernel.cluster > 1 && !kernel.cluster_axis) ||
      !register_reads(Copy{.from = store.to}).empty() ||
      std::ranges::count(threads, kReplicated, &Digit::dim) != 0 ||
      std::ssize(threads) < kLaneBits || count(slice(threads, 0, kLaneBits)) != kWarpSize) {
    return {};
  }
  const Digits lanes = slice(threads, 0, kLaneBits);
  Digits registers = binary_digits(layout.offset);
  const MemoryOrder order(kernel, store, joined(lanes, registers));
  Digits piece = order.run_of(joined(lanes, registers), longest);
  const int run = count(piece);
  const Vector held = held_vector(kernel, store.to, store.domain);
  const Digits direct = joined(lanes, binary_digits({{held.width, held.dim, 1}}));
  if (run * bytes < kShortestRunBytes || run <= count(order.run_of(direct, longest))) return {};

  const auto run_bits = std::ssize(piece);
  const auto is_in_piece = [&](const Digit& bit) { return std::ranges::count(piece, bit) != 0; };
  for (const Digit& bit : joined(lanes, registers)) {
    if (bit.size == 2 && !is_in_piece(bit) && count(piece) < kSlab * run) piece.push_back(bit);
  }
  if (count(piece) < kSlab * run || !std::ranges::all_of(lanes, is_in_piece)) return {};
  std::ranges::stable_sort(piece.begin() + run_bits, piece.end(), {}, std::cref(order));
  const auto others = std::ranges::stable_partition(registers, is_in_piece);

  const Vector vector = contiguous_vector(kernel, store.to, store.domain.dims);
  const Digit first = simplified(piece).front();
  const int width =
      vector.dim == first.dim && first.stride == 1 ? std::min(vector.width, first.size) : 1;
  const int low = std::countr_zero(static_cast<unsigned>(width));
  const Digits rounds =
      joined(slice(piece, 0, low), slice(piece, low + kLaneBits, std::ssize(piece)));
  const Digits warps = slice(threads, kLaneBits, std::ssize(threads));
  return Pieces{.run = run,
                .count = count(registers) / count(rounds),
                .held = {simplified(registers), layout.thread},
                .shared = {.offset = simplified(piece), .swizzle_bytes = run * bytes},
                .written = {simplified(joined(rounds, {others.begin(), others.end()})),
                            simplified(joined(slice(piece, low, low + kLaneBits), warps))},
                .width = width};
}

}  // namespace tw::tile
