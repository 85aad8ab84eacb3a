#include "schedules/tile/lower/packed_operands.h"

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/quantised.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/region.h"
#include "schedules/tile/lower/staging.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

constexpr std::int64_t kLongestLookup = 256;

class PackedStager {
 public:
  PackedStager(const sched::Staging& staging, StagedOperand& factor, Nest& nest, Kernel& kernel)
      : staging_(staging),
        factor_(factor),
        nest_(nest),
        kernel_(kernel),
        level_(level_of(nest, staging.axis)),
        scope_(scope_at(nest, level_)) {}

  bool run() {
    if (!has_box(staging_.operand)) return false;
    for (const std::string& tensor : ir::tensors_read({.values = {factor_.value}})) {
      if (!kernel_.buffers.contains(tensor)) continue;
      const Access access{tensor, reads_in_factor(tensor).front().indices};
      if (tensor == staging_.operand ||
          (has_box(tensor) && has_vectors_in_each_step(access, nest_, level_, kernel_))) {
        stage_box_of(tensor);
      } else if (is_lookup(tensor)) {
        stage_whole(tensor);
      }
    }
    return true;
  }

 private:
  [[nodiscard]] std::vector<ir::Read> reads_in_factor(const std::string& tensor) const {
    std::vector<ir::Read> reads;
    for (const Expr& node : ir::reads_of(factor_.value, tensor))
      reads.push_back(*ir::as<ir::Read>(node));
    return reads;
  }

  [[nodiscard]] bool moves_within_a_step(const Index& index) const {
    return std::ranges::any_of(ir::symbols_of(index), [&](const Symbol& symbol) {
      return symbol.is_axis() && position_of(scope_, symbol.name()) < 0;
    });
  }

  /// Whether each index from data is one number for the whole step, as an expert's is.
  [[nodiscard]] bool has_box(const std::string& tensor) const {
    const std::vector<ir::Read> reads = reads_in_factor(tensor);
    return std::ranges::all_of(reads, [&](const ir::Read& read) {
      const auto is_boxed = [&](const Index& index, const Index& first) {
        const bool is_picked = ir::is_data_dependent(index) || ir::is_data_dependent(first);
        return !is_picked || (index == first && !moves_within_a_step(index));
      };
      return (!read.fill || is_zero(read.fill)) && read.component == 0 &&
             std::ranges::equal(read.indices, reads.front().indices, is_boxed);
    });
  }

  [[nodiscard]] bool is_lookup(const std::string& tensor) const {
    const std::vector<Index>& shape = kernel_.buffers.at(tensor).shape;
    const auto looks_up = [&](const ir::Read& read) {
      return ir::is_data_dependent(read.indices.front()) && read.component == 0 &&
             ir::unproved_bounds(read.indices, shape).empty();
    };
    return shape.size() == 1 &&
           shape[0].constant().value_or(kLongestLookup + 1) <= kLongestLookup &&
           std::ranges::all_of(reads_in_factor(tensor), looks_up);
  }

  std::string add_stage(const ir::Read& source, const Symbols& dims, int level, int slots) {
    const Type type = type_of(kernel_, source.tensor);
    const std::string tile = kernel_.add_tile(
        source.tensor + "_tile", {.type = type, .shape = shape_of(dims), .space = Space::shared});
    nest_.staged.push_back({.name = tile,
                            .dims = dims,
                            .value = ir::make_read(type, source),
                            .level = level,
                            .slots = slots,
                            .requested = true});
    return tile;
  }

  void stage_whole(const std::string& tensor) {
    const Symbol entry =
        Symbol::axis(kernel_.names.fresh("entry"), kernel_.buffers.at(tensor).shape.front());
    const std::string tile = add_stage({tensor, 0, {entry}}, {entry}, std::min(level_, 0), 1);
    factor_.value = ir::with_renamed(factor_.value, tensor, tile);
  }

  void stage_box_of(const std::string& tensor) {
    const auto without_data = [](std::vector<Index> indices) {
      std::ranges::replace_if(indices, ir::is_data_dependent, Index(0));
      return indices;
    };
    const std::vector<ir::Read> reads = reads_in_factor(tensor);
    RegionRequest request{.tensor = tensor,
                          .shape = kernel_.buffers.at(tensor).shape,
                          .scope = scope_,
                          .where = staging_.where};
    request.boxed.resize(request.shape.size(), true);
    for (const ir::Read& read : reads)
      request.uses.push_back({without_data(read.indices), factor_.dims});
    const Region region = infer_region(request, kernel_);
    ir::Read source = reads.front();
    for (std::size_t d = 0; d < region.axes.size(); ++d) {
      const Region::Axis& axis = region.axes[d];
      if (ir::is_data_dependent(source.indices[d])) continue;
      source.indices[d] = axis.position + (axis.box_dim ? Index(region.dims[*axis.box_dim]) : 0);
    }
    const std::string name = add_stage(source, region.dims, level_, staging_.depth);
    // A warp reads short rows of codes that are not repacked eight at a time, and so needs a
    // swizzle.
    Tile& tile = kernel_.tiles.at(name);
    if (tensor == staging_.operand && tile.shape.size() == 2 &&
        kernel_.buffers.at(tensor).strides.back() == 1 &&
        tile.shape.back() * ir::bytes_of(tile.type) <= 128) {
      tile.layout = shared_layout(tile, {}, true);
    }
    factor_.value =
        ir::redirect_reads(factor_.value, tensor, [&](const Expr& node, const ir::Read& read) {
          const Use use{without_data(read.indices), factor_.dims};
          return ir::make_read(node->type, {name, 0, region.locate(use)}, node->where);
        });
  }

  const sched::Staging& staging_;
  StagedOperand& factor_;
  Nest& nest_;
  Kernel& kernel_;
  int level_;
  Symbols scope_;
};

}  // namespace

bool has_vectors_in_each_step(const Access& access, const Nest& nest, int level,
                              const Kernel& kernel) {
  const int width = contiguous_vector(kernel, access, nest.iteration.dims).width;
  return level > 0 && uses(offset_of(kernel, access), nest.place(level)->name()) &&
         width * ir::bytes_of(type_of(kernel, access.memory)) == kWidestAccess;
}

bool stage_packed(const sched::Staging& staging, StagedOperand& factor, Nest& nest,
                  Kernel& kernel) {
  if (!kernel.buffers.contains(staging.operand) || !sched::unpacks(factor.value, staging.operand) ||
      !PackedStager(staging, factor, nest, kernel).run()) {
    return false;
  }
  return factor.is_register_operand = factor.is_packed = true;
}

}  // namespace tw::tile
