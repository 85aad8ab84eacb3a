// The pass choose_copy_engines: turns a Stage into a TMA or cp.async copy where that is legal.
#include <algorithm>
#include <bit>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/tensor_map.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

/// The Stage's last two operations as a single Copy from global to shared memory, if it does not
/// compute on the values. Any operations before them load that Copy's indices.
std::optional<Copy> as_one_copy(const Kernel& kernel, const Stage& stage) {
  const auto* load = stage.body.size() >= 2 ? std::get_if<Copy>(&stage.body.end()[-2]) : nullptr;
  if (load == nullptr || !is_zero(load->fill)) return {};
  const auto& store = std::get<Store>(stage.body.back());
  if (!ir::same(store.value, read_tile(kernel, load->to, load->domain.dims))) return {};
  return Copy{.domain = store.domain, .to = stage.tile, .from = load->from, .fill = load->fill};
}

/// Threads are dealt out in powers of two, so on rows of 3 elements a quarter of them would idle.
/// If such rows are back to back in both the source and the tile, this copies them as one long row.
void join_short_rows(Kernel& kernel, Stage& stage, const Copy& copy) {
  constexpr int kLongestRow = 16;
  const Digits& digits = kernel.tiles.at(copy.to).layout->offset;
  if (stage.body.size() > 2 || digits.size() < 2 || digits[0].size > kLongestRow ||
      std::has_single_bit(static_cast<unsigned>(digits[0].size))) {
    return;
  }
  Symbols dims = copy.domain.dims;
  const Symbol inner = dims[digits[0].dim];
  const Symbol outer = dims[digits[1].dim];
  const Index offset = offset_of(kernel, copy.from);
  if (inner == outer || stride_along(offset, inner) != Index(1) ||
      stride_along(offset, outer) != inner.extent()) {
    return;
  }
  const Symbol row = Symbol::axis(kernel.names.fresh("row"), inner.extent() * outer.extent());
  std::erase(dims, inner);
  std::erase(dims, outer);
  dims.push_back(row);
  auto& load = std::get<Copy>(stage.body.front());
  auto& store = std::get<Store>(stage.body.back());
  kernel.constraints[row.name()] = {};
  kernel.tiles.at(load.to).shape = shape_of(dims);
  load.domain.dims = store.domain.dims = dims;
  store.value = read_tile(kernel, load.to, dims);
  for (Op& op : stage.body) {
    substitute(op, {{inner.name(), Index(row) % inner.extent()},
                    {outer.name(), Index(row) / inner.extent()}});
  }
}

Engine best_engine(const Kernel& kernel, const Copy& copy) {
  if (kernel.specialization && plan_tensor_load(kernel, copy)) return Engine::tensor;
  constexpr int kNarrowestAsyncCopy = 4;
  const int bytes = ir::bytes_of(kernel.tiles.at(copy.to).type);
  const bool wide_enough = direct_vector(kernel, copy).width * bytes >= kNarrowestAsyncCopy;
  return kernel.target.gpu.has_async_copy && wide_enough ? Engine::async : Engine::threads;
}

}  // namespace

void choose_copy_engines(Kernel& kernel) {
  for_each_op(kernel.body, [&](Op& op) {
    auto* stage = std::get_if<Stage>(&op);
    std::optional<Copy> copy = stage != nullptr ? as_one_copy(kernel, *stage) : std::nullopt;
    if (!copy) return;
    copy->engine = best_engine(kernel, *copy);
    if (copy->engine == Engine::threads) return join_short_rows(kernel, *stage, *copy);
    stage->body.pop_back();
    kernel.tiles.erase(std::get<Copy>(stage->body.back()).to);
    stage->body.back() = *copy;
  });
}

}  // namespace tw::tile
