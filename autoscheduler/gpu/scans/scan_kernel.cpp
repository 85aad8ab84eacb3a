#include "autoscheduler/gpu/scans/scan_kernel.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/analysis/work.h"
#include "autoscheduler/storage/uses.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler::gpu {
namespace {

using Names = std::vector<std::string>;
using Role = ScanMember::Role;
using Set = std::set<std::string>;

/// A Func with more iteration points than this for each lane gets a kernel of its own.
constexpr std::int64_t kMostFusedPoints = 4096;
constexpr std::int64_t kSaturated = std::int64_t{1} << 31;

/// A Func that is not inlined, and so may become a member of the kernel.
struct Node {
  const ir::Definition* func = nullptr;
  std::vector<ir::Expr> values;
  Names reads;
  Set readers;
  /// The Func's axis for each of the scan's lanes, or "" if it does not follow that lane.
  Names lanes;
  std::optional<Role> role;
};

class Gatherer {
 public:
  Gatherer(const sched::Scheduled& scheduled, const ir::Scan& scan, const Pins& pins)
      : scheduled_(scheduled),
        program_(scheduled.program),
        scan_(scan),
        fixed_(pins.fixed),
        stored_(pins.stored) {}

  std::optional<ScanKernel> run(bool fuses) {
    build({});
    if (!fuses || !take_followers()) {
      Set copies;
      for (const ir::Definition& func : program_.definitions) {
        const Names reads = ir::tensors_read(func);
        if (!scan_.has(func.name) && reads.size() == 1 && is_step(reads[0])) {
          const ir::Definition* copy = stored_copy(scheduled_, func);
          copies.insert(copy != nullptr ? copy->name : func.name);
        }
      }
      if (std::ranges::any_of(copies, [&](auto& name) { return fixed_.contains(name); })) return {};
      build(copies);
      for (const std::string& name : copies) {
        follow(nodes_.at(name));
        nodes_.at(name).role = Role::follower;
      }
    }
    // Merged scans get no epilogue. An epilogue places the state by compute_at, which computes only
    // the region that the state's readers need, and that may not cover what another scan needs.
    const auto is_whole = [&](const ir::Scan& one) { return one.states == scan_.states; };
    if (fuses && std::ranges::any_of(ir::scans_of(program_), is_whole)) take_epilogue();
    if (fuses) take_prologue();
    return finish();
  }

 private:
  [[nodiscard]] bool is_step(const std::string& name) const {
    return scan_.has(name) && !ir::is_state(*ir::find_definition(program_, name));
  }

  /// Whether `node` must be stored at root, whoever reads it.
  [[nodiscard]] bool is_output(const Node& node) const {
    return ir::find_output(program_, node.func->name) != nullptr ||
           stored_.contains(node.func->name);
  }

  /// Whether the reduction `reader` reads each element of the computed Func `name` for many
  /// results.
  [[nodiscard]] bool rereads(const ir::Definition& reader, const std::string& name) const {
    const auto is_reread = [&](const ir::Read* read) {
      return axes_used_by(*read, reader).size() < sched::all_axes(reader).size();
    };
    return reader.reduction && !is_view(*ir::find_definition(program_, name)) &&
           std::ranges::any_of(reads_of(reader.values, name), is_reread);
  }

  /// Builds a node for each Func that is `computed` or not inlined. A state's next value gets a
  /// node too, so that the state and the followers share one computation of it. So does a Func of
  /// the step that a reduction would otherwise compute again for each of its results.
  void build(Set computed) {
    nodes_.clear();
    order_.clear();
    for (const ir::Definition& func : program_.definitions) {
      if (scheduled_.funcs.at(func.name).placement != sched::Placement::inlined) {
        computed.insert(func.name);
      }
      if (!scan_.has(func.name)) continue;
      for (const std::string& read : ir::tensors_read(func)) {
        if (scan_.has(read) && (ir::is_state(func) || rereads(func, read))) computed.insert(read);
      }
    }
    const std::vector<ir::Lane> lanes = ir::lanes_of(program_, scan_);
    for (const ir::Definition& func : program_.definitions) {
      if (!computed.contains(func.name)) continue;
      Node node{.func = &func, .lanes = Names(lanes.size())};
      for (const ir::Expr& value : func.values) {
        node.values.push_back(ir::inline_reads(
            program_, value, [&](auto& name) { return !computed.contains(name); }));
      }
      node.reads = ir::tensors_read({.values = node.values});
      std::erase_if(node.reads, [&](const std::string& name) { return !nodes_.contains(name); });
      for (const std::string& read : node.reads) nodes_.at(read).readers.insert(func.name);
      if (scan_.has(func.name)) {
        node.role = ir::is_state(func) ? Role::state : Role::step;
        for (std::size_t n = 0; n < lanes.size(); ++n) {
          node.lanes[n] = func.axes[lanes[n].at(func.name)].name();
        }
      }
      order_.push_back(&nodes_.emplace(func.name, std::move(node)).first->second);
    }
  }

  /// The indices at which `reader` reads the axis `axis` of `producer`.
  static std::vector<ir::Index> indices_along(const Node& reader, const Node& producer,
                                              const std::string& axis) {
    const std::vector<ir::Symbol>& axes = producer.func->axes;
    const auto d = std::ranges::find(axes, axis, &ir::Symbol::name) - axes.begin();
    std::vector<ir::Index> indices;
    for (const ir::Read* read : reads_of(reader.values, producer.func->name)) {
      if (d < std::ssize(axes)) indices.push_back(read->indices[d]);
    }
    return indices;
  }

  [[nodiscard]] std::vector<const Node*> members_read_by(const Node& node) const {
    std::vector<const Node*> members;
    for (const std::string& read : node.reads) {
      if (nodes_.at(read).role) members.push_back(&nodes_.at(read));
    }
    return members;
  }

  /// Fills in node.lanes: for each lane, the axis of `node` that indexes that lane in every member
  /// read.
  void follow(Node& node) const {
    for (std::size_t n = 0; n < node.lanes.size(); ++n) {
      const auto follows = [&](const ir::Symbol& axis) {
        return axis.extent() == lane_axis(n).extent() &&
               std::ranges::count(node.lanes, axis.name()) == 0 &&
               std::ranges::all_of(members_read_by(node), [&](const Node* member) {
                 const auto at = indices_along(node, *member, member->lanes[n]);
                 return !at.empty() && std::ranges::count(at, ir::Index(axis)) == std::ssize(at);
               });
      };
      node.lanes[n].clear();
      const auto axis = std::ranges::find_if(node.func->axes, [&](const ir::Symbol& own) {
        return own.name() != scan_.time.name() && follows(own);
      });
      if (axis != node.func->axes.end()) node.lanes[n] = axis->name();
    }
  }

  [[nodiscard]] const ir::Symbol& lane_axis(std::size_t n) const {
    const Node& state = nodes_.at(scan_.states.front());
    return *std::ranges::find(state.func->axes, state.lanes[n], &ir::Symbol::name);
  }

  /// Whether `node` is a matmul over all time steps, such as a recurrent layer's input projection,
  /// beside a step that has a reduction. Such a scan is bound by the latency of its steps, which
  /// the matmul would add to. In a kernel of its own, the matmul computes all steps at once.
  [[nodiscard]] bool delays_steps(const Node& node) const {
    const auto reduces = [&](const std::string& name) {
      return is_step(name) && ir::find_definition(program_, name)->reduction;
    };
    return sums_product(*node.func) && ir::dimension_of(*node.func, scan_.time) &&
           points_of(sched::all_axes(*node.func), scan_.time, node.lanes) >= kSmallestMatrix &&
           std::ranges::any_of(scan_.funcs, reduces);
  }

  /// Whether `func` is an ordinary Func with a buffer of its own, which no step has placed.
  [[nodiscard]] bool is_movable(const ir::Definition& func) const {
    const sched::FuncSchedule& schedule = scheduled_.funcs.at(func.name);
    const ir::Output* output = ir::find_output(program_, func.name);
    return !fixed_.contains(func.name) && !ir::is_state(func) && func.carries.empty() &&
           ir::cumulative_of(func) == nullptr && (output == nullptr || !output->update) &&
           schedule.writes_into.empty() && !schedule.is_partitioned && !schedule.stays_at_root &&
           !scheduled_.shards.contains(func.name);
  }

  /// Whether `node` may join the kernel: it is free to be placed, it is small, and so is the part
  /// of the state that one of its lanes needs.
  [[nodiscard]] bool may_join(const Node& node) const {
    const Node& state = nodes_.at(scan_.states.front());
    Names lanes = state.lanes;
    for (std::size_t n = 0; n < lanes.size(); ++n) {
      if (node.lanes[n].empty()) lanes[n].clear();
    }
    return is_movable(*node.func) && !delays_steps(node) &&
           points_of(sched::all_axes(*node.func), scan_.time, node.lanes) <= kMostFusedPoints &&
           (lanes == state.lanes ||
            points_of(state.func->axes, scan_.time, lanes) <= kMostFusedPoints);
  }

  [[nodiscard]] bool keeps_pace(const Node& node) const {
    const std::optional<std::size_t> d = ir::dimension_of(*node.func, scan_.time);
    if (!d || node.func->axes[*d].extent() != scan_.time.extent()) return false;
    const ir::Index forward = node.func->axes[*d];
    const auto is_always = [&](const ir::Index& time) {
      return std::ranges::all_of(members_read_by(node), [&](const Node* member) {
        const auto at = indices_along(node, *member, scan_.time.name());
        return member->role == Role::step && std::ranges::count(at, time) == std::ssize(at);
      });
    };
    return is_always(forward) || (is_output(node) && is_always(scan_.time.extent() - 1 - forward));
  }

  /// Fuses the readers of the scan's per-step values into the time loop. Returns false if a direct
  /// reader cannot be fused.
  bool take_followers() {
    Set stored;  // The fused Funcs that must also be stored, since some reader is not fused.
    for (std::size_t known = 1; known != stored.size();) {
      known = stored.size();
      if (!take_followers_up_to(stored)) return false;
      for (const Node* node : order_) {
        if (scan_.has(node->func->name) || node->role != Role::step) continue;
        if (std::ranges::any_of(node->readers, [&](auto& name) { return !nodes_.at(name).role; })) {
          stored.insert(node->func->name);
        }
      }
    }
    return true;
  }

  bool take_followers_up_to(const Set& stored) {
    // The Funcs whose values can be read only after the time loop.
    Set late(scan_.states.begin(), scan_.states.end());
    for (Node* node : order_) {
      if (scan_.has(node->func->name)) continue;
      node->role.reset();
      const bool waits =
          std::ranges::any_of(node->reads, [&](auto& r) { return late.contains(r); });
      if (!waits && members_read_by(*node).empty()) continue;
      follow(*node);
      if (!waits && keeps_pace(*node) && may_join(*node)) {
        const bool at_root = is_output(*node) || stored.contains(node->func->name);
        node->role = at_root ? Role::follower : Role::step;
      } else if (std::ranges::any_of(node->reads, [&](auto& read) { return is_step(read); })) {
        return false;
      }
      if (node->role != Role::step) late.insert(node->func->name);
    }
    return true;
  }

  /// Fuses an epilogue: the longest sequence of readers of the final states in which only the last
  /// Func needs to be stored.
  void take_epilogue() {
    std::vector<Node*> run;
    for (Node* node : order_) {
      if (node->role == Role::follower) return;
      if (node->role == Role::state) run.push_back(node);
    }
    const std::size_t states = run.size();
    std::size_t taken = states;
    for (Node* node : order_) {
      if (node->role || members_read_by(*node).empty()) continue;
      follow(*node);
      if (ir::dimension_of(*node->func, scan_.time) || !may_join(*node)) break;
      node->role = Role::around;
      const auto is_private = [&](const Node* earlier) {
        return !is_output(*earlier) && std::ranges::all_of(earlier->readers, [&](auto& name) {
          return nodes_.at(name).role.has_value();
        });
      };
      const bool closes = std::ranges::all_of(run, is_private);
      run.push_back(node);
      if (closes) taken = run.size();
    }
    for (std::size_t n = taken; n < run.size(); ++n) run[n]->role.reset();
    if (taken > states) run[taken - 1]->role = Role::result;
  }

  /// Fuses a prologue: the small reductions that only the kernel reads. Their lane axes are taken
  /// to be those with the same names as the state's.
  void take_prologue() {
    const Names lanes = nodes_.at(scan_.states.front()).lanes;
    for (Node* node : std::views::reverse(order_)) {
      const auto is_member = [&](const std::string& name) {
        return nodes_.at(name).role.has_value();
      };
      if (node->role || is_output(*node) || node->readers.empty() || !node->func->reduction ||
          !std::ranges::all_of(node->readers, is_member)) {
        continue;
      }
      node->lanes = lanes;
      if (!may_join(*node)) continue;
      const auto is_in_loop = [&](const std::string& name) {
        const Node& reader = nodes_.at(name);
        return reader.func->carries.empty() && reader.role != Role::around &&
               reader.role != Role::result;
      };
      if (!ir::dimension_of(*node->func, scan_.time)) {
        node->role = Role::around;
      } else if (std::ranges::all_of(node->readers, is_in_loop)) {
        node->role = Role::step;
      }
    }
  }

  /// Builds the result. The lanes that all members follow are the ones divided among blocks.
  [[nodiscard]] ScanKernel finish() const {
    ScanKernel kernel{.time = scan_.time};
    std::vector<std::size_t> shared;
    for (std::size_t n = 0; n < nodes_.at(scan_.states.front()).lanes.size(); ++n) {
      const auto lacks = [&](const Node* node) { return node->role && node->lanes[n].empty(); };
      if (std::ranges::any_of(order_, lacks)) continue;
      shared.push_back(n);
      kernel.lanes.push_back(lane_axis(n));
    }
    for (const Node* node : order_) {
      if (node->role && !node->func->carries.empty()) kernel.carriers.insert(node->func->name);
      if (!node->role || !node->func->carries.empty()) continue;
      kernel.members.push_back({node->func, *node->role, {}, node->values});
      for (const std::size_t n : shared) kernel.members.back().lanes.push_back(node->lanes[n]);
    }
    return kernel;
  }

  const sched::Scheduled& scheduled_;
  const ir::Program& program_;
  const ir::Scan& scan_;
  const Set& fixed_;
  const Set& stored_;
  std::map<std::string, Node> nodes_;
  std::vector<Node*> order_;
};

}  // namespace

std::int64_t points_of(const std::vector<ir::Symbol>& axes, const ir::Symbol& time,
                       const Names& lanes) {
  std::int64_t points = 1;
  for (const ir::Symbol& axis : axes) {
    if (axis.name() == time.name() || std::ranges::count(lanes, axis.name()) != 0) continue;
    const std::int64_t most =
        std::clamp<std::int64_t>(ir::range_of(axis.extent()).max, 1, kSaturated);
    points = std::min(points * most, kSaturated);
  }
  return points;
}

const ScanMember* ScanKernel::member(const std::string& name) const {
  const auto found = std::ranges::find(members, name, [](auto& each) { return each.func->name; });
  return found != members.end() ? &*found : nullptr;
}

bool ScanKernel::holds(const std::string& tensor) const {
  return member(tensor) != nullptr || carriers.contains(tensor);
}

std::vector<ir::Symbol> axes_used_by(const ir::Read& read, const ir::Definition& func) {
  std::vector<ir::Symbol> used = sched::all_axes(func);
  std::erase_if(used, [&](const ir::Symbol& axis) {
    return axis.extent() != 1 && std::ranges::none_of(read.indices, [&](const ir::Index& index) {
             return ir::uses(index, axis.name());
           });
  });
  return used;
}

const ir::Definition* stored_copy(const sched::Scheduled& scheduled, const ir::Definition& kept) {
  const ir::Definition* only = nullptr;
  for (const ir::Definition& reader : scheduled.program.definitions) {
    if (std::ranges::count(ir::tensors_read(reader), kept.name) == 0) continue;
    if (only != nullptr) return nullptr;
    only = &reader;
  }
  if (only == nullptr || only->reduction || only->axes != kept.axes ||
      scheduled.funcs.at(kept.name).placement != sched::Placement::inlined) {
    return nullptr;
  }
  const ir::Output* output = ir::find_output(scheduled.program, only->name);
  const auto is_in_place = [&](const ir::Expr& value) {
    const auto* read = ir::as<ir::Read>(value);
    return read != nullptr && read->tensor == kept.name &&
           read->indices == std::vector<ir::Index>(kept.axes.begin(), kept.axes.end());
  };
  const bool is_equal = std::ranges::all_of(only->values, is_in_place);
  if (!is_equal || (output != nullptr && output->update)) return nullptr;
  if (scheduled.funcs.at(only->name).placement == sched::Placement::root) return only;
  return stored_copy(scheduled, *only);
}

std::optional<ScanKernel> scan_kernel(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                      const Pins& pins, bool fuses) {
  return Gatherer(scheduled, scan, pins).run(fuses);
}

}  // namespace tw::autoscheduler::gpu
