#include "schedules/apply/order.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/scans.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/stores.h"

namespace tw::sched {
namespace {

using Names = std::vector<std::string>;

/// A depth-first topological sort. Funcs that share loops form one node, named after their owner.
class Ordering {
 public:
  explicit Ordering(const Draft& draft) : draft_(draft), program_(draft.scheduled.program) {
    for (const ir::Output& output : program_.outputs) {
      if (output.update) overwritten_[output.func] = output.update->input;
    }
    for (const auto& [tensor, writes] : overwriters_in(draft.scheduled)) {
      overwritten_[writes] = tensor;
    }
    for (const ir::Definition& definition : program_.definitions) {
      groups_[owner_of(definition.name)].push_back(&definition);
      // If nothing is overwritten, the direct reads are enough, since inlined Funcs are sorted too,
      // and so pass their own dependencies on.
      needs_[definition.name] =
          overwritten_.empty() ? ir::tensors_read(definition) : needs_of(draft, definition.name);
    }
  }

  std::vector<ir::Definition> run() {
    for (const ir::Definition& definition : program_.definitions) place(owner_of(definition.name));
    return std::move(sorted_);
  }

 private:
  std::string owner_of(const std::string& func) const {
    const std::optional<Site>& with = draft_.scheduled.funcs.at(func).with;
    return with ? with->func : func;
  }

  Names predecessors(const std::string& func) const {
    Names before = needs_.at(func);
    if (ir::is_state(*ir::find_definition(program_, func))) {
      before.push_back(ir::carrier_of(program_, func).name);
    }
    std::erase_if(before, [&](const std::string& name) { return !needs_.contains(name); });
    const auto overwritten = overwritten_.find(func);
    if (overwritten == overwritten_.end()) return before;
    if (needs_.contains(overwritten->second)) before.push_back(overwritten->second);
    const std::string& scatter = draft_.scheduled.funcs.at(func).writes_into;
    for (const auto& [reader, needs] : needs_) {
      if (reader != func && reader != scatter &&
          std::ranges::count(needs, overwritten->second) != 0) {
        before.push_back(reader);
      }
    }
    return before;
  }

  [[noreturn]] void refuse_cycle(const std::string& start) const {
    for (auto owner = std::ranges::find(open_, start); owner != open_.end(); ++owner) {
      for (const ir::Definition* member : groups_.at(*owner)) {
        if (member->name == *owner) continue;
        refuse(*draft_.steps_of<ComputeWith>(member->name).back(),
               fmt::format("one of {} and {} must be finished before the other starts, so they "
                           "cannot share loops. Use compute_at instead.",
                           member->name, *owner));
      }
    }
    throw ir::InternalError("the definitions form a cycle through " + start);
  }

  void place(const std::string& owner) {
    if (placed_.contains(owner)) return;
    if (std::ranges::count(open_, owner) != 0) refuse_cycle(owner);
    open_.push_back(owner);
    for (const ir::Definition* member : groups_.at(owner)) {
      for (const std::string& earlier : predecessors(member->name)) place(owner_of(earlier));
    }
    open_.pop_back();
    placed_.insert(owner);
    for (const ir::Definition* member : groups_.at(owner)) sorted_.push_back(*member);
  }

  const Draft& draft_;
  const ir::Program& program_;
  std::map<std::string, std::vector<const ir::Definition*>> groups_;
  std::map<std::string, Names> needs_;
  /// For each update and each scatter's writes, the tensor whose buffer it writes into.
  std::map<std::string, std::string> overwritten_;
  Names open_;
  std::set<std::string> placed_;
  std::vector<ir::Definition> sorted_;
};

}  // namespace

Names needs_of(const Draft& draft, const std::string& func) {
  Names needs = draft.operands_of(func);
  const ir::Definition offsets{.values = ir::offsets_of(draft.scheduled.program, func)};
  for (const std::string& tensor : ir::tensors_read(offsets)) {
    needs.push_back(tensor);
    if (!draft.is_inlined(tensor)) continue;
    const Names deeper = draft.operands_of(tensor);
    needs.insert(needs.end(), deeper.begin(), deeper.end());
  }
  return needs;
}

void order_definitions(Draft& draft) { draft.program().definitions = Ordering(draft).run(); }

}  // namespace tw::sched
