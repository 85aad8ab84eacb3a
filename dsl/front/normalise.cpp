#include "dsl/front/normalise.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <ranges>
#include <set>

#include "dsl/gradient/rules.h"
#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"

namespace tw::front {
namespace {

using Kind = Declaration::Kind;

template <class Item>
std::vector<Item> permuted(const std::vector<Item>& items, const std::vector<int>& order) {
  std::vector<Item> result;
  result.reserve(order.size());
  for (const int from : order) result.push_back(items[from]);
  return result;
}

// Returns the permutation that puts a nested reduction's free axes in its consumer's order.
std::vector<int> order_like(const std::vector<ir::Symbol>& axes, const ir::Definition& consumer) {
  std::vector<ir::Symbol> model = consumer.axes;
  if (consumer.reduction) {
    model.insert(model.end(), consumer.reduction->axes.begin(), consumer.reduction->axes.end());
  }
  std::vector<int> order = ir::row_major(axes.size());
  std::ranges::sort(order, {}, [&](int d) {
    return std::ranges::find(model, axes[d].name(), &ir::Symbol::name) - model.begin();
  });
  return order;
}

// An axis of extent 0 or 1 simplifies out of every index, so a nested reduction would not have it.
// Copies such axes from the consumer, so that a schedule can name the same axes at batch size 1 as
// at any other.
void add_unit_axes(ir::Definition& nested, const ir::Definition& consumer) {
  const auto has = [](const std::vector<ir::Symbol>& axes, const ir::Symbol& axis) {
    return std::ranges::count(axes, axis.name(), &ir::Symbol::name) != 0;
  };
  for (const ir::Symbol& axis : consumer.axes) {
    const bool leaves_no_trace = axis.extent() == 0 || axis.extent() == 1;
    if (leaves_no_trace && !has(nested.axes, axis) && !has(nested.reduction->axes, axis)) {
      nested.axes.push_back(axis);
    }
  }
}

// Names a nested reduction after its consumer. The rounds of a binary search read each other, and
// are all named after the consumer of the last one.
std::string nested_name(const std::string& consumer, const std::string& word) {
  const std::string suffix = "_" + word;
  const std::string stem = consumer.substr(0, consumer.find_last_not_of("0123456789") + 1);
  return word == "bisect" && stem.ends_with(suffix) ? stem : consumer + suffix;
}

class Normaliser {
 public:
  explicit Normaliser(SourceLocation where) : where_(std::move(where)) {}

  ir::Program run(const std::vector<std::shared_ptr<const Declaration>>& arguments,
                  const std::vector<Wanted>& results) {
    for (const auto& argument : arguments) add_argument(argument);
    for (const Wanted& result : results) {
      collect(result.func);
      if (result.updated) collect(result.updated);
      for (const auto& [key, used] : uses_of(result.offsets, where_)) collect(used);
    }
    // A Dim that has not been added by now is in no input's shape. ir::checked reports that.
    for (const auto& [key, declared] : declared_) add_dim(*declared);
    for (const Wanted& result : results) add_result(result);
    // A Func that reads `h.before` needs the state h, whose step may in turn read other states.
    // Custom gradients come last, so that they change no name or order among the other Funcs.
    for (std::size_t rules_added = 0; !carriers_.empty() || rules_added < rules_.size();) {
      if (carriers_.empty()) {
        add_rule(*rules_[rules_added++]);
        continue;
      }
      const Declaration& carrier = *carriers_.back();
      carriers_.pop_back();
      add_state_of(carrier);
    }
    for (const ir::Scan& scan : ir::scans_of(program_)) move_results_out_of(scan);
    return std::move(program_);
  }

 private:
  struct Renamed {
    std::string name;
    std::vector<int> order;
  };

  void collect(const std::shared_ptr<const Declaration>& first) {
    std::vector pending = {first};
    while (!pending.empty()) {
      const std::shared_ptr<const Declaration> declared = pending.back();
      pending.pop_back();
      if (!collected_.insert(declared.get()).second) continue;
      take_note_of(declared);
      if (declared->partner) pending.push_back(declared->partner);
      if (declared->custom) {
        for (const auto& [key, used] : declared->custom->uses) pending.push_back(used);
      }
      for (const auto& used : std::views::reverse(declared->uses)) pending.push_back(used.second);
    }
  }

  void take_note_of(const std::shared_ptr<const Declaration>& declared) {
    taken_.insert(declared->key);
    if (!is_named(*declared) && declared->reduction.empty()) ++unnamed_funcs_;
    if (declared->kind != Kind::axis) add_use(declared_, declared, where_);
    const bool is_argument = declared->kind == Kind::input || declared->kind == Kind::scalar;
    if (is_argument && !arguments_.contains(declared.get())) {
      throw AlgorithmError(
          fmt::format("{} is used, but is not among the pipeline's arguments. Add it "
                      "to that list.",
                      describe(*declared)),
          where_);
    }
  }

  void add_dim(const Declaration& dim) {
    if (dim.kind == Kind::dim && program_.typical_sizes.emplace(dim.key, dim.typical).second) {
      program_.dims.push_back(*dim.symbol);
    }
  }

  void add_argument(const std::shared_ptr<const Declaration>& argument) {
    if (!arguments_.insert(argument.get()).second) {
      throw AlgorithmError(describe(*argument) + " is among the arguments twice.", where_);
    }
    collect(argument);
    if (argument->kind == Kind::scalar) {
      program_.scalars.push_back({argument->key, argument->types[0], argument->where});
      return;
    }
    std::vector<ir::Index> shape;
    for (const Expr& extent : argument->shape) {
      shape.push_back(*plain_index(extent));
      for (const auto& [key, dim] : extent.value().uses) add_dim(*dim);
    }
    program_.inputs.push_back({argument->key, argument->types[0], shape, argument->storage_order,
                               argument->is_weight, argument->where});
  }

  void add_result(const Wanted& result) {
    if (result.func->types.empty()) {
      throw AlgorithmError(describe(*result.func) + " is a result, but was never defined.", where_);
    }
    ir::Output output{.func = add_func(*result.func, nullptr).name};
    if (result.updated) {
      output.update = {.input = result.updated->key};
      for (const Expr& offset : result.offsets)
        output.update->offsets.push_back(to_index(offset, where_));
    }
    program_.outputs.push_back(output);
  }

  ir::Definition& added(const std::string& name) {
    return *std::ranges::find(program_.definitions, name, &ir::Definition::name);
  }

  void add_state_of(const Declaration& carrier) {
    if (carrier.partner->types.empty()) {
      throw AlgorithmError(fmt::format("{} is a State with no step. Define its `after`.",
                                       describe(*carrier.partner)),
                           carrier.partner->where);
    }
    const std::string state = add_func(*carrier.partner, nullptr).name;
    added(renamed_.at(carrier.key).name).carries = state;
  }

  void add_rule(const CustomRule& rule) {
    ir::CustomGradient custom = rule.links;
    ir::rename_tensors(custom, [&](const std::string& key) {
      const Declaration& tensor = *rule.uses.at(key);
      return tensor.kind == Kind::func ? add_func(tensor, nullptr).name : key;
    });
    program_.custom_gradients.push_back(std::move(custom));
  }

  // A result is stored for all time steps, while a scan keeps only the current values. So a Func
  // that is both a result and part of a step is renamed NAME_step, and a new result copies it.
  void move_results_out_of(const ir::Scan& scan) {
    for (const ir::Output& output : program_.outputs) {
      if (!scan.has(output.func) || ir::is_state(added(output.func))) continue;
      ir::Definition result = added(output.func);
      const std::string inner = fresh_name(result.name + "_step");
      added(result.name).name = inner;
      for (ir::Definition& func : program_.definitions) {
        ir::rewrite_expressions(func, [&](const ir::Expr& value) {
          return ir::with_renamed(value, result.name, inner);
        });
      }
      for (ir::CustomGradient& custom : program_.custom_gradients) {
        ir::rename_tensors(custom,
                           [&](const std::string& it) { return it == result.name ? inner : it; });
      }
      ir::Read read{.tensor = inner, .indices = {result.axes.begin(), result.axes.end()}};
      for (ir::Expr& value : result.values) {
        value = ir::make_read(value->type, read, result.where);
        ++read.component;
      }
      result.reduction.reset();
      program_.definitions.push_back(result);
    }
  }

  // Returns the first unused name among `stem`, `stem2`, `stem3`, ...
  std::string fresh_name(const std::string& stem) {
    std::string name = stem;
    int& last = last_numbers_.try_emplace(stem, 1).first->second;
    while (!taken_.insert(name).second) name = stem + std::to_string(++last);
    return name;
  }

  // Whether `func` can be named before its readers are. Anonymous Funcs are normally numbered from
  // the results backward, which needs recursion. If there are too many for the stack, they are
  // numbered from the inputs forward instead.
  [[nodiscard]] bool can_be_added_first(const Declaration& func) const {
    constexpr int kMostNumberedBackward = 2000;
    return is_named(func) || (func.reduction.empty() && unnamed_funcs_ > kMostNumberedBackward);
  }

  // Returns the producers of `func` that can be added before it without changing any name or order.
  // The list ends at the first producer that must be named after `func`. If that producer is a
  // nested reduction, its own leading producers are appended.
  [[nodiscard]] std::vector<const Declaration*> leading_producers(const Declaration& func) const {
    std::vector<const Declaration*> producers;
    for (const std::string& key : ir::tensors_read(func.definition)) {
      const Declaration& read = *declared_.at(key);
      if (read.kind != Kind::func || renamed_.contains(key)) continue;
      if (!can_be_added_first(read)) {
        if (!read.reduction.empty())
          std::ranges::copy(leading_producers(read), std::back_inserter(producers));
        break;
      }
      producers.push_back(&read);
    }
    return producers;
  }

  // Adds `func` after its producers. Named producers are visited with an explicit stack rather than
  // by recursion, so that a model of any depth can be added.
  const Renamed& add_func(const Declaration& func, const ir::Definition* consumer) {
    if (const auto found = renamed_.find(func.key); found != renamed_.end()) return found->second;
    std::vector<std::pair<const Declaration*, bool>> pending;
    const auto open = [&](const Declaration& reader) {
      if (ir::is_state(reader.definition) || !can_be_added_first(reader)) return;
      const std::vector<const Declaration*> producers = leading_producers(reader);
      for (const Declaration* producer : std::views::reverse(producers))
        pending.emplace_back(producer, false);
    };
    open(func);
    while (!pending.empty()) {
      const auto [producer, is_open] = pending.back();
      pending.pop_back();
      if (renamed_.contains(producer->key)) continue;
      if (is_open) {
        add_definition(*producer, nullptr);
      } else {
        pending.emplace_back(producer, true);
        open(*producer);
      }
    }
    return add_definition(func, consumer);
  }

  const Renamed& add_definition(const Declaration& func, const ir::Definition* consumer) {
    if (ir::is_state(func.definition)) {
      add_func(*func.partner, nullptr);
    } else if (func.partner) {
      carriers_.push_back(&func);
    }
    if (func.custom && std::ranges::count(rules_, func.custom.get()) == 0)
      rules_.push_back(func.custom.get());
    ir::Definition definition = func.definition;
    std::vector<int> order = ir::row_major(definition.axes.size());
    if (func.reduction.empty()) {
      definition.name = is_named(func) ? func.key : fresh_name("func");
      definition.storage_order = func.storage_order;
    } else {
      ir::expect(consumer != nullptr, "a nested reduction has a consumer");
      definition.name = fresh_name(nested_name(consumer->name, func.reduction));
      add_unit_axes(definition, *consumer);
      definition.storage_order = ir::row_major(definition.axes.size());
      order = order_like(definition.axes, *consumer);
      definition.axes = permuted(definition.axes, order);
      if (auto& cumulative = definition.reduction->cumulative) {
        cumulative->dimension =
            std::ranges::find(order, static_cast<int>(cumulative->dimension)) - order.begin();
      }
    }
    ir::Definition reader = definition;
    if (definition.scatter) reader.axes = definition.scatter->axes;
    ir::rewrite_expressions(definition,
                            [&](const ir::Expr& value) { return with_producers(value, reader); });
    program_.definitions.push_back(definition);
    program_.requirements.insert(program_.requirements.end(), func.requirements.begin(),
                                 func.requirements.end());
    return renamed_[func.key] = {definition.name, order};
  }

  // Adds the Funcs that `value` reads, and returns `value` with their final names in its reads.
  ir::Expr with_producers(const ir::Expr& value, const ir::Definition& consumer) {
    return ir::rewrite(value, [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr || declared_.at(read->tensor)->kind != Kind::func) return node;
      const auto& [name, order] = add_func(*declared_.at(read->tensor), &consumer);
      std::vector<ir::Index> indices = read->indices;
      indices.resize(order.size(), 0);  // The axes from add_unit_axes are read at 0.
      return ir::make_read(
          node->type, {name, read->component, permuted(indices, order), read->fill}, node->where);
    });
  }

  SourceLocation where_;
  ir::Program program_;
  std::set<const Declaration*> arguments_;
  std::set<const Declaration*> collected_;
  Uses declared_;  // Excludes the axes, since each Func may reuse their names.
  std::set<std::string> taken_;
  std::map<std::string, int> last_numbers_;  // The last suffix that fresh_name gave each stem.
  int unnamed_funcs_ = 0;
  std::map<std::string, Renamed> renamed_;
  // The `before` Funcs whose states may not have been added yet.
  std::vector<const Declaration*> carriers_;
  std::vector<const CustomRule*> rules_;  // Those of the Funcs that have been added.
};

}  // namespace

ir::Program normalise(const std::string& name,
                      const std::vector<std::shared_ptr<const Declaration>>& arguments,
                      const std::vector<Wanted>& results, const SourceLocation& where) {
  ir::Program program = Normaliser(where).run(arguments, results);
  program.name = name;
  return program;
}

}  // namespace tw::front
