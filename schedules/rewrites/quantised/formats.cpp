#include "schedules/rewrites/quantised/formats.h"

namespace tw::sched {
namespace {

constexpr int kWordBits = 32;
constexpr int kPanelRows = 64;
constexpr int kBlockRows = 16;
constexpr int kBlockWords = 128;

/// How many of the tensor cores' registers are filled from one word.
int registers_in_word(const CodeFormat& format) { return kWordBits / format.run / format.bits; }

int block_depth(const CodeFormat& format) {
  return kBlockWords / kBlockRows * kWordBits / format.bits;
}

}  // namespace

std::vector<ir::Index> CodeFormat::shape(const ir::Index& rows, const ir::Index& depth) const {
  if (run == 0) return {ceil_div(rows, kPanelRows), ceil_div(depth, kWordBits / bits), kPanelRows};
  return {ceil_div(depth, block_depth(*this)), ceil_div(rows, kBlockRows), kBlockWords};
}

CodeFormat::Place CodeFormat::place_of(const Element& element) const {
  const auto& [row, term] = element;
  if (run == 0) {
    const int codes = kWordBits / bits;
    return {{row / kPanelRows, term / codes, row % kPanelRows}, term % codes * bits};
  }
  const int depth = block_depth(*this);
  const int filled = registers_in_word(*this);
  const ir::Index lane = row % 8 * 4 + term / run % 4;
  // Each of the lane's runs along the block fills one register for row g and one for row g + 8.
  const ir::Index number = term % depth / (4 * run);
  return {{term / depth, row / kBlockRows, lane * 4 + number / (filled / 2)},
          (number % (filled / 2) * 2 + row / 8 % 2) * bits + term % run * (kWordBits / run)};
}

CodeFormat::Element CodeFormat::element_at(const std::vector<ir::Index>& word, int shift) const {
  if (run == 0)
    return {word[0] * kPanelRows + word[2], word[1] * (kWordBits / bits) + shift / bits};
  const ir::Index lane = word[2] / 4;
  const int position = shift % (kWordBits / run) / bits;
  const ir::Index number = word[2] % 4 * (registers_in_word(*this) / 2) + position / 2;
  return {word[1] * kBlockRows + lane / 4 + position % 2 * 8,
          word[0] * block_depth(*this) + (number * 4 + lane % 4) * run + shift / (kWordBits / run)};
}

}  // namespace tw::sched
