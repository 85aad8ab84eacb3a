#include "autoscheduler/cost/accesses.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <span>

#include "autoscheduler/analysis/work.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/fragments.h"

namespace tw::autoscheduler {
namespace {

using tile::kWarpSize;

constexpr int kLineShift = 7;
constexpr int kSectorShift = 5;
constexpr int kBanks = 32;
/// Of a larger transfer, only the first instructions of the first warps are executed.
constexpr int kMostInstructions = 64;

double size_of(const Addresses& list) { return number(std::ssize(list)); }

/// Divides byte addresses into aligned pieces of 2^shift bytes, and lists each piece once.
Addresses pieces_of(Addresses addresses, int shift) {
  for (std::int64_t& address : addresses) address >>= shift;
  if (!std::ranges::is_sorted(addresses)) std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
  return addresses;
}

/// The cycles of shared memory for one instruction: the most words that it wants from one bank.
double wavefronts_of(Addresses addresses, int bytes, int swizzle_bytes) {
  const std::int64_t rows = std::max(swizzle_bytes / 16, 1);
  for (std::int64_t& address : addresses) address ^= (address >> kLineShift) % rows * 16;
  const int shift = std::countr_zero(static_cast<unsigned>(std::max(bytes, 4)));
  std::array<int, kBanks> wanted{};
  for (const std::int64_t vector : pieces_of(std::move(addresses), shift)) {
    ++wanted.at(vector << (shift - 2) & (kBanks - 1));
  }
  return std::ranges::max(wanted);
}

/// For each thread or register number below `count`, the coordinate along `dim` that a layout's
/// `digits` give it.
Values coordinates_of(const tile::Digits& digits, int dim, int count) {
  Values sums(count);
  int below = 1;
  for (const tile::Digit& digit : digits) {
    for (int n = 0; n < count && digit.dim == dim; ++n) {
      sums[n] += std::int64_t{n / below % digit.size} * digit.stride;
    }
    below *= digit.size;
  }
  return sums;
}

/// Sets the domain's dimensions for the first `threads` threads, in each of the first `registers`.
/// Returns 1 at the points that lie inside the tile.
Values place_threads(const tile::Domain& domain, int threads, int registers, Samples& samples) {
  const std::size_t points = static_cast<std::size_t>(threads) * registers;
  Values inside(1, points);
  for (int dim = 0; dim < std::ssize(domain.dims); ++dim) {
    const Values by_thread = coordinates_of(domain.layout->thread, dim, threads);
    const Values by_register = coordinates_of(domain.layout->offset, dim, registers);
    Values coordinates(points);
    for (std::size_t n = 0; n < by_register.size(); ++n) {
      coordinates[std::slice(n * threads, threads, 1)] = by_thread + by_register[n];
    }
    inside[coordinates >= std::int64_t{tile::extent_of(domain.dims[dim])}] = 0;
    samples.set(domain.dims[dim].name(), coordinates);
  }
  return inside;
}

}  // namespace

Transfer::Transfer(const tile::Kernel& kernel, const tile::Access& access,
                   const tile::Domain& domain, bool is_store)
    : kernel_(kernel),
      access_(tile::interior_of(kernel, access, domain.dims).access),
      domain_(domain),
      offset_(tile::offset_of(kernel, access)),
      element_bytes_(ir::bytes_of(tile::type_of(kernel, access.memory))),
      is_store_(is_store) {}

Transfer::Transfer(const tile::Kernel& kernel, const tile::Copy& copy)
    : Transfer(kernel, copy.from, copy.domain, false) {
  is_by_threads_ = copy.engine != tile::Engine::tensor;
  if (!is_by_threads_) {
    take_rows();
  } else if (copy.engine == tile::Engine::async) {
    const tile::Access to{copy.to, tile::indices_of(domain_.dims)};
    const tile::Vector vector = tile::direct_vector(kernel, copy);
    take_vectors(
        {vector.dim, std::min(vector.width, tile::held_vector(kernel, to, domain_).width)});
  } else {
    merged_ = merged_width();
    take_vectors(tile::held_vector(kernel, access_, domain_));
  }
  access_.mask = copy.from.mask;
}

Transfer::Transfer(const tile::Kernel& kernel, const tile::Store& store)
    : Transfer(kernel, store.to, store.domain, true) {
  is_by_threads_ = store.engine != tile::Engine::tensor;
  if (store.through.empty()) {
    take_vectors(store.atomic ? tile::Vector{} : tile::held_vector(kernel, access_, domain_));
  } else {
    const tile::Pieces pieces =
        *tile::pieces_of(kernel, store, kernel.tiles.at(store.through).shape.back());
    domain_.layout = pieces.written;
    take_vectors({pieces.written.offset.front().dim, pieces.width});
  }
  access_.mask = store.to.mask;
}

void Transfer::take_vectors(tile::Vector vector) {
  width_ = tile::count(domain_.layout->offset) > 1 ? vector.width : 1;
  if (width_ == 1) return;
  domain_.layout = tile::with_neighbours_first(*domain_.layout, vector.dim);
  tile::Digit& lowest = domain_.layout->offset.front();
  width_ = std::gcd(width_, lowest.size);
  lowest = {lowest.size / width_, lowest.dim, lowest.stride * width_};
}

std::vector<std::pair<std::int64_t, int>> Transfer::dims_by_distance() const {
  std::vector<std::pair<std::int64_t, int>> order;
  for (int dim = 0; dim < std::ssize(domain_.dims); ++dim) {
    const std::int64_t distance = tile::distance_along(offset_, domain_.dims[dim]);
    order.emplace_back(distance != 0 ? distance : kIrregular, dim);
  }
  std::ranges::sort(order);
  return order;
}

double Transfer::bytes() const { return number(tile::elements_of(domain_.dims) * element_bytes_); }

Transfer::Run Transfer::run() const {
  std::int64_t elements = 1;
  ir::Substitution start;
  for (const auto& [distance, dim] : dims_by_distance()) {
    if (distance * element_bytes_ > elements * element_bytes_ + kSectorBytes / 2) break;
    elements += distance * (tile::extent_of(domain_.dims[dim]) - 1);
    start[domain_.dims[dim].name()] = 0;
  }
  const std::int64_t bytes = elements * element_bytes_;
  const std::int64_t alignment = ir::known_factor(ir::substitute(offset_, start) * element_bytes_);
  return {number(std::max<std::int64_t>(bytes, kSectorBytes)), alignment % kSectorBytes != 0};
}

/// Models a TMA load as one warp, whose lanes take the tile's vectors in the order of their
/// addresses.
void Transfer::take_rows() {
  width_ = tile::kWidestAccess / element_bytes_;
  domain_.layout = tile::Layout{};
  int lanes = kWarpSize;
  for (int step = width_; const auto& [distance, dim] : dims_by_distance()) {
    const auto count = static_cast<int>(ceil_div(tile::extent_of(domain_.dims[dim]), step));
    const auto across = static_cast<int>(std::min<std::int64_t>(lanes, ceil_power(count)));
    domain_.layout->thread.push_back({across, dim, step});
    domain_.layout->offset.push_back({(count + across - 1) / across, dim, step * across});
    lanes /= across;
    step = 1;
  }
}

/// The width of the vectors into which the emitter merges a thread's overlapping loads (see
/// schedules/tile/resources/runs.h). Only the alignment of the thread's first element limits it.
int Transfer::merged_width() const {
  if (!tile::is_global_without_multiply(kernel_, access_)) return 1;
  const ir::Symbol thread = ir::Symbol::axis("$thread", tile::count(domain_.layout->thread));
  ir::Substitution first;
  for (int dim = 0; dim < std::ssize(domain_.dims); ++dim) {
    first[domain_.dims[dim].name()] = tile::coordinate(domain_.layout->thread, dim, thread);
  }
  const ir::Index start = ir::substitute(offset_, first);
  return static_cast<int>(
      std::gcd(tile::kWidestAccess / element_bytes_, ir::known_factor(start - start.offset())));
}

/// Counts one instruction of one warp, whose active lanes have the byte addresses `lanes`.
void Transfer::count_instruction(const Addresses& lanes, Tally& tally) const {
  const int bytes = width_ * element_bytes_;
  const auto shared = kernel_.tiles.find(access_.memory);
  const bool is_global = shared == kernel_.tiles.end();
  if (is_by_threads_) {
    ++tally[Unit::accesses];
    tally[is_global ? Unit::cache_cycles : Unit::wavefronts] +=
        wavefronts_of(lanes, bytes, is_global ? 0 : shared->second.layout->swizzle_bytes);
  }
  if (!is_global) return;
  const Addresses starts = pieces_of(lanes, 0);
  const Sectors sectors = pieces_of(starts, kSectorShift);
  const double lines = size_of(pieces_of(sectors, kLineShift - kSectorShift));
  if (is_by_threads_) tally[Unit::cache_lines] += lines;
  if (is_store_) {
    tally[Unit::store_lines] += lines;
    tally[Unit::store_sectors] += size_of(sectors);
    tally[Unit::part_sectors] += size_of(sectors) - size_of(starts) * bytes / kSectorBytes;
  } else if (is_by_threads_) {
    tally[Unit::cached_sectors] += size_of(sectors);
  }
}

/// Counts the zeros that TMA writes outside the tensor. It is quick for a row that lies wholly
/// outside, and slow for the end of a row that starts inside.
void Transfer::count_fills(const Values& inside, const Values& is_active, Tally& tally) const {
  const auto row = static_cast<std::size_t>(domain_.layout->thread.front().size);
  for (std::size_t lane = 0; lane < inside.size(); ++lane) {
    if (inside[lane] == is_active[lane]) continue;
    const bool is_cut = is_active[lane - lane % row] != 0;
    tally[is_cut ? Unit::cut_bytes : Unit::filled_bytes] += tile::kWidestAccess;
  }
}

Transfer::Touched Transfer::at(const Samples& scope, std::size_t point, Sectors& cached) const {
  const int all_warps = (tile::count(domain_.layout->thread) + kWarpSize - 1) / kWarpSize;
  const int all_registers = tile::count(domain_.layout->offset);
  const int registers = std::min(all_registers, kMostInstructions);
  const int warps = std::clamp(kMostInstructions / registers, 1, all_warps);
  const int threads = warps * kWarpSize;
  Samples lanes(static_cast<std::size_t>(threads) * registers, scope, point);
  const Values inside = place_threads(domain_, threads, registers, lanes);
  const Values is_active = inside * lanes.of(access_.mask);
  const Values offsets = lanes.of(offset_);

  Tally tally;
  Addresses all;
  std::set<std::pair<std::int64_t, std::int64_t>> loaded;
  for (std::size_t first = 0; first < offsets.size(); first += kWarpSize) {
    Addresses addresses;
    for (std::size_t lane = first; lane < first + kWarpSize; ++lane) {
      if (is_active[lane] != 0) addresses.push_back(offsets[lane] * element_bytes_);
    }
    tile::append(all, addresses);
    // A thread loads an element once, however many of its registers hold it.
    const std::int64_t vector = (offsets[first + kWarpSize - 1] + kIrregular) / merged_;
    if (is_store_ || loaded.emplace(first % threads, vector).second) {
      count_instruction(addresses, tally);
    }
  }
  if (!is_by_threads_ && !is_store_) count_fills(inside, is_active, tally);

  const double times = number(all_warps) * all_registers / (warps * registers);
  Touched touched{.active = number(is_active.sum()) / number(inside.sum())};
  if (kernel_.buffers.contains(access_.memory)) {
    const Addresses starts = pieces_of(std::move(all), 0);
    Sectors fresh;
    std::ranges::set_difference(pieces_of(starts, kSectorShift), cached, std::back_inserter(fresh));
    touched.bytes = times * size_of(starts) * width_ * element_bytes_;
    touched.sectors = times * size_of(fresh);
    if (!is_store_) {
      tally[Unit::load_sectors] = size_of(fresh);
      tally[Unit::load_lines] = size_of(pieces_of(fresh, kLineShift - kSectorShift));
      tally[Unit::cached_sectors] = std::max(tally[Unit::cached_sectors] - size_of(fresh), 0.0);
      std::ranges::inplace_merge(cached, cached.insert(cached.end(), fresh.begin(), fresh.end()));
    }
  }
  touched.tally.add(tally, times);
  return touched;
}

}  // namespace tw::autoscheduler
