// Enumerates the matmul tilings that fit a GPU. product.h explains the terms.
#pragma once

#include <vector>

#include "autoscheduler/gpu/products/product.h"

namespace tw::autoscheduler::gpu {

/// The parts of a tiling that the user's steps have decided. A 0 leaves the choice to the planner.
struct GivenTiling {
  /// The user has scheduled the root's axes, so the planner adds no box and no cluster.
  bool is_begun = false;
  std::optional<sched::WarpSpecialization> roles;
  bool has_layout = false;
  std::array<int, 2> tile = {};
  int depth = 0;
  int slots = 0;
};

/// What is to be tiled: one or more matmuls with the same axes, and their epilogue.
struct ProductProblem {
  Product product;
  int products = 1;
  int first_sides = 1;  ///< How many distinct A operands the matmuls have.
  /// If not 0, a tile must span this many columns, because the epilogue reduces whole rows.
  std::int64_t whole_columns = 0;
  double finishing_instructions = 0;  ///< The epilogue's instructions for each result element.
  int result_bytes = 2;
  std::string contiguous_axis;   ///< The axis along which the result is contiguous.
  bool stores_narrowly = false;  ///< The result's row stride is no multiple of 16 bytes.
  int staged_bytes = 0;          ///< See Epilogue::bytes.
  int vector_bytes = 0;          ///< The bytes per column of one-row operands, such as a bias.
  double bytes = 0;
  sched::Gpu gpu;
  GivenTiling given;

  /// The registers for the epilogue's operands, in a thread with `sums` results in `columns`.
  [[nodiscard]] int epilogue_registers(int sums, int columns) const;
};

struct Tiling {
  std::array<int, 2> tile = {};
  /// For M and N, how many of the side's last axes are fused and tiled. Each of the others is a
  /// block index.
  std::array<std::size_t, 2> fused = {1, 1};
  /// If not 0, the M tile is a 2D patch of the last two M axes (image rows and columns), this wide.
  int patch = 0;
  int depth = 0;
  int slots = 0;
  int warps = 0;  ///< The warps that compute one tile.
  bool specialized = false;
  int teams = 1;  ///< With more than 1, that many warpgroups take tiles in turn (pingpong).
  bool persistent = true;  ///< Applies only to a warp-specialised kernel.
  int cluster = 1;
  /// A cluster's blocks take neighbouring tiles along this side, and share the other side's tile by
  /// multicast.
  std::size_t cluster_side = 0;
  /// If not 0, the producer also stages the epilogue's operands, in this many buffers.
  int epilogue_slots = 0;
  /// All tiles use the same B, which each block keeps whole in shared memory.
  bool second_stays = false;
  /// If not 0, A is staged as the box that its windows cover, in this many
  /// buffers. See product_boxes.h.
  int box_slots = 0;
  /// If not 0, a box holds this many channels, and a step of K takes them at one tap, or at a row
  /// of taps if that fits in `depth`.
  int chunk = 0;
  double seconds = 0;  ///< A rough time, which only decides what the cost model prices.

  /// The K of one step of `product`. With chunks, it depends on how many taps a row has.
  [[nodiscard]] int depth_for(const Product& product) const;
  [[nodiscard]] std::int64_t tiles_along(const Product& product, std::size_t side) const;
  [[nodiscard]] double tiles(const Product& product) const;
  /// How many of a thread's registers can hold tiles.
  [[nodiscard]] int most_registers() const;
};

/// Picks at most `count` of `tilings`, the fastest first. A tiling that resembles those already
/// picked is passed over unless it is clearly faster than the rest.
[[nodiscard]] std::vector<Tiling> varied(const std::vector<Tiling>& tilings, std::size_t count);

/// At most `count` varied tilings that fit. If the user has decided part of the tiling, there is at
/// least one.
[[nodiscard]] std::vector<Tiling> tilings_for(const ProductProblem& problem, std::size_t count);

[[nodiscard]] inline int rounded_up(std::int64_t extent, int multiple) {
  return static_cast<int>(ceil_div(extent, multiple) * multiple);
}

}  // namespace tw::autoscheduler::gpu
