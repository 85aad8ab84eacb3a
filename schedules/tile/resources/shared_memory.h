// Allocates a block's shared memory, and lays out shared tiles that are not tensor-core operands.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

inline constexpr int kBarrierBytes = 8;

/// A dense layout whose dimensions are in `order`, the contiguous one first. The default is
/// row-major. With `may_swizzle`, the layout is swizzled if the tile's shape allows, so that
/// reading a column has no bank conflicts.
[[nodiscard]] Layout shared_layout(const Tile& tile, std::vector<int> order = {},
                                   bool may_swizzle = false);

/// The size of one slot of a shared tile, padded so that the next slot is aligned.
[[nodiscard]] int slot_bytes(const Tile& tile);

/// Whether some Copy reads the tile at computed indices, as the sliding window i + r does.
[[nodiscard]] bool is_read_in_windows(const Kernel& kernel, const std::string& name);
[[nodiscard]] bool is_in_ring(const Kernel& kernel, const std::string& tile);

struct SharedMemory {
  /// The byte offset of each tile. Under pingpong, each team has its own copy of a tile that is not
  /// in a ring, and the copies follow each other. A tile may take the memory of one that has
  /// been read for the last time, and place_barriers then separates the two.
  std::map<std::string, std::int64_t> tiles;
  /// The byte offset of each ring's "full" mbarriers. Its "free" mbarriers follow them.
  std::vector<std::int64_t> rings;
  std::int64_t bytes = 0;
};
[[nodiscard]] SharedMemory allocate_shared_memory(const Kernel& kernel);

}  // namespace tw::tile
