// Dims: how they are declared, and how a call's shapes determine them.
#pragma once

#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw {
struct DimRange;
}

namespace tw::ir {

struct DimChoice {
  Index size;  ///< A symbol, or a constant if the range holds one size.
  std::int64_t typical = 0;
};

/// Throws AlgorithmError if the range holds no size, or not the typical one.
[[nodiscard]] DimChoice choose_dim(const std::string& name, const DimRange& range,
                                   const SourceLocation& where);

/// Reads "SIZE" or "MIN..MAX[%DIVISOR][@TYPICAL]". Without "@" it takes the size nearest to
/// `typical`. Every size must be a multiple of `multiple_of` too. Throws BuildError.
[[nodiscard]] DimChoice parse_dim(const std::string& name, const std::string& text,
                                  std::int64_t typical, std::int64_t multiple_of = 1);

/// inputs[input].shape[dimension] == scale * dim + offset, where both use earlier dims only.
struct DimSource {
  Symbol dim;
  std::size_t input = 0;
  std::size_t dimension = 0;
  Index scale;
  Index offset;
};

/// An order in which to solve the dims. Throws AlgorithmError if there is none.
[[nodiscard]] std::vector<DimSource> dim_sources(const Program& program,
                                                 const SourceLocation& where = {});

}  // namespace tw::ir
