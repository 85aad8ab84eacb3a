#include "autoscheduler/gpu/products/contractions.h"

#include <algorithm>

#include "autoscheduler/gpu/products/product_boxes.h"
#include "autoscheduler/gpu/products/product_steps.h"
#include "schedules/analysis/prepared.h"

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::int64_t kWidestRow = 512;
constexpr std::size_t kMostTilings = 48;
constexpr std::size_t kMostProducts = 3;

/// Expresses each kept axis of `member` in terms of the root's axes, if all have a counterpart
/// there.
std::optional<ir::Substitution> position_in_root(const FusionGroup& kernel, const Member& member) {
  const ir::Definition& root = *kernel.members.front().work.definition;
  const Axes unshared = row_axes(kernel);
  const Axes own = own_axes(kernel, member);
  if (kernel.grouping || own.size() != unshared.size() || own.size() > 1 ||
      positions(own) != positions(unshared)) {
    return {};
  }
  ir::Substitution position;
  for (const ir::Symbol& axis : root.axes) {
    if (has_axis(phase_axes(kernel), axis.name())) continue;
    ir::Index& index = position[has_axis(unshared, axis.name()) ? own.front().name
                                                                : member.follows.at(axis.name())];
    index = index * axis.extent() + axis;
  }
  return position;
}

std::optional<Product> product_in_root(const FusionGroup& kernel, const Member& member) {
  std::optional<ir::Substitution> position = position_in_root(kernel, member);
  if (!position) return {};
  const Work& root = kernel.members.front().work;
  ir::Definition moved = *member.work.definition;
  moved.axes = root.definition->axes;
  Work work{.definition = &moved, .axes = kept_axes(root)};
  std::erase_if(work.axes, [&](auto& axis) { return has_axis(phase_axes(kernel), axis.name); });
  // The suffix "$" keeps the names of the reduction axes from clashing with the root's axis names.
  for (ir::Symbol& axis : moved.reduction->axes) {
    work.axes.push_back(member.work.axis(axis.name()));
    work.axes.back().name += '$';
    ir::Index& index = (*position)[axis.name()];
    index = axis = ir::Symbol::axis(work.axes.back().name, axis.extent());
  }
  work.values = {ir::substitute(member.work.values.front(), *position)};
  std::optional<Product> product = product_of(*kernel.scheduled, work);
  if (!product) return {};
  for (Axis& axis : product->passes) axis.name.pop_back();
  for (Axis& axis : product->run) axis.name.pop_back();
  return product;
}

/// The kernel's matmuls over the root's axes, the deepest first. Empty if one does not fit those
/// axes, or if there are too many.
std::vector<Contraction> contractions_of(const FusionGroup& kernel) {
  std::vector<Contraction> found;
  for (const Member& member : kernel.members) {
    if (!is_product(member.work)) continue;
    const std::optional<Product> product = product_in_root(kernel, member);
    if (!product || found.size() == kMostProducts) return {};
    found.push_back({&member, *product});
  }
  std::ranges::stable_sort(found, {}, [](const Contraction& each) { return -each.product.depth; });
  return found;
}

bool reads_member(const FusionGroup& kernel, const Work& work) {
  return std::ranges::any_of(kernel.members, [&](const Member& other) {
    return std::ranges::count(work.reads, other.work.definition->name, &Access::tensor) != 0;
  });
}

/// Counts the distinct A operands. Windows of one tensor with different offsets or sizes count
/// separately, since each needs its own tile in shared memory.
int count_first_sides(const std::vector<Contraction>& contractions) {
  std::set<std::pair<std::string, std::vector<std::int64_t>>> sides;
  for (const Contraction& each : contractions) {
    const std::string& operand = each.product.sides[0].operand;
    std::vector<std::int64_t> origin = {each.product.depth};
    for (const ir::Read* read : reads_of(each.member->work.values, operand)) {
      for (const ir::Index& index : read->indices) origin.push_back(index.offset());
    }
    sides.emplace(operand, origin);
  }
  return static_cast<int>(sides.size());
}

bool can_tile(const FusionGroup& kernel, const std::vector<Contraction>& contractions) {
  if (contractions.empty()) return false;
  const Product& first = contractions.front().product;
  // Sibling convolutions with different windows share no operand tile. In separate kernels each has
  // shared memory for more pipeline stages.
  if (first.sides[0].is_window && std::ranges::any_of(kernel.members, &Member::is_beside) &&
      count_first_sides(contractions) > 1) {
    return false;
  }
  const auto is_alike = [&](const Contraction& other) {
    return names_of(other.product.sides[0].axes) == names_of(first.sides[0].axes) &&
           names_of(other.product.sides[1].axes) == names_of(first.sides[1].axes) &&
           (step_alike(other.product, first) || !phase_axes(kernel).empty()) &&
           other.product.on_tensor_cores == first.on_tensor_cores &&
           !reads_member(kernel, other.member->work);
  };
  const Axes rows = row_axes(kernel);
  const auto is_short = [&](const Member& member) {
    const Axes reduced = reduced_axes(member.work);
    return is_product(member.work) || reduced.empty() ||
           (!rows.empty() && most_positions(reduced) == most_positions(rows) &&
            own_axes(kernel, member).empty() && !member.is_beside);
  };
  return std::ranges::all_of(contractions, is_alike) &&
         std::ranges::all_of(kernel.members, is_short) &&
         (rows.empty() || (names_of(rows) == names_of(first.sides[1].axes) &&
                           first.on_tensor_cores && most_positions(rows) <= kWidestRow));
}

/// Whether a GEMM operand cannot be copied to shared memory in plain 16-byte pieces.
bool is_awkward(const Product& product, const Side& side) {
  const bool transposes = !side.along_depth && side.bytes != 2 && product.on_tensor_cores;
  return !side.operand.empty() && (transposes || !side.is_plain || side.run * side.bytes < 16);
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

sched::Steps repacking(const FusionGroup& kernel, const Contraction& contraction,
                       const std::vector<std::string>& operands) {
  sched::Steps steps;
  Script script(steps, kernel, contraction.member->work);
  std::vector<std::string> order = names_of(contraction.product.passes);
  order.push_back(script.fuse_reduced(contraction.product.run));
  for (const Side& side : contraction.product.sides) {
    // Only 16-bit operands can be transposed as tensor cores load them, so only those may be
    // repacked with the sliding axis last.
    if (!side.is_window || side.bytes != 2 || std::ranges::count(operands, side.operand) == 0)
      continue;
    const std::optional<Axis> row = sliding_axis(contraction.member->work, side.operand);
    if (row && order.size() == 1) order.push_back(row->name);
  }
  if (order.size() > 1) script << sched::Reorder{order};
  for (const std::string& operand : operands) script << sched::Stage{operand, sched::kRoot};
  return steps;
}

/// Offers to repack the operands that are awkward or misaligned. Awkward weights are always
/// repacked, unless that widens their type. Other operands give alternatives: each alone, and both
/// together.
void offer_repacking(const FusionGroup& kernel, const Contraction& contraction, bool is_alone,
                     Offers& offers) {
  const Product& product = contraction.product;
  const std::int64_t row_bytes = positions(product.run) * product.sides[0].bytes;
  if (product.sides[0].operand == product.sides[1].operand ||
      (!product.passes.empty() && row_bytes <= 64 && row_bytes % 16 != 0)) {
    return;
  }
  const std::set<std::string> prepared = sched::prepared_funcs(*kernel.scheduled);
  std::vector<std::string> awkward;
  for (std::size_t n = 0; n < 2; ++n) {
    const Side& side = product.sides.at(n);
    if (product.sides.at(1 - n).period != 0) continue;
    if (!is_awkward(product, side)) {
      if (is_misaligned(product, side)) awkward.push_back(side.operand);
      continue;
    }
    if (prepared.contains(side.operand) && !side.widens && !side.is_window) {
      return append(offers.packing, repacking(kernel, contraction, {side.operand}));
    }
    awkward.push_back(side.operand);
  }
  if (!is_alone) return;
  for (const std::string& operand : awkward) {
    offers.rewrites.push_back(repacking(kernel, contraction, {operand}));
  }
  if (awkward.size() > 1) offers.rewrites.push_back(repacking(kernel, contraction, awkward));
}

/// Offers to fuse all reduction axes into one, and to repack the weights along it if they need
/// that, so that box_tilings apply.
void offer_boxes(const FusionGroup& kernel, const Contraction& contraction, Offers& offers) {
  const Product& product = contraction.product;
  if (!suits_boxes(product) || product.passes.size() + product.run.size() < 2) return;
  Script script(offers.rewrites.emplace_back(), kernel, contraction.member->work);
  Axes sum = product.passes;
  sum.insert(sum.end(), product.run.begin(), product.run.end());
  script.fuse_reduced(sum);
  if (is_awkward(product, product.sides[1]))
    script << sched::Stage{product.sides[1].operand, sched::kRoot};
}

/// Offers split-K for a matmul with a long reduction and too few output tiles to fill the GPU.
void offer_split_depth(const FusionGroup& kernel, const Contraction& contraction, Offers& offers) {
  constexpr std::int64_t kShortestPart = 256;
  constexpr std::int64_t kVeryDeep = 8192;
  const Product& product = contraction.product;
  // Wide tiles need more splits and so write more partial results, which pays only if K is very
  // large.
  const int columns = product.depth >= kVeryDeep ? 256 : 64;
  const std::int64_t tiles = positions(product.batch) *
                             ceil_div(positions(product.sides[0].axes), 128) *
                             ceil_div(positions(product.sides[1].axes), columns);
  const std::int64_t most =
      std::min(kernel.scheduled->target.gpu.multiprocessors / tiles, product.depth / kShortestPart);
  std::set<std::int64_t> lengths;
  for (std::int64_t ways = most; ways >= 2 && lengths.size() < 3 && product.passes.empty();
       ways /= 2) {
    // Prefer a length that divides K, since the last split then needs no mask.
    std::int64_t length = ceil_div(ceil_div(product.depth, ways), 64) * 64;
    for (std::int64_t longer = length; longer < 2 * length && longer < product.depth;
         longer += 64) {
      if (product.depth % longer != 0) continue;
      length = longer;
      break;
    }
    lengths.insert(length);
  }
  for (const std::int64_t length : lengths) {
    Script script(offers.rewrites.emplace_back(), kernel, contraction.member->work);
    script << sched::Rfactor{script.split(script.fuse_reduced(product.run), length)};
  }
}

std::vector<Candidate> tilings_of(const FusionGroup& kernel,
                                  const std::vector<Contraction>& contractions) {
  const Axes rows = row_axes(kernel);
  ProductProblem problem{.product = contractions.front().product,
                         .products = static_cast<int>(contractions.size()),
                         .whole_columns = rows.empty() ? 0 : most_positions(rows),
                         .result_bytes = result_bytes(kernel),
                         .bytes = bytes_moved(kernel),
                         .gpu = kernel.scheduled->target.gpu};
  for (const Member& member : kernel.members) {
    if (!is_product(member.work)) problem.finishing_instructions += instructions(member.work);
  }
  problem.first_sides = count_first_sides(contractions);
  const Epilogue epilogue = epilogue_of(kernel, contractions.front());
  const Work& root = kernel.members.front().work;
  const Axis last = kept_axes(root).back();
  problem.stores_narrowly =
      last.is_constant && last.extent * problem.result_bytes % 16 != 0 &&
      ir::find_output(kernel.scheduled->program, root.definition->name) != nullptr;
  problem.staged_bytes = epilogue.bytes;
  problem.column_bytes = epilogue.column_bytes;
  problem.given = given_tiling(kernel, contractions.front());
  std::vector<Candidate> tilings;
  for (const Tiling& tiling : tilings_for(problem)) {
    if (tilings.size() == kMostTilings) break;
    tilings.push_back({steps_for(kernel, contractions, epilogue, tiling), tiling.seconds});
  }
  const Contraction turned = with_windows_first(contractions.front());
  for (const Tiling& tiling : box_tilings(kernel, turned, problem)) {
    tilings.push_back({steps_for(kernel, {turned}, epilogue, tiling), tiling.seconds});
  }
  return tilings;
}

}  // namespace

bool has_contraction(const FusionGroup& kernel) {
  return std::ranges::any_of(kernel.members, is_product, &Member::work);
}

bool can_tile_contractions(const FusionGroup& kernel) {
  return can_tile(kernel, contractions_of(kernel));
}

Offers contraction_offers(const FusionGroup& kernel) {
  Offers offers;
  std::vector<Contraction> contractions = contractions_of(kernel);
  if (can_tile(kernel, contractions)) offers.tilings = tilings_of(kernel, contractions);
  if (offers.tilings.empty()) {
    contractions.clear();
    for (const Member& member : kernel.members) {
      if (const auto product = product_of(*kernel.scheduled, member.work)) {
        contractions.push_back({&member, *product});
      }
    }
  }
  const bool is_alone = contractions.size() == 1;
  if (offers.tilings.empty() || !is_alone || !row_axes(kernel).empty()) {
    for (const Contraction& contraction : contractions) {
      const bool stays = is_alone ? contraction.member == kernel.members.data()
                                  : &contraction == contractions.data();
      if (!stays) offers.cuts.push_back(contraction.member->work.definition->name);
    }
  }
  const auto is_cut = [&](const Contraction& c) {
    return has_cut_reduction(kernel, c.member->work);
  };
  if (std::ranges::any_of(contractions, is_cut)) return offers;
  for (const Contraction& contraction : contractions) {
    offer_repacking(kernel, contraction, is_alone && !offers.tilings.empty(), offers);
  }
  if (!is_alone) return offers;
  offer_boxes(kernel, with_windows_first(contractions.front()), offers);
  offer_split_depth(kernel, contractions.front(), offers);
  return offers;
}

}  // namespace tw::autoscheduler::gpu
