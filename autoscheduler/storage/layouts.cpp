#include "autoscheduler/storage/layouts.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "autoscheduler/analysis/work.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/products.h"

namespace tw::autoscheduler {
namespace {

using Order = std::vector<int>;  // A tensor's dimensions, with the contiguous one last.

constexpr std::int64_t kShortestRun = 8;

bool uses_any(const ir::Index& index, const std::vector<ir::Symbol>& axes) {
  return std::ranges::any_of(axes, [&](auto& axis) { return ir::uses(index, axis.name()); });
}

/// How far an axis must move to change the index: 1 for k % 20, and 20 for k / 20.
std::int64_t coarseness(const ir::Index& index) {
  if (index.terms().size() != 1 || index.terms().front().factors.size() != 1) return 1;
  const ir::Atom& atom = index.terms().front().factors.front();
  if (atom.kind == ir::Atom::Kind::mod) return coarseness(atom.operands[0]);
  if (atom.kind != ir::Atom::Kind::div) return 1;
  return coarseness(atom.operands[0]) *
         std::min<std::int64_t>(atom.operands[1].range().max, 1 << 20);
}

Order with_last(Order order, const Order& last) {
  std::erase_if(order, [&](int d) { return std::ranges::count(last, d) != 0; });
  order.insert(order.end(), last.begin(), last.end());
  return order;
}

/// Sorts a matmul's kept axes into those that only the first factor uses (M), those that only the
/// second uses (N), and those that both use (batch).
std::array<Order, 3> axes_by_factor(const ir::Definition& product) {
  const ir::Expr& term = product.values.front();
  const sched::FactorPair factors = sched::summed_factors(product, term).value();
  std::array<Order, 3> axes;
  for (const int d : product.storage_order) {
    const std::string& axis = product.axes[d].name();
    if (!sched::depends_on(term, axis)) continue;
    axes.at(sched::owner_of(factors, axis).value_or(2)).push_back(d);
  }
  return axes;
}

class Layouts {
 public:
  Layouts(const Graph& graph, const Storage& storage) : graph_(graph), storage_(storage) {}

  /// The dimensions of `tensor` that the matmuls which read it want innermost, or none. A
  /// convolution takes precedence over a plain matmul.
  [[nodiscard]] Order wanted_by_readers(const std::string& tensor, const Order& order) const {
    Order wanted;
    const auto uses = storage_.uses.find(tensor);
    if (uses == storage_.uses.end()) return wanted;
    for (const Use& use : uses->second) {
      Order depth = depth_dimensions(tensor, use, order);
      if (!depth.empty() && is_window(use)) return depth;
      if (wanted.empty()) wanted = std::move(depth);
    }
    return wanted;
  }

  /// Chooses the layout of `func`. Call it on producers first, since consumers inherit layouts.
  Order choose(const ir::Definition& func, bool is_open, bool is_kept) {
    Order order = func.storage_order;
    if (order.empty()) return order;
    if (!is_kept && ir::find_output(graph_.program(), func.name) == nullptr) {
      Order last = is_open ? wanted_by_readers(func.name, order) : Order{};
      if (last.empty() && is_open && gathers(func)) last = reduced_in_order(func);
      if (last.empty()) last = {natural_last(func)};
      order = with_last(order, last);
    }
    last_[func.name] = order.back();
    return order;
  }

 private:
  [[nodiscard]] std::int64_t extent(const std::string& tensor, int dimension) const {
    return typical(graph_.program(), ir::shape_of(graph_.program(), tensor)[dimension]);
  }

  [[nodiscard]] Order depth_dimensions(const std::string& tensor, const Use& use,
                                       const Order& order) const {
    if (!sums_product(*use.reader)) return {};
    const auto [first, second, batch] = axes_by_factor(*use.reader);
    // A batched matmul, such as attention's, takes its operands in the layout that they have: a
    // transpose would cost about as much as the matmul itself.
    if (!batch.empty() || (first.empty() && second.empty())) return {};
    // The gradient of weights takes its operands as the other matmuls do, with the batch outermost.
    // Its windows need their channels last, as those of the convolution do.
    const bool is_over_batch = sums_over_batch(*use.reader);
    if (is_over_batch && !is_window(use)) return {};
    Order depth;
    std::int64_t run = 1;
    for (const int d : order) {
      const ir::Index& index = use.indices[d];
      if (uses_any(index, use.reader->reduction->axes) == is_over_batch ||
          uses_any(index, use.reader->axes) != is_over_batch) {
        continue;
      }
      depth.push_back(d);
      run *= extent(tensor, d);
    }
    std::ranges::stable_sort(depth, std::greater{},
                             [&](int d) { return coarseness(use.indices[d]); });
    return run >= kShortestRun ? depth : Order{};
  }

  /// The dimension of `func` along which a reduction reads its successive terms, or none.
  [[nodiscard]] Order reduced_in_order(const ir::Definition& func) const {
    const auto uses = storage_.uses.find(func.name);
    if (uses == storage_.uses.end()) return {};
    for (const Use& use : uses->second) {
      for (const int d : ir::reduces_axes(*use.reader) ? func.storage_order : Order{}) {
        const auto stride = ir::stride_along(use.indices[d], use.reader->reduction->axes.back());
        if (stride == ir::Index(1) && extent(func.name, d) >= kShortestRun) return {d};
      }
    }
    return {};
  }

  /// The dimension that `func` writes most cheaply as its contiguous one.
  [[nodiscard]] int natural_last(const ir::Definition& func) const {
    if (sched::is_butterfly(func)) return func.storage_order.back();
    if (sums_product(func)) {
      const auto [first, second, batch] = axes_by_factor(func);
      if (!first.empty() && !second.empty()) {
        const Order& plainer = first.size() < second.size() ? first : second;
        const bool is_clear = first.size() != second.size() && plainer.size() == 1 &&
                              extent(func.name, plainer.front()) >= kShortestRun;
        return is_clear ? plainer.front() : func.storage_order.back();
      }
    }
    const ir::Read* largest = nullptr;
    for (const ir::Read* read : reads_in(func.values)) {
      if (read->indices.empty()) continue;
      if (largest == nullptr || graph_.elements(read->tensor) > graph_.elements(largest->tensor))
        largest = read;
    }
    return largest != nullptr ? inherited_last(func, *largest) : func.storage_order.back();
  }

  [[nodiscard]] int inherited_last(const ir::Definition& func, const ir::Read& read) const {
    const ir::InputTensor* input = ir::find_input(graph_.program(), read.tensor);
    const ir::Index& index =
        read.indices[input != nullptr ? input->storage_order.back() : last_.at(read.tensor)];
    const bool is_broadcast = 4 * graph_.elements(read.tensor) < graph_.elements(func.name);
    for (const int d : func.storage_order) {
      if (!is_broadcast && ir::stride_along(index, func.axes[d]) == ir::Index(1) &&
          extent(func.name, d) >= kShortestRun) {
        return d;
      }
    }
    return func.storage_order.back();
  }

  const Graph& graph_;
  const Storage& storage_;
  std::map<std::string, int> last_;
};

/// Whether the orders differ in more than where dimensions of extent 1 stand.
bool differ(Order a, Order b, const std::vector<ir::Index>& shape) {
  const auto is_unit = [&](int d) { return shape[d] == 1; };
  std::erase_if(a, is_unit);
  std::erase_if(b, is_unit);
  return a != b;
}

}  // namespace

sched::Steps choose_layouts(const Graph& graph, const Storage& storage,
                            const std::set<std::string>& open, Keeping keeping) {
  sched::Steps steps;
  Layouts layouts(graph, storage);
  std::set<std::string> before_matmuls;
  for (const ir::Definition& func : std::views::reverse(graph.program().definitions)) {
    if (keeping != Keeping::after_the_last_matmul) break;
    const auto is_before = [&](const std::string& reader) {
      return before_matmuls.contains(reader);
    };
    if (std::ranges::any_of(graph.readers(func.name), is_before) ||
        !layouts.wanted_by_readers(func.name, func.storage_order).empty()) {
      before_matmuls.insert(func.name);
    }
  }
  for (const ir::Definition& func : graph.program().definitions) {
    const bool is_open = open.contains(func.name);
    const bool is_kept = is_open && keeping != Keeping::none && !before_matmuls.contains(func.name);
    const Order order = layouts.choose(func, is_open, is_kept);
    if (!is_open || order == func.storage_order) continue;
    sched::ReorderStorage verb;
    for (const int d : order) verb.axes.push_back(func.axes[d].name());
    steps.push_back({func.name, verb});
  }
  return steps;
}

sched::Steps repack_inputs(const Graph& graph, const Storage& storage, Transposing transposing) {
  if (transposing == Transposing::none) return {};
  // For a convolution with fewer multiplies, gathering costs less than a transpose kernel.
  constexpr double kLeastProducts = 5e7;
  const ir::Program& program = graph.program();
  const auto is_large_window = [&](const Use& use) {
    if (!sums_product(*use.reader) || !is_window(use)) return false;
    double products = graph.elements(use.reader->name);
    for (const ir::Symbol& axis : use.reader->reduction->axes) {
      products *= static_cast<double>(typical(program, axis.extent()));
    }
    return products >= kLeastProducts;
  };
  sched::Steps steps;
  const Layouts layouts(graph, storage);
  for (const ir::InputTensor& input : program.inputs) {
    const Order wanted = layouts.wanted_by_readers(input.name, input.storage_order);
    const Order order = with_last(input.storage_order, wanted);
    const auto updates = [&](auto& output) {
      return output.update && output.update->input == input.name;
    };
    if (!differ(order, input.storage_order, input.shape) ||
        std::ranges::any_of(program.outputs, updates))
      continue;
    const bool is_ragged =
        typical(program, input.shape[order.back()]) * ir::bytes_of(input.type) % 16 != 0;
    if ((is_ragged && transposing == Transposing::aligned) ||
        std::ranges::none_of(storage.uses.at(input.name), is_large_window)) {
      continue;
    }
    sched::ReorderStorage verb;
    for (const int d : order) verb.axes.push_back(std::to_string(d));
    steps.push_back({input.name, verb});
  }
  return steps;
}

}  // namespace tw::autoscheduler
