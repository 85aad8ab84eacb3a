// What a tile's loads and stores really touch. The addresses of each warp's instructions are worked
// out from the layout and the index map, so a transposed, strided or misaligned access shows its
// cost, as does a bank conflict.
#pragma once

#include <vector>

#include "autoscheduler/cost/samples.h"
#include "autoscheduler/cost/tally.h"
#include "schedules/tile/ir/program.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::autoscheduler {

inline constexpr int kSectorBytes = 32;
using Addresses = std::vector<std::int64_t>;

/// A load or a store, as the instructions that warps execute. TMA counts as a warp whose lanes take
/// consecutive vectors.
class Transfer {
 public:
  Transfer(const tile::Kernel& kernel, const tile::Copy& copy);
  Transfer(const tile::Kernel& kernel, const tile::Store& store);

  /// Sectors of one buffer, in ascending order.
  using Sectors = Addresses;

  struct Touched {
    Tally tally;
    double sectors = 0;  ///< The distinct sectors of global memory, without those in the cache.
    double bytes = 0;    ///< The bytes that are not masked.
    double active = 0;   ///< The share of the tile that is not masked.
  };
  /// Executes the transfer at one point of `scope`. A load by threads finds the sectors of `cached`
  /// in the L1 cache, and adds its own to them.
  [[nodiscard]] Touched at(const Samples& scope, std::size_t point, Sectors& cached) const;

  /// A stretch of memory that the tile covers with no gap of a sector.
  struct Run {
    double bytes = 0;
    bool splits_sectors = false;  ///< Other tiles have the rest of its first and last sectors.
  };
  [[nodiscard]] Run run() const;

  [[nodiscard]] const tile::Access& access() const { return access_; }
  [[nodiscard]] double bytes() const;  ///< Of the whole tile.
  [[nodiscard]] const ir::Index& offset() const { return offset_; }
  /// The domain in which each register stands for one instruction.
  [[nodiscard]] const tile::Domain& instructions() const { return domain_; }

 private:
  Transfer(const tile::Kernel& kernel, const tile::Access& access, const tile::Domain& domain,
           bool is_store);
  /// Each dimension with the distance between its elements in memory, the nearest first.
  [[nodiscard]] std::vector<std::pair<std::int64_t, int>> dims_by_distance() const;
  void take_vectors(tile::Vector vector);
  void take_rows();
  [[nodiscard]] int merged_width() const;
  void count_instruction(const Addresses& lanes, Tally& tally) const;
  void count_fills(const Values& inside, const Values& is_active, Tally& tally) const;

  const tile::Kernel& kernel_;
  tile::Access access_;
  tile::Domain domain_;
  ir::Index offset_;
  int element_bytes_;
  bool is_store_;
  bool is_by_threads_ = true;
  int width_ = 1;   ///< The elements that a lane moves in one instruction.
  int merged_ = 1;  ///< Loads within one aligned vector of this many elements become one load.
};

}  // namespace tw::autoscheduler
