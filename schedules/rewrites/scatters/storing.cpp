// The methods that store each value as it comes: plainly, or by an integer atomic.
#include <algorithm>

#include "dsl/ir/number.h"
#include "dsl/ir/scatters.h"
#include "dsl/transforms/editing.h"
#include "schedules/rewrites/scatters/methods.h"
#include "schedules/rewrites/scatters/sketch.h"

namespace tw::sched::scatters {
namespace {

using Coding = std::function<Expr(const Expr&)>;

/// The one operation of a combiner that is nothing but `a op b`.
std::optional<ir::Op> merging_op(const ir::Combiner& combiner) {
  const auto* apply = ir::as<ir::Apply>(combiner.merged.front());
  const auto is_operand = [](const ir::Expr& arg) { return ir::as<ir::Variable>(arg) != nullptr; };
  if (apply == nullptr || apply->args.size() != 2 || ir::same(apply->args[0], apply->args[1]) ||
      !std::ranges::all_of(apply->args, is_operand)) {
    return std::nullopt;
  }
  return apply->op;
}

bool picks_an_operand(const ir::Combiner& combiner) {
  return merging_op(combiner) == ir::Op::min || merging_op(combiner) == ir::Op::max;
}

/// Moves the scatter to a helper that holds `encode` of each element, and decodes that helper.
void scatter_encoded(ir::Program& program, const std::string& name, const Coding& encode,
                     const Coding& decode, const ir::Combiner& combiner) {
  ir::Definition plain = *ir::find_definition(program, name);
  ir::Definition encoded = plain;
  encoded.name = ir::unused_name(program, name + "_wide");
  encoded.values = {encode(from_ir(plain.values.front())).value().node};
  encoded.scatter->value = encode(from_ir(plain.scatter->value)).value().node;
  encoded.scatter->combiner = combiner;
  plain.scatter.reset();
  plain.values = {
      decode(from_ir(ir::read_of(encoded, {plain.axes.begin(), plain.axes.end()}))).value().node};
  replace_func(program, {encoded}, plain);
}

Coding cast_to(Type type) {
  return [type](const Expr& x) { return cast(type, x); };
}

/// The combiner that applies `op` to integers of `type`.
ir::Combiner on_integers(ir::Op op, Type type) {
  using enum ir::Combiner::Kind;
  if (op == ir::Op::add) return ir::make_combiner(sum, type);
  if (op == ir::Op::min || op == ir::Op::max)
    return ir::make_combiner(op == ir::Op::min ? min : max, type);
  return ir::bitwise_combiner(op, type);
}

/// Takes the minimum or maximum of floats on integers that are in the same order: the bits of each
/// float, with all but the sign flipped if it is negative. NaN becomes the integer that wins.
void order_as_integers(ir::Program& program, const ir::Definition& func, ir::Op op) {
  const Type real = func.scatter->value->type;
  const Type whole = real == f64 ? i64 : i32;
  const Expr most = cast(whole, ir::highest_integer(whole));
  const auto flipped = [&](const Expr& bits) { return select(bits < 0, bits ^ most, bits); };
  const auto encode = [&](const Expr& x) {
    return select(isnan(x), op == ir::Op::max ? most : ~most,
                  flipped(bit_cast(whole, cast(real, x))));
  };
  const Type type = func.values.front()->type;
  const auto decode = [&](const Expr& x) { return cast(type, bit_cast(real, flipped(x))); };
  scatter_encoded(program, func.name, encode, decode, on_integers(op, whole));
}

/// Finds the last item of each place by an atomic maximum, and stores only those items.
void store_winners(ir::Program& program, const std::string& func) {
  Sketch sketch(program, func, Lanes::shifted);
  const Domain& domain = sketch.domain();
  const Axis& item = sketch.item();
  const bool by_place = sketch.goes_by_place();
  const Expr key = sketch.keys(by_place ? Checking::keys : Checking::stores)(sketch.in_batch(item));
  const Type type = counter_for(domain.items);
  // One more slot than there are places keeps every key provably in range.
  const Axis slot = sketch.axis("slot", domain.places + 1);
  const Func last = sketch.helper("last");
  last(sketch.in_batch(slot)) = cast(type, -1);
  const std::vector<Expr> at = sketch.in_batch(clamped(key, slot.extent()));
  last.where(key < sketch.place().extent())(at) = maximum(last(at), cast(type, item));
  if (!by_place) return sketch.finish_by_item(last(at) == item, std::nullopt);
  const Expr winner = last(sketch.in_batch(sketch.place()));
  sketch.finish_by_place(winner >= 0, sketch.lane_read(sketch.values(), winner));
}

}  // namespace

void store_directly(ir::Program& program, const std::string& name) {
  ir::Definition func = *ir::find_definition(program, name);
  const ir::Scatter& scatter = *func.scatter;
  const Type type = func.values.front()->type;
  if (ir::has_distinct_positions(func)) {
    func.scatter->is_distinct = true;
    replace_func(program, {}, func);
  } else if (type != scatter.value->type && !picks_an_operand(*scatter.combiner)) {
    scatter_encoded(
        program, name, cast_to(scatter.value->type), [&](const Expr& x) { return narrow(type, x); },
        *scatter.combiner);
  }
}

bool suits_atomics(const ir::Definition& func) {
  const std::optional<ir::Combiner>& combiner = func.scatter->combiner;
  if (!combiner || picks_an_operand(*combiner)) return true;
  const std::optional<ir::Op> op = merging_op(*combiner);
  return !ir::is_float(func.values.front()->type) &&
         (op == ir::Op::add || op == ir::Op::bit_and || op == ir::Op::bit_or ||
          op == ir::Op::bit_xor);
}

void merge_atomically(ir::Program& program, const std::string& name) {
  const ir::Definition func = *ir::find_definition(program, name);
  if (!func.scatter->combiner) return store_winners(program, name);
  const ir::Op op = *merging_op(*func.scatter->combiner);
  const Type type = func.values.front()->type;
  if (ir::is_float(type)) {
    order_as_integers(program, func, op);
  } else if (ir::bytes_of(type) < ir::bytes_of(i32)) {
    scatter_encoded(program, name, cast_to(i32), cast_to(type), on_integers(op, i32));
  }
}

}  // namespace tw::sched::scatters
