#include "autoscheduler/storage/partitions.h"

#include <algorithm>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/storage/storage.h"
#include "dsl/ir/scans.h"
#include "schedules/analysis/prepared.h"
#include "schedules/rewrites/partition/cases.h"

namespace tw::autoscheduler {
namespace {

class Partitions {
 public:
  explicit Partitions(const sched::Scheduled& scheduled)
      : scheduled_(scheduled), program_(scheduled.program), graph_(program_) {}

  sched::Steps run() {
    const std::set<std::string> prepared = sched::prepared_funcs(scheduled_);
    sched::Steps steps;
    for (const ir::Definition& func : program_.definitions) {
      if (prepared.contains(func.name)) continue;
      note_if_produced(func);
      if (func.reduction || func.values.size() > 1 || wholes_.contains(func.name)) continue;
      sched::Partition verb = for_phases(func);
      const bool has_phases = !verb.axes.empty() || !verb.together.empty();
      if (!has_phases) verb = for_parts(func);
      if (!has_phases && verb.axes.empty()) continue;
      const ir::Definition& last = end_of_epilogue(func, has_phases);
      const ir::Output* output = ir::find_output(program_, last.name);
      if ((output != nullptr && output->update) || !wholes_.insert(last.name).second) continue;
      const auto rename = [&](std::string& axis) {
        const auto own = std::ranges::find(func.axes, axis, &ir::Symbol::name);
        if (own != func.axes.end()) axis = last.axes[own - func.axes.begin()].name();
      };
      std::ranges::for_each(verb.axes, rename);
      rename(verb.together);
      steps.push_back({last.name, verb});
    }
    return steps;
  }

 private:
  static constexpr std::int64_t kSectorBytes = 32;
  /// The most phases that one kernel computes, each with its own accumulator.
  static constexpr std::int64_t kMostPhasesTogether = 3;

  /// Records `func` if it is a product, or a map of one that has as many elements. The kernel that
  /// computes the product can write such a Func at no extra cost. A batched matmul is left out,
  /// since attention's kernel has its own ways to write a view.
  void note_if_produced(const ir::Definition& func) {
    const auto is_source = [&](const std::string& operand) {
      return produced_.contains(operand) && graph_.elements(operand) == graph_.elements(func.name);
    };
    const auto is_batch = [&](const ir::Symbol& axis) {
      const auto has_it = [&](const ir::Read* read) {
        return std::ranges::count(read->indices, ir::Index(axis)) != 0;
      };
      const std::vector<const ir::Read*> reads = reads_in(func.values);
      return axis.extent() != 1 && std::ranges::count_if(reads, has_it) > 1;
    };
    if (func.reduction ? sums_product(func) && std::ranges::none_of(func.axes, is_batch)
                       : std::ranges::any_of(graph_.operands(func.name), is_source)) {
      produced_.insert(func.name);
    }
  }

  /// Whether `cases` interleave products that nothing else reads. Each product must belong to one
  /// case, which reads it element by element, and not twice as an upsampling does.
  [[nodiscard]] bool interleaves(const ir::Expr& value, const ir::Symbol& axis,
                                 const std::vector<sched::Case>& cases) const {
    std::set<std::string> products;
    for (const sched::Case& each : cases) {
      const std::vector own = {ir::Symbol::axis("$step", each.count),
                               ir::Symbol::axis("$phase", each.phases)};
      const ir::Expr part =
          sched::specialized(value, {{axis.name(), each.position(own[0], own[1])}}, own[1]);
      for (const ir::Read* read : reads_in({part})) {
        const auto follows = [&](const ir::Symbol& symbol) {
          return symbol.extent() == 1 || std::ranges::any_of(read->indices, [&](auto& index) {
                   return ir::stride_along(index, symbol).value_or(0).constant() > 0;
                 });
        };
        if (!produced_.contains(read->tensor)) continue;
        if (!products.insert(read->tensor).second || graph_.readers(read->tensor).size() > 1 ||
            !std::ranges::all_of(own, follows)) {
          return false;
        }
      }
    }
    return !products.empty();
  }

  /// Partitions the axes along which `func` interleaves products, or none if any axis has phases of
  /// another kind.
  [[nodiscard]] sched::Partition for_phases(const ir::Definition& func) const {
    const auto is_produced = [&](const std::string& name) { return produced_.contains(name); };
    if (std::ranges::none_of(graph_.operands(func.name), is_produced)) return {};
    const ir::Expr& value = func.values.front();
    sched::Partition verb;
    for (int d = 0; d < std::ssize(func.axes); ++d) {
      const ir::Symbol& axis = func.axes[d];
      const std::vector<sched::Case> cases = sched::cases_along(program_, value, axis);
      if (cases.empty() || cases.front().stride == 1) continue;
      if (!interleaves(value, axis, cases)) return {};
      // Phases along the contiguous axis share sectors, so one kernel should write them all.
      if (func.storage_order.back() == d && cases.size() > 1 &&
          cases.front().stride <= kMostPhasesTogether) {
        verb.together = axis.name();
      } else {
        verb.axes.push_back(axis.name());
      }
    }
    return verb;
  }

  /// Partitions a concatenation if the traffic that this saves outweighs the launches that it adds.
  [[nodiscard]] sched::Partition for_parts(const ir::Definition& func) const {
    constexpr double kLaunchBytes = 6e6;  // What the memory moves in the time of one launch.
    const ir::Expr& value = func.values.front();
    const int bytes = ir::bytes_of(value->type);
    const Names& parts = graph_.operands(func.name);
    if (!is_view(func) || parts.size() < 2) return {};
    double in_place = 0;
    double copied = 0;
    double copies = 0;
    for (const std::string& part : parts) {
      const bool is_written_anyway = produced_.contains(part) || wholes_.contains(part);
      (is_written_anyway ? in_place : copied) += graph_.elements(part) * bytes;
      copies += is_written_anyway ? 0 : 1;
    }
    // Unless the whole is stored anyway, its readers could take the parts from where they are.
    const bool pays = is_needed_whole(func.name) ? 2 * in_place > (copies - 1) * kLaunchBytes
                                                 : 8 * copied < in_place;
    for (std::size_t d = 0; d < func.axes.size() && pays && in_place > 0; ++d) {
      const std::vector<sched::Case> cases = sched::cases_along(program_, value, func.axes[d]);
      const auto is_thin = [&](const sched::Case& each) {
        return each.stride > 1 || (func.storage_order.back() == static_cast<int>(d) &&
                                   typical(program_, each.count) * bytes < kSectorBytes);
      };
      if (cases.size() > 1 && std::ranges::none_of(cases, is_thin)) return {{func.axes[d].name()}};
    }
    return {};
  }

  /// Whether `func` is returned or read by a product, directly or through a few pointwise Funcs.
  [[nodiscard]] bool is_needed_whole(const std::string& func, int depth = 3) const {
    return ir::find_output(program_, func) != nullptr ||
           std::ranges::any_of(graph_.readers(func), [&](const std::string& name) {
             const ir::Definition& reader = *graph_.func(name);
             return reader.reduction ? sums_product(reader)
                                     : depth > 0 && is_needed_whole(name, depth - 1);
           });
  }

  /// The last pointwise Func of the same shape that the shards of `func` can compute too. Parts
  /// that have other readers are stored as they are, so they take no epilogue but that of an
  /// output.
  [[nodiscard]] const ir::Definition& end_of_epilogue(const ir::Definition& func,
                                                      bool has_phases) const {
    const std::vector<ir::Index> shape = ir::shape_of(program_, func.name);
    const auto is_inlined = [&](const std::string& name) {
      return scheduled_.funcs.at(name).placement == sched::Placement::inlined;
    };
    if (!is_inlined(func.name)) return func;
    const Names funcs = graph_.with_epilogue({func.name}, [&](const std::string& name) {
      const ir::Definition& next = *graph_.func(name);
      const std::vector<ir::Index> own(next.axes.begin(), next.axes.end());
      const auto is_moved = [&](const ir::Read* read) {
        return ir::shape_of(program_, read->tensor) == shape && read->indices != own;
      };
      return ir::shape_of(program_, name) == shape && next.values.size() == 1 &&
             (is_inlined(name) || ir::find_output(program_, name) != nullptr) &&
             std::ranges::none_of(reads_in(next.values), is_moved);
    });
    const auto is_shared = [&](const std::string& part) {
      return wholes_.contains(part) || graph_.readers(part).size() > 1;
    };
    const bool extends = has_phases || ir::find_output(program_, funcs.back()) != nullptr ||
                         std::ranges::none_of(graph_.operands(func.name), is_shared);
    return extends ? *graph_.func(funcs.back()) : func;
  }

  const sched::Scheduled& scheduled_;
  const ir::Program& program_;
  Graph graph_;
  std::set<std::string> produced_;  ///< The sums of products, and the maps of them.
  std::set<std::string> wholes_;
};

}  // namespace

sched::Steps partitions_for(const sched::Scheduled& scheduled) {
  const bool has_scans = std::ranges::any_of(scheduled.program.definitions, ir::is_state);
  return scheduled.target.is_gpu() && !has_scans ? Partitions(scheduled).run() : sched::Steps{};
}

}  // namespace tw::autoscheduler
