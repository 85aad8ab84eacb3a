// The pass infer_layouts: decides which thread and register hold each element of each tile.
//
// Tensor-core operands and accumulators start with fixed layouts, which propagate to the operations
// that use them. When propagation stops, the largest operation without a layout gets a default one,
// and propagation goes on. Where two layouts conflict, a load is repeated or the tile is exchanged
// through shared memory.
#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/default_layout.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

/// A register tile as one operation sees it: its dimension n is the operation's `dims[n]`.
struct Binding {
  std::string tile;
  std::vector<int> dims;
};

Binding binding_of(const Expr& node, const Symbols& dims) {
  const ir::Read& read = *ir::as<ir::Read>(node);
  Binding binding{read.tensor};
  for (const Index& index : read.indices)
    binding.dims.push_back(position_of(dims, index.symbol()->name()));
  return binding;
}

/// An operation that takes part in the inference. Two kinds instead adopt the layout of the tile
/// that they write: a plain load, which can be repeated for each layout that is needed, and a Map
/// that initialises or rescales an accumulator.
struct Node {
  Op* op = nullptr;
  Domain* domain = nullptr;
  std::vector<Binding> results;
  std::vector<Binding> operands;
  bool staging = false;  ///< Inside a Stage, where the schedule's layout constraints do not apply.
  int threads = 0;
};

class Inference {
 public:
  explicit Inference(Kernel& kernel) : kernel_(kernel) {}

  void run() {
    for_each_op(kernel_.body, [&](const Op& op) {
      if (const auto* multiply = std::get_if<Multiply>(&op)) multiplied_.insert(multiply->into);
      if (const auto* reduce = std::get_if<Reduce>(&op)) {
        accumulated_.insert(reduce->into.begin(), reduce->into.end());
      }
      if (const auto* scan = std::get_if<Scan>(&op)) {
        accumulated_.insert(scan->carries.begin(), scan->carries.end());
      }
    });
    accumulated_.insert(multiplied_.begin(), multiplied_.end());
    collect(kernel_.body, false, kernel_.team);
    while (propagate() || anchor()) {
    }
    for (Node& node : followers_) {
      const Layout layout = *kernel_.tiles.at(node.results.front().tile).layout;
      assign(node, layout);
      kernel_.tiles.at(node.results.front().tile).layout = layout;
    }
    // A scan's state is written in two places, and the first to choose a layout sets it for both.
    for (const Node& node : nodes_) {
      const auto* map = std::get_if<Map>(node.op);
      if (map != nullptr && is_carried(map->to))
        node.domain->layout = kernel_.tiles.at(map->to).layout;
    }
    for_each_block(kernel_.body, [&](Block& block) { resolve_conflicts(block); });
    for_each_block(kernel_.body, [&](Block& block) { repeat_loads(block); });
    for_each_op(kernel_.body, [&](Op& op) { finish(op); });
  }

 private:
  void collect(Block& block, bool staging, int threads) {
    for (Op& op : block) {
      if (auto* roles = std::get_if<Roles>(&op)) {
        collect(roles->producer, staging, kWarpgroupSize);
        collect(roles->consumer, staging, threads);
        continue;
      }
      for (Block* inner : blocks_in(op)) {
        collect(*inner, staging || std::holds_alternative<Stage>(op), threads);
      }
      if (Domain* domain = domain_of(op)) add({&op, domain, {}, {}, staging, threads});
    }
  }

  void add(Node node) {
    for (const Expr& read : register_reads(*node.op)) {
      node.operands.push_back(binding_of(read, node.domain->dims));
    }
    for (const std::string& name : effects_of(*node.op).writes) {
      const auto tile = kernel_.tiles.find(name);
      if (tile == kernel_.tiles.end() || tile->second.space != Space::registers) continue;
      node.results.push_back({name, std::vector<int>(tile->second.shape.size())});
      std::iota(node.results.back().dims.begin(), node.results.back().dims.end(), 0);
    }
    if (const auto* copy = std::get_if<Copy>(node.op)) {
      if (copy->engine == Engine::tensor) return;
      if (copy->engine == Engine::threads) loads_.emplace(copy->to, *copy);
      if (is_plain_load(copy->to)) return;
    }
    const auto* map = std::get_if<Map>(node.op);
    if (map != nullptr && accumulated_.contains(map->to)) {
      followers_.push_back(std::move(node));
      return;
    }
    if (map != nullptr) ++writers_[map->to];
    nodes_.push_back(std::move(node));
    // A matrix operand's layout is fixed down to the order of its registers.
    if (map != nullptr && kernel_.tiles.at(map->to).packed) {
      const Layout fixed = *kernel_.tiles.at(map->to).layout;
      assign(nodes_.back(), fixed);
      kernel_.tiles.at(map->to).layout = fixed;
    }
  }

  [[nodiscard]] bool is_plain_load(const std::string& tile) const {
    const auto load = loads_.find(tile);
    return load != loads_.end() && register_reads(load->second).empty();
  }

  [[nodiscard]] bool is_carried(const std::string& tile) const {
    const auto found = writers_.find(tile);
    return found != writers_.end() && found->second > 1;
  }

  void assign(Node& node, const Layout& layout) {
    node.domain->layout = layout;
    for (const Binding& result : node.results) {
      std::optional<Layout>& held = kernel_.tiles.at(result.tile).layout;
      if (!held || !is_carried(result.tile)) held = project(layout, result.dims);
    }
    for (const Binding& operand : node.operands) {
      std::optional<Layout>& held = kernel_.tiles.at(operand.tile).layout;
      if (!held) held = project(layout, operand.dims);
    }
  }

  /// Lets one operation adopt the layout of a tile that has all of the operation's dimensions, and
  /// returns whether any could. Computed tiles take priority over loaded ones, since changing their
  /// layout costs a trip through shared memory. Failing that, an operation extends the layout of an
  /// accumulator.
  bool propagate() {
    for (const bool from_loads : {false, true}) {
      for (Node& node : nodes_) {
        if (node.domain->layout) continue;
        for (const Binding& binding : joined(node.operands, node.results)) {
          if (is_plain_load(binding.tile) == from_loads && adopt(node, binding)) return true;
        }
      }
    }
    return std::ranges::any_of(nodes_, [&](Node& node) {
      const auto extends = [&](const Binding& binding) { return extend(node, binding); };
      return !node.domain->layout && std::ranges::any_of(node.operands, extends);
    });
  }

  /// Gives `node` the layout of a tensor-core accumulator that lacks only a few positions of its
  /// domain, such as the phases that a transposed convolution interleaves. Each thread takes all of
  /// those positions, so the accumulator stays in its registers.
  bool extend(Node& node, const Binding& binding) {
    constexpr int kMostPositions = 4;
    if (!multiplied_.contains(binding.tile)) return false;
    const Symbols& dims = node.domain->dims;
    Layout layout = *kernel_.tiles.at(binding.tile).layout;
    for (Digits* digits : {&layout.offset, &layout.thread}) {
      for (Digit& digit : *digits) {
        if (digit.dim != kReplicated) digit.dim = binding.dims[digit.dim];
      }
    }
    Digits more;
    for (int d = 0; d < std::ssize(dims); ++d) {
      if (std::ranges::count(binding.dims, d) == 0) more.push_back({extent_of(dims[d]), d, 1});
    }
    if (count(more) > kMostPositions) return false;
    layout.offset = joined(more, layout.offset);
    assign(node, layout);
    return true;
  }

  bool adopt(Node& node, const Binding& binding) {
    const std::optional<Layout>& layout = kernel_.tiles.at(binding.tile).layout;
    if (!layout || binding.dims.size() != node.domain->dims.size()) return false;
    std::vector<int> inverse(binding.dims.size());
    for (int n = 0; n < std::ssize(inverse); ++n) inverse[binding.dims[n]] = n;
    assign(node, project(*layout, inverse));
    return true;
  }

  /// Gives a default layout to the largest operation that has none. Returns false if all have one.
  bool anchor() {
    Node* largest = nullptr;
    const auto weight = [&](const Node& node) {
      return std::tuple(elements_of(node.domain->dims), !traffic_of(node).empty(),
                        std::holds_alternative<Scan>(*node.op));
    };
    for (Node& node : nodes_) {
      if (!node.domain->layout && (largest == nullptr || weight(node) >= weight(*largest))) {
        largest = &node;
      }
    }
    if (largest != nullptr) assign(*largest, default_layout(kernel_, request_for(*largest)));
    return largest != nullptr;
  }

  [[nodiscard]] LayoutRequest request_for(const Node& node) const {
    const Symbols& dims = node.domain->dims;
    LayoutRequest request{dims,
                          node.results.empty() ? dims.size() : node.results.front().dims.size(),
                          std::vector<Constraint>(dims.size()), traffic_of(node), node.threads};
    for (std::size_t n = 0; n < dims.size() && !node.staging; ++n) {
      const auto found = kernel_.constraints.find(dims[n].name());
      if (found != kernel_.constraints.end()) request.constraints[n] = found->second;
    }
    if (const auto* scan = std::get_if<Scan>(node.op)) {
      request.kept = scan->kept;
      request.scans = true;
    }
    const auto* copy = std::get_if<Copy>(node.op);
    if (copy != nullptr && copy->engine == Engine::async && !dims.empty()) {
      const Vector vector = direct_vector(kernel_, *copy);
      if (vector.width > 1) request.constraints[vector.dim].vector = vector.width;
      // Left alone, rows of an awkward length would get 4 lanes each, and so part of a sector.
      const auto vectors = static_cast<unsigned>(extent_of(dims[vector.dim]) / vector.width);
      if (vectors > 16 && !std::has_single_bit(vectors)) {
        request.constraints[vector.dim].threads =
            std::min(static_cast<int>(std::bit_floor(vectors / 2)), kWarpSize);
      }
    }
    return request;
  }

  [[nodiscard]] std::vector<Traffic> traffic_of(const Node& node) const {
    const Symbols& dims = node.domain->dims;
    std::vector<Traffic> traffic;
    if (const auto* copy = std::get_if<Copy>(node.op)) traffic.push_back({copy->from, dims});
    for (const Binding& operand : node.operands) {
      const auto load = loads_.find(operand.tile);
      if (load == loads_.end()) continue;
      Traffic& one = traffic.emplace_back(load->second.from);
      ir::Substitution renamed;
      for (std::size_t n = 0; n < operand.dims.size(); ++n) {
        one.dims.push_back(dims[operand.dims[n]]);
        renamed[load->second.domain.dims[n].name()] = one.dims.back();
      }
      for (Index& index : one.access.indices) index = ir::substitute(index, renamed);
      one.access.mask = ir::substitute(one.access.mask, renamed);
    }
    if (const auto* store = std::get_if<Store>(node.op)) traffic.push_back({store->to, dims});
    return traffic;
  }

  void resolve_conflicts(Block& block) {
    Block resolved;
    for (Op& op : block) {
      const Domain* domain = domain_of(op);
      if (domain != nullptr && domain->layout) {
        change_exprs(op, [&](const Expr& expr) {
          return ir::rewrite(expr, [&](const Expr& node) {
            return ir::as<ir::Read>(node) != nullptr ? held_as_needed(node, *domain, resolved)
                                                     : node;
          });
        });
      }
      resolved.push_back(std::move(op));
    }
    block = std::move(resolved);
  }

  /// Rewrites `node`, a read of a register tile, to read a tile with the same values in the layout
  /// that `domain` needs. Operations that make that tile are appended to `before`.
  Expr held_as_needed(const Expr& node, const Domain& domain, Block& before) {
    const Binding binding = binding_of(node, domain.dims);
    const Layout needed = project(*domain.layout, binding.dims);
    Tile tile = kernel_.tiles.at(binding.tile);
    if (same_threads(*tile.layout, needed)) return node;
    Symbols dims;
    for (const int dim : binding.dims) dims.push_back(domain.dims[dim]);
    if (!is_plain_load(binding.tile)) return change_layout(binding.tile, dims, needed, before);

    std::vector<std::string>& repeats = repeats_[binding.tile];
    for (const std::string& repeat : repeats) {
      if (same_threads(*kernel_.tiles.at(repeat).layout, needed))
        return read_tile(kernel_, repeat, dims);
    }
    tile.layout = needed;
    repeats.push_back(kernel_.add_tile(binding.tile, tile));
    return read_tile(kernel_, repeats.back(), dims);
  }

  Expr change_layout(const std::string& name, const Symbols& dims, const Layout& needed,
                     Block& block) {
    const Tile source = kernel_.tiles.at(name);
    // A narrowed value is still unrounded in its register. Exchange it at full width, so that all
    // of its readers see the same value.
    Tile buffer{ir::arithmetic_type(source.type), source.shape, Space::shared};
    buffer.layout = shared_layout(buffer, {}, true);
    const Access access{kernel_.add_tile(name + "_exchange", buffer), indices_of(dims)};
    const std::string moved = kernel_.add_tile(
        name + "_moved",
        {.type = buffer.type, .shape = source.shape, .layout = needed, .packed = true});
    std::vector<int> all(dims.size());
    std::iota(all.begin(), all.end(), 0);
    block.emplace_back(
        Store{{dims, project(*source.layout, all)}, access, read_tile(kernel_, name, dims)});
    block.emplace_back(Copy{{dims}, moved, access, ir::make_constant(buffer.type, 0)});
    return ir::make_read(source.type, {.tensor = moved, .indices = indices_of(dims)});
  }

  void repeat_loads(Block& block) {
    Block repeated;
    for (const Op& op : block) {
      repeated.push_back(op);
      const auto* copy = std::get_if<Copy>(&op);
      if (copy == nullptr) continue;
      for (const std::string& tile : repeats_[copy->to]) {
        std::get<Copy>(repeated.emplace_back(*copy)).to = tile;
      }
    }
    block = std::move(repeated);
  }

  void finish(Op& op) {
    if (auto* map = std::get_if<Map>(&op)) map->domain.layout = kernel_.tiles.at(map->to).layout;
    if (auto* copy = std::get_if<Copy>(&op); copy != nullptr && copy->engine == Engine::threads) {
      std::optional<Layout>& layout = kernel_.tiles.at(copy->to).layout;
      ir::expect(layout.has_value(), "whatever is loaded is read");
      const Access from = interior_of(kernel_, copy->from, copy->domain.dims).access;
      const Vector vector = held_vector(kernel_, from, {copy->domain.dims, layout});
      copy->domain.layout = layout = with_neighbours_first(*layout, vector.dim);
    }
  }

  Kernel& kernel_;
  std::vector<Node> nodes_;
  std::vector<Node> followers_;
  std::set<std::string> multiplied_;    ///< The accumulators of Multiplies.
  std::set<std::string> accumulated_;   ///< Those, and the accumulators of Reduces.
  std::map<std::string, int> writers_;  ///< How many Maps write each tile, accumulators aside.
  std::map<std::string, Copy> loads_;
  std::map<std::string, std::vector<std::string>> repeats_;
};

}  // namespace

void infer_layouts(Kernel& kernel) { Inference(kernel).run(); }

}  // namespace tw::tile
