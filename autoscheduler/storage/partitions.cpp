#include "autoscheduler/storage/partitions.h"

#include <algorithm>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/analysis/work.h"
#include "autoscheduler/storage/uses.h"
#include "dsl/ir/scans.h"
#include "schedules/analysis/prepared.h"
#include "schedules/rewrites/partition/cases.h"

namespace tw::autoscheduler {
namespace {

/// Whether two reads share one of the Func's axes (a batch axis), and each has an axis of its own.
bool is_batched_matmul(const ir::Definition& func) {
  const std::vector<const ir::Read*> reads = reads_in(func.values);
  std::set<const ir::Read*> with_own_axes;
  bool has_batch = false;
  for (const ir::Symbol& axis : func.axes) {
    std::vector<const ir::Read*> users;
    std::ranges::copy_if(reads, std::back_inserter(users), [&](const ir::Read* read) {
      return axis.extent() != 1 && std::ranges::count(read->indices, ir::Index(axis)) != 0;
    });
    has_batch = has_batch || users.size() > 1;
    if (users.size() == 1) with_own_axes.insert(users.front());
  }
  return has_batch && with_own_axes.size() > 1;
}

class Partitions {
 public:
  explicit Partitions(const sched::Scheduled& scheduled)
      : scheduled_(scheduled), program_(scheduled.program), graph_(program_) {
    for (const ir::Scan& scan : ir::scans_of(program_))
      in_scans_.insert(scan.funcs.begin(), scan.funcs.end());
  }

  sched::Steps run() && {
    const std::set<std::string> prepared = sched::prepared_funcs(scheduled_);
    for (const ir::Definition& func : program_.definitions) {
      if (prepared.contains(func.name) || in_scans_.contains(func.name)) continue;
      note_if_produced(func);
      if (func.reduction || func.values.size() > 1 || wholes_.contains(func.name)) continue;
      if (concatenates(func)) {
        consider_parts(func);
      } else if (const std::optional<sched::Partition> verb = for_phases(func)) {
        add(func, end_of_epilogue(func), *verb);
      }
    }
    return std::move(steps_);
  }

 private:
  static constexpr std::int64_t kSectorBytes = 32;
  /// A kernel loads from every part that it selects among, so more would exhaust its registers.
  static constexpr std::size_t kMostSelected = 12;
  /// The most phases that one kernel computes, each with its own accumulator.
  static constexpr std::int64_t kMostPhasesTogether = 3;

  /// Partitions `last`, which is `func` or the end of its epilogue. `verb` names axes of `func`.
  void add(const ir::Definition& func, const ir::Definition& last, sched::Partition verb) {
    const ir::Output* output = ir::find_output(program_, last.name);
    if ((output != nullptr && output->update) || !wholes_.insert(last.name).second) return;
    const auto rename = [&](std::string& axis) {
      const auto own = std::ranges::find(func.axes, axis, &ir::Symbol::name);
      if (own != func.axes.end()) axis = last.axes[own - func.axes.begin()].name();
    };
    std::ranges::for_each(verb.axes, rename);
    rename(verb.together);
    steps_.push_back({last.name, verb});
  }

  /// Records `func` if it is a reduction, or a map of one that has as many elements. The kernel
  /// that computes the reduction can write such a Func at no extra cost. A batched matmul goes to
  /// `batched_` instead, since attention's kernel can already store its result through a view.
  void note_if_produced(const ir::Definition& func) {
    if (func.reduction) {
      (sums_product(func) && is_batched_matmul(func) ? batched_ : produced_).insert(func.name);
      return;
    }
    for (const std::string& operand : graph_.operands(func.name)) {
      for (std::set<std::string>* kind : {&produced_, &batched_}) {
        if (kind->contains(operand) && graph_.elements(operand) == graph_.elements(func.name))
          kind->insert(func.name);
      }
    }
  }

  /// The Funcs of `produced_` that `func` reads along all its axes. That leaves out a broadcast
  /// read, such as that of a norm's mean.
  [[nodiscard]] std::set<std::string> sources_of(const ir::Definition& func) const {
    std::set<std::string> sources;
    for (const ir::Read* read : reads_in(func.values)) {
      const auto is_used = [&](const ir::Symbol& axis) {
        const auto has_it = [&](const ir::Index& index) { return ir::uses(index, axis.name()); };
        return axis.extent() == 1 || std::ranges::any_of(read->indices, has_it);
      };
      if (produced_.contains(read->tensor) && std::ranges::all_of(func.axes, is_used))
        sources.insert(read->tensor);
    }
    return sources;
  }

  /// Whether `cases` interleave `sources`. Each source must have no other reader, and belong to one
  /// case, which reads it element by element, and not twice as an upsampling does.
  [[nodiscard]] bool interleaves(const ir::Expr& value, const ir::Symbol& axis,
                                 const std::vector<sched::Case>& cases,
                                 const std::set<std::string>& sources) const {
    std::set<std::string> seen;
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
        if (!sources.contains(read->tensor)) continue;
        if (!seen.insert(read->tensor).second || graph_.readers(read->tensor).size() > 1 ||
            !std::ranges::all_of(own, follows)) {
          return false;
        }
      }
    }
    return true;
  }

  /// The verb that partitions the axes along which `func` interleaves reductions. Returns nothing
  /// if `func` divides some axis for another reason, as an upsampling does.
  [[nodiscard]] std::optional<sched::Partition> for_phases(const ir::Definition& func) const {
    const std::set<std::string> sources = sources_of(func);
    if (sources.empty()) return {};
    const ir::Expr& value = func.values.front();
    sched::Partition verb;
    for (int d = 0; d < std::ssize(func.axes); ++d) {
      const ir::Symbol& axis = func.axes[d];
      const auto divides_it = [&](const ir::Read* read) {
        const auto is_uneven = [&](auto& index) { return !ir::stride_along(index, axis); };
        return sources.contains(read->tensor) && std::ranges::any_of(read->indices, is_uneven);
      };
      if (std::ranges::none_of(reads_in(func.values), divides_it)) continue;
      const std::vector<sched::Case> cases = sched::cases_along(program_, value, axis);
      if (cases.empty() || cases.front().stride == 1 || !interleaves(value, axis, cases, sources))
        return {};
      // Phases along the contiguous axis share sectors, so one kernel should write them all.
      if (func.storage_order.back() == d && cases.size() > 1 &&
          cases.front().stride <= kMostPhasesTogether) {
        verb.together = axis.name();
      } else {
        verb.axes.push_back(axis.name());
      }
    }
    return verb.axes.empty() && verb.together.empty() ? std::nullopt : std::optional(verb);
  }

  /// Whether `func` only moves several tensors, and has as many elements as they have together.
  [[nodiscard]] bool concatenates(const ir::Definition& func) const {
    const Names& parts = graph_.operands(func.name);
    double elements = 0;
    for (const std::string& part : parts) elements += graph_.elements(part);
    return parts.size() > 1 && is_view(func) && elements == graph_.elements(func.name) &&
           axis_of_parts(func) != nullptr;
  }

  /// The axis along which `func` concatenates. Returns null if there is none, or if it is
  /// contiguous and at least half of the parts are narrower than a sector.
  [[nodiscard]] const ir::Symbol* axis_of_parts(const ir::Definition& func) const {
    const ir::Expr& value = func.values.front();
    for (const ir::Symbol& axis : func.axes) {
      const std::vector<sched::Case> cases = sched::cases_along(program_, value, axis);
      const auto is_thin = [&](const sched::Case& each) {
        return axis == func.axes[func.storage_order.back()] &&
               typical(program_, each.count) * ir::bytes_of(value->type) < kSectorBytes;
      };
      if (cases.size() > 1 && cases.front().stride == 1 &&
          2 * std::ranges::count_if(cases, is_thin) < std::ssize(cases)) {
        return &axis;
      }
    }
    return nullptr;
  }

  /// Partitions a concatenation if it has too many parts for one kernel, or if that pays.
  void consider_parts(const ir::Definition& func) {
    const Names& parts = graph_.operands(func.name);
    const sched::Partition verb{{axis_of_parts(func)->name()}};
    std::size_t selected = 0;
    for (const std::string& part : parts) selected += inlined_.contains(part) ? inlined_[part] : 1;
    if (selected > kMostSelected) {
      // Each concatenation among the parts is then one shard, which one kernel copies.
      for (const std::string& part : parts) {
        if (inlined_.erase(part) != 0) steps_.push_back({part, sched::ComputeRoot{}});
      }
      return add(func, func, verb);
    }
    if (!pays_in_place(func)) {
      inlined_[func.name] = selected;
      return;
    }
    // A part that has other readers is stored as it is, and an epilogue would make a copy of it.
    const auto is_shared = [&](const std::string& part) {
      return wholes_.contains(part) || graph_.readers(part).size() > 1;
    };
    const ir::Definition& last = end_of_epilogue(func);
    const bool extends =
        ir::find_output(program_, last.name) != nullptr || std::ranges::none_of(parts, is_shared);
    add(func, extends ? last : func, verb);
  }

  /// Whether the traffic that a concatenation saves in place outweighs the launches that it adds.
  [[nodiscard]] bool pays_in_place(const ir::Definition& func) const {
    constexpr double kLaunchBytes = 6e6;  // What the memory moves in the time of one launch.
    double in_place = 0;
    double copied = 0;
    double copies = 0;
    for (const std::string& part : graph_.operands(func.name)) {
      const bool can_move = graph_.readers(part).size() == 1 ||
                            ir::shape_of(program_, part).size() == func.axes.size();
      // dQ, dK and dV go into the gradient of one projection, which merges their heads.
      const bool has_heads =
          batched_.contains(part) && ir::shape_of(program_, part).size() > func.axes.size();
      const bool is_free =
          can_move && (produced_.contains(part) || wholes_.contains(part) || has_heads);
      (is_free ? in_place : copied) += graph_.elements(part);
      copies += is_free ? 0 : 1;
    }
    const double saved = 2 * in_place * ir::bytes_of(func.values.front()->type);
    // Unless the whole is stored anyway, its readers could take the parts from where they are.
    return is_needed_whole(func.name) ? saved > std::max(copies - 1, 0.0) * kLaunchBytes
                                      : 8 * copied < in_place;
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

  /// The last pointwise Func of the same shape that the shards of `func` can compute too.
  [[nodiscard]] const ir::Definition& end_of_epilogue(const ir::Definition& func) const {
    const std::vector<ir::Index> shape = ir::shape_of(program_, func.name);
    const auto is_inlined = [&](const std::string& name) {
      return scheduled_.funcs.at(name).placement == sched::Placement::inlined;
    };
    if (!is_inlined(func.name)) return *graph_.func(func.name);
    const Names funcs = graph_.with_epilogue({func.name}, [&](const std::string& name) {
      const ir::Definition& next = *graph_.func(name);
      const std::vector<ir::Index> own(next.axes.begin(), next.axes.end());
      const auto is_moved = [&](const ir::Read* read) {
        return ir::shape_of(program_, read->tensor) == shape && read->indices != own;
      };
      return ir::shape_of(program_, name) == shape && next.values.size() == 1 &&
             !in_scans_.contains(name) &&
             (is_inlined(name) || ir::find_output(program_, name) != nullptr) &&
             std::ranges::none_of(reads_in(next.values), is_moved);
    });
    return *graph_.func(funcs.back());
  }

  const sched::Scheduled& scheduled_;
  const ir::Program& program_;
  Graph graph_;
  std::set<std::string> produced_;  ///< See note_if_produced.
  std::set<std::string> batched_;
  std::set<std::string> wholes_;
  std::set<std::string> in_scans_;
  /// For each concatenation that stays inlined, how many tensors a read of it selects among.
  std::map<std::string, std::size_t> inlined_;
  sched::Steps steps_;
};

}  // namespace

sched::Steps partitions_for(const sched::Scheduled& scheduled) {
  return scheduled.target.is_gpu() ? Partitions(scheduled).run() : sched::Steps{};
}

}  // namespace tw::autoscheduler
