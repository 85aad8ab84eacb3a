#include "autoscheduler/gpu/products/contractions.h"

#include <algorithm>

#include "autoscheduler/gpu/products/product_boxes.h"
#include "autoscheduler/gpu/products/product_rewrites.h"

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::size_t kMostTilings = 24;

std::vector<Candidate> tilings_of(const FusionGroup& kernel,
                                  const std::vector<Contraction>& contractions) {
  const Contraction& first = contractions.front();
  ProductProblem problem{
      .product = first.product,
      .products = static_cast<int>(contractions.size()),
      .whole_columns = first.has_whole_columns ? most_positions(first.product.sides[1].axes) : 0,
      .result_bytes = result_bytes(kernel),
      .bytes = bytes_moved(kernel),
      .gpu = kernel.scheduled->target.gpu};
  if (first.product.has_vector() && (!first.product.on_tensor_cores || first.has_whole_columns))
    return {};
  std::map<std::string, int> vectors;
  for (const Member& member : kernel.members) {
    if (is_product(member.work)) continue;
    problem.finishing_instructions += instructions(member.work);
    for (const Access& read : member.work.reads) {
      if (read.strides.size() == 1) vectors[read.tensor] = read.is_short ? 2 : 4;
    }
  }
  for (const Member& member : kernel.members) vectors.erase(member.work.definition->name);
  for (const auto& [tensor, bytes] : vectors) problem.vector_bytes += bytes;
  problem.first_sides = count_first_sides(contractions);
  const Epilogue epilogue = epilogue_of(kernel, contractions.front());
  const Work& root = kernel.members.front().work;
  const Axis last = kept_axes(root).back();
  problem.contiguous_axis = last.name;
  problem.stores_narrowly =
      last.is_constant && last.extent * problem.result_bytes % 16 != 0 &&
      ir::find_output(kernel.scheduled->program, root.definition->name) != nullptr;
  problem.staged_bytes = epilogue.bytes;
  problem.given = given_tiling(kernel, contractions.front());
  std::vector<Candidate> tilings;
  if (contractions.size() == 1 || !phase_axes(kernel).empty())
    tilings = box_tilings(kernel, contractions, problem);
  if (first.pool != nullptr) return tilings;
  for (const Tiling& tiling : tilings_for(problem, kMostTilings - tilings.size()))
    tilings.push_back({steps_for(kernel, contractions, epilogue, tiling), tiling.seconds});
  // A tiling that is sure to lose, such as one that gathers single elements, is not worth lowering.
  constexpr double kHopeless = 2.5;
  if (tilings.empty()) return tilings;
  const double best =
      std::ranges::min(tilings, {}, &Candidate::predicted_seconds).predicted_seconds;
  std::erase_if(tilings, [&](auto& tiling) { return tiling.predicted_seconds > kHopeless * best; });
  return tilings;
}

}  // namespace

bool has_contraction(const FusionGroup& kernel) {
  return std::ranges::any_of(kernel.members, is_product, &Member::work);
}

bool can_tile_contractions(const FusionGroup& kernel) { return !contractions_of(kernel).empty(); }

bool has_few_scalar_sums(const FusionGroup& kernel) {
  constexpr double kSmallestTile = 32 * 32;
  return std::ranges::any_of(kernel.members, [&](const Member& member) {
    const std::optional<Product> product = product_of(*kernel.scheduled, member.work);
    if (product && product->has_vector())
      return !product->sides[1].gains_from_repack && product->sides[1].code_bits == 0;
    return product && !product->on_tensor_cores &&
           member.work.elements() <
               kSmallestTile * kernel.scheduled->target.gpu.multiprocessors / 4;
  });
}

Offers contraction_offers(const FusionGroup& kernel) {
  Offers offers;
  std::vector<Contraction> contractions = contractions_of(kernel);
  if (!contractions.empty()) offers.tilings = tilings_of(kernel, contractions);
  if (offers.tilings.empty()) {
    contractions.clear();
    for (const Member& member : kernel.members) {
      if (const auto product = product_of(*kernel.scheduled, member.work)) {
        contractions.push_back({&member, *product});
      }
    }
  }
  const bool is_alone = contractions.size() == 1;
  // Phases stay in one kernel, since a phase that is cut off would be stored and then copied.
  const bool may_part = !is_alone && phase_axes(kernel).empty();
  if (offers.tilings.empty() || may_part || contractions.front().has_whole_columns ||
      contractions.front().pool != nullptr) {
    for (const Contraction& contraction : contractions) {
      const bool stays = is_alone ? contraction.member == kernel.members.data()
                                  : &contraction == contractions.data();
      if (!stays) offers.cuts.push_back(contraction.member->work.definition->name);
    }
  }
  offer_rewrites(kernel, contractions, offers);
  return offers;
}

}  // namespace tw::autoscheduler::gpu
