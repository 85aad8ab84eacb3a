#include "autoscheduler/gpu/streams.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tw::autoscheduler::gpu {
namespace {

using sched::inner_of;

/// Loads that a multiprocessor must have in flight to use its share of the bandwidth.
constexpr double kBytesInFlight = 32768;
constexpr std::int64_t kLongestWindow = 32;
constexpr std::int64_t kFewestBlocks = 32;

double number(std::int64_t value) { return static_cast<double>(value); }

std::int64_t power_of_two(std::int64_t at_least) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(at_least)));
}

/// A block takes `across` positions of the shared axes, and of each row, which is what a member
/// reduces or the root does not share, `along` positions at a time.
struct Stream {
  Axes outer;  ///< The shared axes, in up to three groups that are each fused.
  Axes middle;
  Axes inner;
  std::int64_t middle_tile = 1;
  std::int64_t inner_tile = 1;
  std::int64_t along = 0;  ///< 0 for a whole row, which is then read only once.
  std::int64_t row_threads = 0;
  int cluster = 1;
};

class Planner {
 public:
  explicit Planner(const Kernel& kernel)
      : kernel_(kernel), root_(kernel.members.front().work), gpu_(kernel.scheduled->target.gpu) {
    row_ = positions(unshared_axes(kernel));
    longest_row_ = most_positions(root_, unshared_axes(kernel));
    passes_ = unshared_axes(kernel).empty() ? 0 : 1;
    for (const Member& member : kernel.members) {
      const Axes reduced = reduced_axes(member.work);
      if (!reduced.empty()) ++passes_;
      row_ = std::max(row_, positions(reduced));
      longest_row_ = std::max(longest_row_, most_positions(member.work, reduced));
      for (const Access& read : member.work.reads) {
        if (read.is_short) vector_ = 8;
      }
    }
  }

  Offers run() {
    if (kernel_.shared.empty() || (row_ > kLongestWindow && rows_are_contiguous())) {
      offer_rows();
    } else if (const std::optional<Axis> other = transposed_axis()) {
      offer_transposes(*other);
    } else {
      offer_columns();
    }
    offer_rfactor();
    return std::move(offers_);
  }

 private:
  [[nodiscard]] bool rows_are_contiguous() const {
    return std::ranges::any_of(kernel_.members, [](const Member& member) {
      const Axes reduced = reduced_axes(member.work);
      return std::ranges::any_of(member.work.reads, [&](const Access& read) {
        return std::ranges::any_of(reduced, [&](const Axis& axis) {
          return read.stride(axis.name) == 1 && axis.extent >= 8;
        });
      });
    });
  }

  /// The axis along which a full-sized read is contiguous, if the result is not.
  [[nodiscard]] std::optional<Axis> transposed_axis() const {
    if (row_ > 1 || kernel_.shared.back().extent < 8) return {};
    for (const Access& read : root_.reads) {
      for (const Axis& axis : kernel_.shared) {
        if (read.stride(axis.name) == 1 && axis.extent >= 8 &&
            read.stride(kernel_.shared.back().name) > 8) {
          return axis;
        }
      }
    }
    return {};
  }

  void offer_rows() {
    for (const std::int64_t each : {32, 16, 64, 128}) {
      for (int cluster = 1; cluster <= gpu_.max_cluster; cluster *= 2) {
        const std::int64_t threads = power_of_two(parts(longest_row_, each * cluster));
        if (threads > 1024 || longest_row_ > 4 * row_ || (cluster > 1 && threads < 256)) continue;
        offer({.inner = kernel_.shared,
               .inner_tile = std::max<std::int64_t>(1, 128 / threads),
               .row_threads = threads,
               .cluster = cluster});
      }
    }
    for (const std::int64_t threads : {32, 256, 1024}) {
      if (threads > 32 && threads * vector_ > row_) continue;
      offer(
          {.inner = kernel_.shared,
           .inner_tile = std::max<std::int64_t>(1, 128 / threads),
           .along = threads * vector_ * std::clamp<std::int64_t>(row_ / (threads * vector_), 1, 4),
           .row_threads = threads});
    }
  }

  void offer_transposes(const Axis& other) {
    Stream stream{.outer = kernel_.shared, .middle = {other}, .inner = {kernel_.shared.back()}};
    stream.outer.pop_back();
    std::erase_if(stream.outer, [&](const Axis& axis) { return axis.name == other.name; });
    for (const auto& [middle, inner] : {std::pair(64, 64), {64, 128}, {128, 64}, {32, 32}}) {
      stream.middle_tile = middle;
      stream.inner_tile = inner;
      offer(stream);
    }
  }

  void offer_columns() {
    const Axes& shared = kernel_.shared;
    const bool alike = shared.size() == 1 || moves_alike();
    // Cutting a fused axis at sizes known only at run time would divide for each element.
    if (alike || (shared.back().is_constant && shared.back().extent % vector_ == 0)) {
      offer_columns({.inner = shared}, 4096);
    }
    if (!alike) {
      const bool is_wide =
          shared.size() > 2 && shared.back().extent * shared.end()[-2].extent >= 4096;
      const auto middle = is_wide ? shared.end() - 2 : shared.begin();
      offer_columns({{shared.begin(), middle}, {middle, shared.end() - 1}, {shared.back()}}, 128);
    }
  }

  void offer_columns(Stream stream, std::int64_t widest) {
    const bool fits = longest_row_ <= 1024 && longest_row_ <= 4 * row_;
    for (const std::int64_t across : {4096, 2048, 1024, 256, 64, 16}) {
      stream.inner_tile = std::min({across, widest, power_of_two(positions(stream.inner))});
      stream.middle_tile =
          std::min(across / stream.inner_tile, power_of_two(positions(stream.middle)));
      stream.along = 0;
      if (fits && across * longest_row_ <= 16384) offer(stream);
      stream.along = 16384 / across;
      if (longest_row_ > stream.along && across <= 1024) offer(stream);
    }
  }

  [[nodiscard]] bool moves_alike() const {
    return std::ranges::all_of(kernel_.members, [&](const Member& member) {
      return std::ranges::all_of(member.work.reads, [&](const Access& read) {
        return read.strides == root_.store.strides;
      });
    });
  }

  /// Splits a long reduction whose results are too few to fill the GPU.
  void offer_rfactor() {
    const Work& work = kernel_.members.back().work;
    const std::int64_t terms = positions(reduced_axes(work));
    const std::int64_t blocks = parts(positions(kept_axes(work)), rows_are_contiguous() ? 1 : 256);
    const std::int64_t ways =
        std::min(8 * gpu_.multiprocessors / blocks, terms / (rows_are_contiguous() ? 4096 : 64));
    if (ways < 2 || passes_ != 1) return;
    Script script(offers_.rewrites.emplace_back(), kernel_, work);
    script << sched::Rfactor{script.split(script.fuse_reduced(), power_of_two(parts(terms, ways)))};
  }

  void offer(const Stream& stream) {
    offers_.tilings.push_back({steps_for(stream), seconds_for(stream)});
  }

  [[nodiscard]] double seconds_for(const Stream& stream) const {
    const double across = number(stream.middle_tile * stream.inner_tile);
    const double blocks =
        number(positions(stream.outer) * parts(positions(stream.middle), stream.middle_tile) *
               parts(positions(stream.inner), stream.inner_tile) * stream.cluster);
    const double row = number(stream.along == 0 ? longest_row_ : stream.along) / stream.cluster;
    const double rounds = stream.along == 0 ? 1 : number(parts(row_, stream.along) * passes_);
    const double threads = stream.row_threads != 0 ? number(stream.row_threads) * across
                                                   : std::clamp(across * row / 16, 32.0, 256.0);
    const double registers =
        24 + std::min(across * row / threads * (unshared_axes(kernel_).empty() ? 0.75 : 1),
                      passes_ > 1 ? 1e9 : 32.0);
    const double residents = std::clamp(
        std::floor(std::min(65536 / registers, 1.0 * gpu_.threads_per_multiprocessor) / threads),
        1.0, 24.0);
    // A block that reduces its rows spends part of its time with no loads in flight.
    const double loading =
        row_ > kLongestWindow && stream.along == 0 ? 1 - 0.6 / std::sqrt(residents) : 1;
    const double in_flight = std::min(blocks / gpu_.multiprocessors, residents) * across * row *
                             16 / number(vector_) * loading;
    double bytes =
        bytes_moved(kernel_) *
        (stream.along != 0 ? 1 + 0.3 * number(std::max<std::int64_t>(passes_ - 1, 0)) : 1);
    if (stream.row_threads == 0)
      bytes *= std::max(1.0, 64 / (number(stream.inner_tile) * 16 / number(vector_)));
    const double memory = bytes / gpu_.bytes_per_second * (1 + 0.25 * kBytesInFlight / in_flight);
    double each = 2;
    for (const Member& member : kernel_.members)
      each += instructions(member.work) / number(std::max<std::int64_t>(passes_, 1));
    const double compute =
        std::max<double>(blocks, gpu_.multiprocessors) * across * row *
        (stream.along == 0 ? number(std::max<std::int64_t>(passes_, 1)) : rounds) * each * 2 /
        gpu_.scalar_flops;
    // The more threads share a row, the longer they wait for each other.
    const double waiting =
        1 + (stream.cluster > 1 ? 0.1 : 0) + 0.15 * std::max(0.0, std::log2(threads / 256));
    return kLaunchSeconds + waiting * (std::max(memory, compute) + 0.2 * compute) + rounds * 2e-7;
  }

  static void cut_row(Script& script, const Axes& axes, const Stream& stream) {
    if (axes.empty() || (stream.along == 0 && stream.row_threads == 0)) return;
    std::string row = axes.front().reduces ? script.fuse_reduced() : script.fuse(axes);
    if (stream.along != 0) {
      (void)script.split(row, stream.along);
      row = inner_of(row);
    }
    if (stream.row_threads != 0) script << sched::GpuThreads{row, stream.row_threads};
    if (stream.cluster > 1) script << sched::Cluster{row, stream.cluster};
  }

  [[nodiscard]] sched::Steps steps_for(const Stream& stream) const {
    sched::Steps steps;
    Script root(steps, kernel_, root_);
    std::vector<std::string> blocks;
    for (const Axis& axis : stream.outer) blocks.push_back(axis.name);
    for (const auto& [axes, tile] :
         {std::pair(stream.middle, stream.middle_tile), {stream.inner, stream.inner_tile}}) {
      if (axes.empty()) continue;
      const std::string fused = root.fuse(axes);
      blocks.push_back(tile == 1 ? fused : root.split(fused, tile));
      if (tile > 1 && stream.row_threads != 0) root << sched::GpuThreads{inner_of(fused)};
    }
    const sched::ComputeAt site = root.make_blocks(blocks);
    cut_row(root, unshared_axes(kernel_), stream);
    for (const Member& member : kernel_.members) {
      Script script(steps, kernel_, member.work);
      if (&member != kernel_.members.data()) script << site;
      cut_row(script, reduced_axes(member.work), stream);
    }
    return steps;
  }

  const Kernel& kernel_;
  const Work& root_;
  const sched::Gpu& gpu_;
  std::int64_t row_ = 1;          ///< At the typical sizes,
  std::int64_t longest_row_ = 1;  ///< and at any.
  std::int64_t passes_ = 0;       ///< Over a row.
  std::int64_t vector_ = 4;
  Offers offers_;
};

}  // namespace

bool can_stream(const Kernel& kernel) {
  const Work& added = kernel.members.back().work;
  const Work& root = kernel.members.front().work;
  constexpr double kLittleWork = 65536;
  const bool is_little =
      std::max(root.elements() * root.terms(), added.elements() * added.terms()) <= kLittleWork;
  // A tile holds no axis of a member but those that it shares or reduces.
  const auto is_all_shared = [&](const Member& member) {
    return &member == kernel.members.data() ||
           kept_axes(member.work).size() == kernel.shared.size();
  };
  return std::ranges::all_of(kernel.members, is_all_shared) &&
         (is_little || positions(kernel.shared) >= kFewestBlocks || unshared_axes(kernel).empty());
}

Offers stream_offers(const Kernel& kernel) { return Planner(kernel).run(); }

}  // namespace tw::autoscheduler::gpu
