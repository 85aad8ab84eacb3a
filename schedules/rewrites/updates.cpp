#include "schedules/rewrites/updates.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/gathers.h"

namespace tw::sched {
namespace {

bool is_updated(const ir::Program& program, const std::string& input) {
  return std::ranges::any_of(program.outputs, [&](const ir::Output& output) {
    return output.update && output.update->input == input;
  });
}

/// Returns the indices of the input element that each point of `func` writes.
std::vector<ir::Index> written_by(const ir::Definition& func, const ir::Update& update) {
  std::vector<ir::Index> written = update.offsets;
  for (std::size_t d = 0; d < written.size(); ++d) written[d] = written[d] + func.axes.at(d);
  return written;
}

class Isolation {
 public:
  Isolation(ir::Program& program, const std::set<std::string>& never_inlined)
      : program_(program), never_inlined_(never_inlined) {}

  std::set<std::string> run(bool on_gpu) {
    const bool waits = updates_wait_for_checks(program_);
    // Each update, and whether it is safe in place.
    std::vector<std::pair<ir::Output*, bool>> updates;
    for (ir::Output& output : program_.outputs) {
      if (output.update) updates.emplace_back(&output, !waits && is_safe_in_place(output));
    }
    ir::Conditions succeeds;
    for (const auto& [output, is_safe] : updates) {
      for (ir::Index& offset : output->update->offsets) offset = with_loads_saved(*output, offset);
      for (const ir::Less& fits : slice_fits(program_, *output)) {
        // Conditions on sizes alone are left out, since the runtime checks them before the call.
        if (ir::is_data_dependent(fits.left - fits.right) &&
            std::ranges::count(succeeds, fits) == 0) {
          succeeds.push_back(fits);
        }
      }
    }
    if (waits && on_gpu) succeeds.push_back({0, ir::Index::opaque(add_flag())});
    for (const auto& [output, is_safe] : updates) {
      // The back end checks an update's own slice, so only the other conditions are added here.
      ir::Conditions others = succeeds;
      for (const ir::Less& own : slice_fits(program_, *output)) std::erase(others, own);
      if (!is_safe || (!others.empty() && func_of(*output).reduction)) add_copy(*output);
      if (!others.empty()) keep_old_values_unless(others, *output);
    }
    return std::move(at_root_);
  }

 private:
  ir::Definition& func_of(const ir::Output& output) {
    return *std::ranges::find(program_.definitions, output.func, &ir::Definition::name);
  }

  /// Returns the reads of updated inputs in `value`, looking through every Func that could be
  /// inlined.
  [[nodiscard]] std::vector<ir::Read> updated_reads(const ir::Expr& value) const {
    const auto may_be_inlined = [&](const std::string& func) {
      return !ir::find_definition(program_, func)->reduction && !never_inlined_.contains(func);
    };
    std::vector<ir::Read> reads;
    ir::visit(ir::inline_reads(program_, value, may_be_inlined), [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read != nullptr && is_updated(program_, read->tensor)) reads.push_back(*read);
    });
    return reads;
  }

  bool is_safe_in_place(const ir::Output& output) {
    const ir::Definition& func = func_of(output);
    const auto reads_it = [&](const ir::Definition& other) {
      return std::ranges::count(ir::tensors_read(other), func.name) != 0;
    };
    if (std::ranges::any_of(program_.definitions, reads_it) || ir::is_state(func)) return false;
    const std::vector<ir::Index> written = written_by(func, *output.update);
    return std::ranges::all_of(updated_reads(func.values.at(0)), [&](const ir::Read& read) {
      return read.tensor == output.update->input && read.indices == written && !func.reduction;
    });
  }

  /// If `offset` loads a value that an update could overwrite, or by a gather that could fail,
  /// moves that load into a scalar Func that runs before any update.
  ir::Index with_loads_saved(const ir::Output& output, const ir::Index& offset) {
    return ir::map_opaque(offset, [&](const ir::Expr& value) {
      if (updated_reads(value).empty() && !checks_an_index(program_, value)) return value;
      ir::Expr& saved = saved_offsets_[value];
      if (!saved) saved = add_scalar(output.func + "_offset", value, func_of(output).where);
      return saved;
    });
  }

  ir::Expr add_flag() {
    const SourceLocation where = program_.definitions.back().where;
    if (ir::is_taken(program_, kIndicesAreValid)) {
      throw AlgorithmError(fmt::format("the name {} is reserved.", kIndicesAreValid), where);
    }
    return add_scalar(kIndicesAreValid, ir::make_integer(Type::i32, 1), where);
  }

  /// Adds a scalar Func at root, ahead of all other Funcs, and returns a read of it.
  ir::Expr add_scalar(const std::string& name, const ir::Expr& value, const SourceLocation& where) {
    const ir::Definition scalar{
        .name = ir::unused_name(program_, name), .values = {value}, .where = where};
    program_.definitions.insert(program_.definitions.begin(), scalar);
    at_root_.insert(scalar.name);
    return ir::read_of(scalar, {});
  }

  void add_copy(ir::Output& output) {
    const ir::Definition func = func_of(output);
    at_root_.insert(func.name);
    output.func = ir::unused_name(program_, func.name + "_write");
    program_.definitions.push_back(
        {.name = output.func,
         .axes = func.axes,
         .values = {ir::read_of(func, {func.axes.begin(), func.axes.end()})},
         .storage_order = func.storage_order,
         .where = func.where});
  }

  void keep_old_values_unless(const ir::Conditions& succeeds, const ir::Output& output) {
    ir::Definition& func = func_of(output);
    ir::Expr& value = func.values.front();
    const ir::Read old{.tensor = output.update->input,
                       .indices = written_by(func, *output.update),
                       .fill = ir::make_constant(value->type, 0)};
    value = ir::make_masked(succeeds, value, ir::make_read(value->type, old, func.where));
  }

  ir::Program& program_;
  const std::set<std::string>& never_inlined_;
  std::set<std::string> at_root_;
  std::unordered_map<ir::Expr, ir::Expr, ir::ExprHash, ir::ExprSame> saved_offsets_;
};

}  // namespace

bool updates_wait_for_checks(const ir::Program& program) {
  const auto checks = [&](const ir::Expr& value) { return checks_an_index(program, value); };
  bool updates = false;
  for (const ir::Output& output : program.outputs) {
    updates |= output.update.has_value();
    if (std::ranges::any_of(ir::offsets_of(program, output.func), checks)) return true;
  }
  return updates && std::ranges::any_of(program.definitions, [&](const ir::Definition& func) {
           return std::ranges::any_of(func.values, checks);
         });
}

std::set<std::string> isolate_updates(ir::Program& program, bool on_gpu,
                                      const std::set<std::string>& never_inlined) {
  return Isolation(program, never_inlined).run(on_gpu);
}

}  // namespace tw::sched
