#include "dsl/gradient/reverse.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "dsl/gradient/custom.h"
#include "dsl/gradient/scans.h"
#include "dsl/ir/scatters.h"

namespace tw::ir::adjoint {
namespace {

/// One Func, or all the Funcs of a scan with producers first.
using Group = std::vector<const Definition*>;

/// Orders the Funcs so that each comes after every tensor that it sends a gradient to.
class Ordering {
 public:
  Ordering(const Program& program, const CustomAdjoints& customs)
      : program_(program), customs_(customs), scans_(scans_of(program)) {
    for (const Scan& scan : scans_) {
      for (const std::string& name : scan.funcs) scan_of_[name] = &scan;
    }
    for (const Definition& func : program.definitions) place(func);
  }

  std::vector<Group> groups;
  /// For each input, the first group that reads it.
  std::unordered_map<std::string, std::size_t> first_readers;

 private:
  [[nodiscard]] std::vector<std::string> sources_of(const Definition& func) const {
    std::vector<std::string> sources = tensors_read(func);
    if (const CustomGradient* rule = customs_.rule_of(func.name)) {
      for (const CustomGradient::Link& argument : rule->arguments)
        sources.push_back(argument.tensor);
    }
    return sources;
  }

  /// Returns whether `func` is new. One that is begun but not done lies on a cycle.
  static bool begin(std::unordered_map<const Definition*, bool>& is_done, const Definition& func) {
    const auto [entry, is_new] = is_done.emplace(&func, false);
    if (is_new || entry->second) return is_new;
    throw AlgorithmError(
        fmt::format("an argument of a custom gradient depends on one of its results, through {}. "
                    "In the step of a scan, the results must read the arguments.",
                    func.name),
        func.where);
  }

  void place(const Definition& func) {
    if (!begin(is_placed_, func)) return;
    const Scan* scan = scan_of_.contains(func.name) ? scan_of_.at(func.name) : nullptr;
    Group group;
    for (const std::string& name : scan != nullptr ? scan->funcs : std::vector{func.name})
      add_member(*find_definition(program_, name), scan, group);
    for (const Definition* member : group) is_placed_[member] = false;
    std::vector<std::string> inputs;
    for (const Definition* member : group) {
      for (std::string& name : sources_of(*member)) {
        const Definition* source = find_definition(program_, name);
        if (source == nullptr) {
          inputs.push_back(std::move(name));
        } else if (scan == nullptr || !scan->has(name)) {
          place(*source);
        }
      }
    }
    for (const std::string& input : inputs) first_readers.emplace(input, groups.size());
    for (const Definition* member : group) is_placed_[member] = true;
    groups.push_back(std::move(group));
  }

  void add_member(const Definition& func, const Scan* scan, Group& group) {
    if (!begin(is_in_group_, func)) return;
    for (const std::string& name :
         scan != nullptr ? sources_of(func) : std::vector<std::string>{}) {
      if (scan->has(name)) add_member(*find_definition(program_, name), scan, group);
    }
    is_in_group_[&func] = true;
    group.push_back(&func);
  }

  const Program& program_;
  const CustomAdjoints& customs_;
  std::vector<Scan> scans_;
  std::unordered_map<std::string, const Scan*> scan_of_;
  std::unordered_map<const Definition*, bool> is_placed_;
  std::unordered_map<const Definition*, bool> is_in_group_;
};

class ReverseMode {
 public:
  ReverseMode(const Program& primal, const std::set<std::string>& constants)
      : primal_(primal), constants_(constants), adjoints_(primal), order_(primal, customs_) {}

  Joint run(const std::vector<InputTensor>& wrt, const std::vector<Seed>& seeds) {
    for (const InputTensor& input : wrt) adjoints_.activity.raise(input.name, 0, Flow::varied);
    for (const Group& group : order_.groups) find_activity(group);
    for (const Seed& seed : seeds) add_seed(seed);

    // An input's gradient comes right after its first reader's, while that is still in memory.
    std::multimap<std::size_t, const InputTensor*> waiting;
    for (const InputTensor& input : wrt) waiting.emplace(order_.first_readers[input.name], &input);
    std::map<std::string, std::string> gradients;
    std::set<std::string> reached;
    for (std::size_t n = order_.groups.size(); n-- > 0;) {
      through(order_.groups[n]);
      for (auto [next, end] = waiting.equal_range(n); next != end; ++next) {
        const InputTensor& input = *next->second;
        if (adjoints_.is_reached(input.name)) reached.insert(input.name);
        gradients[input.name] = adjoints_.define_total_of(input);
      }
    }
    scans_.mirror_time();

    joint_.annotated = adjoints_.builder.finished();
    joint_.unsaved = adjoints_.builder.unsaved;
    for (const InputTensor& input : wrt) {
      joint_.gradients.emplace_back(input.name, gradients.at(input.name));
      joint_.annotated.outputs.push_back({gradients.at(input.name)});
      if (!reached.contains(input.name)) joint_.unreached.push_back(input.name);
    }
    return std::move(joint_);
  }

 private:
  bool find_activity(const Definition& func) {
    Activity& activity = adjoints_.activity;
    if (constants_.contains(func.name)) return false;
    bool rose = activity.raise(func);
    if (const CustomGradient* rule = customs_.rule_of(func.name)) {
      for (const auto& [argument, gradient] : rule->arguments) {
        if (!gradient.empty()) rose |= activity.raise(func.name, 0, activity.of(argument));
      }
    }
    return rose;
  }

  void find_activity(const Group& group) {
    for (bool again = true; again;) {
      again = false;
      for (const Definition* func : group) again |= find_activity(*func) && group.size() > 1;
    }
  }

  void add_seed(const Seed& seed) {
    const Definition& func = *find_definition(primal_, seed.func);
    const Gradient given{adjoints_.builder.name_for(seed.result), func.values.front()->type};
    adjoints_.builder.add(InputTensor{given.tensor, given.type, extents_of(func.axes),
                                      func.storage_order, false, func.where});
    adjoints_.send_whole(func.name, given, func);
    joint_.result_gradients.emplace_back(seed.result, given.tensor);
  }

  void through(const Group& group) {
    if (group.size() == 1) return through(*group.front());
    scans_.differentiate(group, [&](const Definition& func) { through(func); });
  }

  void through(const Definition& func) {
    const Gradients gradients = adjoints_.total_of(func);
    if (customs_.rule_of(func.name) != nullptr) return customs_.through(func, gradients.front());
    if (std::ranges::none_of(gradients, [](const auto& it) { return it.has_value(); })) return;
    if (func.scatter) return through_scatter(adjoints_, func, *gradients.front());
    if (cumulative_of(func) != nullptr) return through_fold(adjoints_, func, gradients);
    if (func.reduction) return through_reduction(adjoints_, func, gradients);
    through_formula(adjoints_, func, gradients);
  }

  const Program& primal_;
  const std::set<std::string>& constants_;
  Adjoints adjoints_;
  CustomAdjoints customs_{adjoints_};
  ScanAdjoints scans_{adjoints_};
  Ordering order_;
  Joint joint_;
};

}  // namespace

Joint reverse_mode(const Program& primal, const std::vector<InputTensor>& wrt,
                   const std::vector<Seed>& seeds, const std::set<std::string>& constants) {
  return ReverseMode(primal, constants).run(wrt, seeds);
}

}  // namespace tw::ir::adjoint
