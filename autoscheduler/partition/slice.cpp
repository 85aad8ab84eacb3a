#include "autoscheduler/partition/slice.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/stores.h"

namespace tw::autoscheduler {
namespace {

std::vector<ir::Index> indices_of(const ir::Definition& func) {
  return {func.axes.begin(), func.axes.end()};
}

class Slicer {
 public:
  Slicer(const Slice& slice, const sched::Scheduled& scheduled,
         const std::set<std::string>& prepared)
      : slice_(slice),
        scheduled_(scheduled),
        prepared_(prepared),
        members_(slice.funcs.begin(), slice.funcs.end()) {}

  Part run() && {
    program().name = "part";
    for (const std::string& input : slice_.more_inputs) (void)add(input);
    for (const std::string& func : slice_.funcs) (void)add(func);
    for (const std::string& func : slice_.funcs) {
      if (slice_.results.contains(func)) add_result(func);
    }
    for (ir::Definition& func : program().definitions) {
      if (!func.carries.empty()) func.carries = names_.at(func.carries);
    }
    add_dims_and_scalars();
    Renaming& back = part_.uses.emplace_back();
    for (const auto& [outer, own] : names_) {
      if (!slice_.keeps_names) back[own] = outer;
    }
    return std::move(part_);
  }

 private:
  ir::Program& program() { return part_.program; }

  /// Adds `tensor` to the part, after the tensors that it reads, and returns its name in the part.
  std::string add(const std::string& tensor) {
    if (const auto found = names_.find(tensor); found != names_.end()) return found->second;
    if (const ir::InputTensor* input = ir::find_input(*slice_.source, tensor)) {
      add_input(*input, name_for(tensor, "input"));
      program().inputs.back().is_weight = prepared_.contains(tensor);  // Not if a call updates it.
    } else if (members_.contains(tensor) ||
               scheduled_.funcs.at(tensor).placement == sched::Placement::inlined) {
      add_func(*ir::find_definition(*slice_.source, tensor));
    } else {
      add_stored(*ir::find_definition(scheduled_.program, tensor));
    }
    return names_.at(tensor);
  }

  std::string name_for(const std::string& tensor, const std::string& stem) {
    return names_[tensor] = slice_.keeps_names ? tensor : fresh(stem);
  }

  std::string fresh(const std::string& stem) { return fmt::format("{}{}", stem, counts_[stem]++); }

  void add_input(ir::InputTensor input, const std::string& name) {
    input.name = name;
    program().inputs.push_back(std::move(input));
  }

  /// Adds the tensors that `value` reads, and returns `value` in the part's names.
  ir::Expr add_operands(const ir::Expr& value) {
    return ir::rewrite(value, [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr) return node;
      return ir::make_read(
          node->type, {add(read->tensor), read->component, read->indices, read->fill}, node->where);
    });
  }

  void add_func(ir::Definition func) {
    // A part leaves out the guards of updates, so that the tuner measures a kernel that stores.
    if (const ir::Definition* scatter = sched::scatter_of(scheduled_, func.name)) {
      func.values.resize(scatter->axes.size() + 2);
    }
    for (ir::Expr& value : func.values) value = add_operands(value);
    if (const ir::Definition* scatter = sched::scatter_of(scheduled_, func.name)) {
      return add_scatter(*scatter, func);
    }
    if (!slice_.keeps_names) func.storage_order = stored(func.name).storage_order;
    func.name = name_for(func.name, "func");
    program().definitions.push_back(std::move(func));
  }

  /// Adds the scatter that has `writes`. It updates an input in place, so its one kernel is theirs.
  void add_scatter(ir::Definition scatter, const ir::Definition& writes) {
    const Type type = argument_type(scatter.values.front());
    const std::string buffer = fresh("outside");
    add_input({.type = type,
               .shape = ir::shape_of(scheduled_.program, scatter.name),
               .storage_order = scatter.storage_order,
               .where = scatter.where},
              buffer);
    scatter.values = {ir::make_read(type, {buffer, 0, indices_of(scatter)})};
    scatter.scatter = sched::scatter_from(scatter, writes.values);
    if (!scatter.scatter->combiner) scatter.scatter->value = ir::make_cast(type, writes.values[0]);
    scatter.name = name_for(scatter.name, "func");
    names_[writes.name] = scatter.name + "_writes";
    const std::vector<ir::Index> offsets(scatter.axes.size());
    program().outputs.push_back(
        {scatter.name, {{buffer, offsets, std::vector<ir::Requirement>{}}}});
    program().definitions.push_back(std::move(scatter));
  }

  [[nodiscard]] const ir::Definition& stored(const std::string& func) const {
    return *ir::find_definition(scheduled_.program, func);
  }

  [[nodiscard]] bool is_like_argument(const ir::Definition& func) const {
    return func.values.size() == 1 && func.values.front()->type != Type::tf32 &&
           !sched::has_padded_rows(scheduled_.program, func);
  }

  static Type argument_type(const ir::Expr& value) {
    return value->type == Type::tf32 ? Type::f32 : value->type;
  }

  void add_stored(const ir::Definition& func) {
    ir::InputTensor input{.type = func.values.front()->type,
                          .shape = ir::shape_of(scheduled_.program, func.name),
                          .storage_order = func.storage_order,
                          .is_weight = prepared_.contains(func.name),
                          .where = func.where};
    if (is_like_argument(func)) return add_input(input, name_for(func.name, "input"));
    ir::Definition copy{.name = name_for(func.name, "input"),
                        .axes = func.axes,
                        .storage_order = func.storage_order,
                        .where = func.where};
    for (const ir::Expr& value : func.values) {
      input.type = argument_type(value);
      add_input(input, fresh("outside"));
      const ir::Expr read = ir::make_read(
          input.type, {.tensor = program().inputs.back().name, .indices = indices_of(func)});
      copy.values.push_back(ir::make_cast(value->type, read));
    }
    part_.given.push_back({copy.name, sched::ComputeRoot{}});
    part_.borrowed.push_back(copy.name);
    program().definitions.push_back(std::move(copy));
  }

  void add_result(const std::string& name) {
    if (sched::scatter_of(scheduled_, name) != nullptr) return;
    const ir::Definition& func = stored(name);
    const ir::Output* output = ir::find_output(scheduled_.program, name);
    if (output != nullptr || (is_like_argument(func) && !slice_.keeps_names)) {
      std::optional<ir::Update> update = output != nullptr ? output->update : std::nullopt;
      if (update) {
        update->input = add(update->input);
        update->guards.emplace();
        for (ir::Index& offset : update->offsets) {
          offset = ir::map_opaque(offset, [&](const ir::Expr& it) { return add_operands(it); });
        }
      }
      program().outputs.push_back({names_.at(name), update});
      return;
    }
    if (!slice_.keeps_names) part_.given.push_back({names_.at(name), sched::ComputeRoot{}});
    for (int component = 0; const ir::Expr& value : func.values) {
      const ir::Expr read =
          ir::make_read(value->type, {names_.at(name), component++, indices_of(func)});
      program().definitions.push_back({.name = fresh("outside"),
                                       .axes = func.axes,
                                       .values = {ir::make_cast(argument_type(value), read)},
                                       .storage_order = func.storage_order,
                                       .where = func.where});
      program().outputs.push_back({program().definitions.back().name});
      part_.borrowed.push_back(program().definitions.back().name);
    }
  }

  [[nodiscard]] std::set<std::string> symbols_used() {
    std::set<std::string> used;
    const auto note = [&](const std::vector<ir::Symbol>& symbols) {
      for (const ir::Symbol& symbol : symbols) {
        if (!symbol.is_axis()) used.insert(symbol.name());
      }
    };
    for (const ir::InputTensor& input : program().inputs) {
      for (const ir::Index& extent : input.shape) note(ir::symbols_of(extent));
    }
    for (const ir::Definition& func : program().definitions) {
      for (const ir::Symbol& axis : sched::all_axes(func)) note(ir::symbols_of(axis.extent()));
      std::vector<ir::Expr> values = ir::offsets_of(program(), func.name);
      std::ranges::move(ir::expressions_of(func), std::back_inserter(values));
      for (const ir::Symbol& axis : func.scatter ? func.scatter->axes : func.axes) {
        note(ir::symbols_of(axis.extent()));
      }
      for (const ir::Expr& value : values) {
        note(ir::symbols_of(value));
        ir::visit(value, [&](const ir::Expr& node) {
          if (const auto* scalar = ir::as<ir::Variable>(node)) used.insert(scalar->name);
        });
      }
    }
    return used;
  }

  void add_dims_and_scalars() {
    const ir::Program& whole = scheduled_.program;
    const std::set<std::string> used = symbols_used();
    for (const ir::ScalarParameter& scalar : whole.scalars) {
      if (used.contains(scalar.name)) program().scalars.push_back(scalar);
    }
    for (const ir::Symbol& dim : whole.dims) {
      if (!used.contains(dim.name())) continue;
      program().dims.push_back(dim);
      program().typical_sizes[dim.name()] = whole.typical_sizes.at(dim.name());
      const auto shows_dim = [&](const ir::InputTensor& input) {
        return std::ranges::count(input.shape, ir::Index(dim)) != 0;
      };
      if (std::ranges::any_of(program().inputs, shows_dim)) continue;
      add_input({.type = Type::u8, .shape = {dim}, .storage_order = {0}}, "extent_" + dim.name());
    }
  }

  const Slice& slice_;
  const sched::Scheduled& scheduled_;
  const std::set<std::string>& prepared_;
  std::set<std::string> members_;
  std::map<std::string, std::string> names_;  ///< Maps the pipeline's names to the part's.
  std::map<std::string, int> counts_;
  Part part_;
};

}  // namespace

Part part_of(const Slice& slice, const sched::Scheduled& scheduled,
             const std::set<std::string>& prepared) {
  return Slicer(slice, scheduled, prepared).run();
}

}  // namespace tw::autoscheduler
