#include "schedules/tile/ir/layout.h"

#include <fmt/core.h>

#include <algorithm>

namespace tw::tile {
namespace {

Digit renamed(Digit digit, const std::vector<int>& dims) {
  const auto found = std::ranges::find(dims, digit.dim);
  if (found == dims.end() || digit.size == 1) return {.size = digit.size};
  digit.dim = static_cast<int>(found - dims.begin());
  return digit;
}

/// Cuts one digit of a flat dimension at the borders between `group`'s dimensions.
bool cut(Digit digit, const std::vector<int>& group, const std::vector<int>& shape, Digits& into) {
  for (std::size_t n = group.size() - 1; n > 0; --n) {
    const int extent = shape[group[n]];
    if (digit.stride % extent == 0) {
      digit.stride /= extent;
      continue;
    }
    if (extent % (digit.stride * digit.size) == 0) {
      into.push_back({digit.size, group[n], digit.stride});
      return true;
    }
    if (extent % digit.stride != 0 || digit.size % (extent / digit.stride) != 0) return false;
    into.push_back({extent / digit.stride, group[n], digit.stride});
    digit = {digit.size / (extent / digit.stride), digit.dim, 1};
  }
  into.push_back({digit.size, group.front(), digit.stride});
  return true;
}

std::string to_string(const Digits& digits) {
  std::string text;
  for (const Digit& digit : digits) {
    if (!text.empty()) text += ' ';
    text += digit.dim == kReplicated
                ? fmt::format("{}:same", digit.size)
                : fmt::format("{}:d{}*{}", digit.size, digit.dim, digit.stride);
  }
  return text;
}

}  // namespace

int count(const Digits& digits) {
  int product = 1;
  for (const Digit& digit : digits) product *= digit.size;
  return product;
}

int coverage(const Layout& layout, int dim) {
  int positions = 1;
  for (const Digits& digits : {layout.offset, layout.thread, {layout.block}, layout.repeated}) {
    for (const Digit& digit : digits) {
      if (digit.dim == dim) positions = std::max(positions, digit.size * digit.stride);
    }
  }
  return positions;
}

ir::Index coordinate(const Digits& digits, int dim, const ir::Index& number) {
  ir::Index sum;
  int below = 1;
  for (const Digit& digit : digits) {
    if (digit.dim == dim) sum = sum + number / below % digit.size * digit.stride;
    below *= digit.size;
  }
  return sum;
}

ir::Index number_of(const Digits& digits, const std::vector<ir::Index>& coordinates) {
  ir::Index sum;
  int below = 1;
  for (const Digit& digit : digits) {
    if (digit.dim != kReplicated) {
      sum = sum + coordinates[digit.dim] / digit.stride % digit.size * below;
    }
    below *= digit.size;
  }
  return sum;
}

Digits simplified(const Digits& digits) {
  Digits merged;
  for (const Digit& digit : digits) {
    if (digit.size == 1) continue;
    const bool continues =
        !merged.empty() && merged.back().dim == digit.dim &&
        (digit.dim == kReplicated || merged.back().size * merged.back().stride == digit.stride);
    if (continues) {
      merged.back().size *= digit.size;
    } else {
      merged.push_back(digit.dim == kReplicated ? Digit{.size = digit.size} : digit);
    }
  }
  return merged;
}

bool same_threads(const Layout& a, const Layout& b) {
  const bool same_blocks =
      a.block == b.block || (a.block.dim == kReplicated && b.block.dim == kReplicated);
  return same_blocks && simplified(a.thread) == simplified(b.thread);
}

Layout project(const Layout& layout, const std::vector<int>& dims) {
  Layout result{.block = renamed(layout.block, dims)};
  for (const Digit& digit : layout.offset) {
    if (const Digit kept = renamed(digit, dims); kept.dim != kReplicated) {
      result.offset.push_back(kept);
    }
  }
  for (const Digit& digit : layout.thread) result.thread.push_back(renamed(digit, dims));
  result.offset = simplified(result.offset);
  result.thread = simplified(result.thread);
  return result;
}

Layout with_neighbours_first(const Layout& layout, int dim) {
  Layout result = layout;
  int run = 1;
  for (auto next = result.offset.begin(); next != result.offset.end(); ++next) {
    const auto found = std::find_if(next, result.offset.end(), [&](const Digit& digit) {
      return digit.dim == dim && digit.stride == run;
    });
    if (found == result.offset.end()) break;
    run *= found->size;
    std::rotate(next, found, found + 1);
  }
  result.offset = simplified(result.offset);
  return result;
}

std::optional<Layout> unflatten(const Layout& flat, const std::vector<std::vector<int>>& groups,
                                const std::vector<int>& shape) {
  const auto cut_all = [&](const Digits& digits, Digits& into) {
    for (const Digit& digit : simplified(digits)) {
      if (digit.dim == kReplicated) {
        into.push_back(digit);
      } else if (!cut(digit, groups[digit.dim], shape, into)) {
        return false;
      }
    }
    into = simplified(into);
    return true;
  };
  Layout result{.swizzle_bytes = flat.swizzle_bytes};
  if (!cut_all(flat.offset, result.offset) || !cut_all(flat.thread, result.thread)) return {};
  return result;
}

std::string to_string(const Layout& layout) {
  std::string text = fmt::format("offset({})", to_string(layout.offset));
  if (!layout.thread.empty()) text += fmt::format(" thread({})", to_string(layout.thread));
  if (!layout.repeated.empty()) text += fmt::format(" repeated({})", to_string(layout.repeated));
  if (layout.block.size > 1) text += fmt::format(" block({})", to_string(Digits{layout.block}));
  if (layout.swizzle_bytes != 0) text += fmt::format(" swizzle({})", layout.swizzle_bytes);
  return text;
}

Digits binary_digits(const Digits& digits) {
  Digits bits;
  for (Digit digit : digits) {
    for (; digit.size % 2 == 0; digit.size /= 2, digit.stride *= 2)
      bits.push_back({2, digit.dim, digit.stride});
    if (digit.size > 1) bits.push_back(digit);
  }
  return bits;
}

}  // namespace tw::tile
