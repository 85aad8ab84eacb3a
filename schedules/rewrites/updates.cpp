#include "schedules/rewrites/updates.h"

#include <algorithm>
#include <unordered_map>

#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/gathers.h"
#include "schedules/rewrites/stores/writes.h"

namespace tw::sched {
namespace {

/// Returns the indices of the input element that each point of `func` writes.
std::vector<ir::Index> written_by(const ir::Definition& func, const ir::Update& update) {
  std::vector<ir::Index> written = update.offsets;
  for (std::size_t d = 0; d < written.size(); ++d) written[d] = written[d] + func.axes.at(d);
  return written;
}

class Protection {
 public:
  Protection(ir::Program& program, const IndexChecks& checks,
             const std::set<std::string>& never_inlined, StorePlan& plan)
      : program_(program), checks_(checks), never_inlined_(never_inlined), plan_(plan) {
    for (ir::Output& output : program.outputs) {
      if (!output.update || output.update->guards) continue;
      (plan.shards.contains(output.func) ? scatters_ : slices_).push_back(&output);
      overwritten_.insert(output.update->input);
    }
    for (const auto& [name, shard] : plan.shards) {
      if (func_named(program, name).scatter) overwritten_.insert(name);
    }
  }

  void run(bool on_gpu) {
    if (slices_.empty() && scatters_.empty()) return;
    const bool waits = !checks_.late.empty();
    const std::set<std::string> checking = kernels_that_may_check();
    std::vector<ir::Output*> unsafe;
    std::ranges::copy_if(slices_, std::back_inserter(unsafe), [&](const ir::Output* output) {
      return !is_safe_in_place(*output) || checking.contains(output->func);
    });
    std::vector<ir::Requirement> guards = checks_.guards;
    for (ir::Output* output : slices_) add_fit(*output, guards);
    for (ir::Output* output : unsafe) add_copy(*output, waits);
    const ir::Expr flag = waits && on_gpu ? add_flag() : nullptr;

    for (ir::Output* output : scatters_) {
      output->update->guards = guards;
      for (const std::string& scatter : chain_of(*output)) {
        for (const ir::Requirement& guard : guards) {
          func_named(program_, writes_of(scatter))
              .values.push_back(ir::make_index_value(guard.condition.right - guard.condition.left));
        }
        if (waits) add_undo(*output, scatter, flag);
      }
    }
    if (flag) guards.push_back({{0, ir::Index::opaque(flag)}});
    for (ir::Output* output : slices_) {
      // The back end checks an update's own slice, so only the other conditions are added here.
      const ir::Conditions own = slice_fits(program_, *output);
      std::erase_if(output->update->guards.emplace(guards), [&](const ir::Requirement& guard) {
        return guard.reason.empty() && std::ranges::count(own, guard.condition) != 0;
      });
      if (waits) move_to_the_end(output->func);
    }
  }

 private:
  /// The Funcs that check a computed index, and those into whose kernels such a Func may be fused.
  [[nodiscard]] std::set<std::string> kernels_that_may_check() const {
    std::set<std::string> found = checks_.late;
    if (found.empty()) return found;
    const auto may_bring_a_check = [&](const std::string& operand) {
      return found.contains(operand) && !plan_.staying_at_root.contains(operand) &&
             ir::find_output(program_, operand) == nullptr;
    };
    for (const ir::Definition& func : program_.definitions) {
      if (!func.carries.empty() || std::ranges::any_of(ir::tensors_read(func), may_bring_a_check))
        found.insert(func.name);
    }
    return found;
  }

  /// Returns the reads in `value` of tensors that are overwritten, looking through every Func that
  /// could be inlined.
  [[nodiscard]] std::vector<ir::Read> overwritten_reads(const ir::Expr& value) const {
    const auto may_be_inlined = [&](const std::string& func) {
      return !ir::find_definition(program_, func)->reduction && !never_inlined_.contains(func) &&
             !plan_.staying_at_root.contains(func);
    };
    std::vector<ir::Read> reads;
    ir::visit(ir::inline_reads(program_, value, may_be_inlined), [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read != nullptr && overwritten_.contains(read->tensor)) reads.push_back(*read);
    });
    return reads;
  }

  bool is_safe_in_place(const ir::Output& output) {
    const ir::Definition& func = func_named(program_, output.func);
    const auto reads_it = [&](const ir::Definition& other) {
      return std::ranges::count(ir::tensors_read(other), func.name) != 0;
    };
    if (std::ranges::any_of(program_.definitions, reads_it) || ir::is_state(func) || func.scatter)
      return false;
    const std::vector<ir::Index> written = written_by(func, *output.update);
    return std::ranges::all_of(overwritten_reads(func.values.at(0)), [&](const ir::Read& read) {
      return read.tensor == output.update->input && read.indices == written && !func.reduction;
    });
  }

  /// Adds to `guards` that the slice of `output` fits. The update's own kernel reports a misfit.
  void add_fit(ir::Output& output, std::vector<ir::Requirement>& guards) {
    for (ir::Index& offset : output.update->offsets) offset = with_loads_saved(output, offset);
    for (const ir::Less& fits : slice_fits(program_, output)) {
      // Conditions on sizes alone are left out, since the runtime checks them before the call.
      if (ir::is_data_dependent(fits.left - fits.right) &&
          std::ranges::count(guards, fits, &ir::Requirement::condition) == 0) {
        guards.push_back({fits});
      }
    }
  }

  /// If `offset` loads a value that an update could overwrite, or by a gather that could fail,
  /// moves that load into a scalar Func that runs before any update.
  ir::Index with_loads_saved(const ir::Output& output, const ir::Index& offset) {
    return ir::map_opaque(offset, [&](const ir::Expr& value) {
      if (overwritten_reads(value).empty() && !checks_an_index(program_, value)) return value;
      ir::Expr& saved = saved_offsets_[value];
      if (saved) return saved;
      const ir::Definition scalar{.name = ir::unused_name(program_, output.func + "_offset"),
                                  .values = {value},
                                  .where = func_named(program_, output.func).where};
      return saved = add_reserved_scalar(program_, scalar, plan_);
    });
  }

  ir::Expr add_flag() {
    const ir::Definition flag{.name = kIndicesAreValid,
                              .values = {ir::make_integer(Type::i32, 1)},
                              .where = program_.definitions.back().where};
    return add_reserved_scalar(program_, flag, plan_);
  }

  void add_copy(ir::Output& output, bool waits) {
    const ir::Definition func = func_named(program_, output.func);
    (waits ? plan_.staying_at_root : plan_.at_root).insert(func.name);
    output.func = ir::unused_name(program_, func.name + "_write");
    program_.definitions.push_back(
        {.name = output.func,
         .axes = func.axes,
         .values = {ir::read_of(func, {func.axes.begin(), func.axes.end()})},
         .storage_order = func.storage_order,
         .where = func.where});
  }

  void move_to_the_end(const std::string& func) {
    const auto place = std::ranges::find(program_.definitions, func, &ir::Definition::name);
    std::rotate(place, place + 1, program_.definitions.end());
    plan_.following_checks.insert(func);
  }

  /// The tensor that `scatter` overwrites.
  std::string overwritten_by(const std::string& scatter) {
    return ir::as<ir::Read>(func_named(program_, scatter).values.front())->tensor;
  }

  /// The scatters that lie in the input of `output`, the last one first.
  std::vector<std::string> chain_of(const ir::Output& output) {
    std::vector chain = {output.func};
    while (overwritten_by(chain.back()) != output.update->input) {
      chain.push_back(overwritten_by(chain.back()));
    }
    return chain;
  }

  /// Saves the elements that `scatter` overwrites, and makes `output` a further scatter that puts
  /// them back: on a GPU unless `flag` is set, and on the CPU whenever the runtime calls it.
  void add_undo(ir::Output& output, const std::string& scatter, const ir::Expr& flag) {
    const std::string writes = writes_of(scatter);
    // The undo runs after other updates, so it cannot load its positions from what they overwrite.
    const auto saved = [&](const std::string& role, const ir::Expr& value) {
      ir::Expr read = computed_before(program_, writes, scatter + role, value);
      plan_.staying_at_root.insert(ir::as<ir::Read>(read)->tensor);
      return read;
    };
    const auto lasting = [&](const ir::Expr& value) {
      return overwritten_reads(value).empty() ? value : saved("_place", value);
    };
    ir::Definition undo = func_named(program_, scatter);
    ir::Scatter back = scatter_from(undo, func_named(program_, writes).values);
    for (ir::Index& index : back.positions) index = ir::map_opaque(index, lasting);
    const Type type = undo.values.front()->type;
    back.value = saved("_saved", ir::make_read(type, {overwritten_by(scatter), 0, back.positions,
                                                      ir::make_constant(type, 0)}));
    if (back.condition) back.condition = lasting(back.condition);
    if (flag) {
      const ir::Expr failed =
          ir::make_apply(Type::boolean, ir::Op::equal, {flag, ir::make_integer(Type::i32, 0)});
      back.condition =
          back.condition ? ir::make_apply(Type::boolean, ir::Op::bit_and, {failed, back.condition})
                         : failed;
    }
    back.combiner.reset();
    back.is_distinct = true;  // Equal positions get equal values, so their order does not matter.
    undo.name = ir::unused_name(program_, scatter + "_undone");
    undo.scatter = back;
    undo.values = {
        ir::read_of(func_named(program_, output.func), {undo.axes.begin(), undo.axes.end()})};
    program_.definitions.push_back(undo);
    split_off_writes(program_, undo.name, plan_);
    plan_.following_checks.insert(writes_of(undo.name));
    plan_.shards.at(output.func).whole = undo.name;
    store_inside(program_, undo.name, output.update->input, plan_);
    output.func = undo.name;
  }

  ir::Program& program_;
  const IndexChecks& checks_;
  const std::set<std::string>& never_inlined_;
  StorePlan& plan_;
  std::vector<ir::Output*> slices_;
  std::vector<ir::Output*> scatters_;  ///< The updates that overwrite their inputs.
  std::set<std::string> overwritten_;  ///< The updated inputs, and the scatters that are shards.
  std::unordered_map<ir::Expr, ir::Expr, ir::ExprHash, ir::ExprSame> saved_offsets_;
};

}  // namespace

void protect_inputs(ir::Program& program, const IndexChecks& checks, bool on_gpu,
                    const std::set<std::string>& never_inlined, StorePlan& plan) {
  Protection(program, checks, never_inlined, plan).run(on_gpu);
}

}  // namespace tw::sched
