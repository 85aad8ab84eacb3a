#include "autoscheduler/gpu/products/product_rewrites.h"

#include <algorithm>

#include "schedules/analysis/prepared.h"

namespace tw::autoscheduler::gpu {
namespace {

/// Offers to repack the weights of a convolution with many channels, with those channels last.
void offer_box_packing(const FusionGroup& kernel, const Contraction& contraction, Offers& offers) {
  const Product& product = contraction.product;
  const Side& weights = product.sides.at(product.sides[0].is_window ? 1 : 0);
  if (product.channels.empty() || weights.is_window || weights.operand.empty() || weights.widens ||
      are_packed(contraction, weights)) {
    return;
  }
  const bool is_free = sched::prepared_funcs(*kernel.scheduled).contains(weights.operand);
  const Work& sum = contraction.member->work;
  Script script(is_free ? offers.packing : offers.rewrites.emplace_back(), kernel, sum);
  order_like_root(script, contraction, weights);
  script << sched::Reorder{names_of(with_channels_last(sum, product.channels.front()))}
         << sched::Stage{weights.operand, sched::kRoot};
}

/// Whether an operand's rows straddle cache lines, which a copy with padded rows would avoid.
bool is_misaligned(const Product& product, const Side& side) {
  const std::int64_t row = side.along_depth ? product.run.back().extent : side.axes.back().extent;
  return product.on_tensor_cores && side.alignment < sched::kLineBytes && !side.is_window &&
         row * side.bytes > sched::kLongRowBytes;
}

/// The kept axis along which a warp reads the windows of `operand` almost contiguously, if any.
std::optional<Axis> sliding_axis(const Work& work, const std::string& operand) {
  constexpr std::int64_t kLongestStride = 4;
  constexpr std::int64_t kShortestRow = 96;
  const auto read = std::ranges::find(work.reads, operand, &Access::tensor);
  if (read == work.reads.end()) return {};
  for (const Axis& axis : kept_axes(work)) {
    const std::int64_t stride = read->stride(axis.name);
    if (stride > 0 && stride <= kLongestStride && axis.extent >= kShortestRow) return axis;
  }
  return {};
}

/// Whether neither operand is contiguous along K, as in the gradient of a layer's weights.
bool has_strided_depth(const Product& product) {
  return product.sums_positions || std::ranges::none_of(product.sides, &Side::along_depth);
}

/// The lengths of K in the parts of split-K that are worth trying.
std::set<std::int64_t> part_lengths(const FusionGroup& kernel, const Product& product) {
  constexpr std::int64_t kShortestPart = 256;
  constexpr std::int64_t kVeryDeep = 8192;
  // Wide tiles need more splits and so write more partial results, which pays only if K is very
  // large, or large beside the result.
  const auto [small, large] =
      std::minmax({positions(product.sides[0].axes), positions(product.sides[1].axes)});
  const bool is_strided = has_strided_depth(product);
  const std::int64_t tiles =
      positions(product.batch) * (product.depth >= kVeryDeep || is_strided
                                      ? ceil_div(small, 128) * ceil_div(large, 256)
                                      : ceil_div(positions(product.sides[0].axes), 128) *
                                            ceil_div(positions(product.sides[1].axes), 64));
  const std::int64_t most =
      std::min(kernel.scheduled->target.gpu.multiprocessors / tiles, product.depth / kShortestPart);
  std::set<std::int64_t> lengths;
  for (std::int64_t ways = most; ways >= 2 && lengths.size() < 3 && product.passes.empty();
       ways /= 2) {
    // Prefer a length that divides K, since the last split then needs no mask. Whole rows of the
    // operands are masked at no cost.
    const std::int64_t unit = product.block != 0 || product.sides[1].code_bits != 0 ? 128 : 64;
    std::int64_t length = ceil_div(ceil_div(product.depth, ways), unit) * unit;
    for (std::int64_t longer = length; longer < 2 * length && longer < product.depth && !is_strided;
         longer += unit) {
      if (product.depth % longer != 0) continue;
      length = longer;
      break;
    }
    lengths.insert(length);
  }
  return lengths;
}

/// The storage order in which the partial sums of a convolution's weights should be computed, with
/// the taps and channels as in the windows. Empty if the result has that order already.
std::vector<std::string> layout_of_parts(const Contraction& contraction) {
  if (!contraction.product.sums_positions) return {};
  const Work& sum = contraction.member->work;
  const Side& windows =
      contraction.product.sides.at(contraction.product.sides[0].is_window ? 0 : 1);
  Axes axes = kept_axes(sum);
  std::erase_if(axes, [](const Axis& axis) { return axis.most == 1; });
  const Axes wanted =
      in_memory_order(axes, *std::ranges::find(sum.reads, windows.operand, &Access::tensor));
  return names_of(wanted) == names_of(axes) ? std::vector<std::string>{} : names_of(wanted);
}

/// Appends split-K along `depth`, the fused axis of K.
void split_depth(const FusionGroup& kernel, const Contraction& contraction,
                 const std::string& depth, std::int64_t length, sched::Steps& steps) {
  const Work& sum = contraction.member->work;
  Script script(steps, kernel, sum);
  script << sched::Rfactor{script.split(depth, length)};
  if (const std::vector<std::string> order = layout_of_parts(contraction); !order.empty())
    steps.push_back({sum.definition->name + "_partial", sched::ReorderStorage{order}});
}

sched::Steps repacking(const FusionGroup& kernel, const Contraction& contraction,
                       const std::vector<std::string>& operands, bool is_free = false) {
  sched::Steps steps;
  Script script(steps, kernel, contraction.member->work);
  std::vector<std::string> order = names_of(contraction.product.passes);
  const std::string depth = script.fuse_reduced(contraction.product.run);
  order.push_back(depth);
  for (const Side& side : contraction.product.sides) {
    if (std::ranges::count(operands, side.operand) == 0) continue;
    order_like_root(script, contraction, side);
    // Only 16-bit operands can be transposed as tensor cores load them, so only those may be
    // repacked with the sliding axis last.
    if (!side.is_window || side.bytes != 2) continue;
    const std::optional<Axis> row = sliding_axis(contraction.member->work, side.operand);
    if (row && order.size() == 1) order.push_back(row->name);
  }
  if (order.size() > 1) script << sched::Reorder{order};
  for (const std::string& operand : operands) script << sched::Stage{operand, sched::kRoot};
  // A candidate takes only one rewrite, and a sum over a batch usually needs split-K too.
  const std::set<std::int64_t> lengths = part_lengths(kernel, contraction.product);
  if (!is_free && has_strided_depth(contraction.product) && !lengths.empty())
    split_depth(kernel, contraction, depth, *lengths.begin(), steps);
  return steps;
}

/// Offers to repack the operands that are awkward or misaligned. Awkward weights are always
/// repacked, unless that widens their type. Quantised weights stay narrow. Other operands give
/// alternatives: each alone, and both together.
void offer_repacking(const FusionGroup& kernel, const Contraction& contraction, bool is_alone,
                     Offers& offers) {
  const Product& product = contraction.product;
  if (product.sides[0].operand == product.sides[1].operand) return;
  const std::set<std::string> prepared = sched::prepared_funcs(*kernel.scheduled);
  std::vector<std::string> awkward;
  for (std::size_t n = 0; n < 2; ++n) {
    const Side& side = product.sides.at(n);
    if (product.sides.at(1 - n).period != 0) continue;
    if (side.is_quantised && (side.code_bits != 0 || prepared.contains(side.operand))) {
      if (side.gains_from_repack && prepared.contains(side.operand))
        Script(offers.packing, kernel, contraction.member->work) << sched::Repack{side.operand};
      continue;
    }
    if (!is_awkward(product, side)) {
      if (is_misaligned(product, side)) awkward.push_back(side.operand);
      continue;
    }
    if (prepared.contains(side.operand) && !side.widens && !side.is_window &&
        product.channels.empty()) {
      return append(offers.packing, repacking(kernel, contraction, {side.operand}, true));
    }
    awkward.push_back(side.operand);
  }
  // An im2col copy is several times as large as the input, so it pays only for 16-bit elements.
  const bool has_channels = !product.channels.empty();
  if (!is_alone || offers.tilings.empty() || (has_channels && product.sides[0].bytes > 2)) return;
  for (const std::string& operand : awkward) {
    if (awkward.size() == 1 || !has_channels)
      offers.rewrites.push_back(repacking(kernel, contraction, {operand}));
  }
  if (awkward.size() > 1) offers.rewrites.push_back(repacking(kernel, contraction, awkward));
}

/// Offers split-K for a matmul with a long reduction and too few output tiles to fill the GPU.
void offer_split_depth(const FusionGroup& kernel, const Contraction& contraction, Offers& offers) {
  const Product& product = contraction.product;
  std::set<std::int64_t> lengths = part_lengths(kernel, product);
  // One part is enough to compute the sums in another layout than the result's.
  if (lengths.empty() && !layout_of_parts(contraction).empty())
    lengths = {ceil_div(product.depth, 64) * 64};
  for (const std::int64_t length : lengths) {
    sched::Steps& steps = offers.rewrites.emplace_back();
    const Work& sum = contraction.member->work;
    split_depth(kernel, contraction, Script(steps, kernel, sum).fuse_reduced(product.run), length,
                steps);
  }
}

/// Offers to divide the large window of a pool among several blocks, if the pool's results alone
/// would not fill the GPU evenly.
void offer_split_window(const FusionGroup& kernel, const Contraction& contraction, Offers& offers) {
  constexpr std::int64_t kLeastPart = 2048;
  const Work& pool = contraction.pool->work;
  const Axes window = reduced_axes(pool);
  const std::int64_t tiles =
      ceil_div(positions(kept_axes(pool)),
               std::min<std::int64_t>(positions(contraction.product.sides[0].axes), 128));
  const std::int64_t ways = std::min(4 * kernel.scheduled->target.gpu.multiprocessors / tiles,
                                     positions(window) / kLeastPart);
  if (ways < 2) return;
  Script script(offers.rewrites.emplace_back(), kernel, pool);
  script << sched::Rfactor{
      script.split(window.front().name, ceil_div(window.front().extent, ways))};
}

}  // namespace

Axes with_channels_last(const Work& sum, const Axis& channels) {
  Axes axes = reduced_axes(sum);
  std::ranges::stable_partition(axes, [&](auto& axis) { return axis.name != channels.name; });
  return axes;
}

bool are_packed(const Contraction& contraction, const Side& weights) {
  const Work& sum = contraction.member->work;
  const Access& access = *std::ranges::find(sum.reads, weights.operand, &Access::tensor);
  return access.stride(contraction.product.channels.front().name) == 1 &&
         std::ranges::all_of(reads_of(sum.values, weights.operand).front()->indices,
                             [](const ir::Index& index) { return index.symbol() || index == 0; });
}

void offer_rewrites(const FusionGroup& kernel, const std::vector<Contraction>& contractions,
                    Offers& offers) {
  const auto is_cut = [&](const Contraction& c) {
    return has_cut_reduction(kernel, c.member->work);
  };
  if (std::ranges::any_of(contractions, is_cut)) return;
  const bool is_alone = contractions.size() == 1;
  for (const Contraction& contraction : contractions) {
    offer_box_packing(kernel, contraction, offers);
    offer_repacking(kernel, contraction, is_alone, offers);
  }
  if (!is_alone) return;
  if (contractions.front().pool == nullptr) offer_split_depth(kernel, contractions.front(), offers);
  if (contractions.front().pooled_axes != 0)
    offer_split_window(kernel, contractions.front(), offers);
}

}  // namespace tw::autoscheduler::gpu
