#include "schedules/rewrites/slabs.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/apply/draft.h"
#include "schedules/text/spelling.h"

namespace tw::sched {
namespace {

/// Moves each Func behind the Funcs that it reads, and otherwise keeps their order.
void put_producers_first(ir::Program& program) {
  std::vector<ir::Definition> sorted;
  std::set<std::string> seen;
  const std::function<void(const std::string&)> place = [&](const std::string& name) {
    const ir::Definition* func = ir::find_definition(program, name);
    if (func == nullptr || !seen.insert(name).second) return;
    if (ir::is_state(*func)) place(ir::carrier_of(program, name).name);
    std::ranges::for_each(ir::tensors_read(*func), place);
    sorted.push_back(*func);
  };
  for (const ir::Definition& func : program.definitions) place(func.name);
  program.definitions = std::move(sorted);
}

class SlabCutter {
 public:
  SlabCutter(ir::Program& program, const ir::Definition& first, const ir::Symbol& axis,
             std::int64_t size)
      : program_(program), extent_(*axis.extent().constant()), size_(size) {
    std::set<std::string> in_scans;
    for (const ir::Scan& scan : ir::scans_of(program))
      in_scans.insert(scan.funcs.begin(), scan.funcs.end());
    members_.push_back({first, axis, true});
    for (const ir::Definition& func : program.definitions) {
      if (!func.scatter && ir::cumulative_of(func) == nullptr && !in_scans.contains(func.name))
        consider(func);
    }
  }

  void run() {
    std::vector<ir::Definition> slabs;
    for (std::int64_t s = 0; s < count(); ++s) {
      for (const Member& member : members_) {
        slabs.push_back(slab_of(member, s));
        if (!member.dimension() && s + 1 < count()) slabs.push_back(running_result(member, s));
      }
    }
    std::vector<ir::Definition>& definitions = program_.definitions;
    for (ir::Definition& func : definitions) {
      if (const Member* member = find(func.name))
        func = member->dimension() ? concatenation(*member) : final_result(*member);
    }
    const auto place =
        std::ranges::find(definitions, members_.front().func.name, &ir::Definition::name);
    definitions.insert(place, slabs.begin(), slabs.end());
    ir::drop_unread(program_);
    put_producers_first(program_);
  }

 private:
  /// A Func that is repeated for each slab.
  struct Member {
    ir::Definition func;
    ir::Symbol axis;       ///< Its name for the axis that is cut, which may be a reducing axis.
    bool is_wide = false;  ///< It is the step's Func, or a map of that with no reduction between.

    /// The dimension that is cut, unless the Func reduces along it.
    [[nodiscard]] std::optional<std::size_t> dimension() const {
      return ir::dimension_of(func, axis);
    }
  };

  [[nodiscard]] std::int64_t count() const { return (extent_ + size_ - 1) / size_; }

  [[nodiscard]] const Member* find(const std::string& func) const {
    const auto found =
        std::ranges::find_if(members_, [&](auto& it) { return it.func.name == func; });
    return found != members_.end() ? &*found : nullptr;
  }

  /// Makes `func` a member if it reads the members only at its own position along one axis. Only
  /// the reductions of wide members join, or the rest of the program might.
  void consider(const ir::Definition& func) {
    std::optional<ir::Symbol> axis;
    bool reads_wide = false;
    for (const Member& member : members_) {
      if (!member.dimension()) continue;
      for (const ir::Expr& read : ir::reads_of(func, member.func.name)) {
        const std::optional<ir::Symbol> own = ir::indices_of(read)[*member.dimension()].symbol();
        if (!own || !own->is_axis() || own->extent() != extent_ || own != axis.value_or(*own))
          return;
        axis = own;
        reads_wide = reads_wide || member.is_wide;
      }
    }
    if (axis && (reads_wide || !func.reduction))
      members_.push_back({func, *axis, reads_wide && !func.reduction});
  }

  [[nodiscard]] std::string name_for(const Member& member, const char* role, std::int64_t s) {
    const std::string wanted = fmt::format("{}_{}{}", member.func.name, role, s);
    const auto [entry, is_new] = names_.try_emplace(wanted);
    if (is_new) entry->second = ir::unused_name(program_, wanted);
    return entry->second;
  }

  /// Whether a reduction reads the wide `member`, so that the slab is best stored there.
  [[nodiscard]] bool is_operand(const Member& member) const {
    return member.is_wide && std::ranges::any_of(members_, [&](const Member& reader) {
             return reader.func.reduction && !ir::reads_of(reader.func, member.func.name).empty();
           });
  }

  ir::Definition slab_of(const Member& member, std::int64_t s) {
    const std::int64_t start = s * size_;
    const ir::Symbol axis = ir::Symbol::axis(member.axis.name(), std::min(size_, extent_ - start));
    ir::Definition slab = member.func;
    slab.name = name_for(member, "slab", s);
    slab.ends_slab = is_operand(member);
    std::ranges::replace(member.dimension() ? slab.axes : slab.reduction->axes, member.axis, axis);
    for (ir::Expr& value : slab.values) {
      value = ir::substitute(value, {{axis.name(), axis + start}});
      value = ir::rewrite(value, [&](const ir::Expr& node) {
        const auto* read = ir::as<ir::Read>(node);
        const Member* source = read != nullptr ? find(read->tensor) : nullptr;
        if (source == nullptr || !source->dimension()) return node;
        ir::Read moved = *read;
        moved.tensor = name_for(*source, "slab", s);
        moved.indices[*source->dimension()] = axis;
        return ir::make_read(node->type, std::move(moved), node->where);
      });
    }
    return slab;
  }

  /// Reads each component of the Func `name`, which has the types of `member`.
  static std::vector<ir::Expr> values_of(const Member& member, const std::string& name,
                                         const std::vector<ir::Index>& at) {
    std::vector<ir::Expr> values;
    for (int component = 0; const ir::Expr& value : member.func.values)
      values.push_back(ir::make_read(value->type, {name, component++, at}, member.func.where));
    return values;
  }

  /// The reduction `member` over the slabs up to `s`.
  ir::Definition running_result(const Member& member, std::int64_t s) {
    ir::Definition result = member.func;
    const std::vector<ir::Index> at(result.axes.begin(), result.axes.end());
    result.name = name_for(member, "upto", s);
    result.ends_slab = true;
    result.values = values_of(member, name_for(member, "slab", s), at);
    if (s > 0) {
      result.values =
          ir::combine(result.reduction->combiner,
                      values_of(member, name_for(member, "upto", s - 1), at), result.values);
    }
    result.reduction.reset();
    return result;
  }

  ir::Definition final_result(const Member& member) {
    ir::Definition result = running_result(member, count() - 1);
    result.name = member.func.name;
    result.ends_slab = false;
    return result;
  }

  ir::Definition concatenation(const Member& member) {
    ir::Definition whole = member.func;
    whole.reduction.reset();
    for (std::int64_t s = count() - 1; s >= 0; --s) {
      std::vector<ir::Index> at(whole.axes.begin(), whole.axes.end());
      at[*member.dimension()] = member.axis - s * size_;
      const std::vector<ir::Expr> own = values_of(member, name_for(member, "slab", s), at);
      for (std::size_t n = 0; n < own.size(); ++n) {
        whole.values[n] = s + 1 == count() ? own[n]
                                           : ir::make_masked({{member.axis, (s + 1) * size_}},
                                                             own[n], whole.values[n]);
      }
    }
    return whole;
  }

  ir::Program& program_;
  std::int64_t extent_;
  std::int64_t size_;
  std::vector<Member> members_;  ///< Producers first.
  std::map<std::string, std::string> names_;
};

}  // namespace

void cut_in_slabs(ir::Program& program, const Step& step, const Slabs& verb) {
  const ir::Definition func = *ir::find_definition(program, step.func);
  const auto axis = std::ranges::find(func.axes, verb.axis, &ir::Symbol::name);
  if (axis == func.axes.end()) {
    std::vector<std::string> names;
    for (const ir::Symbol& own : func.axes) names.push_back(own.name());
    refuse(step, fmt::format("{} has no pure axis {}. {}", func.name, verb.axis,
                             suggest(verb.axis, names, "pure axes")));
  }
  if (ir::cumulative_of(func) != nullptr) refuse(step, "a cumulative Func cannot be cut in slabs.");
  const std::optional<std::int64_t> extent = axis->extent().constant();
  if (!extent) refuse(step, verb.axis + " has a dynamic extent. Cut an axis of constant extent.");
  const std::int64_t least = (*extent + kMostSlabs - 1) / kMostSlabs;
  if (verb.size < std::max<std::int64_t>(least, 1)) {
    refuse(step, fmt::format("this makes more than {} slabs. Give each at least {} positions.",
                             kMostSlabs, least));
  }
  if (verb.size < *extent) SlabCutter(program, func, *axis, verb.size).run();
}

}  // namespace tw::sched
