#include "generators/cpu/halide/funcs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <set>

#include "generators/cpu/halide/expressions.h"
#include "generators/cpu/halide/late_unrolling.h"
#include "generators/cpu/halide/operations.h"
#include "generators/cpu/indices.h"

namespace tw::cpu {
namespace {

/// `value`, which is computed after a prefetch of one element of `table`. Halide's own directive
/// would infer that element by evaluating the gather beyond its loop, with its bounds checks.
Expr after_prefetch(const Halide::ImageParam& table, const Expr& offset, const Expr& value) {
  using Halide::Internal::Call;
  const Expr start =
      Halide::Internal::Variable::make(Halide::Handle(), table.name(), table.parameter());
  const Expr prefetch =
      Call::make(table.type(), Call::prefetch, {start, offset, 1, 1}, Call::Intrinsic);
  return Call::make(value.type(), Call::return_second, {prefetch, value}, Call::PureIntrinsic);
}

using LoopValues = std::map<std::string, Expr>;

/// Whether the sweep adds up products of floats, which is where FMA matters. A factor that is the
/// same for all terms rules that out: LLVM would take it out of the sum, which could then overflow.
bool contracts(const Sweep& sweep) {
  if (!sweep.combiner || sweep.combiner->kind != ir::Combiner::Kind::sum) return false;
  const ir::Apply* product = ir::as(sweep.values[0], ir::Op::mul);
  if (product == nullptr || !ir::is_float(sweep.values[0]->type)) return false;
  std::set<std::string> reducing;
  for (const Loop& loop : sweep.loops) {
    const auto moves = [&](const ir::Index& index) { return ir::uses(index, loop.axis.name()); };
    if (std::ranges::none_of(sweep.indices, moves)) reducing.insert(loop.axis.name());
  }
  const auto differs_between_terms = [&](const ir::Expr& factor) {
    return std::ranges::any_of(ir::symbols_of(factor),
                               [&](const ir::Symbol& it) { return reducing.contains(it.name()); });
  };
  return reducing.empty() || std::ranges::all_of(product->args, differs_between_terms);
}

/// Whether the sweep's combiner may compare integers, as an argmax does. When it partitions a loop,
/// Halide may solve such a comparison for the loop variable as if the accumulator were constant.
bool compares_integers(const Sweep& sweep) {
  return sweep.combiner && sweep.combiner->kind != ir::Combiner::Kind::sum &&
         std::ranges::any_of(sweep.values,
                             [](const ir::Expr& v) { return !ir::is_float(v->type); });
}

/// Halide 21 cuts a predicated load or store into machine vectors, and aborts if a single lane is
/// left over. So a predicated vector with an odd number of lanes gets one more, which is masked
/// off.
bool needs_spare_lane(const Sweep& sweep) {
  if (sweep.loops.empty() || sweep.loops.back().kind != Loop::Kind::vector) return false;
  const ir::Symbol& lane = sweep.loops.back().axis;
  const auto masks_lanes = [&](const ir::Less& less) {
    return ir::uses(less.right - less.left, lane.name());
  };
  return lane.extent() % 2 == 1 && std::ranges::any_of(sweep.mask, masks_lanes);
}

Halide::MemoryType memory_type(sched::Memory memory) {
  switch (memory) {
    case sched::Memory::registers: return Halide::MemoryType::Register;
    case sched::Memory::stack: return Halide::MemoryType::Stack;
    case sched::Memory::heap: return Halide::MemoryType::Heap;
    default: return Halide::MemoryType::Auto;
  }
}

class FuncBuilder final : public Environment {
 public:
  explicit FuncBuilder(const Nest& nest) : nest_(nest) {}

  ScheduledFuncs build(HalideOutput& output) {
    std::vector<Halide::Func> results;
    for (const auto& [name, array] : nest_.arrays) {
      if (!array.buffers.empty()) results.push_back(func_of(name));
    }
    for (auto& [name, func] : funcs_) place(nest_.arrays.at(name), func);

    std::vector<Halide::Argument> arguments;
    for (const auto& [name, image] : inputs_) {
      arguments.push_back(image);
      output.buffers.push_back(nest_.inputs.at(name));
    }
    for (const auto& [name, scalar] : scalars_) {
      arguments.push_back(scalar);
      output.scalars.push_back(name);
    }
    for (const auto& [value, parameter] : sizes_) {
      arguments.push_back(parameter);
      output.sizes.push_back(value);
    }
    output.limits = limits_;
    output.buffers_read = inputs_.size();
    for (const auto& [name, array] : nest_.arrays) {
      output.buffers.insert(output.buffers.end(), array.buffers.begin(), array.buffers.end());
    }
    Halide::Pipeline pipeline(results);
    unroll_late(pipeline, unrolled_late_);
    return {pipeline, arguments};
  }

  Expr zero() override { return size_parameter(0, "zero"); }
  Expr size(const ir::Symbol& symbol) override { return size_parameter(symbol, symbol.name()); }

  Expr scalar(const std::string& name, Type type) override {
    const Expr value =
        scalars_.try_emplace(name, stored_type(type), spell("scalar", name)).first->second;
    return type == Type::boolean ? value != 0 : value;
  }

  void require_32_bits(const ir::Index& value) override {
    if (fits_32_bits(value) || std::ranges::find(limits_, value) != limits_.end()) return;
    if (value.constant()) {
      throw BuildError(fmt::format("{}: the CPU needs every extent, stride and loop below 2^31, "
                                   "and one is {}. Use more dimensions, each of them smaller.",
                                   nest_.funcs.back(), ir::to_string(value)),
                       nest_.where);
    }
    limits_.push_back(value);
  }

  Expr element(const ir::Read& read, const std::vector<Expr>& indices,
               const LoopValues& loops) override {
    const auto array = nest_.arrays.find(read.tensor);
    if (array == nest_.arrays.end()) return input(read.tensor)(indices);
    const Halide::FuncRef element = func_of(read.tensor)(arguments(array->second, indices, loops));
    return array->second.types.size() == 1 ? Expr(element) : Expr(element[read.component]);
  }

  const std::vector<ir::Index>& shape_of(const std::string& tensor) override {
    const auto array = nest_.arrays.find(tensor);
    return array != nest_.arrays.end() ? array->second.shape : nest_.inputs.at(tensor).shape;
  }

  bool is_relaxed(const std::string& tensor) override {
    const auto array = nest_.arrays.find(tensor);
    return array != nest_.arrays.end() && contracts(array->second.sweeps.back());
  }

 private:
  /// A unique Halide name without dots. The same `kind` and `name` always give the same result.
  std::string spell(const std::string& kind, const std::string& name) {
    std::string& spelled = names_[{kind, name}];
    if (!spelled.empty()) return spelled;
    spelled = kind + "_" + name;
    std::ranges::replace_if(spelled, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    while (!taken_.insert(spelled).second) spelled += '_';
    return spelled;
  }

  Halide::Var var(const ir::Symbol& loop) { return Halide::Var(spell("at", loop.name())); }
  Halide::RVar rvar(const std::string& loop) { return Halide::RVar(spell("for", loop)); }

  Expr size_parameter(const ir::Index& value, const std::string& name) {
    for (const auto& [known, parameter] : sizes_) {
      if (known == value) return parameter;
    }
    return sizes_.emplace_back(value, Halide::Param<int>(spell("size", name))).second;
  }

  Expr extent(const ir::Index& value) {
    require_32_bits(value);
    return Translator(*this, {}).index(value);
  }

  /// Tells Halide the buffer's strides, but not its bounds. Halide's simplifier assumes that its
  /// bounds checks pass, even when they are compiled out, and a check that ignores one of our masks
  /// would make it assume something false about a size.
  void describe(Halide::OutputImageParam image, const sched::Buffer& buffer) {
    for (int d = 0; d < std::ssize(buffer.shape); ++d) {
      require_32_bits(buffer.shape[d]);
      image.dim(d).set_stride(extent(used_stride(buffer, d)));
    }
  }

  const Halide::ImageParam& input(const std::string& name) {
    const sched::Buffer& buffer = nest_.inputs.at(name);
    const auto [found, is_new] = inputs_.try_emplace(
        name, stored_type(buffer.type), static_cast<int>(buffer.shape.size()), spell("in", name));
    if (is_new) describe(found->second, buffer);
    return found->second;
  }

  /// The arguments of an array's Halide Func: the indices, at least one, and then the enclosing
  /// loops. A local array's indices are reversed, since Halide's first dimension is the contiguous
  /// one.
  static std::vector<Expr> arguments(const Array& array, std::vector<Expr> indices,
                                     const LoopValues& loops) {
    if (array.buffers.empty()) std::ranges::reverse(indices);
    if (indices.empty()) indices.emplace_back(0);
    for (const ir::Symbol& loop : array.scope.loops) indices.push_back(loops.at(loop.name()));
    return indices;
  }

  Halide::Func func_of(const std::string& name) {
    if (const auto found = funcs_.find(name); found != funcs_.end()) return found->second;
    const Array& array = nest_.arrays.at(name);
    Halide::Func func(spell("f", name));
    const std::size_t rank = std::max<std::size_t>(array.shape.size(), 1);
    std::vector<Halide::Var> vars;
    for (std::size_t d = 0; d < rank; ++d) vars.emplace_back(fmt::format("d{}", d));
    for (const ir::Symbol& loop : array.scope.loops) vars.push_back(var(loop));
    std::vector<Expr> nothing;
    for (const Type type : array.types) nothing.push_back(Halide::undef(stored_type(type)));
    func(vars) = Halide::Tuple(nothing);
    if (array.buffers.empty()) touch_corners(array, func, Halide::Tuple(nothing));
    for (const Sweep& sweep : array.sweeps) add_update(array, sweep, func);

    for (std::size_t i = 0; i < array.buffers.size(); ++i) {
      describe(func.output_buffers()[i], array.buffers[i]);
    }
    for (const ir::Symbol& loop : array.scope.loops) func.bound_extent(var(loop), 1);
    return funcs_[name] = func;
  }

  /// Writes undef to the first and last element, so that Halide allocates the array's whole shape
  /// rather than a varying part that it infers from the masks.
  void touch_corners(const Array& array, Halide::Func& func, const Halide::Tuple& nothing) {
    LoopValues loops;
    for (const ir::Symbol& loop : array.scope.loops) loops[loop.name()] = var(loop);
    std::vector<Expr> last;
    for (const ir::Index& size : array.shape) last.push_back(extent(ir::max(size, 1)) - 1);
    for (const auto& corner : {std::vector<Expr>(last.size(), 0), last}) {
      func(arguments(array, corner, loops)) = nothing;
      last_stage(func).unscheduled();
    }
  }

  /// The number of loops in the sweep's RDom. Halide's compute_with fuses only loops at the same
  /// position in their RDoms, so the RDoms of arrays that are computed together are padded to one
  /// depth.
  int depth_of(const Array& array, const Sweep& sweep) const {
    const auto leader = [](const Array& a) { return a.with ? a.with->array : a.name; };
    std::size_t depth = sweep.loops.size();
    for (const auto& [name, other] : nest_.arrays) {
      if (name == array.name || leader(other) != leader(array)) continue;
      depth = std::max(depth, other.sweeps.back().loops.size());
    }
    return static_cast<int>(depth);
  }

  void add_update(const Array& array, const Sweep& sweep, Halide::Func& func) {
    // An RDom lists its innermost loop first. An extra outermost loop of extent 1 is added to the
    // first index below, so that the update uses the RDom even if no other index does.
    const int depth = depth_of(array, sweep);
    Halide::Region box(depth - sweep.loops.size(), {0, 1});
    for (const Loop& loop : std::views::reverse(sweep.loops)) {
      box.emplace_back(0, extent(loop.axis.extent()));
    }
    box.emplace_back(0, 1);
    const int innermost = depth - static_cast<int>(sweep.loops.size());
    const Expr lanes = box[innermost].extent;
    if (needs_spare_lane(sweep)) box[innermost].extent = lanes + 1;
    Halide::RDom domain(box, "r");
    if (needs_spare_lane(sweep)) domain.where(domain[innermost] < lanes);
    const Halide::RVar once = domain[depth];
    LoopValues loops;
    for (const ir::Symbol& loop : array.scope.loops) loops[loop.name()] = var(loop);
    for (std::size_t i = 0; i < sweep.loops.size(); ++i) {
      loops[sweep.loops[i].axis.name()] = domain[depth - 1 - static_cast<int>(i)];
    }

    Translator direct(*this, loops);
    for (const ir::Less& less : sweep.mask) domain.where(Halide::likely(direct.condition(less)));
    std::vector<Expr> target =
        arguments(array, direct.subscripts(sweep.indices, array.shape), loops);
    target[0] += once;
    std::vector<Expr> values = values_of(sweep, loops);
    if (contracts(sweep)) {
      values = {func(target) + values[0] * values[1]};
    } else if (sweep.combiner) {
      std::vector<Expr> source = target;
      if (!sweep.previous.empty()) {
        source = arguments(array, direct.subscripts(sweep.previous, array.shape), loops);
      }
      values = merge(*sweep.combiner, func(source), values);
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = Halide::cast(stored_type(array.types[i]), values[i]);
    }
    for (const ir::Read& read : sweep.gathered_later) {
      values[0] = after_prefetch(input(read.tensor), direct.index(read.indices[0]), values[0]);
    }
    func(target) = Halide::Tuple(values);
    schedule(last_stage(func), array, sweep, domain);
    for (const auto& [name, steps] : sweep.prefetches) {
      const Halide::RVar loop = rvar(sweep.loops[sweep.loops.size() - 2].axis.name());
      last_stage(func).prefetch(input(name), loop, loop, extent(steps),
                                Halide::PrefetchBoundStrategy::NonFaulting);
    }
  }

  /// The sweep's values, or the two factors of a contraction. Each is defined as a Func of its own,
  /// since Floats::keep can name only expressions of pure Vars.
  std::vector<Expr> values_of(const Sweep& sweep, const LoopValues& loops) {
    std::vector<Halide::Var> vars;
    std::vector<Expr> positions;
    LoopValues pure;
    for (const auto& [name, position] : loops) {
      pure[name] = vars.emplace_back(spell("at", name));
      positions.push_back(position);
    }
    Translator translator(*this, pure, vars);
    const bool factors = contracts(sweep);
    std::vector<Expr> values;
    for (const ir::Expr& value :
         factors ? ir::as<ir::Apply>(sweep.values[0])->args : sweep.values) {
      Halide::Func func;
      func(vars) = factors ? translator.operand(value) : translator.value(value);
      values.emplace_back(func(positions));
    }
    return values;
  }

  std::vector<Expr> merge(const ir::Combiner& combiner, const Halide::FuncRef& total,
                          const std::vector<Expr>& values) {
    Translator translator(*this, {});
    std::vector<Expr> merged(combiner.merged.size());
    for (std::size_t i = 0; i < merged.size(); ++i) {
      const Expr stored = merged.size() == 1 ? Expr(total) : Expr(total[static_cast<int>(i)]);
      const bool is_bool = combiner.merged[i]->type == Type::boolean;
      translator.bind(fmt::format("a{}", i), is_bool ? stored != 0 : stored);
    }
    for (std::size_t i = 0; i < values.size(); ++i)
      translator.bind(fmt::format("b{}", i), values[i]);
    for (std::size_t i = 0; i < merged.size(); ++i)
      merged[i] = translator.value(combiner.merged[i]);
    if (merged.size() < 3) return merged;
    // Halide 21 may store one component of a tuple before another has read it, unless each reads
    // them all. memoize_tag counts as such a read, and compiles to nothing.
    for (Expr& value : merged) {
      for (int i = 0; i < std::ssize(merged); ++i)
        value = Halide::memoize_tag(value, Expr(total[i]));
    }
    return merged;
  }

  /// Whether another array is made inside `loop`.
  bool holds_arrays(const ir::Symbol& loop) const {
    return std::ranges::any_of(
        nest_.arrays, [&](const auto& entry) { return contains(entry.second.scope.loops, loop); });
  }

  void schedule(Halide::Stage stage, const Array& array, const Sweep& sweep,
                const Halide::RDom& domain) {
    const bool is_last = &sweep == &array.sweeps.back();
    // Parallel and vector loops always store to distinct elements, but Halide cannot always prove
    // it.
    stage.allow_race_conditions();
    for (std::size_t i = 0; i < sweep.loops.size(); ++i) {
      const Loop& loop = sweep.loops[i];
      const Halide::RVar name = rvar(loop.axis.name() + (is_last ? "" : "$first"));
      stage.rename(domain[domain.dimensions() - 2 - static_cast<int>(i)], name);
      if (loop.kind == Loop::Kind::parallel) stage.parallel(name);
      if (only_selects(array, sweep, i) && !holds_arrays(loop.axis) && !array.with) {
        stage.never_partition({name});
        unrolled_late_.insert(name.name());
      } else if (loop.kind == Loop::Kind::unrolled) {
        stage.unroll(name);
      }
      if (loop.kind == Loop::Kind::vector) stage.vectorize(name);
      if (compares_integers(sweep)) stage.never_partition({name});
      // Partitioning this loop would duplicate all the code in it, to save a few tests per tile.
      if (is_last && holds_arrays(loop.axis)) stage.never_partition({name});
    }
    stage.rename(domain[domain.dimensions() - 1], Halide::RVar("once"));
  }

  static Halide::Stage last_stage(Halide::Func func) {
    return func.update(func.num_update_definitions() - 1);
  }

  void place(const Array& array, Halide::Func& func) {
    if (array.scope.place) {
      func.compute_at(funcs_.at(array.scope.place->array), rvar(array.scope.place->loop));
    } else {
      func.compute_root();
    }
    if (array.buffers.empty()) func.store_in(memory_type(array.memory));
    if (array.with && funcs_.contains(array.with->array)) {
      last_stage(func).compute_with(last_stage(funcs_.at(array.with->array)),
                                    rvar(array.with->loop));
    }
  }

  const Nest& nest_;
  std::map<std::pair<std::string, std::string>, std::string> names_;
  std::set<std::string> taken_;
  std::set<std::string> unrolled_late_;
  std::map<std::string, Halide::Func> funcs_;
  std::map<std::string, Halide::ImageParam> inputs_;
  std::map<std::string, Halide::Param<>> scalars_;
  std::vector<std::pair<ir::Index, Halide::Param<int>>> sizes_;
  std::vector<ir::Index> limits_;
};

}  // namespace

ScheduledFuncs define_funcs(const Nest& nest, HalideOutput& output) {
  return FuncBuilder(nest).build(output);
}

}  // namespace tw::cpu
