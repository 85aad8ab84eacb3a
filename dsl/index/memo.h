// A bounded cache for pure functions of indices, private to the files of dsl/index/. The cost model
// lowers dozens of similar kernels, and they ask the index algebra the same questions.
#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "dsl/index/analysis.h"

namespace tw::ir::terms {

using Key = std::vector<Index>;

inline Key key_of(Key indices, const Conditions& conditions) {
  for (const Less& condition : conditions) {
    indices.insert(indices.end(), {condition.left, condition.right});
  }
  return indices;
}

/// Returns `compute()`, or what it returned for an equal key. Each call site has a table of its
/// own, which all threads share. A thread never waits: it computes the value itself if an entry is
/// busy.
template <class Compute>
auto memoised(Key key, const Compute& compute) {
  using Value = decltype(compute());
  struct Entry {
    std::mutex mutex;
    Key key;
    Value value{};
  };
  constexpr std::size_t kEntries = 4093;
  static auto* const kTable = new std::vector<Entry>(kEntries);  // Threads may outlive `main`.
  std::size_t hash = 0;
  for (const Index& index : key) hash = hash * 31 + index.hash();
  Entry& entry = (*kTable)[hash % kEntries];
  if (const std::unique_lock lock(entry.mutex, std::try_to_lock); lock && entry.key == key) {
    return entry.value;
  }
  Value value = compute();
  // Equal opaque values may come from different lines of source, so they are not interchangeable.
  if (std::ranges::any_of(key, is_data_dependent)) return value;
  if (const std::unique_lock lock(entry.mutex, std::try_to_lock); lock) {
    entry.key.swap(key);
    entry.value = value;
  }
  return value;
}

}  // namespace tw::ir::terms
