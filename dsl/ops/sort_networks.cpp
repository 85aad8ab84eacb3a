#include "dsl/ops/sort_networks.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace tw::ops {
namespace {

void put_in_order(Item& a, Item& b) {
  Item first = first_of(a, b);
  b = last_of(a, b);
  a = std::move(first);
}

/// Batcher's odd-even merge sort, which takes 63 comparisons for 16 items where a bitonic sort
/// takes 80. The number of items is a power of two.
void sort_few(std::vector<Item>& items) {
  for (std::size_t half = 1; half < items.size(); half *= 2) {
    for (std::size_t gap = half; gap > 0; gap /= 2) {
      for (std::size_t a = 0; a + gap < items.size(); ++a) {
        const bool is_lower = a / gap % 2 == (gap == half ? 0 : 1);
        if (is_lower && a / (2 * half) == (a + gap) / (2 * half))
          put_in_order(items[a], items[a + gap]);
      }
    }
  }
}

/// The levels of a bitonic merge, from the one that compares items `gap` apart to that for 1.
void clean_halves(std::vector<Item>& items, std::size_t gap) {
  for (; gap > 0; gap /= 2) {
    for (std::size_t a = 0; a < items.size(); ++a) {
      if ((a & gap) == 0) put_in_order(items[a], items[a + gap]);
    }
  }
}

}  // namespace

SortContext::SortContext(std::vector<Axis> rows, Item padding, std::string name)
    : rows(std::move(rows)), padding(std::move(padding)), name_(std::move(name)) {}

std::string SortContext::next_name(const std::string& role) {
  return name_.empty() ? "" : fmt::format("{}_{}{}", name_, role, counts_[role]++);
}

std::function<Item(const Indices&)> SortContext::reader_of(const Func& func) const {
  return [func, row = indices_of(rows), padding = padding](const Indices& at) {
    Item item;
    for (const Expr& fill : padding)
      item.push_back(pad(func, fill)(joined(row, at))[static_cast<int>(item.size())]);
    return item;
  };
}

Networks::Networks(SortContext& context, std::int64_t items)
    : context_(context),
      bits_(static_cast<int>(std::bit_width(
          static_cast<std::uint64_t>(std::clamp<std::int64_t>(items, 4, kLongestRun) - 1)))),
      first_bits_{0} {
  constexpr int kMostBitsInADigit = 4;
  for (int left = (bits_ + kMostBitsInADigit - 1) / kMostBitsInADigit; left > 0; --left) {
    const int width = (bits_ - first_bits_.back() + left - 1) / left;
    digits_.emplace_back(fmt::format("sort_d{}", digits_.size()), 1 << width);
    first_bits_.push_back(first_bits_.back() + width);
  }
}

int Networks::digit_of(int bit) const {
  return static_cast<int>(std::ranges::upper_bound(first_bits_, bit) - first_bits_.begin()) - 1;
}

Expr Networks::position_at(const Indices& digits) const {
  Expr position = 0;
  for (std::size_t d = 0; d < digits.size(); ++d)
    position = position + digits[d] * (1 << first_bits_[d]);
  return position;
}

Item Networks::item_at(const Runs& runs, const Expr& position) const {
  Indices at;
  for (const Axis& digit : digits_)
    at.push_back(position / (1 << first_bits_[at.size()]) % digit.extent());
  return runs.at(position / length(), at);
}

Runs Networks::sorted_runs(const ItemList& list) const {
  const Expr count = (list.length + (length() - 1)) / length();
  const Expr radix = digits_.front().extent();
  // An item knows its position, so it may start anywhere. Here neighbouring butterflies take
  // neighbouring items, which makes their loads contiguous.
  const auto dealt = [&](const Expr& run, Indices digits) {
    const Expr share = std::exchange(digits.front(), 0);
    return list.at((share * count + run) * (length() / radix) + position_at(digits) / radix);
  };
  Runs runs = butterfly({count, dealt}, 0, 0, sort_few);
  for (int bits = first_bits_[1]; bits < bits_; ++bits)
    runs = sorted_bitonic(with_odd_groups_reversed(runs, bits), bits + 1);
  return runs;
}

// The lesser of a[i] and b[n - 1 - i] are the least n of both runs, and they rise and then fall.
Runs Networks::first_halves(const Runs& a, const Runs& b) const {
  const auto lesser = [&](const Expr& run, const Indices& digits) {
    Indices reversed;
    for (const Axis& digit : digits_)
      reversed.push_back(digit.extent() - 1 - digits[reversed.size()]);
    return first_of(a.at(run, digits), b.at(run, reversed));
  };
  return sorted_bitonic({a.count, lesser}, bits_);
}

/// Sorts each group of 2^bits items, which must be bitonic: rising and then falling.
Runs Networks::sorted_bitonic(Runs runs, int bits) const {
  int previous = 0;
  for (int digit = digit_of(bits - 1); digit >= 0; previous = digit--) {
    const int levels = std::min(bits, first_bits_[digit + 1]) - first_bits_[digit];
    runs = butterfly(runs, digit, previous, [&](std::vector<Item>& items) {
      clean_halves(items, std::size_t{1} << (levels - 1));
    });
  }
  return runs;
}

/// Reverses every second group of 2^bits items, so that two sorted groups make a bitonic one. The
/// result must be read by a butterfly along the digit of bit number `bits`, which is then a
/// constant.
Runs Networks::with_odd_groups_reversed(const Runs& runs, int bits) const {
  const int top = digit_of(bits);
  const std::int64_t odd = std::int64_t{1} << (bits - first_bits_[top]);
  return {runs.count, [=, this](const Expr& run, Indices digits) {
            const std::int64_t value = *fixed_size(digits[top]);
            if ((value & odd) == 0) return runs.at(run, digits);
            digits[top] = value ^ (odd - 1);
            for (int d = 0; d < top; ++d) digits[d] = digits_[d].extent() - 1 - digits[d];
            return runs.at(run, digits);
          }};
}

/// Defines a Func that applies `network` to the items of `runs` that differ only in `digit`.
/// `previous` is the digit along which `runs` is contiguous.
Runs Networks::butterfly(const Runs& runs, int digit, int previous, const Network& network) const {
  const Axis run("sort_run", runs.count);
  const Axis& own = digits_[digit];
  std::vector<Item> items;
  for (Indices at = indices_of(digits_); std::ssize(items) < *fixed_size(own.extent());) {
    at[digit] = items.size();
    items.push_back(runs.at(run, at));
  }
  network(items);
  Item result = items.back();
  for (std::size_t n = items.size() - 1; n-- > 0;) result = either(own == n, items[n], result);

  // The results of one butterfly are adjacent, and so are the reads of neighbouring butterflies.
  const auto in_storage_order = [=](const Expr& which, const Indices& at) {
    Indices ordered = {which};
    for (int d = static_cast<int>(at.size()); d-- > 0;) {
      if (d != digit && d != previous) ordered.push_back(at[d]);
    }
    if (previous != digit) ordered.push_back(at[previous]);
    return joined(ordered, {at[digit]});
  };
  const Func pass(context_.next_name("pass"));
  pass(joined(indices_of(context_.rows), in_storage_order(run, indices_of(digits_)))) = result;
  return {runs.count, [=, read = context_.reader_of(pass)](const Expr& which, const Indices& at) {
            return read(in_storage_order(which, at));
          }};
}

}  // namespace tw::ops
