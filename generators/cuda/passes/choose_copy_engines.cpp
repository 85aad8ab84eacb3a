#include <algorithm>

#include "generators/cuda/passes/passes.h"
#include "generators/cuda/tensor_map.h"
#include "generators/cuda/vectors.h"
#include "schedules/tile/walk.h"

namespace tw::cuda {
namespace {

using namespace tile;

/// The Stage as one Copy into its tile, if it does nothing to the values on their way.
std::optional<Copy> as_one_copy(const tile::Kernel& kernel, const Stage& stage) {
  const auto* load = std::get_if<Copy>(&stage.body.front());
  if (stage.body.size() != 2 || load == nullptr || !is_zero(load->fill)) return {};
  const auto& store = std::get<Store>(stage.body.back());
  if (!ir::same(store.value, read_tile(kernel, load->to, load->domain.dims))) return {};
  return Copy{.domain = store.domain, .to = stage.tile, .from = load->from, .fill = load->fill};
}

Engine best_engine(const tile::Kernel& kernel, const Copy& copy) {
  if (kernel.specialization && plan_tensor_load(kernel, copy)) return Engine::tensor;
  constexpr int kNarrowestAsyncCopy = 4;
  const int bytes = ir::bytes_of(kernel.tiles.at(copy.to).type);
  const bool wide_enough = direct_vector(kernel, copy).width * bytes >= kNarrowestAsyncCopy;
  return kernel.target.gpu.has_async_copy && wide_enough ? Engine::async : Engine::threads;
}

}  // namespace

void choose_copy_engines(tile::Kernel& kernel) {
  for_each_op(kernel.body, [&](Op& op) {
    auto* stage = std::get_if<Stage>(&op);
    std::optional<Copy> copy = stage != nullptr ? as_one_copy(kernel, *stage) : std::nullopt;
    if (!copy) return;
    copy->engine = best_engine(kernel, *copy);
    if (copy->engine == Engine::threads) return;
    kernel.tiles.erase(std::get<Copy>(stage->body.front()).to);
    stage->body = {*copy};
  });
}

}  // namespace tw::cuda
