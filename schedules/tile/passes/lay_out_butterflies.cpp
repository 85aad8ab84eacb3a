// The pass lay_out_butterflies: arranges the shared tiles between the passes of an FFT or a sorting
// network, so that they have few bank conflicts.
//
// The threads that write such a tile and those that read it lie along different dimensions. If
// lanes write t(k < 2, m < 16) and later read t(k < 32, 0), rows of 16 put all 32 reads in two
// banks, and rows of 17 give each read a bank of its own.
#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

/// The coordinates of the element that each lane takes in one instruction of one warp.
using Lanes = std::vector<std::vector<std::int64_t>>;

Lanes lanes_of(const Access& access, const Domain& domain, int warp) {
  std::map<std::string, std::int64_t> values;
  for (const Index& index : access.indices) {
    for (const Symbol& symbol : ir::symbols_of(index))
      values[symbol.name()] = symbol.is_axis() ? 0 : symbol.range().max;
  }
  Lanes lanes;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    bool is_active = true;
    for (int dim = 0; dim < std::ssize(domain.dims); ++dim) {
      const Index position = coordinate(domain.layout->thread, dim, warp * kWarpSize + lane);
      values[domain.dims[dim].name()] = position.offset();
      is_active = is_active && position.offset() < extent_of(domain.dims[dim]);
    }
    if (!is_active) continue;
    std::vector<std::int64_t>& element = lanes.emplace_back();
    for (const Index& index : access.indices) element.push_back(ir::evaluate(index, values));
  }
  return lanes;
}

/// Samples the accesses to `tile`: the Store, and the first Copy of each of its readers.
std::vector<Lanes> sampled_accesses(const Kernel& kernel, const std::string& tile) {
  std::vector<Lanes> samples;
  std::vector<Symbols> seen;
  const auto sample = [&](const Access& access, const Domain& domain) {
    if (access.memory != tile || std::ranges::count(seen, domain.dims) != 0 ||
        std::ranges::any_of(access.indices, ir::is_data_dependent)) {
      return;
    }
    seen.push_back(domain.dims);
    for (const int warp : {0, kernel.team / kWarpSize / 2})
      samples.push_back(lanes_of(access, domain, warp));
  };
  for_each_op(kernel.body, [&](const Op& op) {
    if (const auto* store = std::get_if<Store>(&op)) sample(store->to, store->domain);
    if (const auto* copy = std::get_if<Copy>(&op)) sample(copy->from, copy->domain);
  });
  return samples;
}

/// The cycles that the sampled instructions take, if elements of `bytes` are laid out by `digits`.
int cycles_for(const std::vector<Lanes>& samples, const Digits& digits, int bytes) {
  const int together = kWarpSize * 4 / std::max(bytes, 4);
  int cycles = 0;
  for (const Lanes& lanes : samples) {
    for (auto lane = lanes.begin(); lane != lanes.end();) {
      std::array<std::int64_t, kWarpSize> words = {};
      std::array<int, kWarpSize> loads = {};
      for (int n = 0; n < together && lane != lanes.end(); ++n, ++lane) {
        std::int64_t offset = 0;
        for (const auto& digit : std::views::reverse(digits))
          offset = offset * digit.size + (*lane)[digit.dim];
        const std::int64_t word = words.at(n) = std::abs(offset) * bytes / std::max(bytes, 4);
        if (std::count(words.begin(), words.begin() + n, word) == 0) ++loads.at(word % together);
      }
      cycles += std::ranges::max(loads);
    }
  }
  return cycles;
}

/// Tries the orders of the dimensions, each with one dimension padded, and returns the smallest of
/// the layouts with the fewest bank conflicts.
Layout least_conflicting(const Tile& tile, const std::vector<Lanes>& samples) {
  constexpr int kMostOrders = 24;
  const int bytes = ir::bytes_of(tile.type);
  Digits best = shared_layout(tile, {}, false).offset;
  std::pair least(cycles_for(samples, best, bytes), count(best));
  const int most_elements = count(best) + count(best) / 4;
  // The dimensions are permuted from the last to the first, so the innermost ones vary first.
  std::vector<int> order(tile.shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (int tried = 0; tried < kMostOrders; ++tried) {
    const Digits plain = shared_layout(tile, {order.rbegin(), order.rend()}, false).offset;
    for (std::size_t padded = 0; padded + 1 < plain.size(); ++padded) {
      Digits digits = plain;
      for (int n = 0; n < kWarpSize && count(digits) <= most_elements; ++n, ++digits[padded].size) {
        const std::pair cost(cycles_for(samples, digits, bytes), count(digits));
        if (cost >= least) continue;
        least = cost;
        best = digits;
      }
    }
    if (!std::ranges::next_permutation(order).found) break;
  }
  return {.offset = best};
}

/// Whether a thread stores neighbouring elements together, which another layout would prevent.
bool is_stored_by_vectors(const Kernel& kernel, const std::string& tile) {
  return any_within(kernel.body, [&](const Op& op) {
    const auto* store = std::get_if<Store>(&op);
    return store != nullptr && store->to.memory == tile &&
           held_vector(kernel, store->to, store->domain).width > 1;
  });
}

}  // namespace

void lay_out_butterflies(Kernel& kernel) {
  for (auto& [name, tile] : kernel.tiles) {
    if (tile.holds_butterfly && !is_stored_by_vectors(kernel, name))
      tile.layout = least_conflicting(tile, sampled_accesses(kernel, name));
  }
}

}  // namespace tw::tile
