#include "autoscheduler/cost/dram.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "autoscheduler/analysis/work.h"

namespace tw::autoscheduler {
namespace {

/// The tiles that run at about the same time: two for each multiprocessor.
Values first_wave(const tile::Kernel& kernel, std::int64_t tiles) {
  Values wave(
      std::clamp<std::int64_t>(2 * kernel.target.gpu.multiprocessors / kernel.cluster, 1, tiles));
  std::iota(std::begin(wave), std::end(wave), 0);
  return wave;
}

/// The L2 cache has two halves, and data that all multiprocessors read is kept in both.
double cache_bytes(const tile::Kernel& kernel) { return number(kernel.target.gpu.l2_bytes) / 2; }

/// Scales `bytes` up to a tile with no mask, so that it does not matter whether the sampled tiles
/// lie at an edge. The size of the buffer then bounds the total.
double in_whole_tile(const Transfer& transfer, const Transfer::Touched& touched, double bytes) {
  return touched.active > 0 ? bytes / touched.active : transfer.bytes();
}

}  // namespace

DramTraffic::DramTraffic(const tile::Kernel& kernel,
                         const std::map<std::string, std::int64_t>& sizes)
    : kernel_(kernel),
      sizes_(sizes),
      tiles_(ir::evaluate(kernel.work, sizes)),
      wave_(kernel, sizes, first_wave(kernel, tiles_)) {}

void DramTraffic::define(const tile::Let& let) {
  wave_.define(let.variable, let.typical.value_or(let.value));
}

double DramTraffic::bytes_in(const std::string& name) const {
  const sched::Buffer& buffer = kernel_.buffers.at(name);
  double bytes = ir::bytes_of(buffer.type);
  for (const ir::Index& extent : buffer.shape) bytes *= number(ir::evaluate(extent, sizes_));
  return bytes;
}

/// The share of its buffer that `access` can reach, if that is a slab of at most a quarter.
double DramTraffic::share_within(const tile::Access& access) const {
  const std::vector<ir::Index>& shape = kernel_.buffers.at(access.memory).shape;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const ir::Range range = access.indices[d].range();
    const double reach = number(range.max) - number(range.min) + 1;
    const double extent = number(ir::evaluate(shape[d], sizes_));
    if (reach > 1 && 4 * reach <= extent) return reach / extent;
  }
  return 1;
}

void DramTraffic::read(const Transfer& load, const Transfer::Touched& touched, double visits,
                       const tile::Op* pass) {
  const std::string& name = load.access().memory;
  Buffer& buffer = buffers_[name];
  const double bytes = visits * in_whole_tile(load, touched, touched.sectors * kSectorBytes);
  buffer.read[pass] += bytes;
  buffer.runs_read += bytes / load.run().bytes;
  buffer.share = std::min(buffer.share + share_within(load.access()), 1.0);
  if (bytes_in(name) * buffer.share > cache_bytes(kernel_)) {
    buffer.sweeps = std::max(buffer.sweeps, sweeps_of(load.offset()));
  }
}

void DramTraffic::write(const Transfer& store, const Transfer::Touched& touched, double visits) {
  Buffer& buffer = buffers_[store.access().memory];
  const double bytes = visits * in_whole_tile(store, touched, touched.bytes);
  buffer.written += bytes;
  buffer.skipped += (touched.sectors * kSectorBytes - touched.bytes) * visits;
  const Transfer::Run run = store.run();
  const double runs = bytes / run.bytes;
  buffer.runs_written += runs;
  if (run.splits_sectors) buffer.split_runs += runs;
}

/// How many waves of tiles read each element. Tiles that start at the same offset read the same
/// elements, so this is the number of such tiles in the grid, divided by their number in one wave.
double DramTraffic::sweeps_of(const ir::Index& offset) const {
  double in_grid = 1;
  for (const ir::Symbol& symbol : ir::symbols_of(offset)) {
    if (!symbol.is_axis() || !wave_.defines(symbol)) continue;
    in_grid *= number(wave_.samples().of(symbol.extent())[0]) /
               (symbol == kernel_.cluster_axis ? kernel_.cluster : 1);
  }
  const Values starts = wave_.samples().of(offset);
  const double in_wave = number(std::ssize(std::set(std::begin(starts), std::end(starts))));
  return number(tiles_) / in_grid * in_wave / static_cast<double>(starts.size());
}

void DramTraffic::add_to(Usage& usage) const {
  for (const auto& [name, buffer] : buffers_) {
    double all = 0;
    double most = 0;
    for (const auto& [pass, bytes] : buffer.read) {
      all += bytes;
      most = std::max(most, bytes);
    }
    const double wave =
        std::min(usage.tiles, usage.most_blocks * kernel_.target.gpu.multiprocessors);
    const double passes = most * wave > cache_bytes(kernel_) ? all / most : 1;
    const double whole = bytes_in(name);
    const double read = std::min(all * usage.tiles, whole * buffer.share * passes * buffer.sweeps);
    const double written = std::min(buffer.written * usage.tiles, whole);
    usage.bytes_read += read;
    usage.bytes_written += written;
    usage.bytes_skipped += buffer.skipped * usage.tiles;
    usage.runs_read += buffer.runs_read * read / std::max(all, 1.0);
    usage.runs_written += buffer.runs_written * written / std::max(buffer.written, 1.0);
    usage.split_runs += buffer.split_runs * written / std::max(buffer.written, 1.0);
    if (kernel_.buffers.at(name).role == sched::Buffer::Role::workspace) {
      usage.bytes_between += read + written;
    }
  }
}

}  // namespace tw::autoscheduler
