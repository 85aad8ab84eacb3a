#include "schedules/tile/lower/operands.h"

#include <algorithm>
#include <ranges>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/gathered_operands.h"
#include "schedules/tile/lower/staging.h"

namespace tw::tile {
namespace {

Expr contents(const StagedOperand& operand) {
  return ir::make_masked(operand.nonzero, operand.value, ir::make_constant(operand.value->type, 0));
}

/// Whether the tile of `built` can stand for that of `operand`, taken in the order `dims`. Zeros
/// past the end of a tensor need no mask of their own, since every load gives them.
bool hold_the_same(const StagedOperand& built, const StagedOperand& operand, const Symbols& dims,
                   const Kernel& kernel) {
  const auto essence = [&](StagedOperand it, const Symbols& order) {
    const auto* read = ir::as<ir::Read>(it.value);
    if (read != nullptr && !read->fill && kernel.buffers.contains(read->tensor)) {
      const Conditions inside =
          ir::safe_to_load(read->indices, kernel.buffers.at(read->tensor).shape);
      std::erase_if(it.nonzero, [&](const ir::Less& test) { return ir::proves(test, inside); });
    }
    return anonymous(contents(it), order);
  };
  return ir::same(essence(built, built.dims), essence(operand, dims));
}

/// Those of the nest's `wanted` conditions whose symbols are in scope where `operand` is filled.
Conditions wanted_of(const Nest& nest, const StagedOperand& operand) {
  const Symbols known = joined(scope_at(nest, operand.level), operand.dims);
  const auto is_unknown = [&](const Symbol& symbol) {
    return symbol.is_axis() && position_of(known, symbol.name()) < 0;
  };
  Conditions wanted = nest.wanted;
  std::erase_if(wanted, [&](const ir::Less& condition) {
    return std::ranges::any_of(ir::symbols_of(condition.left - condition.right), is_unknown);
  });
  return wanted;
}

/// Which rows of a register operand a warp takes is free, if the accumulator's rows follow suit.
/// Giving each warp adjacent slabs lets it store longer runs of a result that is contiguous along
/// those rows.
Layout with_adjacent_slabs(Layout fragments) {
  Digit& slabs = fragments.offset.back();
  slabs.stride = kSlab;
  fragments.thread[2].stride = kSlab * slabs.size;
  return fragments;
}

}  // namespace

Operands::Operands(const std::vector<Nest>& nests, Kernel& kernel) : kernel_(kernel) {
  for (const Nest& nest : nests) {
    for (const StagedOperand& operand : nest.staged | std::views::drop(nest.product ? 2 : 0)) {
      Entry entry = entry_for(nest, operand);
      entry.tile = operand.name;
      kernel_.tiles.at(entry.tile).slots = entry.from_global ? operand.slots : 1;
      entries_.push_back(entry);
    }
    if (nest.product) plan(nest);
  }
}

Operands::Entry Operands::entry_for(const Nest& nest, const StagedOperand& operand) const {
  return {&nest, &operand, "", !reads_tile(operand.value, kernel_), nest.place(operand.level)};
}

void Operands::plan(const Nest& nest) {
  ProductRequest request = *nest.product;
  for (std::size_t side = 0; side < 2; ++side) {
    const auto held = [&](std::size_t n) {
      return nest.staged[n].is_register_operand ||
             reads_tile(nest.staged[n].value, kernel_, Space::registers);
    };
    if (held(side) && !held(1 - side)) request.row_side = side;
  }
  const ProductPlan plan = plan_product(request, kernel_);
  const Symbols& rows = request.own_dims.at(plan.row_side);
  const Symbols& columns = request.own_dims.at(1 - plan.row_side);
  Layout sums = sums_layout(plan.shape);
  if (nest.staged[plan.row_side].is_register_operand) sums = with_adjacent_slabs(sums);
  Product product{.sums = over_dims(sums, rows, columns, nest.dims_of_sums(), request)};
  product.multiply = {.a = add_factor(nest, plan, plan.row_side),
                      .b = add_factor(nest, plan, 1 - plan.row_side),
                      .shape = plan.shape,
                      .is_quantised = nest.staged[plan.row_side].is_packed || !nest.values.empty()};
  products_.emplace(nest.name(), std::move(product));
}

Operand Operands::add_factor(const Nest& nest, const ProductPlan& plan, std::size_t side) {
  const ProductRequest& request = *nest.product;
  const StagedOperand& operand = nest.staged[side];
  const MatrixShape& shape = plan.shape;
  const Symbols& own = request.own_dims.at(side);
  const bool gives_rows = side == plan.row_side;
  // Only a 16-bit operand can be transposed by the instructions, and only its register layout
  // matches an accumulator's.
  const bool flexible = ir::bytes_of(shape.type) == 2;

  Tile tile{.type = ir::is_float8(shape.type) ? operand.value->type : shape.type,
            .shape = shape_of(operand.dims)};
  Entry entry = entry_for(nest, operand);
  std::optional<OperandFormat> format;
  const bool is_held =
      flexible && !operand.requested && reads_tile(operand.value, kernel_, Space::registers);
  if (gives_rows && (is_held || operand.is_register_operand)) {
    tile.packed = true;
    tile.layout = register_operand_layout(shape);
    if (operand.is_register_operand) tile.layout = with_adjacent_slabs(*tile.layout);
  } else {
    const bool depth_first = !flexible || !runs_along_side(operand, own, request.reduced, kernel_);
    const int span = !shape.instruction->asynchronous
                         ? (gives_rows ? shape.rows() : shape.columns())
                     : gives_rows ? shape.instruction_rows()
                                  : shape.instruction_columns();
    format = operand_format(shape, gives_rows ? shape.rows() : shape.columns(), span, depth_first);
    tile.space = Space::shared;
    tile.layout = format->layout;
    tile.slots = entry.from_global ? operand.slots : 1;
  }
  const Layout flat = *tile.layout;
  tile.layout = over_dims(flat, own, request.reduced, operand.dims, request);

  // Another product may take the same bytes transposed, as attention's dK does those of Q.
  for (const Symbols& dims : {operand.dims, joined(request.reduced, own)}) {
    const Layout layout = over_dims(flat, own, request.reduced, dims, request);
    const auto twin = std::ranges::find_if(entries_, [&](const Entry& other) {
      const Tile& built = kernel_.tiles.at(other.tile);
      return entry.from_global && other.place == entry.place && built.layout == layout &&
             built.shape == shape_of(dims) && built.slots == tile.slots &&
             hold_the_same(*other.operand, operand, dims, kernel_);
    });
    if (twin != entries_.end()) return {twin->tile, format};
  }
  entry.tile = kernel_.add_tile(operand.name + "_tile", tile);
  entries_.push_back(entry);
  return {entry.tile, format};
}

void Operands::fill(const Entry& entry, Builder& builder) {
  const StagedOperand& operand = *entry.operand;
  const Expr value = builder.load_or_zero(operand.value, operand.dims,
                                          wanted_of(*entry.nest, operand), operand.nonzero);
  if (kernel_.tiles.at(entry.tile).space == Space::registers) {
    builder.add(Map{.domain = {operand.dims}, .to = entry.tile, .value = value});
  } else {
    builder.add(Store{
        .domain = {operand.dims}, .to = {entry.tile, indices_of(operand.dims)}, .value = value});
  }
}

void Operands::build_stages(const std::optional<Symbol>& place, Builder& builder) {
  for (const Entry& entry : entries_) {
    if (!entry.from_global || entry.place != place) continue;
    const StagedOperand operand = as_plain_copy(
        *entry.nest, *entry.operand, wanted_of(*entry.nest, *entry.operand), kernel_, builder);
    Entry plain = entry;
    plain.operand = &operand;
    builder.open({});
    fill(plain, builder);
    Block body = builder.close();
    builder.add(Stage{entry.tile, std::move(body)});
  }
}

void Operands::build_computed(const Nest& nest, std::size_t level, Builder& builder) {
  for (const Entry& entry : entries_) {
    // A factor may read a tile that is computed in a deeper loop than any that its indices use, so
    // factors are filled in the innermost loop.
    const std::size_t its_level = nest.product
                                      ? nest.iteration.loops.size()
                                      : static_cast<std::size_t>(std::max(entry.operand->level, 0));
    if (!entry.from_global && entry.nest == &nest && its_level == level) fill(entry, builder);
  }
}

Multiply Operands::multiply(const Nest& nest, const std::string& sums) {
  Product& product = products_.at(nest.name());
  kernel_.tiles.at(sums).layout = product.sums;
  product.multiply.into = sums;
  return product.multiply;
}

}  // namespace tw::tile
