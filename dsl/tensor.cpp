#include "dsl/tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "dsl/front/nesting.h"
#include "dsl/front/scatter.h"
#include "dsl/front/value.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/check.h"
#include "dsl/ir/number.h"
#include "dsl/ir/scans.h"
#include "dsl/maths.h"

namespace tw {
namespace {

using front::Declaration;
using front::describe;

void require_defined(const Declaration& tensor, const Caller& where) {
  if (!tensor.types.empty()) return;
  throw AlgorithmError(
      fmt::format("{} is used before it is defined. {}", describe(tensor),
                  tensor.follows_from.empty() ? "Define it first; a Func cannot read itself."
                                              : tensor.follows_from),
      where);
}

ir::Index clamped(const ir::Index& index, const ir::Index& extent) {
  return ir::min(ir::max(index, 0), extent - 1);
}

// Reflects `index` about both ends as often as needed. The final clamp never changes the value, but
// lets the bounds checker prove that it is in range.
ir::Index reflected(const ir::Index& index, const ir::Index& extent) {
  const ir::Index last = extent - 1;
  const ir::Index distance = ir::max(index, -index);
  const ir::Index folded =
      ir::proves({distance, 2 * last + 1}) ? distance : distance % ir::max(2 * last, 1);
  return clamped(ir::min(folded, 2 * last - folded), extent);
}

ir::Expr fill_of(const Expr& fill, Type type, const Caller& where) {
  const double number = *front::number_of(fill);
  // Every integer fits in an i64, though a double may not hold it.
  const bool surely_fits = ir::is_float(type) || (type == i64 && !ir::is_float(fill.type()));
  if (!surely_fits && static_cast<double>(ir::truncate_to(type, number)) != number) {
    throw AlgorithmError(
        fmt::format("a tensor of {} cannot be padded with {}. Choose a value of that type.",
                    ir::name_of(type), fill.to_string()),
        where);
  }
  return cast(type, fill).value().node;
}

std::vector<ir::Symbol> defining_axes(const Declaration& func, const std::vector<Expr>& indices,
                                      const Caller& where) {
  std::vector<ir::Symbol> axes;
  for (const Expr& index : indices) {
    const auto& axis = index.value().declaration;
    if (!axis || axis->kind != Declaration::Kind::axis ||
        std::ranges::find(axes, axis->key, &ir::Symbol::name) != axes.end()) {
      throw AlgorithmError(
          fmt::format("{} must be defined over distinct Axes, but index {} is {}. Move "
                      "arithmetic to the right side, or define it first and then scatter onto it.",
                      describe(func), axes.size(), index.to_string()),
          where);
    }
    axes.push_back(*axis->symbol);
  }
  return axes;
}

void check_bound(const Declaration& func, const ir::Definition& definition) {
  for (const ir::Expr& value : definition.values) {
    for (const ir::Symbol& symbol : ir::symbols_of(value)) {
      const auto& axes = definition.axes;
      if (!symbol.is_axis() ||
          std::ranges::find(axes, symbol.name(), &ir::Symbol::name) != axes.end())
        continue;
      throw AlgorithmError(
          fmt::format("{0} uses the axis {1}, which is not one of its own. Add {1} to the "
                      "left side, or reduce over it: sum({1}, ...).",
                      describe(func), symbol.name()),
          definition.where);
    }
  }
}

// If `definition` is nothing but one reduction, returns that reduction's anonymous Func, so that
// the user's Func can absorb it. Returns null if a reduced axis has the name of an axis of
// `definition`.
std::shared_ptr<const Declaration> whole_reduction(const ir::Definition& definition,
                                                   const front::Uses& uses) {
  std::shared_ptr<const Declaration> whole;
  int component = 0;
  for (const ir::Expr& value : definition.values) {
    const auto* read = ir::as<ir::Read>(value);
    if (read == nullptr || read->component != component++) return nullptr;
    if (whole && whole->key != read->tensor) return nullptr;
    whole = uses.at(read->tensor);
  }
  if (whole->reduction.empty() || whole->types.size() != definition.values.size()) return nullptr;
  if (const ir::Cumulative* cumulative = ir::cumulative_of(whole->definition)) {
    // A scan in reverse is read from its end, so it stays a Func of its own.
    const ir::Symbol& along = whole->definition.axes[cumulative->dimension];
    const ir::Index& read = ir::as<ir::Read>(definition.values[0])->indices[cumulative->dimension];
    return read == along && ir::dimension_of(definition, along) ? whole : nullptr;
  }
  const auto& reduced = whole->definition.reduction->axes;
  const bool shadows = std::ranges::find_first_of(reduced, definition.axes, {}, &ir::Symbol::name,
                                                  &ir::Symbol::name) != reduced.end();
  return shadows ? nullptr : whole;
}

void define(Declaration& func, const std::vector<Expr>& indices, const std::vector<Expr>& values,
            const Caller& where) {
  ir::Definition definition{.axes = defining_axes(func, indices, where), .where = where};
  for (const Expr& value : values)
    definition.values.push_back(front::converted(value, value.type()));
  front::Uses uses = front::uses_of(indices, where);
  for (const auto& [key, used] : front::uses_of(values, where)) front::add_use(uses, used, where);
  check_bound(func, definition);
  // `peak(i) = stop_gradient(max(k, ...))` is still one reduction, whose terms are stopped.
  const bool is_stopped = std::ranges::all_of(definition.values, ir::is_stopped);
  ir::Definition plain{.axes = definition.axes, .values = definition.values};
  if (is_stopped) {
    for (ir::Expr& value : plain.values) value = ir::without_gradient_rules(value);
  }
  if (const auto whole = whole_reduction(plain, uses)) {
    for (const auto& [key, used] : whole->uses) front::add_use(uses, used, where);
    definition.values = whole->definition.values;
    if (is_stopped) {
      for (ir::Expr& value : definition.values) value = ir::make_stopped(value);
    }
    definition.reduction = whole->definition.reduction;
    if (auto& cumulative = definition.reduction->cumulative) {
      cumulative->dimension =
          *ir::dimension_of(definition, whole->definition.axes[cumulative->dimension]);
    }
    func.requirements = whole->requirements;
  }
  func.storage_order = ir::checked_order(func.storage_order, indices.size(), describe(func), where);
  func.definition = std::move(definition);
  func.uses = std::move(uses);
  for (const Expr& index : indices) func.shape.push_back(index.value().declaration->shape.front());
  for (const Expr& value : values) func.types.push_back(value.type());
}

}  // namespace

Tensor::Tensor(std::shared_ptr<Declaration> declaration) : declaration_(std::move(declaration)) {}

Element Tensor::operator()(const std::vector<Expr>& indices, const Caller& caller) const {
  return {*this, indices, caller};
}

std::string Tensor::name() const { return front::is_named(*declaration_) ? declaration_->key : ""; }

Type Tensor::type(const Caller& caller) const {
  require_defined(*declaration_, caller);
  return declaration_->types.front();
}

std::vector<Expr> Tensor::shape(const Caller& caller) const {
  require_defined(*declaration_, caller);
  return declaration_->shape;
}

Tensor pad(const Tensor& tensor, const Operand& value) {
  if (!front::number_of(value)) {
    throw AlgorithmError(
        fmt::format("pad takes a literal, not {}. For any other value, use select.",
                    value.to_string()),
        value.where);
  }
  Tensor padded = tensor;
  padded.boundary_ = Tensor::Boundary::constant;
  padded.fill_ = value;
  return padded;
}

Tensor pad_edge(const Tensor& tensor) {
  Tensor padded = tensor;
  padded.boundary_ = Tensor::Boundary::edge;
  return padded;
}

Tensor pad_reflect(const Tensor& tensor) {
  Tensor padded = tensor;
  padded.boundary_ = Tensor::Boundary::reflect;
  return padded;
}

Element::Element(Tensor tensor, std::vector<Expr> indices, Caller caller)
    : tensor_(std::move(tensor)), indices_(std::move(indices)), caller_(std::move(caller)) {}

Element& Element::operator=(const Operand& value) { return *this = std::vector<Expr>{value}; }

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment): `f(i) = f(i)` throws, as it should.
Element& Element::operator=(const Element& value) {
  std::vector<Expr> tuple;
  tuple.reserve(value.components());
  for (int n = 0; n < value.components(); ++n) tuple.push_back(value[n]);
  return *this = tuple;
}

Element& Element::operator=(const std::vector<Expr>& tuple) {
  Declaration& func = *tensor_.declaration_;
  if (func.kind != Declaration::Kind::func) {
    throw AlgorithmError(
        fmt::format("{} cannot be assigned to. Define a Func, and write it in place "
                    "with update.",
                    describe(func)),
        caller_);
  }
  if (!func.follows_from.empty()) {
    throw AlgorithmError(
        fmt::format("{} cannot be assigned to. {}", describe(func), func.follows_from), caller_);
  }
  if (!func.types.empty()) {
    if (tuple.size() != 1 || tensor_.boundary_ != Tensor::Boundary::none) {
      throw AlgorithmError(
          fmt::format("{} is defined already, on line {}, and a scatter writes one value to a Func "
                      "with no padding. Use a Func for each value, and `where` to skip positions.",
                      describe(func), func.definition.where.line),
          caller_);
    }
    front::add_scatter(tensor_.declaration_, indices_, tuple.front(),
                       tensor_.scatter_ ? *tensor_.scatter_ : front::ScatterOptions{}, caller_);
    return *this;
  }
  if (tensor_.scatter_) {
    throw AlgorithmError(
        fmt::format("{} has no initial value to scatter onto. Define it first over Axes, as in "
                    "y[i] = 0.0.",
                    describe(func)),
        caller_);
  }
  if (tuple.empty()) throw AlgorithmError(describe(func) + " is given an empty tuple.", caller_);
  const Declaration undefined = func;
  define(func, indices_, tuple, caller_);
  try {
    if (func.once_defined) func.once_defined(tensor_.declaration_);
  } catch (const AlgorithmError&) {
    func = undefined;  // Undo the definition, so that the user can correct it.
    throw;
  }
  front::mark_as_read_by(func);
  return *this;
}

int Element::components() const {
  require_defined(*tensor_.declaration_, caller_);
  return static_cast<int>(tensor_.declaration_->types.size());
}

Element::operator Expr() const {
  if (components() == 1) return (*this)[0];
  throw AlgorithmError(fmt::format("{} is a tuple of {}. Pick a component with [0].",
                                   describe(*tensor_.declaration_), components()),
                       caller_);
}

Expr Element::operator[](int component) const {
  using Boundary = Tensor::Boundary;
  const Declaration& tensor = *tensor_.declaration_;
  if (component < 0 || component >= components()) {
    throw AlgorithmError(fmt::format("{} has no component {}: it has {}.", describe(tensor),
                                     component, components()),
                         caller_);
  }
  if (indices_.size() != tensor.shape.size()) {
    throw AlgorithmError(fmt::format("{} has rank {}, but is read with {} {}.", describe(tensor),
                                     tensor.shape.size(), indices_.size(),
                                     indices_.size() == 1 ? "index" : "indices"),
                         caller_);
  }
  const Type type = tensor.types[component];
  ir::Read read{.tensor = tensor.key, .component = component};
  for (std::size_t d = 0; d < indices_.size(); ++d) {
    ir::Index index = front::to_index(indices_[d], caller_);
    const ir::Index extent = *front::plain_index(tensor.shape[d]);
    if (tensor_.boundary_ != Boundary::none && !ir::unproved_bounds({index}, {extent}).empty()) {
      if (tensor_.boundary_ == Boundary::constant)
        read.fill = fill_of(*tensor_.fill_, type, caller_);
      if (tensor_.boundary_ == Boundary::edge) index = clamped(index, extent);
      if (tensor_.boundary_ == Boundary::reflect) index = reflected(index, extent);
    }
    read.indices.push_back(index);
  }
  front::Value value{.node = ir::make_read(type, std::move(read), caller_),
                     .uses = front::uses_of(indices_, caller_)};
  value.nesting = front::nesting_of(value.node, indices_, caller_);
  front::add_use(value.uses, tensor_.declaration_, caller_);
  return Expr(std::move(value));
}

Operand::Operand(const Element& element, Caller caller)
    : Expr(element.operator Expr()), where(std::move(caller)) {}

Input::Input(const std::string& name, Type type, const std::vector<Expr>& shape,
             const std::vector<int>& storage_order, const Caller& caller)
    : Tensor(front::declare(Declaration::Kind::input, name, caller)) {
  Declaration& input = *declaration();
  for (const Expr& extent : shape) {
    const std::string what = fmt::format("dimension {} of {}", input.shape.size(), name);
    std::ignore = front::to_size(extent, what, caller);
    input.shape.push_back(extent);
  }
  input.types = {type};
  input.uses = front::uses_of(shape, caller);
  input.storage_order = ir::checked_order(storage_order, shape.size(), name, caller);
}

Weight::Weight(const std::string& name, Type type, const std::vector<Expr>& shape,
               const std::vector<int>& storage_order, const Caller& caller)
    : Input(name, type, shape, storage_order, caller) {
  declaration()->is_weight = true;
}

Func::Func(const std::string& name, const std::vector<int>& storage_order, const Caller& caller)
    : Tensor(front::declare(Declaration::Kind::func, name, caller)) {
  declaration()->storage_order = storage_order;
}

Argument::Argument(const Input& input) : declaration_(input.declaration()) {}
Argument::Argument(const Scalar& scalar) : declaration_(scalar.value().declaration) {}

Result::Result(Func func) : func_(std::move(func)) {}

Result update(const Input& input, const std::vector<Expr>& offsets, const Func& func) {
  Result result(func);
  result.updated_ = input;
  result.offsets_ = offsets;
  return result;
}

Result update(const Input& input, const Func& func) {
  return update(input, std::vector<Expr>(input.shape().size(), 0), func);
}

}  // namespace tw
