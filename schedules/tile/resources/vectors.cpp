#include "schedules/tile/resources/vectors.h"

#include <algorithm>
#include <numeric>

#include "schedules/analysis/margins.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

int run_along(const Kernel& kernel, const Access& access, const Symbol& dim,
              int limit = kWidestAccess) {
  const int fits = kWidestAccess / ir::bytes_of(type_of(kernel, access.memory));
  const Index offset = offset_of(kernel, access);
  if (!uses(offset, dim.name())) return 1;
  return ir::contiguous_run(offset, access.mask, dim,
                            std::gcd(std::gcd(fits, limit), extent_of(dim)));
}

/// Rewrites a / n < m as a < m * n, whose margin counts the elements up to the end of the axis.
ir::Less without_division(const ir::Less& test) {
  const std::vector<ir::Term>& terms = test.left.terms();
  if (terms.size() != 1) return test;
  const ir::Atom& atom = terms.front().factors.front();
  if (atom.kind != ir::Atom::Kind::div || ir::index_of(atom) != test.left) return test;
  return without_division({atom.operands[0], test.right * atom.operands[1]});
}

/// Whether the kernel stores a tile of `size` elements without vectors. Giving each thread adjacent
/// elements for vector loads would then scatter each warp's store over many sectors.
bool stores_elements(const Kernel& kernel, std::int64_t size) {
  return any_within(kernel.body, [&](const Op& op) {
    const auto* store = std::get_if<Store>(&op);
    if (store == nullptr || !kernel.buffers.contains(store->to.memory)) return false;
    const Symbols& dims = store->domain.dims;
    return elements_of(dims) == size &&
           contiguous_vector(kernel, {store->to.memory, store->to.indices}, dims).width == 1;
  });
}

/// The condition under which `test` holds on a whole tile. Returns nothing unless the axis can be
/// at least 8 tiles long, so that most tiles meet the condition.
std::optional<ir::Less> usually_whole(const ir::Less& test, const Symbols& dims) {
  constexpr std::int64_t kFewestTiles = 8;
  if (ir::is_data_dependent(test.right - test.left)) return {};
  const auto margin = sched::margin_of(
      test, [&](const Symbol& symbol) { return position_of(dims, symbol.name()) >= 0; });
  const auto spread = margin ? ir::proved_maximum(margin->max - margin->min) : std::nullopt;
  if (!spread || ir::range_of(margin->min).max / kFewestTiles <= *spread) return {};
  return ir::Less{-1, margin->min};
}

}  // namespace

std::pair<Symbols, Access> in_terms_of_digits(Access access, const Domain& domain) {
  const Layout& layout = *domain.layout;
  Symbols symbols;
  ir::Substitution coordinates;
  for (const Symbol& dim : domain.dims) coordinates[dim.name()] = 0;
  for (const Digit& digit : joined(joined(layout.offset, layout.thread), {layout.block})) {
    symbols.push_back(Symbol::axis("$digit" + std::to_string(symbols.size()), digit.size));
    if (digit.dim == kReplicated) continue;
    Index& sum = coordinates[domain.dims[digit.dim].name()];
    sum = sum + Index(symbols.back()) * digit.stride;
  }
  for (Index& index : access.indices) index = ir::substitute(index, coordinates);
  access.mask = ir::substitute(access.mask, coordinates);
  return {symbols, access};
}

Vector direct_vector(const Kernel& kernel, const Copy& copy) {
  const Symbols& dims = copy.domain.dims;
  const Vector to = contiguous_vector(kernel, {copy.to, indices_of(dims)}, dims);
  if (to.width == 1 && !dims.empty()) return {kernel.tiles.at(copy.to).layout->offset.front().dim};
  if (to.width == 1) return to;
  return {to.dim, run_along(kernel, copy.from, dims[to.dim], to.width)};
}

Vector contiguous_vector(const Kernel& kernel, const Access& access, const Symbols& dims) {
  Vector best;
  for (int dim = 0; dim < std::ssize(dims); ++dim) {
    const int width = run_along(kernel, access, dims[dim]);
    if (width > best.width) best = {dim, width};
  }
  return best;
}

Vector held_vector(const Kernel& kernel, const Access& access, const Domain& domain) {
  if (!domain.layout->repeated.empty() && !domain.layout->offset.empty()) {
    // Neighbours in memory need not be neighbours in the tile, so follow the registers instead.
    const auto [digits, by_digits] = in_terms_of_digits(access, domain);
    return {domain.layout->offset.front().dim, run_along(kernel, by_digits, digits.front())};
  }
  Vector best;
  for (int dim = 0; dim < std::ssize(domain.dims); ++dim) {
    const Digits registers = with_neighbours_first(*domain.layout, dim).offset;
    if (registers.empty() || registers.front().dim != dim || registers.front().stride != 1)
      continue;
    const int width = run_along(kernel, access, domain.dims[dim], registers.front().size);
    if (width > best.width) best = {dim, width};
  }
  return best;
}

bool is_global_without_multiply(const Kernel& kernel, const Access& access) {
  return kernel.buffers.contains(access.memory) &&
         std::ranges::none_of(kernel.body, contains<Multiply>);
}

Interior interior_of(const Kernel& kernel, const Access& access, const Symbols& dims) {
  if (access.mask.empty() || !is_global_without_multiply(kernel, access)) return {access};
  const int width = contiguous_vector(kernel, access, dims).width;
  if (contiguous_vector(kernel, {access.memory, access.indices}, dims).width == width ||
      stores_elements(kernel, elements_of(dims))) {
    return {access};
  }
  Interior interior{{access.memory, access.indices}};
  for (const ir::Less& test : access.mask) {
    const std::optional<ir::Less> whole = usually_whole(without_division(test), dims);
    (whole ? interior.when : interior.access.mask).push_back(whole.value_or(test));
  }
  return contiguous_vector(kernel, interior.access, dims).width > width ? interior
                                                                        : Interior{access};
}

}  // namespace tw::tile
