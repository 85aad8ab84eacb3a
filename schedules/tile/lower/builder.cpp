#include "schedules/tile/lower/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "schedules/analysis/segments.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

bool depends_on_data(const ir::Less& condition) {
  return ir::is_data_dependent(condition.left) || ir::is_data_dependent(condition.right);
}

Symbols used_by(const Expr& value, const Symbols& dims) {
  const Symbols symbols = ir::symbols_of(value);
  Symbols used;
  for (const Symbol& dim : dims) {
    if (position_of(symbols, dim.name()) >= 0) used.push_back(dim);
  }
  return used;
}

/// `dims`, ordered by the first of `indices` that each moves.
Symbols in_order_of(const std::vector<Index>& indices, Symbols dims) {
  std::ranges::stable_sort(dims, {}, [&](const Symbol& dim) {
    return std::ranges::find_if(indices, [&](auto& index) { return ir::uses(index, dim.name()); });
  });
  return dims;
}

/// The value of a load whose mask fails. A float load with an index from data gives NaN, so that a
/// bad index cannot pass for an answer where no error can be raised, as in a captured CUDA graph.
Expr stand_in(Type type, const Access& from) {
  const bool may_fail = ir::is_float(type) && std::ranges::any_of(from.mask, depends_on_data);
  return ir::make_constant(type, may_fail ? std::numeric_limits<double>::quiet_NaN() : 0);
}

Expr as_expr(const Conditions& conditions) {
  return ir::make_masked(conditions, ir::make_integer(Type::i32, 1),
                         ir::make_integer(Type::i32, 0));
}

/// Adds `test` to `conditions`, if it is a conjunction of comparisons of plain indices.
bool add_conditions(const Expr& test, Conditions& conditions) {
  const auto* apply = ir::as<ir::Apply>(test);
  if (apply == nullptr) return false;
  if (apply->op == ir::Op::bit_and) {
    return add_conditions(apply->args[0], conditions) && add_conditions(apply->args[1], conditions);
  }
  if (apply->op != ir::Op::less && apply->op != ir::Op::less_equal) return false;
  const std::optional<Index> left = as_index(apply->args[0]);
  const std::optional<Index> right = as_index(apply->args[1]);
  if (!left || !right) return false;
  conditions.push_back({*left, *right + (apply->op == ir::Op::less ? 0 : 1)});
  return !depends_on_data(conditions.back());
}

/// Whether the schedule asks for other threads along one of `a` than along its counterpart in `b`.
bool are_laid_out_apart(const Kernel& kernel, const Symbols& a, const Symbols& b) {
  const auto asked = [&](const Symbol& dim) {
    const auto found = kernel.constraints.find(dim.name());
    return found != kernel.constraints.end() ? found->second : Constraint{};
  };
  return !std::ranges::equal(a, b, [&](const Symbol& x, const Symbol& y) {
    const Constraint first = asked(x);
    const Constraint second = asked(y);
    return first.threads == 0 || second.threads == 0 ||
           (first.threads == second.threads && first.vector == second.vector);
  });
}

}  // namespace

void Builder::open(const std::optional<Symbol>& variable) { scopes_.push_back({variable}); }

Block Builder::close() {
  Block ops = std::move(scopes_.back().ops);
  scopes_.pop_back();
  return ops;
}

void Builder::add(Op op) { scopes_.back().ops.push_back(std::move(op)); }

void Builder::add_before(const Symbol& variable, Op op) {
  const auto loop =
      std::ranges::find_if(scopes_, [&](const Scope& scope) { return scope.variable == variable; });
  ir::expect(loop != scopes_.end(), "the loop is open");
  loop[-1].ops.push_back(std::move(op));
}

bool Builder::in_registers(const ir::Read& read) const {
  const auto tile = kernel_.tiles.find(read.tensor);
  return tile != kernel_.tiles.end() && tile->second.space == Space::registers;
}

Access Builder::access_of(const ir::Read& read) const {
  if (const auto tile = kernel_.tiles.find(read.tensor); tile != kernel_.tiles.end()) {
    const std::vector<int>& shape = tile->second.shape;
    return {read.tensor, read.indices,
            ir::safe_to_load(read.indices, {shape.begin(), shape.end()})};
  }
  const std::string buffer = sched::buffer_name(read.tensor, read.component);
  return {buffer, read.indices, ir::safe_to_load(read.indices, kernel_.buffers.at(buffer).shape)};
}

Expr Builder::copy(const Access& from, const Expr& fill, const Symbols& dims) {
  const Expr whole = ir::make_masked(
      from.mask, ir::make_read(fill->type, {.tensor = from.memory, .indices = from.indices}), fill);
  const Symbols used = used_by(whole, dims);
  const Symbols by_index = in_order_of(from.indices, used);
  const Expr key = anonymous(whole, by_index);
  const Symbols symbols = ir::symbols_of(whole);

  bool can_hoist = kernel_.buffers.contains(from.memory) &&
                   std::ranges::none_of(from.indices, ir::is_data_dependent);
  std::size_t home = scopes_.size() - 1;
  for (std::size_t n = scopes_.size(); n-- > 0;) {
    const Scope& scope = scopes_[n];
    if (const auto found = scope.copied.find(key); found != scope.copied.end()) {
      // A shared tile is cheap to load again, for a reader that the schedule lays out differently.
      const auto& [tile, over, theirs] = found->second;
      Symbols ours;
      for (const Symbol& dim : over) ours.push_back(by_index[position_of(theirs, dim.name())]);
      if (kernel_.buffers.contains(from.memory) || !are_laid_out_apart(kernel_, over, ours)) {
        return read_tile(kernel_, tile, ours);
      }
    }
    if (!scope.variable) break;
    can_hoist = can_hoist && position_of(symbols, scope.variable->name()) < 0;
    if (can_hoist) home = n - 1;
  }
  const std::string tile = kernel_.add_tile(
      from.memory + "_values", {.type = fill->type, .shape = shape_of(used), .packed = true});
  scopes_[home].ops.emplace_back(Copy{.domain = {used}, .to = tile, .from = from, .fill = fill});
  scopes_[home].copied[key] = {tile, used, by_index};
  return read_tile(kernel_, tile, used);
}

Expr Builder::load_read(const Expr& node, Loading& loading) {
  const ir::Read& read = *ir::as<ir::Read>(node);
  const Symbols& dims = loading.dims;
  Access from = access_of(read);
  const bool is_gather = std::ranges::any_of(read.indices, ir::is_data_dependent);
  const Conditions chosen = is_gather ? loading.chosen : Conditions{};
  // A condition along other dimensions would make the load larger, so it is left out of the mask.
  Conditions predicate = chosen;
  std::erase_if(predicate, [&](const ir::Less& condition) {
    return used_by(ir::make_masked({condition}, node, node), dims) != used_by(node, dims);
  });
  if (!predicate.empty())
    std::erase_if(from.mask, [&](const ir::Less& bound) { return ir::proves(bound, predicate); });
  const Conditions bounds = from.mask;
  const Expr fill = read.fill ? read.fill : stand_in(node->type, from);
  append(from.mask, predicate);
  Expr loaded = copy(from, fill, dims);
  if (read.fill) return loaded;
  loading.real[loaded] = bounds;
  Conditions matters = loading.wanted;
  ir::visit(node, [&](const Expr& inner) {
    const auto found = loading.real.find(inner);
    if (found != loading.real.end()) append(matters, found->second);
  });
  check(bounds, dims, matters, bad_index_message(node), chosen);
  return loaded;
}

Expr Builder::load(const Expr& value, Loading& loading) {
  return ir::rewrite(value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || in_registers(*read)) return node;
    Expr& loaded = loading.loaded[node];
    if (!loaded) loaded = load_read(node, loading);
    return loaded;
  });
}

Index Builder::load(const Index& index, Loading& loading) {
  return ir::map_opaque(index, [&](const Expr& data) { return load(data, loading); });
}

Expr Builder::load(const Expr& value, const Symbols& dims, const Conditions& wanted) {
  Loading loading{dims, wanted};
  return load(value, loading);
}

std::vector<Expr> Builder::load_terms(const std::vector<Expr>& terms, const ir::Combiner& combiner,
                                      const Symbols& dims, const Conditions& wanted,
                                      Conditions& counted) {
  auto [conditions, values] =
      sched::chosen_terms(terms, combiner.identity, [&](const ir::Read& read) {
        return !read.fill && std::ranges::any_of(access_of(read).mask, depends_on_data);
      });
  Loading loading{dims, joined(wanted, counted)};
  for (Conditions& condition : conditions) {
    for (ir::Less& part : condition) part = {load(part.left, loading), load(part.right, loading)};
    append(loading.chosen, condition);
  }
  for (Expr& value : values) value = load(value, loading);
  append(counted, loading.chosen);
  return values;
}

Expr Builder::load_or_zero(Expr value, const Symbols& dims, const Conditions& wanted,
                           Conditions nonzero) {
  while (const auto* apply = ir::as<ir::Apply>(value)) {
    Conditions more;
    if (apply->op == ir::Op::select && is_zero(apply->args[2]) &&
        add_conditions(apply->args[0], more)) {
      append(nonzero, more);
      value = apply->args[1];
    } else if (before_tf32(value) != value) {
      value = before_tf32(value);
    } else {
      break;
    }
  }
  const auto* read = ir::as<ir::Read>(value);
  if (read == nullptr || in_registers(*read) ||
      (read->fill ? !is_zero(read->fill)
                  : std::ranges::any_of(read->indices, ir::is_data_dependent))) {
    return ir::make_masked(nonzero, load(value, dims, joined(wanted, nonzero)),
                           ir::make_constant(value->type, 0));
  }
  Loading loading{dims, joined(wanted, nonzero)};
  ir::Read placed = *read;
  for (Index& index : placed.indices) index = load(index, loading);
  Access from = access_of(placed);
  for (ir::Less& condition : nonzero) {
    condition = {load(condition.left, loading), load(condition.right, loading)};
    if (!ir::proves(condition, from.mask)) from.mask.push_back(condition);
  }
  return copy(from, ir::make_constant(value->type, 0), dims);
}

Expr Builder::hold(const Expr& value, const Symbols& dims, const std::string& name) {
  const Symbols used = used_by(value, dims);
  const std::string tile = kernel_.add_tile(name, {.type = value->type, .shape = shape_of(used)});
  add(Map{{used}, tile, value});
  return read_tile(kernel_, tile, used);
}

Symbol Builder::let(const std::string& name, const Index& value, const Index& typical) {
  auto home = scopes_.end() - 1;
  while (home->variable && !ir::uses(value, home->variable->name())) --home;
  for (const Op& op : home->ops) {
    const auto* known = std::get_if<Let>(&op);
    if (known != nullptr && known->value == value && known->over.empty()) return known->variable;
  }
  const Symbol variable = Symbol::size(kernel_.names.fresh(name), ir::range_of(value));
  home->ops.emplace_back(Let{variable, value, typical});
  return variable;
}

void Builder::check(const Conditions& mask, const Symbols& dims, Conditions wanted,
                    const std::string& message, const Conditions& only_where) {
  Conditions risky;
  for (const ir::Less& part : mask) (depends_on_data(part) ? risky : wanted).push_back(part);
  for (const ir::Less& part : risky) {
    const Conditions fails = joined({{part.right - 1, part.left}}, only_where);
    Conditions when = fails;
    const Symbols used = used_by(as_expr(fails), dims);
    // Drop the conditions that use other dimensions: they hold at some position of those.
    for (const ir::Less& condition : wanted) {
      if (used_by(as_expr(joined({condition}, fails)), dims) == used) when.push_back(condition);
    }
    add(Fail{.domain = {used}, .when = when, .message = message});
  }
}

std::string located(const SourceLocation& where, const std::string& message) {
  return Error(message, where).what();
}

std::string bad_index_message(const Expr& read) {
  const std::string& tensor = ir::as<ir::Read>(read)->tensor;
  return located(read->where, fmt::format("an index into {} is out of range", tensor));
}

Expr before_tf32(const Expr& value) {
  const ir::Apply* narrow = value->type == Type::tf32 ? ir::as(value, ir::Op::narrow) : nullptr;
  const bool is_same_size =
      narrow != nullptr && ir::bytes_of(narrow->args[0]->type) == ir::bytes_of(Type::tf32);
  return is_same_size ? narrow->args[0] : value;
}

Expr anonymous(const Expr& value, const Symbols& dims) {
  ir::Substitution numbered;
  for (std::size_t n = 0; n < dims.size(); ++n) {
    numbered[dims[n].name()] = Symbol::axis(fmt::format("#{}", n), dims[n].extent());
  }
  return ir::substitute(value, numbered);
}

}  // namespace tw::tile
