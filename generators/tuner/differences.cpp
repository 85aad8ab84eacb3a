#include "generators/tuner/differences.h"

#include <algorithm>
#include <cstring>
#include <queue>

#include "dsl/ir/number.h"

namespace tw::tuner {
namespace {

constexpr std::size_t kMostReported = 16;
// Elements are tested in blocks of this size, because a loop of fixed length with no early exit
// vectorises.
constexpr std::int64_t kBlock = 256;

template <class Action>
auto with_word_of(Type type, const Action& action) {
  switch (ir::bytes_of(type)) {
    case 1: return action(std::uint8_t{});
    case 2: return action(std::uint16_t{});
    case 4: return action(std::uint32_t{});
    default: return action(std::uint64_t{});
  }
}

template <class Word>
Word word_at(const std::byte* data, std::int64_t offset) {
  Word word = 0;
  std::memcpy(&word, data + offset * sizeof word, sizeof word);
  return word;
}

// Calls `see` on each offset below `size` for which `is_odd` holds. This is fast when such offsets
// are rare.
template <class Test, class See>
void scan(std::int64_t size, const Test& is_odd, const See& see) {
  for (std::int64_t first = 0; first < size; first += kBlock) {
    if (first + kBlock <= size) {
      std::uint16_t found = 0;
      for (std::int64_t n = 0; n < kBlock; ++n) found |= static_cast<int>(is_odd(first + n));
      if (found == 0) continue;
    }
    for (std::int64_t offset = first; offset < std::min(size, first + kBlock); ++offset) {
      if (is_odd(offset)) see(offset);
    }
  }
}

std::int64_t element_at(const ir::HostTensor& tensor, std::int64_t offset) {
  std::int64_t element = 0;
  for (std::size_t d = 0; d < tensor.shape.size(); ++d) {
    element = element * tensor.shape[d] + offset / tensor.strides[d] % tensor.shape[d];
  }
  return element;
}

// How many units in the last place two elements may differ by without being examined. Floats of one
// sign are ordered like their bit patterns, so this distance is an integer subtraction.
unsigned roundings_excused(Type type) {
  if (!ir::is_float(type)) return 0;
  return ir::bytes_of(type) <= 2 ? ir::bytes_of(type) : 256;
}

}  // namespace

bool holds_filling(const ir::HostTensor& tensor, std::uint8_t byte) {
  return with_word_of(tensor.type, [&]<class Word>(Word filling) {
    std::memset(&filling, byte, sizeof filling);
    bool found = false;
    scan(
        tensor.size(),
        [data = tensor.data, filling](std::int64_t at) {
          return word_at<Word>(data, at) == filling;
        },
        [&](std::int64_t /*offset*/) { found = true; });
    return found;
  });
}

Differences differences(const ir::HostTensor& a, const ir::HostTensor& b,
                        const std::function<double(double, double)>& gap) {
  using Gap = std::pair<double, std::int64_t>;
  std::priority_queue<Gap, std::vector<Gap>, std::greater<>> widest;
  Differences found;
  const auto compare = [&](std::int64_t offset) {
    const std::int64_t at = offset * ir::bytes_of(a.type);
    const double width =
        gap(ir::load_real(a.type, a.data + at), ir::load_real(b.type, b.data + at));
    if (width <= 1) return;
    ++found.count;
    if (widest.size() == kMostReported && width <= widest.top().first) return;
    widest.emplace(width, offset);
    if (widest.size() > kMostReported) widest.pop();
  };
  with_word_of(a.type, [&]<class Word>(Word /*kind*/) {
    const auto excused = static_cast<Word>(roundings_excused(a.type));
    const auto are_apart = [excused, left = a.data, right = b.data](std::int64_t at) {
      const Word shifted = word_at<Word>(left, at) - word_at<Word>(right, at) + excused;
      return shifted > static_cast<Word>(2 * excused);
    };
    scan(a.size(), are_apart, compare);
  });
  for (; !widest.empty(); widest.pop()) found.worst.push_back(element_at(a, widest.top().second));
  std::ranges::reverse(found.worst);
  return found;
}

}  // namespace tw::tuner
