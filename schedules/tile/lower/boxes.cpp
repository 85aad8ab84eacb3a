#include "schedules/tile/lower/boxes.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <set>

#include "dsl/transforms/reads.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;
constexpr int kPieceBytes = 16;

/// The coordinates in the box that each lane of a warp reads with one instruction.
using Gather = std::array<std::vector<std::int64_t>, kWarpSize>;

/// The box's largest read of global memory.
std::optional<Access> source_of(const StagedOperand& box, const Kernel& kernel) {
  std::optional<Access> source;
  std::ptrdiff_t most = 0;
  ir::visit(box.value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr) return;
    const Access access{sched::buffer_name(read->tensor, read->component), read->indices};
    if (!kernel.buffers.contains(access.memory)) return;
    const Index offset = offset_of(kernel, access);
    const auto used =
        std::ranges::count_if(box.dims, [&](auto& d) { return uses(offset, d.name()); });
    if (used > most) source = access;
    most = std::max(most, used);
  });
  return source;
}

/// The first few loads of a warp's fragments: 4 lanes along K by 8 along M.
std::vector<Gather> gathers_of(const ir::Read& read, const StagedOperand& factor, std::size_t own) {
  constexpr int kSamples = 4;
  const int run = kBankBytes / ir::bytes_of(factor.value->type);
  std::map<std::string, std::int64_t> values;
  for (const Index& index : read.indices) {
    for (const Symbol& symbol : symbols_of(index)) values[symbol.name()] = symbol.is_axis() ? 0 : 1;
  }
  std::vector<Gather> gathers(kSamples);
  for (int n = 0; n < kSamples * kWarpSize; ++n) {
    std::array position = {n % kWarpSize / 4, (n / kWarpSize * 4 + n % 4) * run};
    for (std::size_t d = factor.dims.size(); d-- > 0;) {
      int& rest = position.at(d < own ? 0 : 1);
      values[factor.dims[d].name()] = rest % extent_of(factor.dims[d]);
      rest /= extent_of(factor.dims[d]);
    }
    for (const Index& index : read.indices)
      gathers[n / kWarpSize].at(n % kWarpSize).push_back(ir::evaluate(index, values));
  }
  return gathers;
}

/// The passes that shared memory needs for `gathers`: for each, the most words in any one bank.
int passes_for(const std::vector<Gather>& gathers, const Digits& layout, int bytes) {
  int passes = 0;
  for (const Gather& gather : gathers) {
    std::set<std::int64_t> words;
    for (const std::vector<std::int64_t>& lane : gather) {
      std::int64_t offset = 0;
      for (const Digit& digit : std::views::reverse(layout))
        offset = offset * digit.size + lane[digit.dim];
      words.insert(offset * bytes / kBankBytes);
    }
    std::array<int, kBanks> banks = {};
    for (const std::int64_t word : words) ++banks.at(static_cast<std::uint64_t>(word) % kBanks);
    passes += std::ranges::max(banks);
  }
  return passes;
}

/// Pads the rows of `layout` in steps of `granule`, and picks the dimension that follows them, for
/// the fewest bank conflicts.
Digits with_fewest_conflicts(const Digits& layout, int granule, const std::vector<Gather>& gathers,
                             int bytes) {
  constexpr int kMostPaddingBytes = 64;
  Digits best = layout;
  for (int padding = 0; padding * bytes < kMostPaddingBytes; padding += granule) {
    for (std::ptrdiff_t second = 1; second < std::ssize(layout); ++second) {
      Digits tried = layout;
      tried.front().size += padding;
      std::rotate(tried.begin() + 1, tried.begin() + second, tried.begin() + second + 1);
      if (passes_for(gathers, tried, bytes) < passes_for(gathers, best, bytes)) best = tried;
    }
  }
  return best;
}

/// Moves the rounding to tf32 from the factor to the box, where it is done once for all windows.
void round_in_box(StagedOperand& box, StagedOperand& factor, Kernel& kernel) {
  const ir::Apply* narrow = ir::as(factor.value, ir::Op::narrow);
  const auto* read = narrow != nullptr ? ir::as<ir::Read>(narrow->args[0]) : nullptr;
  if (read == nullptr || factor.value->type != Type::tf32 || box.value->type != Type::f32) return;
  kernel.tiles.at(box.name).type = Type::tf32;
  box.value = ir::make_apply(Type::tf32, ir::Op::narrow, {box.value});
  factor.value = ir::make_read(Type::tf32, *read);
}

/// A box that is a plain copy holds zeros past the end of its tensor, so the gathers from it need
/// no mask for a last step of K that runs past that end.
void drop_needless_masks(const StagedOperand& box, StagedOperand& factor, const Kernel& kernel) {
  const auto* source = ir::as<ir::Read>(box.value);
  const ir::Apply* narrow = ir::as(factor.value, ir::Op::narrow);
  const auto* gather = ir::as<ir::Read>(narrow != nullptr ? narrow->args[0] : factor.value);
  if (source == nullptr || gather == nullptr || (source->fill && !is_zero(source->fill))) return;
  const auto buffer = kernel.buffers.find(sched::buffer_name(source->tensor, source->component));
  if (buffer == kernel.buffers.end()) return;
  ir::Substitution gathered;
  for (std::size_t d = 0; d < box.dims.size(); ++d)
    gathered[box.dims[d].name()] = gather->indices[d];
  for (std::size_t d = 0; d < source->indices.size(); ++d) {
    std::erase(factor.nonzero,
               ir::Less{substitute(source->indices[d], gathered), buffer->second.shape[d]});
  }
}

}  // namespace

void shape_box(StagedOperand& box, StagedOperand& factor, std::size_t own, Kernel& kernel) {
  const std::vector<Expr> reads = ir::reads_of(factor.value, box.name);
  const std::optional<Access> source = source_of(box, kernel);
  if (reads.size() != 1 || !source || box.dims.size() < 2 ||
      std::ranges::any_of(ir::as<ir::Read>(reads.front())->indices, ir::is_data_dependent)) {
    return;
  }
  drop_needless_masks(box, factor, kernel);
  round_in_box(box, factor, kernel);

  const Index offset = offset_of(kernel, *source);
  Tile& tile = kernel.tiles.at(box.name);
  Digits layout;
  for (int dim = 0; dim < std::ssize(box.dims); ++dim) layout.push_back({tile.shape[dim], dim, 1});
  std::ranges::stable_sort(layout, {}, [&](const Digit& digit) {
    return std::abs(distance_along(offset, box.dims[digit.dim]));
  });
  const int along = layout.front().dim;
  const int bytes = ir::bytes_of(tile.type);
  // Rows are widened to whole vectors, if all of them start at the same place in a vector.
  const Index start = offset - box.dims[along];
  const auto granule = static_cast<int>(std::gcd<std::int64_t>(
      kPieceBytes / bytes,
      uses(start, box.dims[along].name()) ? 1 : known_factor(start - start.offset())));
  // Rows as short as a pixel's three channels stay back to back, to be copied as one long row.
  if (granule == 1 && layout.front().size * bytes < kPieceBytes) return;
  const auto shift = static_cast<int>((start.offset() % granule + granule) % granule);
  layout.front().size = (layout.front().size + shift + granule - 1) / granule * granule;

  ir::Read gather = *ir::as<ir::Read>(ir::reads_of(factor.value, box.name).front());
  gather.indices[along] = gather.indices[along] + shift;
  factor.value = ir::redirect_reads(factor.value, box.name, [&](const Expr& node, const ir::Read&) {
    return ir::make_read(node->type, gather);
  });
  tile.layout = {
      .offset = with_fewest_conflicts(layout, granule, gathers_of(gather, factor, own), bytes)};
  tile.shape[along] = layout.front().size;
  const Symbol row = Symbol::axis(kernel.names.fresh(box.dims[along].name()), tile.shape[along]);
  box.value = ir::substitute(box.value, {{box.dims[along].name(), Index(row) - shift}});
  box.dims[along] = row;
}

}  // namespace tw::tile
