#include "dsl/front/scatter.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "dsl/ir/scatters.h"

namespace tw::front {
namespace {

/// Returns the Funcs among `uses`, and those that its nested reductions read.
std::set<const Declaration*> funcs_read_through(const Uses& uses) {
  std::set<const Declaration*> funcs;
  for (std::vector pending = {&uses}; !pending.empty();) {
    const Uses& next = *pending.back();
    pending.pop_back();
    for (const auto& [key, used] : next) {
      if (used->kind != Declaration::Kind::func || !funcs.insert(used.get()).second) continue;
      if (!used->reduction.empty()) pending.push_back(&used->uses);
    }
  }
  return funcs;
}

/// The combiner that `element op value` stands for, if there is one.
std::optional<ir::Combiner> combiner_for(ir::Op op, Type type) {
  using enum ir::Combiner::Kind;
  switch (op) {
    case ir::Op::add:
    case ir::Op::sub: return ir::make_combiner(sum, type);
    case ir::Op::mul: return ir::make_combiner(product, type);
    case ir::Op::min: return ir::make_combiner(min, type);
    case ir::Op::max: return ir::make_combiner(max, type);
    case ir::Op::bit_and:
    case ir::Op::bit_or:
    case ir::Op::bit_xor: return ir::bitwise_combiner(op, type);
    default: return std::nullopt;
  }
}

/// Removes a final conversion to `type` that a scatter would make anyway.
ir::Expr unconverted(const ir::Expr& value, Type type) {
  const auto* apply = ir::as<ir::Apply>(value);
  const bool converts = apply != nullptr && value->type == type &&
                        (apply->op == ir::Op::cast || apply->op == ir::Op::narrow) &&
                        ir::is_float(apply->args[0]->type) == ir::is_float(type);
  return converts ? apply->args[0] : value;
}

/// Reads one assignment `func(positions) = value` as an ir::Scatter.
class ScatterReader {
 public:
  ScatterReader(const Declaration& func, SourceLocation where)
      : func_(func), type_(func.types.front()), where_(std::move(where)) {}

  ir::Scatter read(const std::vector<Expr>& positions, const Expr& value,
                   const ScatterOptions& options) {
    for (const Expr& position : positions) scatter_.positions.push_back(to_index(position, where_));
    if (options.condition) add_condition(options.condition->value().node);
    scatter_.is_distinct = options.is_distinct;
    scatter_.combiner = options.combiner;
    if (value.value().weak) check_converts(value.type());
    scatter_.value = value.value().weak ? converted(value, type_) : value.value().node;
    take_conditions();
    if (!options.combiner) take_combiner();
    check_converts(scatter_.value->type);
    scatter_.value =
        ir::make_cast(scatter_.combiner ? ir::arithmetic_type(type_) : type_, scatter_.value);
    return scatter_;
  }

 private:
  /// Whether `value` is the element that is being written.
  [[nodiscard]] bool is_element(const ir::Expr& value) const {
    const ir::Apply* promoted = ir::as(value, ir::Op::cast);
    const auto* read = ir::as<ir::Read>(promoted != nullptr ? promoted->args[0] : value);
    return read != nullptr && read->tensor == func_.key && read->indices == scatter_.positions &&
           !read->fill && !ir::is_wider(type_, value->type);
  }

  void add_condition(const ir::Expr& holds) {
    ir::Expr& condition = scatter_.condition;
    condition =
        condition ? ir::make_apply(boolean, ir::Op::bit_and, {condition, holds}, where_) : holds;
  }

  /// Reads `select(c, new, y(p))` as a store of `new` where c holds.
  void take_conditions() {
    const ir::Apply* select = ir::as(unconverted(scatter_.value, type_), ir::Op::select);
    if (select == nullptr) return;
    const std::vector<ir::Expr> args = select->args;
    if (is_element(args[1]) == is_element(args[2])) return;
    const bool keeps_if_true = is_element(args[1]);
    add_condition(keeps_if_true ? ir::make_apply(boolean, ir::Op::bit_not, {args[0]}, where_)
                                : args[0]);
    scatter_.value = args[keeps_if_true ? 2 : 1];
    take_conditions();
  }

  void take_combiner() {
    const ir::Expr whole = unconverted(scatter_.value, type_);
    const auto* apply = ir::as<ir::Apply>(whole);
    if (apply == nullptr || apply->args.size() != 2) return;
    const bool is_first = is_element(apply->args[0]);
    if (!is_first && (!is_element(apply->args[1]) || apply->op == ir::Op::sub)) return;
    check_converts(whole->type);
    scatter_.combiner = combiner_for(apply->op, ir::arithmetic_type(type_));
    if (!scatter_.combiner) return;
    const ir::Expr& other = apply->args[is_first ? 1 : 0];
    scatter_.value = apply->op == ir::Op::sub
                         ? ir::make_apply(other->type, ir::Op::neg, {other}, where_)
                         : other;
  }

  void check_converts(Type given) const {
    if (ir::is_float(given) ? ir::is_float(type_) : given == boolean || type_ != boolean) return;
    throw AlgorithmError(
        fmt::format("{0} is {1}, so it cannot take values of {2}. Convert them with cast({1}, "
                    "...), or start the Func from a value of {2}.",
                    describe(func_), ir::name_of(type_), ir::name_of(given)),
        where_);
  }

  const Declaration& func_;
  Type type_;
  SourceLocation where_;
  ir::Scatter scatter_;
};

void check_takes_a_scatter(const Declaration& func, std::size_t rank, const SourceLocation& where) {
  const auto refuse = [&](const std::string& why) {
    throw AlgorithmError(fmt::format("{} {}", describe(func), why), where);
  };
  if (func.types.size() != 1)
    refuse("is a tuple, so it cannot take a scatter. Use a Func for each component.");
  if (rank != func.shape.size()) {
    refuse(fmt::format("has rank {}, but is written with {} {}.", func.shape.size(), rank,
                       rank == 1 ? "index" : "indices"));
  }
  if (!func.first_reader.empty()) {
    refuse(
        fmt::format("cannot change, since {} reads it already. Scatter first, or copy it into "
                    "a new Func and scatter into the copy.",
                    func.first_reader));
  }
}

/// Refuses every read of the Func that is left once its combiner is known.
void check_does_not_read_itself(const Declaration& func, const ir::Scatter& scatter,
                                const Uses& uses, const SourceLocation& where) {
  if (std::ranges::count(ir::tensors_read({.scatter = scatter}), func.key) == 0 &&
      !funcs_read_through(uses).contains(&func)) {
    return;
  }
  throw AlgorithmError(
      fmt::format("a scatter can read {} only to combine the element that it writes with a value, "
                  "by +, -, *, &, |, ^, minimum or maximum. Use `merging` for another operator, "
                  "and read the earlier values from a Func of their own.",
                  describe(func)),
      where);
}

/// The axes of the scatter in the order of their first appearance, or else the axes `given`.
std::vector<ir::Symbol> domain_of(const ir::Scatter& scatter, const Uses& uses,
                                  const std::optional<std::vector<Axis>>& given,
                                  const SourceLocation& where) {
  std::vector<ir::Symbol> axes;
  const auto add = [&](const ir::Symbol& axis) {
    const bool is_new = std::ranges::count(axes, axis.name(), &ir::Symbol::name) == 0;
    if (is_new) axes.push_back(axis);
    return is_new;
  };
  for (const Axis& axis : given.value_or(std::vector<Axis>{})) {
    if (add(*axis.value().declaration->symbol)) continue;
    throw AlgorithmError(fmt::format("over lists the axis {} twice.", axis.name()), where);
  }
  for (const ir::Expr& part : ir::expressions_of({.scatter = scatter})) {
    for (const ir::Symbol& symbol : ir::symbols_of(part)) {
      if (!symbol.is_axis() || !add(symbol) || !given) continue;
      throw AlgorithmError(
          fmt::format("this scatter uses the axis {0}, which `over` does not list. Add {0} there.",
                      symbol.name()),
          where);
    }
  }
  // An axis of extent 0 or 1 simplifies out of every index, but still belongs to the domain.
  for (const auto& [key, used] : uses) {
    if (used->kind == Declaration::Kind::axis && (!given || used->symbol->extent() == 0))
      add(*used->symbol);
  }
  return axes;
}

/// Moves the definition of `func` into a new Func, from which `func` then starts.
void start_from_a_copy(Declaration& func, const SourceLocation& where) {
  const std::shared_ptr<Declaration> earlier =
      declare(Declaration::Kind::func,
              is_named(func) ? fmt::format("{}_stage{}", func.key, func.scatters) : "", func.where);
  earlier->uses = func.uses;
  earlier->types = func.types;
  earlier->shape = func.shape;
  earlier->storage_order = func.storage_order;
  earlier->definition = func.definition;
  const std::vector<ir::Symbol>& axes = earlier->definition.axes;
  const ir::Read read{.tensor = earlier->key, .indices = {axes.begin(), axes.end()}};
  func.definition = {.axes = axes, .values = {ir::make_read(func.types[0], read, where)}};
  func.uses = {{earlier->key, earlier}};
}

/// Whether the assignment only repeats the form of the definition, and so replaces all of it.
bool replaces_everything(const Declaration& func, const ir::Scatter& scatter) {
  if (scatter.combiner || scatter.condition || scatter.axes.size() != func.shape.size())
    return false;
  return std::ranges::equal(scatter.positions, func.definition.axes, {}, {},
                            [](const ir::Symbol& axis) { return ir::Index(axis); });
}

}  // namespace

void add_scatter(const std::shared_ptr<Declaration>& func, const std::vector<Expr>& positions,
                 const Expr& value, const ScatterOptions& options, const SourceLocation& where) {
  check_takes_a_scatter(*func, positions.size(), where);
  std::vector<Expr> sources = positions;
  sources.push_back(value);
  if (options.condition) sources.push_back(*options.condition);
  if (options.domain) sources.insert(sources.end(), options.domain->begin(), options.domain->end());
  Uses uses = uses_of(sources, where);
  add_use(uses, func, where);
  uses.erase(func->key);

  ir::Scatter scatter = ScatterReader(*func, where).read(positions, value, options);
  check_does_not_read_itself(*func, scatter, uses, where);
  scatter.axes = domain_of(scatter, uses, options.domain, where);
  if (!options.domain && !options.condition && !options.is_distinct &&
      replaces_everything(*func, scatter)) {
    throw AlgorithmError(
        fmt::format("{} is defined already, on line {}. Use a new Func, or += to accumulate.",
                    describe(*func), func->definition.where.line),
        where);
  }

  Declaration changed = *func;
  if (changed.definition.reduction || changed.definition.scatter) start_from_a_copy(changed, where);
  for (const auto& [key, used] : uses) add_use(changed.uses, used, where);
  changed.definition.scatter = std::move(scatter);
  changed.definition.where = where;
  ++changed.scatters;
  *func = std::move(changed);
  mark_as_read_by(*func);
}

void mark_as_read_by(const Declaration& reader) {
  for (const Declaration* read : funcs_read_through(reader.uses)) {
    if (read->first_reader.empty()) read->first_reader = describe(reader);
  }
}

}  // namespace tw::front
