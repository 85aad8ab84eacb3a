#include "generators/cpu/form.h"

#include <bit>
#include <type_traits>
#include <unordered_map>

namespace tw::cpu {
namespace {

/// Serialises a nest, with each name replaced by the order of its first appearance. Most structs
/// are unpacked by structured bindings, so that a new field fails to compile until it is added
/// here.
class FormWriter {
 public:
  void operator()(const auto&... parts) { (put(parts), ...); }
  std::string text;

 private:
  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void put(Number number) {
    text += std::to_string(static_cast<std::int64_t>(number)) + ' ';
  }
  void put(const std::string& name) {
    if (name == kReportFailure) text += name;
    put(names_.try_emplace(name, names_.size()).first->second);
  }
  template <class Item>
  void put(const std::vector<Item>& items) {
    put(items.size());
    for (const Item& item : items) put(item);
  }
  template <class Item>
  void put(const std::map<std::string, Item>& items) {
    put(items.size());
    for (const auto& [name, item] : items) (*this)(name, item);
  }
  template <class Item>
  void put(const std::optional<Item>& item) {
    put(item.has_value());
    if (item) put(*item);
  }

  void put(const ir::Symbol& symbol) {
    (*this)(symbol.name(), symbol.range().min, symbol.range().max, symbol.multiple_of(),
            symbol.is_axis());
    if (symbol.is_axis()) put(symbol.extent());
  }
  void put(const ir::Atom& atom) {
    const auto& [kind, symbol, operands, value] = atom;
    (*this)(kind, symbol, operands, value);
  }
  void put(const ir::Term& term) { (*this)(term.coefficient, term.factors); }
  void put(const ir::Index& index) { (*this)(index.offset(), index.terms()); }
  void put(const ir::Less& less) { (*this)(less.left, less.right); }

  void put(const ir::Constant& constant) {
    (*this)(std::bit_cast<std::int64_t>(constant.real), constant.integer);
  }
  void put(const ir::IndexValue& value) { put(value.index); }
  // Variables keep their names: a scalar parameter is the same throughout a model, and a combiner
  // tells its operands apart by name.
  void put(const ir::Variable& variable) { text += variable.name + ' '; }
  void put(const ir::Apply& apply) { (*this)(apply.op, apply.args, apply.is_exact); }
  void put(const ir::Read& read) {
    const auto& [tensor, component, indices, fill] = read;
    (*this)(tensor, component, indices, fill);
  }
  void put(const ir::Expr& expr) {
    const auto [known, is_new] = exprs_.try_emplace(expr.get(), exprs_.size());
    (*this)(known->second, expr != nullptr);
    if (!is_new || expr == nullptr) return;
    (*this)(expr->type, expr->what.index());
    std::visit([this](const auto& what) { put(what); }, expr->what);
  }
  void put(const ir::Combiner& combiner) {
    const auto& [kind, identity, merged] = combiner;
    (*this)(kind, identity, merged);
  }

  void put(const sched::Buffer& buffer) {
    (*this)(buffer.name, buffer.type, buffer.shape, buffer.strides, buffer.elements);
  }
  void put(const Loop& loop) {
    const auto& [axis, kind] = loop;
    (*this)(axis, kind);
  }
  void put(const Sweep& sweep) {
    const auto& [loops, mask, indices, values, combiner, previous, prefetches, gathered_later] =
        sweep;
    (*this)(loops, mask, indices, values, combiner, previous, prefetches, gathered_later);
  }
  void put(const Place& place) { (*this)(place.array, place.loop); }
  void put(const Array& array) {
    const auto& [name, scope, types, shape, buffers, sweeps, with, memory] = array;
    (*this)(name, scope.place, scope.loops, types, shape, buffers, sweeps, with, memory);
  }

  std::unordered_map<std::string, std::size_t> names_;
  std::unordered_map<const ir::ExprNode*, std::size_t> exprs_;
};

}  // namespace

std::string form_of(const Nest& nest, const HalideOutput& arguments) {
  FormWriter write;
  write(nest.arrays, arguments.buffers, arguments.buffers_read, arguments.sizes);
  return std::move(write.text);
}

}  // namespace tw::cpu
