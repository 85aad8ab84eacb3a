// The adjoint of a read. At each point of the reader's domain, a gradient goes to the element that
// was read. That is a scatter, and solving the read's index map turns it into a gather.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/gradient/builder.h"
#include "dsl/gradient/formulas.h"

namespace tw::ir::adjoint {

/// What one read sends back to its tensor: for each point of `domain`, `gradient` goes to
/// `indices`.
struct Contribution {
  std::string reader;
  std::vector<Symbol> domain;  ///< In the order in which a sum should run over these axes.
  std::vector<Index> indices;
  Masked gradient;
  bool is_padded = false;   ///< An index from data may be out of range, and then sends nothing.
  bool is_product = false;  ///< The reader is a contraction.
  bool may_scatter = true;  ///< False within the step of a scan.
  SourceLocation where;
};

/// The tensor that was read.
struct Destination {
  std::vector<Symbol> axes;
  std::vector<int> storage_order;
  std::string stem;  ///< The name for any Func that holds a sum.
};

/// Exactly one of the two is set.
struct Transposed {
  Expr gathered;  ///< The value to add at the destination's axes.
  std::optional<Scatter> scatter;
};

[[nodiscard]] Transposed transposed(Builder& builder, const Contribution& contribution,
                                    const Destination& destination);

}  // namespace tw::ir::adjoint
