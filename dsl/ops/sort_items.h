// The items that a sort moves. An item is an element's key and its position, packed into integers
// whose plain order is the order of the stable sort. No two items of a row are equal, so any
// sorting network gives the stable result.
//
// A bf16 in a row of 1000 has a key of 16 bits and a position of 10, and its item is the i32
// key * 1024 + position. A key of 64 bits leaves no room, so its item is the pair (key, position).
#pragma once

#include <cstdint>
#include <optional>

#include "dsl/reduce.h"

namespace tw::ops {

using Item = Tuple;

[[nodiscard]] Expr precedes(const Item& a, const Item& b);
[[nodiscard]] Item first_of(const Item& a, const Item& b);
[[nodiscard]] Item last_of(const Item& a, const Item& b);
[[nodiscard]] Item either(const Expr& condition, const Item& if_true, const Item& if_false);

class ItemFormat {
 public:
  /// For rows of at most `longest` elements of `type`. If `bound` is set, they lie in 0 .. bound
  /// - 1.
  ItemFormat(Type type, std::int64_t longest, std::optional<std::int64_t> bound, bool descending);

  [[nodiscard]] Item item(const Expr& element, const Expr& position) const;
  /// No item comes after this one, whose position has all bits set.
  [[nodiscard]] Item padding() const;

  [[nodiscard]] Expr position_of(const Item& item) const;
  /// Requires an integer type. A float's key has lost the sign of a zero and the payload of a NaN.
  [[nodiscard]] Expr element_of(const Item& item) const;

 private:
  [[nodiscard]] Expr key_of(const Expr& element) const;
  [[nodiscard]] bool is_pair() const { return key_bits_ + position_bits_ > 64; }

  Type type_;
  bool descending_;
  int key_bits_;       ///< A key is a signed integer of this many bits.
  int position_bits_;  ///< The low bits of a packed item.
  std::int64_t bias_;  ///< What is subtracted from an unsigned element to make its key signed.
  Type word_;          ///< The type of a packed item, or of the key in a pair.
};

}  // namespace tw::ops
