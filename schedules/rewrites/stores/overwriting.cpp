#include "schedules/rewrites/stores/overwriting.h"

#include <algorithm>
#include <map>

#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/rewrites/stores/writes.h"

namespace tw::sched {
namespace {

using NameSet = std::set<std::string>;

bool replaces_whole_input(const ir::Program& program, const ir::Output& output) {
  return output.update &&
         ir::shape_of(program, output.func) == ir::shape_of(program, output.update->input) &&
         std::ranges::all_of(output.update->offsets, [](const ir::Index& it) { return it == 0; });
}

class Overwriting {
 public:
  Overwriting(ir::Program& program, StorePlan& plan) : program_(program), plan_(plan) {
    for (const ir::Definition& func : program.definitions) {
      for (const std::string& tensor : ir::tensors_read(func)) readers_[tensor].insert(func.name);
      if (!func.carries.empty()) readers_[func.carries].insert(func.name);
    }
    for (const ir::Scan& scan : ir::scans_of(program)) {
      in_scans_.insert(scan.funcs.begin(), scan.funcs.end());
    }
    for (const ir::Output& output : program.outputs) {
      for (const std::string& tensor :
           ir::tensors_read({.values = ir::offsets_of(program, output.func)})) {
        in_offsets_.insert(tensor);
      }
    }
  }

  NameSet run(const std::vector<std::string>& scatters) && {
    for (const std::string& scatter : scatters) {
      const std::string source = source_of(program_, func_named(program_, scatter));
      const ir::Definition* earlier = ir::find_definition(program_, source);
      if (earlier == nullptr || !earlier->scatter || plan_.shards.contains(source)) continue;
      if (ir::find_output(program_, source) == nullptr && overwrite(source, scatter, {})) {
        store_inside(program_, source, scatter, plan_);
      }
    }
    for (const ir::Output& output : program_.outputs) {
      if (!replaces_whole_input(program_, output) || !func_named(program_, output.func).scatter)
        continue;
      std::string first = output.func;
      while (sources_.contains(first)) first = sources_.at(first);
      const std::string& input = output.update->input;
      // No input is written until the slices of all updates are known to fit.
      if (source_of(program_, func_named(program_, first)) == input &&
          overwrite(input, first, in_offsets_)) {
        store_inside(program_, output.func, input, plan_);
      }
    }
    NameSet overwriting;
    for (const auto& [scatter, source] : sources_) overwriting.insert(scatter);
    return overwriting;
  }

 private:
  /// Makes `scatter` overwrite `source` if it can, after the tensors `awaited` are computed.
  bool overwrite(const std::string& source, const std::string& scatter, const NameSet& awaited) {
    const std::string writes = writes_of(scatter);
    const NameSet after = those_after(writes);
    NameSet readers = readers_[source];
    std::erase_if(readers, [&](const std::string& reader) {
      return reader == writes || only_passes_on(reader, scatter);
    });
    const NameSet holders = last_holders(readers, after, scatter);
    const auto is_after = [&](const std::string& func) { return after.contains(func); };
    const auto is_in_scan = [&](const std::string& func) { return in_scans_.contains(func); };
    if (std::ranges::any_of(readers, is_after) || std::ranges::any_of(awaited, is_after) ||
        std::ranges::any_of(holders, is_in_scan)) {
      return false;
    }
    plan_.staying_at_root.insert(holders.begin(), holders.end());
    for (const NameSet& earlier : {readers, awaited}) {
      for (const std::string& tensor : earlier) must_precede_[tensor].insert(writes);
    }
    save_reads(source, scatter);
    ir::Definition& func = func_named(program_, scatter);
    func.values = {ir::make_read(func.values.front()->type,
                                 {source, 0, {func.axes.begin(), func.axes.end()}}, func.where)};
    sources_[scatter] = source;
    return true;
  }

  /// Whether `func` is `scatter`, or a copy that only gives `scatter` its initial value.
  bool only_passes_on(const std::string& func, const std::string& scatter) {
    if (func == scatter) return true;
    const NameSet& readers = readers_[func];
    const ir::Definition& copy = func_named(program_, func);
    return readers.size() == 1 && !copy.scatter && !is_result(func) &&
           !source_of(program_, copy).empty() && only_passes_on(*readers.begin(), scatter);
  }

  [[nodiscard]] bool is_result(const std::string& func) const {
    return ir::find_output(program_, func) != nullptr || in_offsets_.contains(func);
  }

  /// `func` and every Func that must run after it.
  NameSet those_after(const std::string& func) {
    NameSet found = {func};
    for (std::vector pending = {func}; !pending.empty();) {
      const std::string next = std::move(pending.back());
      pending.pop_back();
      for (const NameSet* later : {&readers_[next], &must_precede_[next]}) {
        for (const std::string& name : *later) {
          if (found.insert(name).second) pending.push_back(name);
        }
      }
    }
    return found;
  }

  /// The Funcs through which the results of `readers` reach the Funcs `after` the write. If these
  /// are stored, no schedule can move a read of the old values past the write.
  NameSet last_holders(const NameSet& readers, const NameSet& after, const std::string& scatter) {
    NameSet holders;
    NameSet seen = readers;
    for (std::vector pending(readers.begin(), readers.end()); !pending.empty();) {
      const std::string func = std::move(pending.back());
      pending.pop_back();
      if (plan_.staying_at_root.contains(func) || ir::find_output(program_, func) != nullptr)
        continue;
      const NameSet& next = readers_[func];
      const auto is_late = [&](const std::string& it) {
        return after.contains(it) && it != scatter;
      };
      if (in_offsets_.contains(func) || std::ranges::any_of(next, is_late)) {
        holders.insert(func);
        continue;
      }
      for (const std::string& reader : next) {
        if (reader != scatter && seen.insert(reader).second) pending.push_back(reader);
      }
    }
    return holders;
  }

  /// Moves the reads of `source` out of the scatter's own kernel, except those of the very element
  /// that one value goes to.
  void save_reads(const std::string& source, const std::string& scatter) {
    const std::string writes = writes_of(scatter);
    std::vector<ir::Expr> values = func_named(program_, writes).values;
    const std::vector<ir::Index> position = position_in(func_named(program_, scatter), values);
    const bool is_distinct = func_named(program_, scatter).scatter->is_distinct;
    for (ir::Expr& value : values) {
      value = ir::redirect_reads(value, source, [&](const ir::Expr& node, const ir::Read& read) {
        if (is_distinct && read.indices == position) return node;
        ir::Expr saved = computed_before(program_, writes, scatter + "_old", node);
        plan_.staying_at_root.insert(ir::as<ir::Read>(saved)->tensor);
        return saved;
      });
    }
    func_named(program_, writes).values = std::move(values);
  }

  ir::Program& program_;
  StorePlan& plan_;
  std::map<std::string, NameSet> readers_;
  /// For each tensor, the writes that wait for it although they do not read it.
  std::map<std::string, NameSet> must_precede_;
  NameSet in_scans_;
  NameSet in_offsets_;
  std::map<std::string, std::string> sources_;  ///< What each scatter overwrites.
};

}  // namespace

void update_scatters_directly(ir::Program& program) {
  for (ir::Output& output : program.outputs) {
    const ir::Definition& func = func_named(program, output.func);
    if (func.scatter || !replaces_whole_input(program, output)) continue;
    const ir::Definition* source = ir::find_definition(program, source_of(program, func));
    if (source != nullptr && source->scatter && ir::find_output(program, source->name) == nullptr) {
      output.func = source->name;
    }
  }
}

std::set<std::string> overwrite_in_place(ir::Program& program,
                                         const std::vector<std::string>& scatters,
                                         StorePlan& plan) {
  return scatters.empty() ? NameSet{} : Overwriting(program, plan).run(scatters);
}

}  // namespace tw::sched
