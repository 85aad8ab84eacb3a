// Bitonic sorting networks, as chains of Funcs.
//
// A network sorts *runs* of up to 4096 items. A position in a run is written as up to three
// *digits* of 2 to 4 bits, and each digit is an axis. Each Func is a butterfly (docs/schedules.md)
// along one digit: it reads the 16 items that differ only in that digit, and does up to four levels
// of compare-and-exchange among them. So sorting 4096 items takes 21 Funcs rather than 78.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dsl/ops/shapes.h"
#include "dsl/ops/sort_items.h"

namespace tw::ops {

/// The same number of items for each row.
struct ItemList {
  Expr length;
  /// The item at a position. Past the length, it is padding.
  std::function<Item(const Expr&)> at;
};

/// Runs of one length, in each row.
struct Runs {
  Expr count;
  /// The item of a run at some digits, the lowest first. Past the last run, it is padding.
  std::function<Item(const Expr& run, const Indices& digits)> at;
};

/// What all the Funcs of one sort have in common.
class SortContext {
 public:
  SortContext(std::vector<Axis> rows, Item padding, std::string name);

  /// The leading axes of every Func.
  std::vector<Axis> rows;
  Item padding;

  /// Returns NAME_ROLE0, then NAME_ROLE1 and so on, or "" if the sort has no name.
  [[nodiscard]] std::string next_name(const std::string& role);
  /// Reads an element of the current row of `func`. Outside the row, it is padding.
  [[nodiscard]] std::function<Item(const Indices&)> reader_of(const Func& func) const;

 private:
  std::string name_;
  std::map<std::string, int> counts_;
};

/// The networks for runs of one length.
class Networks {
 public:
  static constexpr std::int64_t kLongestRun = 4096;

  /// The length of a run is the least power of two, from 4 to kLongestRun, that holds `items`.
  Networks(SortContext& context, std::int64_t items);

  [[nodiscard]] SortContext& context() const { return context_; }
  [[nodiscard]] int bits() const { return bits_; }
  [[nodiscard]] std::int64_t length() const { return std::int64_t{1} << bits_; }
  /// The axes of the digits, the lowest first.
  [[nodiscard]] const std::vector<Axis>& digits() const { return digits_; }
  [[nodiscard]] Expr position_at(const Indices& digits) const;
  /// The item of `runs` at `position`, counted through all runs of the row.
  [[nodiscard]] Item item_at(const Runs& runs, const Expr& position) const;

  /// Deals the items of `list` into runs, and sorts each run.
  [[nodiscard]] Runs sorted_runs(const ItemList& list) const;
  /// For each of the sorted runs `a`, merges it with that run of `b`, and keeps the first half.
  [[nodiscard]] Runs first_halves(const Runs& a, const Runs& b) const;

 private:
  using Network = std::function<void(std::vector<Item>&)>;

  [[nodiscard]] Runs sorted_bitonic(Runs runs, int bits) const;
  [[nodiscard]] Runs with_odd_groups_reversed(const Runs& runs, int bits) const;
  [[nodiscard]] Runs butterfly(const Runs& runs, int digit, int previous,
                               const Network& network) const;
  /// The digit that holds a bit of the position.
  [[nodiscard]] int digit_of(int bit) const;

  SortContext& context_;
  int bits_;
  std::vector<Axis> digits_;
  std::vector<int> first_bits_;  ///< The lowest bit of each digit, and then `bits_`.
};

}  // namespace tw::ops
