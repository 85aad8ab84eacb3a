// A radix sort, from the lowest digit up. A scatter's keys are below its number of places, so two
// or three passes are usually enough. Each pass counts the digits in each chunk of keys, scans the
// counts, and stores each key behind those with a lower digit and the earlier ones with its own.
#include "schedules/rewrites/scatters/radix.h"

#include <algorithm>
#include <bit>

namespace tw::sched::scatters {
namespace {

/// A pass compares each key with all keys of its chunk, and with every digit.
constexpr std::int64_t kChunk = 64;
constexpr int kDigitBits = 8;
/// The general sort needs only one kernel for this many keys.
constexpr std::int64_t kShortSort = 4096;

int bits_for(std::int64_t most) { return std::bit_width(static_cast<std::uint64_t>(most)); }

/// Sorts entries that hold a key in their upper bits, and its item's number in the lower ones.
class RadixSort {
 public:
  explicit RadixSort(const Sketch& sketch)
      : sketch_(sketch),
        chunk_(sketch.axis("chunk", ir::ceil_div(sketch.domain().items, kChunk))),
        slot_(sketch.axis("slot", kChunk * ir::ceil_div(sketch.domain().items, kChunk))),
        last_key_(ir::range_of(sketch.domain().places).max),
        item_bits_(bits_for(ir::range_of(*front::plain_index(slot_.extent())).max - 1)),
        type_(item_bits_ + bits_for(last_key_) <= 32 ? u32 : i64) {}

  [[nodiscard]] bool entries_fit() const { return item_bits_ + bits_for(last_key_) < 64; }

  [[nodiscard]] Sorted run(const Tensor& keys) const {
    const Expr items = sketch_.item().extent();
    const Expr key = select(slot_ < items, keys(sketch_.in_batch(minimum(slot_, items - 1))),
                            cast(keys.type(), sketch_.place().extent()));
    const std::vector<Expr> at = sketch_.in_batch(slot_);
    Func entries = sketch_.helper("entries");
    // A scatter is always stored, so the keys are computed once and not in every comparison.
    entries(at) = cast(type_, 0);
    entries.distinct()(at) = (cast(type_, key) << item_bits_) | cast(type_, slot_);
    const int bits = bits_for(last_key_);
    for (int done = 0, left = (bits + kDigitBits - 1) / kDigitBits; left > 0; --left) {
      // The highest digit need not fill its bits, so it gets a longer share of them.
      const int width = (bits - done) / left;
      entries =
          by_digit(entries, done, std::min(last_key_ >> done, (std::int64_t{1} << width) - 1));
      done += width;
    }
    const Sorted sorted{sketch_.helper("sorted_keys"), sketch_.helper("sorted_items")};
    sorted.values(at) = cast(keys.type(), entries(at) >> item_bits_);
    sorted.indices(at) = cast(counter_for(sketch_.domain().items),
                              entries(at) & ((std::int64_t{1} << item_bits_) - 1));
    return sorted;
  }

 private:
  /// Sorts by the digit that starts at the key's bit `low`, and is at most `highest`.
  [[nodiscard]] Func by_digit(const Func& entries, int low, std::int64_t highest) const {
    const auto helper = [&](const char* role) {
      return sketch_.helper(role + std::to_string(low));
    };
    const auto in_chunk = [&](const Expr& index) {
      std::vector<Expr> indices = sketch_.in_batch(chunk_);
      indices.push_back(index);
      return indices;
    };
    const auto entry = [&](const Expr& n) {
      return entries(sketch_.in_batch(kChunk * chunk_ + n));
    };
    const auto digit_of = [&](const Expr& n) {
      const std::int64_t mask = (std::int64_t{1} << bits_for(highest)) - 1;
      return cast(i32, entry(n) >> (item_bits_ + low)) & mask;
    };
    const Axis digit = sketch_.axis("digit", highest + 1);
    const Axis own = sketch_.axis("own", kChunk);
    const Axis other = sketch_.axis("other", kChunk);
    const Expr chunks = chunk_.extent();
    const Axis cell = sketch_.axis("cell", *front::plain_index(digit.extent() * chunks));

    const Func counts = helper("counts");
    counts(in_chunk(digit)) = sum(other, digit_of(other) == cast(i32, digit));
    std::vector<Expr> of_cell = sketch_.in_batch(cell % chunks);
    of_cell.push_back(cell / chunks);
    const Func offsets = helper("offsets");
    offsets(sketch_.in_batch(cell)) =
        cumsum(cell, cast(counter_for(*front::plain_index(slot_.extent())), counts(of_cell)),
               {.exclusive = true});
    const Func ranks = helper("ranks");
    ranks(in_chunk(own)) = sum(other, (other < own) & (digit_of(other) == digit_of(own)));

    const Expr first = clamped(digit_of(own), digit.extent()) * chunks + chunk_;
    const Expr to = pad(offsets)(sketch_.in_batch(first)) + ranks(in_chunk(own));
    const Func moved = helper("moved");
    moved(sketch_.in_batch(slot_)) = cast(type_, 0);
    moved.distinct()(sketch_.in_batch(clamped(to, slot_.extent()))) = entry(own);
    return moved;
  }

  const Sketch& sketch_;
  Axis chunk_;
  Axis slot_;  ///< Runs over the items, and on to the end of their last chunk.
  std::int64_t last_key_;
  int item_bits_;
  Type type_;
};

}  // namespace

Sorted sorted_keys(const Sketch& sketch, const Tensor& keys, bool on_gpu) {
  if (on_gpu && ir::range_of(sketch.domain().items).max > kShortSort) {
    if (const RadixSort radix(sketch); radix.entries_fit()) return radix.run(keys);
  }
  return sort(keys, {.bound = sketch.place().extent() + 1, .name = sketch.name_for("sorted")});
}

}  // namespace tw::sched::scatters
