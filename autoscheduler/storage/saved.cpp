#include "autoscheduler/storage/saved.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/minimum_cut.h"
#include "autoscheduler/storage/layouts.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/leaves.h"
#include "schedules/apply/apply.h"

namespace tw::autoscheduler {
namespace {

using Tensors = std::set<std::string>;

// Holding a byte between the passes counts as moving this many. So an operand of a matmul is
// recomputed if that reads one tensor, as an activation or a norm does, but not if it reads two.
constexpr double kBytesPerHeldByte = 2.5;
// A kernel's traffic hides this many instructions for each element, and further ones take time. So
// the mask of a dropout is saved, since Philox takes about a hundred.
constexpr double kHiddenInstructions = 24;
constexpr double kInstructionsPerByte = 10;
constexpr double kBytesPerSavedTensor = 4096;  // For its allocation.
constexpr double kBytesPerKernel = 16384;
constexpr double kBytesOfTheUnthinkable = 1e13;  // More than any choice that avoids it.

/// The forward pass alone, as the autoscheduler would store it.
struct Forward {
  sched::Scheduled scheduled;
  Graph graph{scheduled.program};
  std::vector<Chain> chains = chains_in(scheduled);
  Storage storage = choose_storage(scheduled, graph, {}, chains, Storing::by_rule);

  [[nodiscard]] bool stores(const std::string& func) const {
    return storage.homes.contains(func) && storage.is_exported(func);
  }
};

/// The CPU's target suits any program, and its chains are those that no target should store.
sched::Scheduled forward_of(const ir::Joint& joint) {
  ir::Program program = joint.program;
  for (const auto& [input, gradient] : joint.gradients)
    std::erase_if(program.outputs, [&, &name = gradient](auto& it) { return it.func == name; });
  ir::drop_unread(program);
  return sched::apply(program, sched::parse_target("cpu"), {});
}

/// The tensors that `func` reads as the operands of a matmul or a convolution.
Names factors_of(const ir::Definition& func) {
  Names factors;
  for (const ir::Read* read :
       sums_product(func) ? reads_in(func.values) : std::vector<const ir::Read*>{}) {
    const Use use{"", &func, read->indices};
    const auto is_used = [&](const ir::Symbol& axis) { return uses_axis(use, axis); };
    if (is_reread(use) && std::ranges::any_of(func.axes, is_used)) factors.push_back(read->tensor);
  }
  return factors;
}

class SavedChooser {
 public:
  SavedChooser(const ir::Joint& joint, const Forward& forward, const Saving& forced)
      : program_(joint.program),
        graph_(program_),
        forward_(forward),
        forced_(forced),
        backward_(ir::backward_funcs(joint)) {
    for (const ir::Output& output : program_.outputs) {
      output.update ? updated_.insert(output.update->input) : results_.insert(output.func);
    }
    find_transient();
    find_operands();
  }

  void run() {
    for (const ir::Definition& func : std::views::reverse(program_.definitions)) {
      if (!backward_.contains(func.name) && !nodes_.contains(func.name)) continue;
      const Node reader =
          backward_.contains(func.name) ? FlowNetwork::kSink : nodes_.at(func.name).computed;
      for (const std::string& operand : graph_.operands(func.name)) {
        if (!backward_.contains(operand))
          network_.add_edge(nodes_of(operand).needed, reader, FlowNetwork::kUnlimited);
      }
      // The steps of a scan cannot be recomputed without its state.
      if (!func.carries.empty() && !backward_.contains(func.name))
        network_.add_edge(nodes_of(func.carries).computed, reader, FlowNetwork::kUnlimited);
    }
    const std::vector<bool> is_in_forward = network_.minimum_cut();
    for (const ir::Definition& func : program_.definitions) {
      const auto nodes = nodes_.find(func.name);
      if (nodes == nodes_.end() || is_in_forward[nodes->second.needed]) continue;
      if (is_in_forward[nodes->second.computed]) {
        saved.push_back(func.name);
      } else if (operands_.contains(func.name) && !func.reduction && !is_view(func)) {
        recomputed_operands.insert(func.name);
      }
    }
  }

  [[nodiscard]] bool is_backward(const std::string& func) const { return backward_.contains(func); }

  Names saved;
  Tensors recomputed_operands;

 private:
  using Node = FlowNetwork::Node;
  /// The backward computes a tensor if its first node is on the sink's side of the cut, and needs
  /// the tensor if its second node is.
  struct Nodes {
    Node computed = 0;
    Node needed = 0;
  };

  Nodes nodes_of(const std::string& tensor) {
    if (const auto found = nodes_.find(tensor); found != nodes_.end()) return found->second;
    const Nodes nodes{network_.add_node(), network_.add_node()};
    const ir::Definition* func = graph_.func(tensor);
    const bool is_forced_out = func != nullptr && forced_.recomputed.contains(tensor);
    network_.add_edge(FlowNetwork::kSource, nodes.computed,
                      func == nullptr || forced_.saved.contains(tensor) ? FlowNetwork::kUnlimited
                      : is_forced_out                                   ? 0
                                      : capacity(cost_to_recompute(*func)));
    network_.add_edge(nodes.computed, nodes.needed,
                      is_forced_out ? FlowNetwork::kUnlimited : capacity(cost_to_save(tensor)));
    return nodes_[tensor] = nodes;
  }

  static std::int64_t capacity(double bytes) {
    return static_cast<std::int64_t>(std::min(bytes, kBytesOfTheUnthinkable));
  }

  [[nodiscard]] double bytes_of(const std::string& tensor) const {
    const ir::Definition* func = graph_.func(tensor);
    int bytes = func == nullptr ? ir::bytes_of(ir::find_input(program_, tensor)->type) : 0;
    for (const ir::Expr& value : func != nullptr ? func->values : std::vector<ir::Expr>{})
      bytes += ir::bytes_of(value->type);
    return graph_.elements(tensor) * bytes;
  }

  [[nodiscard]] double cost_to_save(const std::string& tensor) const {
    if (forced_.saved.contains(tensor)) return 0;
    const ir::Definition* func = graph_.func(tensor);
    if (func == nullptr ? !updated_.contains(tensor) : results_.contains(tensor))
      return bytes_of(tensor);
    // No result of a pipeline has the type tf32.
    if (transient_.contains(tensor) ||
        (func != nullptr && func->values.front()->type == Type::tf32))
      return kBytesOfTheUnthinkable;
    return kBytesPerSavedTensor +
           bytes_of(tensor) * (kBytesPerHeldByte + (forward_.stores(tensor) ? 1 : 2));
  }

  [[nodiscard]] double cost_to_recompute(const ir::Definition& func) {
    if (transient_.contains(func.name)) return 0;
    if (func.scatter || !func.carries.empty() || ir::is_state(func) || !factors_of(func).empty())
      return kBytesOfTheUnthinkable;
    double points = 1;
    for (const ir::Symbol& axis : sched::all_axes(func))
      points *= number(typical(program_, axis.extent()));
    const double exposed = std::max(arithmetic_in(func.values) - kHiddenInstructions, 0.0);
    if (!needs_kernel(func)) return 1 + points * exposed / kInstructionsPerByte;
    double bytes = kBytesPerKernel + 2 * bytes_of(func.name);
    // A sum of 32 bits is saved after it has been rounded, if at all.
    constexpr double kWidestSource = 2;
    const double width = std::max(bytes_of(func.name) / graph_.elements(func.name), kWidestSource);
    for (const std::string& source : sources_of(func))
      bytes += std::min(bytes_of(source), std::min(points, graph_.elements(source)) * width);
    return bytes;
  }

  [[nodiscard]] bool needs_kernel(const ir::Definition& func) const {
    return func.reduction || func.scatter || sched::is_butterfly(func) ||
           (operands_.contains(func.name) && !is_view(func));
  }

  /// The first few tensors that a kernel of `func` would load.
  const Tensors& sources_of(const ir::Definition& func) {
    constexpr std::size_t kMostSources = 16;
    // The Funcs are visited in order, so that no recursion can be as deep as the program is long.
    for (; !sources_.contains(func.name); ++sourced_) {
      const ir::Definition& next = program_.definitions[sourced_];
      Tensors& sources = sources_[next.name];
      for (const std::string& operand : graph_.operands(next.name)) {
        const ir::Definition* producer = graph_.func(operand);
        if (producer == nullptr || needs_kernel(*producer) || forward_.stores(operand)) {
          sources.insert(operand);
        } else if (sources.size() < kMostSources) {
          sources.insert(sources_.at(operand).begin(), sources_.at(operand).end());
        }
      }
    }
    return sources_.at(func.name);
  }

  /// Finds the Funcs that exist only a tile at a time: the producers of chains, the maps of those,
  /// and the maps of that size which they read, such as a mask.
  void find_transient() {
    for (const Chain& chain : forward_.chains)
      transient_.insert(chain.producers.begin(), chain.producers.end());
    const auto is_alike = [&](const ir::Definition& map, const std::string& other) {
      return !map.reduction && !map.scatter && transient_.contains(other) &&
             graph_.elements(map.name) >= graph_.elements(other) && !results_.contains(map.name);
    };
    for (const ir::Definition& func : program_.definitions) {
      if (std::ranges::any_of(graph_.operands(func.name),
                              [&](auto& it) { return is_alike(func, it); }))
        transient_.insert(func.name);
    }
    for (const ir::Definition& func : std::views::reverse(program_.definitions)) {
      const auto is_map_alike = [&](const std::string& reader) {
        return !graph_.func(reader)->reduction && is_alike(func, reader);
      };
      if (std::ranges::any_of(graph_.readers(func.name), is_map_alike))
        transient_.insert(func.name);
    }
  }

  /// Finds the operands of the backward's matmuls, and what those are views of.
  void find_operands() {
    for (const ir::Definition& func : std::views::reverse(program_.definitions)) {
      const Names operands = operands_.contains(func.name) && is_view(func)
                                 ? graph_.operands(func.name)
                             : backward_.contains(func.name) ? factors_of(func)
                                                             : Names{};
      for (const std::string& operand : operands) {
        if (!transient_.contains(operand)) operands_.insert(operand);
      }
    }
  }

  const ir::Program& program_;
  const Graph graph_;
  const Forward& forward_;
  const Saving& forced_;
  Tensors backward_;
  Tensors results_;
  Tensors updated_;
  Tensors transient_;
  Tensors operands_;
  std::map<std::string, Tensors> sources_;
  std::size_t sourced_ = 0;  ///< How many Funcs have their sources.
  FlowNetwork network_;
  std::map<std::string, Nodes> nodes_;
};

void lay_out(ir::Program& program, const Forward& forward, const Names& saved) {
  Tensors open;
  for (const auto& [func, home] : forward.storage.homes) {
    if (forward.stores(func)) open.insert(func);
  }
  open.insert(saved.begin(), saved.end());
  for (const ir::Output& output : program.outputs) open.erase(output.func);
  for (const ir::Scan& scan : ir::scans_of(program)) {
    for (const std::string& func : scan.funcs) open.erase(func);
  }
  const Tensors are_saved(saved.begin(), saved.end());
  for (const sched::Step& step : choose_layouts(forward.graph, forward.storage, open)) {
    if (!are_saved.contains(step.func)) continue;
    ir::Definition& func =
        *std::ranges::find(program.definitions, step.func, &ir::Definition::name);
    func.storage_order.clear();
    for (const std::string& axis : std::get<sched::ReorderStorage>(step.verb).axes) {
      func.storage_order.push_back(static_cast<int>(
          std::ranges::find(func.axes, axis, &ir::Symbol::name) - func.axes.begin()));
    }
  }
}

/// A recomputed operand is stored for its matmuls. With a copy for those, its other readers, such
/// as the mask of a ReLU, compute it in place from what they read anyway.
void copy_operands(ir::Joint& joint, const SavedChooser& chooser) {
  Tensors operands = chooser.recomputed_operands;
  for (const ir::CustomGradient& custom : joint.annotated.custom_gradients) {
    for (const auto& result : custom.results) operands.erase(result.tensor);  // A copy has no rule.
  }
  Tensors taken = ir::names_in(joint.annotated);
  std::map<std::string, std::string> copies;
  std::vector<ir::Definition> definitions;
  for (ir::Definition func : joint.annotated.definitions) {
    for (const std::string& factor : chooser.is_backward(func.name) ? factors_of(func) : Names{}) {
      if (!operands.contains(factor)) continue;
      const auto [copy, is_new] = copies.try_emplace(factor, factor + "_again");
      if (is_new) {
        while (!taken.insert(copy->second).second) copy->second += '_';
        definitions.push_back(*ir::find_definition(joint.annotated, factor));
        definitions.back().name = copy->second;
      }
      func.values = {ir::with_renamed(func.values.front(), factor, copy->second)};
    }
    definitions.push_back(std::move(func));
  }
  joint.annotated.definitions = std::move(definitions);
}

}  // namespace

std::vector<std::string> choose_saved(ir::Joint& joint, const Saving& forced) {
  const Forward forward{forward_of(joint)};
  SavedChooser chooser(joint, forward, forced);
  chooser.run();
  lay_out(joint.annotated, forward, chooser.saved);
  copy_operands(joint, chooser);
  joint.program = ir::without_gradient_rules(joint.annotated);
  return chooser.saved;
}

}  // namespace tw::autoscheduler
