#include "generators/cuda/vectors.h"

#include <numeric>

#include "schedules/tile/walk.h"

namespace tw::cuda {
namespace {

using namespace tile;

int run_along(const tile::Kernel& kernel, const Access& access, const Symbol& dim,
              int limit = kWidestAccess) {
  const int fits = kWidestAccess / ir::bytes_of(type_of(kernel, access.memory));
  const Index offset = offset_of(kernel, access);
  if (!uses(offset, dim.name())) return 1;
  return ir::contiguous_run(offset, access.mask, dim,
                            std::gcd(std::gcd(fits, limit), extent_of(dim)));
}

}  // namespace

Vector direct_vector(const tile::Kernel& kernel, const Copy& copy) {
  const Symbols& dims = copy.domain.dims;
  const Vector to = contiguous_vector(kernel, {copy.to, indices_of(dims)}, dims);
  if (to.width == 1) return to;
  return {to.dim, run_along(kernel, copy.from, dims[to.dim], to.width)};
}

Vector contiguous_vector(const tile::Kernel& kernel, const Access& access, const Symbols& dims) {
  Vector best;
  for (int dim = 0; dim < std::ssize(dims); ++dim) {
    const int width = run_along(kernel, access, dims[dim]);
    if (width > best.width) best = {dim, width};
  }
  return best;
}

Vector held_vector(const tile::Kernel& kernel, const Access& access, const Domain& domain) {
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

}  // namespace tw::cuda
