#include "autoscheduler/storage/storage.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/fusion_groups.h"
#include "autoscheduler/analysis/side_outputs.h"
#include "autoscheduler/storage/origins.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/segments.h"
#include "schedules/analysis/tables.h"

namespace tw::autoscheduler {
namespace {

using Set = std::set<std::string>;

// A Func with more uses is stored, since inlining it would make the code too long.
constexpr std::size_t kMostUses = 64;
// Each reader computes an inlined Func again, so a chain of norms would take quadratic time.
constexpr std::size_t kMostReaders = 12;
// Planning a part takes time quadratic in its kernels, and no kernel holds more reductions.
constexpr int kMostReductionsInAHome = 16;
constexpr double kInstructionsPerStore = 40;  // What storing and loading one element costs.
constexpr double kInstructionsPerLaunch = 5e7;
constexpr double kSmallTensor = 65536;
constexpr double kHoistedElements = 1024;
constexpr double kLargestTable = 1 << 24;
constexpr double kLongestRowOfPasses = 8192;

/// Whether a reduction that is no matmul reads one element for many results, as a 2 x 2 pool after
/// a layer norm reads a pixel's mean for each channel.
bool is_pooled(const Use& use) { return is_reread(use) && !is_factor(use) && !is_window(use); }

/// Whether `use` varies along a kept axis of its reader. The statistics of a norm's rows do not, in
/// the gradient of its weights.
bool varies_with_result(const Use& use) {
  return std::ranges::any_of(use.reader->axes, [&](auto& axis) { return uses_axis(use, axis); });
}

/// The Funcs that must stay inlined for the user's steps to remain valid: those that the steps
/// name, those that read a Func placed by compute_at, and those between a staged operand and its
/// reader.
Set kept_inline(const sched::Scheduled& scheduled, const Graph& graph, const sched::Steps& given) {
  Set kept = funcs_fixed_by(given);
  const auto is_inlined = [&](const std::string& name) {
    return scheduled.funcs.at(name).placement == sched::Placement::inlined;
  };
  Set in_loops;
  const auto is_in_loop = [&](const std::string& name) { return in_loops.contains(name); };
  for (const ir::Definition& func : scheduled.program.definitions) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func.name);
    if (schedule.placement == sched::Placement::at ||
        (is_inlined(func.name) && std::ranges::any_of(graph.operands(func.name), is_in_loop))) {
      in_loops.insert(func.name);
    }
    for (const sched::Staging& staging : schedule.stagings) {
      Names reached = {staging.operand};
      while (!reached.empty()) {
        const std::string tensor = reached.back();
        reached.pop_back();
        for (const std::string& reader : graph.readers(tensor)) {
          if (graph.position(reader) < graph.position(func.name) && is_inlined(reader) &&
              kept.insert(reader).second) {
            reached.push_back(reader);
          }
        }
      }
    }
  }
  kept.merge(in_loops);
  return kept;
}

class Chooser {
 public:
  Chooser(const sched::Scheduled& scheduled, const Graph& graph, const sched::Steps& given,
          const std::vector<Chain>& chains, Storing storing, const std::vector<ScanHome>& scans)
      : scheduled_(scheduled),
        graph_(graph),
        storing_(storing),
        prepared_(sched::prepared_funcs(scheduled)),
        kept_inline_(kept_inline(scheduled, graph, given)),
        origins_(origins_in(graph, prepared_)) {
    for (const ScanHome& scan : scans) claim(scan);
    for (const Chain& chain : chains) {
      if (std::ranges::any_of(chain.funcs, [&](auto& func) { return in_scans_.contains(func); }))
        continue;
      // A rolling loop cannot hand one of its reductions to a later kernel.
      const auto stays = [&](auto& func) { return scheduled.funcs.at(func).stays_at_root; };
      if (chain.rolls && std::ranges::any_of(chain.reductions, stays)) continue;
      for (const std::string& func : chain.funcs) claimed_[func] = chain.funcs.back();
    }
  }

  Storage run() {
    walk_back();
    release_cheap_funcs();
    if (storing_ == Storing::more) find_pools();
    if (!released_.empty() || !pools_.empty()) walk_back();
    return std::move(storage_);
  }

 private:
  void claim(const ScanHome& scan) {
    std::string home;
    for (const std::string& func : std::views::reverse(scan.funcs)) {
      const bool is_stored = scheduled_.funcs.at(func).placement != sched::Placement::inlined ||
                             (scan.kept.contains(func) && storing_ != Storing::as_placed);
      if (is_stored && home.empty()) home = func;
      in_scans_[func] = is_stored ? std::optional(home) : std::nullopt;
      if (is_stored) claimed_[func] = home;
    }
  }

  void walk_back() {
    storage_ = {};
    reductions_in_.clear();
    waiting_.clear();
    for (const ir::Definition& func : std::views::reverse(scheduled_.program.definitions)) {
      const std::vector<Use>& uses = storage_.uses[func.name];
      if (const std::optional<std::string> home = home_of(func, uses)) {
        storage_.homes[func.name] = *home;
        reductions_in_[*home] += func.reduction ? 1 : 0;
        for (const Use& use : uses) {
          if (use.home != *home) waiting_.insert(use.home);
        }
        std::vector<ir::Expr> values = ir::expressions_of(func);
        std::ranges::move(ir::offsets_of(scheduled_.program, func.name),
                          std::back_inserter(values));
        for (const ir::Read* read : reads_in(values)) {
          add_use(read->tensor, {*home, &func, read->indices});
        }
      } else {
        for (const Use& use : uses) pass_on(func, use);
      }
    }
  }

  void pass_on(const ir::Definition& inlined, const Use& use) {
    ir::Substitution at;
    for (std::size_t d = 0; d < inlined.axes.size(); ++d) {
      at[inlined.axes[d].name()] = use.indices[d];
    }
    for (const ir::Read* read : reads_in(inlined.values)) {
      Use deeper{use.home, use.reader, read->indices};
      for (ir::Index& index : deeper.indices) index = ir::substitute(index, at);
      add_use(read->tensor, std::move(deeper));
    }
  }

  void add_use(const std::string& tensor, Use use) {
    std::vector<Use>& uses = storage_.uses[tensor];
    const auto is_same = [&](const Use& other) {
      return other.reader == use.reader && other.indices == use.indices;
    };
    if (std::ranges::none_of(uses | std::views::reverse | std::views::take(kMostUses), is_same)) {
      uses.push_back(std::move(use));
    }
  }

  /// The home that `func` starts or joins, or nothing if `func` stays inlined.
  [[nodiscard]] std::optional<std::string> home_of(const ir::Definition& func,
                                                   const std::vector<Use>& uses) const {
    if (const auto scan = in_scans_.find(func.name); scan != in_scans_.end()) return scan->second;
    const sched::Placement placement = scheduled_.funcs.at(func.name).placement;
    const bool is_inlined = placement == sched::Placement::inlined;
    // A view costs nothing, but a lookup in a weight is worth doing once, when weights are set.
    const bool is_free = is_view(func) && !(prepared_.contains(func.name) && gathers(func));
    if (is_inlined &&
        (storing_ == Storing::as_placed || is_free || kept_inline_.contains(func.name)))
      return std::nullopt;
    if (const auto claim = claimed_.find(func.name); claim != claimed_.end()) {
      const auto is_outside = [&](const Use& use) { return use.home != claim->second; };
      if (is_inlined && std::ranges::none_of(uses, is_outside)) return std::nullopt;
      return claim->second;
    }
    if (is_prologue(func, uses)) return uses.front().home;
    const std::vector<Use> main = main_uses(func, uses);
    if (is_inlined) return is_worth_storing(func, main) ? std::optional(func.name) : std::nullopt;
    const bool is_output = ir::find_output(scheduled_.program, func.name) != nullptr;
    if (main.empty() || scheduled_.funcs.at(func.name).stays_at_root ||
        (is_output && (!may_be_stored_too(scheduled_, func) || has_column_sum(func, uses)))) {
      return func.name;
    }
    const bool joins = placement == sched::Placement::at ||
                       (!is_output && continues_passes(func, main)) ||
                       ((func.reduction || is_output) && !is_needed_apart(func, main) &&
                        !ends_preparing(func, main) &&
                        reductions_in_.at(main.front().home) < kMostReductionsInAHome);
    return joins ? main.front().home : func.name;
  }

  [[nodiscard]] bool sums_columns(const ir::Definition& func) const {
    return func.reduction && reduces_columns(scheduled_.program, work_of(scheduled_, func));
  }

  /// Whether `func` is a sum of columns, its operand, or a map of it alone, such as a mean. That
  /// sum is a side output of its operand's kernel, or else takes kernels of its own.
  [[nodiscard]] bool has_column_sum(const ir::Definition& func,
                                    const std::vector<Use>& uses) const {
    const Names& operands = graph_.operands(func.name);
    const ir::Definition* source = operands.size() == 1 ? graph_.func(operands.front()) : nullptr;
    const auto is_summed = [&](const Use& use) {
      return graph_.elements(func.name) > graph_.elements(use.reader->name) &&
             sums_columns(*use.reader);
    };
    return sums_columns(func) || (source != nullptr && sums_columns(*source)) ||
           std::ranges::any_of(uses, is_summed);
  }

  /// Whether `home` only maps something as large as `func` to a result of the pipeline, as the
  /// update of a running mean does.
  [[nodiscard]] bool is_small_leaf(const std::string& home, const ir::Definition& func) const {
    return graph_.readers(home).empty() && !graph_.func(home)->reduction &&
           graph_.elements(home) == graph_.elements(func.name);
  }

  /// Whether the product in `home` reads the 8-bit tensor that `quantiser` stores.
  [[nodiscard]] bool follows_quantiser(const std::string& home,
                                       const std::string& quantiser) const {
    const Type type = graph_.func(quantiser)->values.front()->type;
    const auto is_by_product = [&](const Use& use) { return use.home == home && is_factor(use); };
    return home != quantiser && (ir::is_float8(type) || type == Type::i8) &&
           std::ranges::any_of(storage_.uses.at(quantiser), is_by_product);
  }

  /// The uses that decide where a statistic goes, if small leaves need it too. They can read it
  /// after the kernel that needs it most has stored it (store_root). But a sum of columns takes
  /// kernels of its own anyway, so it goes with a leaf.
  [[nodiscard]] std::vector<Use> main_uses(const ir::Definition& func,
                                           const std::vector<Use>& uses) const {
    if (!origins_.statistics.contains(func.name) || !has_several_homes(uses) ||
        !may_be_stored_too(scheduled_, func)) {
      return uses;
    }
    const auto is_by_leaf = [&](const Use& use) { return is_small_leaf(use.home, func); };
    const auto leaf = std::ranges::find_if(uses, [&](const Use& use) {
      const ir::Output* output = ir::find_output(scheduled_.program, use.home);
      return is_by_leaf(use) && !waiting_.contains(use.home) && output != nullptr &&
             !output->update;
    });
    std::vector<Use> main = uses;
    std::erase_if(main, is_by_leaf);
    // A product reads the scale of its operand after the kernel that quantises has stored both.
    std::erase_if(main, [&](const Use& use) {
      return std::ranges::any_of(
          uses, [&](const Use& other) { return follows_quantiser(use.home, other.home); });
    });
    if (leaf != uses.end() && func.reduction && (main.empty() || sums_columns(func))) {
      return {*leaf};
    }
    return main.empty() && func.reduction ? uses : main;
  }

  /// Whether `func` is a normalised vector that the planner may compute in its reader's kernel.
  [[nodiscard]] bool is_prologue(const ir::Definition& func, const std::vector<Use>& uses) const {
    return scheduled_.target.is_gpu() && origins_.normalised.contains(func.name) &&
           is_multiplied_vector(func, uses) && !prepared_.contains(func.name) &&
           !claimed_.contains(uses.front().reader->name) &&
           !scheduled_.funcs.at(func.name).stays_at_root &&
           !scheduled_.funcs.at(func.name).is_partitioned &&
           ir::find_output(scheduled_.program, func.name) == nullptr;
  }

  /// Whether `func` is a butterfly that may share a kernel with its readers. A block could not tell
  /// which part of it to compute for a reader that gathers.
  [[nodiscard]] bool continues_passes(const ir::Definition& func,
                                      const std::vector<Use>& uses) const {
    const auto is_gather = [](const Use& use) {
      return std::ranges::any_of(use.indices, ir::is_data_dependent);
    };
    return sched::is_butterfly(func) && !is_needed_apart(func, uses) &&
           !ends_preparing(func, uses) && std::ranges::none_of(uses, is_gather);
  }

  /// Whether a map of a butterfly's results must be stored, for the butterfly to share its kernel.
  /// That kernel has one result, and reduces only short rows.
  [[nodiscard]] bool ends_passes(const ir::Definition& func, const std::vector<Use>& uses) const {
    const auto is_long = [&](const Use& use) {
      return use.reader->reduction &&
             evaluations({use}, true) > kLongestRowOfPasses * graph_.elements(use.reader->name);
    };
    return origins_.after_butterfly.contains(func.name) &&
           (is_needed_apart(func, uses) || std::ranges::any_of(uses, is_long));
  }

  /// Whether `func` cannot join the home of its readers. A statistic does join a pool that rereads
  /// it, so that the planner sees the whole norm and can compute all its statistics in one pass.
  [[nodiscard]] bool is_needed_apart(const ir::Definition& func,
                                     const std::vector<Use>& uses) const {
    return has_several_homes(uses) || std::ranges::any_of(uses, [&](const Use& use) {
             return (is_reread(use) &&
                     !(origins_.statistics.contains(func.name) && is_pooled(use))) ||
                    claimed_.contains(use.reader->name);
           });
  }

  [[nodiscard]] bool ends_preparing(const ir::Definition& func,
                                    const std::vector<Use>& uses) const {
    return prepared_.contains(func.name) && std::ranges::any_of(uses, [&](const Use& use) {
             return !prepared_.contains(use.reader->name);
           });
  }

  [[nodiscard]] bool is_worth_storing(const ir::Definition& func,
                                      const std::vector<Use>& uses) const {
    if (uses.empty()) return false;
    if (uses.size() > kMostUses) return true;
    const auto is_by_pool = [&](const Use& use) { return pools_.contains(use.reader->name); };
    if (origins_.normalised.contains(func.name) && std::ranges::any_of(uses, is_by_pool))
      return true;
    if (ends_passes(func, uses)) return true;
    const double elements = graph_.elements(func.name);
    if (sched::is_table(func) && elements <= kLargestTable &&
        (prepared_.contains(func.name) || evaluations(uses, true) >= 2 * elements)) {
      return true;
    }
    if (released_.contains(func.name)) return false;
    if (origins_.after_reduction.contains(func.name)) {
      // A kernel that holds a statistic's row computes the statistic once for all its elements.
      return is_needed_apart(func, uses) || count_readers(uses) > kMostReaders ||
             (!origins_.statistics.contains(func.name) &&
              costs_more_again(func, evaluations(uses, false)));
    }
    // Whether to store a matmul operand depends on the tile sizes, so the matmul planner decides.
    if (ends_preparing(func, uses) && origins_.from_weights.contains(func.name)) {
      // Quantised weights stay narrow, even for a single row, or if a lookup reads them too.
      if (origins_.from_codes.contains(func.name) && std::ranges::any_of(uses, is_matrix))
        return false;
      // A scale for each input channel is only a small part of an operand, and is not repacked.
      const auto is_operand = [](const Use& use) {
        return is_factor(use) && varies_with_result(use);
      };
      // Attention's bias is part of an operand, but the softmax's reductions read it too.
      const auto is_other_use = [&](const Use& use) {
        return !is_operand(use) && !prepared_.contains(use.reader->name);
      };
      return std::ranges::any_of(uses, is_other_use) &&
             origins_.after_arithmetic.contains(func.name) &&
             func.values.front()->type != Type::boolean &&
             (elements <= kSmallTensor || 4 * elements <= evaluations(uses, true));
    }
    // The gradient of weights reads each operand along its columns, and once for each of its tiles.
    const auto is_costly = [&](const Use& use) {
      return is_window(use) ||
             (is_factor(use) && sums_over_batch(*use.reader) &&
              origins_.after_arithmetic.contains(func.name) && varies_with_result(use));
    };
    if (std::ranges::any_of(uses, is_factor))
      return std::ranges::any_of(uses, is_costly) && elements > kSmallTensor;
    // A broadcast value is computed once for several of a thread's elements, or for a whole tile,
    // so only an eighth of its broadcast reads count as evaluations.
    return elements > kHoistedElements &&
           costs_more_again(func, std::max(evaluations(uses, false), evaluations(uses, true) / 8));
  }

  [[nodiscard]] bool costs_more_again(const ir::Definition& func, double evaluations) const {
    const double elements = graph_.elements(func.name);
    const double store = kInstructionsPerStore / (storing_ == Storing::more ? 5 : 1);
    return (evaluations - elements) * arithmetic_in(func.values) >
           elements * store + kInstructionsPerLaunch;
  }

  /// How often a Func would be evaluated if it were inlined. Only the busiest reader counts, since
  /// readers in one kernel share common subexpressions.
  [[nodiscard]] double evaluations(const std::vector<Use>& uses, bool with_broadcasts) const {
    std::map<const ir::Definition*, double> counts;
    double most = 0;
    for (const Use& use : uses) {
      double points = 1;
      auto lengths = sched::segment_lengths(scheduled_.program, *use.reader, use.reader->values);
      for (const ir::Symbol& axis : sched::all_axes(*use.reader)) {
        if (!with_broadcasts && !uses_axis(use, axis)) continue;
        lengths.try_emplace(axis.name(), typical(scheduled_.program, axis.extent()));
        points *= number(lengths.at(axis.name()));
      }
      most = std::max(most, counts[use.reader] += points);
    }
    return most;
  }

  /// Inlines again each stored Func whose kernel would be little more than a copy. By rule, such a
  /// Func does a little arithmetic on one other stored tensor.
  void release_cheap_funcs() {
    constexpr double kLittleArithmetic = 4;
    for (const auto& [name, home] : storage_.homes) {
      if (scheduled_.funcs.at(name).placement != sched::Placement::inlined ||
          in_scans_.contains(name))
        continue;
      const ir::Definition& func = *graph_.func(name);
      const std::vector<Use>& uses = storage_.uses.at(name);
      const bool only_maps = reductions_in_.at(home) == 0;
      // A matmul's operand is kept, since every tap and every column of tiles would recompute it.
      if (storing_ == Storing::less && (only_maps || origins_.normalised.contains(name)) &&
          !prepared_.contains(name) && std::ranges::none_of(uses, is_factor)) {
        release_with_operands(name, only_maps);
      } else if (origins_.after_reduction.contains(name) &&
                 arithmetic_in(func.values) <= kLittleArithmetic &&
                 std::ranges::none_of(uses, is_window) && restates_stored_func(func)) {
        released_.insert(name);
      }
    }
  }

  /// Keeps `func` inlined, and its inlined operands too, since one would be stored in its place.
  /// Unless `all` is set, the operand of a norm may still be stored.
  void release_with_operands(const std::string& func, bool all) {
    if (!released_.insert(func).second) return;
    for (const std::string& operand : graph_.operands(func)) {
      if (graph_.func(operand) != nullptr && !storage_.homes.contains(operand) &&
          (all || origins_.normalised.contains(operand))) {
        release_with_operands(operand, all);
      }
    }
  }

  void find_pools() {
    for (const std::string& statistic : origins_.statistics) {
      for (const Use& use : storage_.uses.at(statistic)) {
        if (is_pooled(use)) pools_.insert(use.reader->name);
      }
    }
  }

  [[nodiscard]] bool restates_stored_func(const ir::Definition& func) const {
    const ir::Definition* source = &func;
    do {
      const Names& operands = graph_.operands(source->name);
      source = operands.size() == 1 ? graph_.func(operands.front()) : nullptr;
      if (source == nullptr) return false;
    } while (is_view(*source) && !storage_.homes.contains(source->name));
    return storage_.homes.contains(source->name) && !source->reduction &&
           !released_.contains(source->name) &&
           source->values.front()->type == func.values.front()->type;
  }

  const sched::Scheduled& scheduled_;
  const Graph& graph_;
  Storing storing_;
  Set prepared_;
  Set kept_inline_;
  Set released_;  ///< The Funcs that stay inlined although the first walk stored them.
  Origins origins_;
  Set pools_;  ///< The reductions that reread a statistic, if their operands are to be stored.
  /// For each Func of a ScanHome: its home, or nothing if it stays inlined.
  std::map<std::string, std::optional<std::string>> in_scans_;
  /// Maps each Func of a chain or a scan to the last Func of that group, which is its home.
  std::map<std::string, std::string> claimed_;
  Storage storage_;
  Set waiting_;  ///< The homes that read a Func of another home which the walk has passed.
  std::map<std::string, int> reductions_in_;  ///< By home.
};

}  // namespace

bool Storage::is_exported(const std::string& func) const {
  return std::ranges::any_of(uses.at(func),
                             [&](const Use& use) { return use.home != homes.at(func); });
}

Storage choose_storage(const sched::Scheduled& scheduled, const Graph& graph,
                       const sched::Steps& given, const std::vector<Chain>& chains, Storing storing,
                       const std::vector<ScanHome>& scans) {
  return Chooser(scheduled, graph, given, chains, storing, scans).run();
}

}  // namespace tw::autoscheduler
