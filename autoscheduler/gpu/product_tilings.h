// The tilings that fit a GPU for a matrix product.
#pragma once

#include <vector>

#include "autoscheduler/gpu/product.h"

namespace tw::autoscheduler::gpu {

/// What the user's steps have decided. A 0 is open.
struct GivenTiling {
  bool is_begun = false;  ///< The root has steps, so it takes no patch and no cluster.
  std::optional<sched::WarpSpecialization> roles;
  bool has_layout = false;
  std::array<int, 2> tile = {};
  int depth = 0;
  int slots = 0;
};

/// One or more products with the same axes, and what is computed from them.
struct ProductProblem {
  Product product;
  int products = 1;
  int first_sides = 1;                ///< How many different ones they have.
  std::int64_t whole_columns = 0;     ///< If not 0, a tile must be this wide.
  double finishing_instructions = 0;  ///< For each element of the result.
  int result_bytes = 2;
  bool stores_narrowly = false;  ///< The result's rows are no multiple of 16 bytes apart.
  int staged_bytes = 0;  ///< For each element of the result, of the epilogue's stageable operands.
  int column_bytes = 0;  ///< Of those that are one row, for each column.
  double bytes = 0;
  sched::Gpu gpu;
  GivenTiling given;
};

struct Tiling {
  std::array<int, 2> tile = {};
  /// Whether a tile runs through all of a side's axes, rather than along the last alone.
  std::array<bool, 2> fused = {true, true};
  /// If not 0, the first side's tile is a patch of its last two axes, this wide.
  int patch = 0;
  int depth = 0;
  int slots = 0;
  int warps = 0;  ///< That work on one tile.
  bool specialized = false;
  bool pingpong = false;
  bool persistent = true;  ///< If it is specialized.
  int cluster = 1;
  std::size_t cluster_side = 0;  ///< Its blocks lie along this side, and share the other's tile.
  int epilogue_slots = 0;        ///< If not 0, the producer also copies what the epilogue reads.
  bool second_stays = false;     ///< All tiles share the second side, and a block holds it whole.
  /// If not 0, the first side is staged once a tile, as the box that its windows cover.
  int box_slots = 0;
  double seconds = 0;

  [[nodiscard]] std::int64_t tiles_along(const Product& product, std::size_t side) const;
  /// The side that gives the rows of the matrix instructions.
  [[nodiscard]] std::size_t row_side(const Product& product) const;
  /// The extent of the block index that the cluster lies along.
  [[nodiscard]] std::int64_t tiles_beside_cluster(const Product& product) const;
};

/// The fastest first. There is one at least if the user has decided part of it.
[[nodiscard]] std::vector<Tiling> tilings_for(const ProductProblem& problem);

}  // namespace tw::autoscheduler::gpu
