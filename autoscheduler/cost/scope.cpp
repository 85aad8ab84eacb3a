#include "autoscheduler/cost/scope.h"

#include <algorithm>

#include "autoscheduler/analysis/work.h"
#include "schedules/tile/ir/walk.h"

namespace tw::autoscheduler {

Scope::Scope(const tile::Kernel& kernel, const std::map<std::string, std::int64_t>& sizes,
             const Values& tiles)
    : kernel_(kernel), tiles_(tiles), samples_(tiles.size()) {
  const std::size_t points = tiles.size();
  for (const auto& [dim, size] : sizes) samples_.set(dim, Values(size, points));
  const std::int64_t clusters = std::max(kernel.target.gpu.multiprocessors / kernel.cluster, 1);
  samples_.set(tile::blocks_symbol().name(), Values(clusters, points));
  samples_.set(tile::block_symbol(kernel).name(), kernel.turn ? tiles % clusters : tiles);
  levels_.push_back({std::valarray(1.0, points)});
}

void Scope::define(const ir::Symbol& symbol, const ir::Index& value) {
  // In a persistent kernel, a block works out the number of its tile from its turn.
  const bool is_tile = kernel_.turn && ir::uses(value, kernel_.turn->name()) &&
                       ir::uses(value, tile::block_symbol(kernel_).name());
  samples_.set(symbol.name(), is_tile ? tiles_ : samples_.of(value));
  depths_[symbol.name()] = depth_of(value);
}

void Scope::inside(const tile::Loop& loop, const std::function<void()>& body) {
  const bool is_over_tiles = loop.variable == kernel_.turn;
  const Values end = samples_.of(loop.end);
  Values position = samples_.of(loop.begin);
  Level level = levels_.back();
  const auto points = static_cast<std::int64_t>(position.size());
  double most = 1;
  for (std::int64_t n = 0; n < points; ++n) {
    const std::int64_t trips = std::max<std::int64_t>(ceil_div(end[n] - position[n], loop.step), 0);
    // The points are spread evenly over the iterations, in another order at each depth.
    const std::int64_t place = (n * (4 * std::ssize(levels_) + 7) + 5) % points;
    position[n] += (2 * place + 1) * trips / (2 * points) * loop.step;
    if (!is_over_tiles) level.weights[n] *= number(trips);
    most = std::max(most, number(trips));
  }
  level.loop = is_over_tiles ? nullptr : &loop;
  level.unrolled = loop.unrolled ? level.unrolled * most : 1;
  if (loop.unrolled) level.copies *= most;
  samples_.set(loop.variable.name(), position);
  depths_[loop.variable.name()] = levels_.size();
  levels_.push_back(std::move(level));
  if (visits() > 0) body();
  levels_.pop_back();
}

void Scope::where(const ir::Conditions& when, bool outcome, const std::function<void()>& body) {
  const std::valarray<double> before = levels_.back().weights;
  levels_.back().weights[samples_.of(when) == std::int64_t{outcome ? 0 : 1}] = 0;
  if (visits() > 0) body();
  levels_.back().weights = before;
}

std::size_t Scope::depth_of(const ir::Index& index) const {
  std::size_t depth = ir::is_data_dependent(index) ? levels_.size() : 0;
  for (const ir::Symbol& symbol : ir::symbols_of(index)) {
    const auto known = depths_.find(symbol.name());
    if (known != depths_.end()) depth = std::max(depth, known->second);
  }
  return std::min(depth, levels_.size() - 1);
}

double Scope::visits_of(const ir::Index& index) const {
  // The variable of an unrolled loop is a constant in each copy, so a step along it is free.
  std::size_t depth = depth_of(index);
  const bool is_step = index.terms().size() == 1 && index.terms().front().factors.front().symbol;
  while (is_step && levels_[depth].loop != nullptr && levels_[depth].loop->unrolled) --depth;
  return std::min(levels_[depth].visits(), visits());
}

std::vector<std::size_t> Scope::some_points(std::size_t most) const {
  std::vector<std::size_t> points;
  for (std::size_t n = 0; n < tiles_.size() && points.size() < most; ++n) {
    if (levels_.back().weights[n] > 0) points.push_back(n);
  }
  return points;
}

std::optional<Samples> Scope::one_iteration_earlier() const {
  const tile::Loop* loop = levels_.back().loop;
  if (loop == nullptr) return {};
  Samples earlier = samples_;
  for (const auto& [name, value] : tile::values_at(*loop, ir::Index(loop->variable) - loop->step)) {
    earlier.set(name, samples_.of(value));
  }
  return earlier;
}

}  // namespace tw::autoscheduler
