#include "schedules/tile/resources/footprint.h"

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;

/// The byte offset of each lane's first element, in the first warp of the first tile.
std::vector<std::int64_t> lane_addresses(const Kernel& kernel, const Access& access,
                                         const Domain& domain) {
  constexpr std::int64_t kLargeSize = 1024;
  const Index offset = offset_of(kernel, access) * ir::bytes_of(type_of(kernel, access.memory));
  std::map<std::string, std::int64_t> values;
  for (const Symbol& symbol : ir::symbols_of(offset)) {
    const ir::Range range = symbol.range();
    values[symbol.name()] =
        symbol.is_axis() ? 0 : std::max(range.min, std::min(range.max, kLargeSize));
  }
  std::vector<std::int64_t> addresses;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (const Symbol& dim : domain.dims) values[dim.name()] = 0;
    for (int rest = lane; const Digit& digit : domain.layout->thread) {
      if (digit.dim != kReplicated) {
        values[domain.dims[digit.dim].name()] += std::int64_t{rest % digit.size} * digit.stride;
      }
      rest /= digit.size;
    }
    addresses.push_back(ir::evaluate(offset, values));
  }
  return addresses;
}

std::set<std::int64_t> pieces_touched(std::span<const std::int64_t> addresses, int bytes) {
  std::set<std::int64_t> pieces;
  for (const std::int64_t address : addresses) pieces.insert(address / bytes);
  return pieces;
}

/// Shared memory serves as many lanes at once as fill its banks: 32 of 4 bytes, or 8 of 16 bytes.
int wavefronts_for(std::span<const std::int64_t> addresses, int bytes) {
  const int width = std::max(bytes, kBankBytes);
  const int lanes = kBanks * kBankBytes / width;
  int wavefronts = 0;
  for (int first = 0; first < kWarpSize; first += lanes) {
    std::array<int, kBanks> loads = {};
    for (const std::int64_t piece : pieces_touched(addresses.subspan(first, lanes), width)) {
      ++loads.at(piece % lanes);
    }
    wavefronts += std::ranges::max(loads);
  }
  return wavefronts;
}

}  // namespace

Footprint footprint_of(const Kernel& kernel, const Access& access, const Domain& domain) {
  const int width = held_vector(kernel, access, domain).width;
  const int instructions = count(domain.layout->offset) / width;
  std::vector<std::int64_t> addresses = lane_addresses(kernel, access, domain);
  const auto tile = kernel.tiles.find(access.memory);
  if (tile == kernel.tiles.end()) {
    return {.sectors = instructions * static_cast<int>(pieces_touched(addresses, 32).size()),
            .lines = instructions * static_cast<int>(pieces_touched(addresses, 128).size())};
  }
  const int swizzled_bits = std::max(tile->second.layout->swizzle_bytes - kWidestAccess, 0);
  for (std::int64_t& address : addresses) address ^= address >> 3 & swizzled_bits;
  return {.wavefronts =
              instructions * wavefronts_for(addresses, width * ir::bytes_of(tile->second.type))};
}

}  // namespace tw::tile
