#include "generators/driver/loop_nest.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "dsl/ir/text.h"
#include "schedules/analysis/leaves.h"
#include "schedules/rewrites/multi_launch_scan.h"

namespace tw::driver {
namespace {

using sched::FuncSchedule;
using sched::Leaf;

std::string_view keyword_of(const Leaf& leaf) {
  if (leaf.kind == Leaf::Kind::block) return "block";
  if (leaf.parallel) return "parallel";
  if (leaf.vector_width != 0) return "vectorized";
  return leaf.unrolled ? "unrolled" : "for";
}

bool is_inner_part(const FuncSchedule& func, const Leaf& leaf) {
  return std::ranges::any_of(func.relations, [&](const sched::AxisRelation& relation) {
    const auto* split = std::get_if<sched::AxisSplit>(&relation);
    return split != nullptr && split->inner == leaf.name;
  });
}

class Printer {
 public:
  explicit Printer(const sched::Scheduled& scheduled) : scheduled_(scheduled) {}

  std::string print(const std::string& only) && {
    std::string repeating;
    for (const ir::Definition& definition : scheduled_.program.definitions) {
      const FuncSchedule& func = schedule_of(definition);
      if (func.placement != sched::Placement::root || func.with || func.is_partitioned) continue;
      if (!only.empty() && definition.name != only) continue;
      const std::string& state = func.multi_launch_state;
      if (std::exchange(repeating, state) != state && !state.empty()) {
        line(0, fmt::format("repeat {} times:",
                            ir::to_string(sched::repeat_of(scheduled_, state).count)));
      }
      print_func(definition, 0, state.empty() ? 0 : 1);
    }
    return std::move(text_);
  }

 private:
  [[nodiscard]] const FuncSchedule& schedule_of(const ir::Definition& definition) const {
    return scheduled_.funcs.at(definition.name);
  }

  [[nodiscard]] std::string axis_text(const ir::Definition& definition, const Leaf& leaf) const {
    const FuncSchedule& func = schedule_of(definition);
    const bool whole = func.placement == sched::Placement::root || leaf.reduces;
    const auto symbols = sched::leaf_space(definition, func.relations).symbols;
    if (!symbols.contains(leaf.name) || !(whole || is_inner_part(func, leaf))) return leaf.name;
    return fmt::format("{} < {}", leaf.name, ir::to_string(symbols.at(leaf.name).extent()));
  }

  void line(int depth, const std::string& text) {
    text_ += fmt::format("{:{}}{}\n", "", 2 * depth, text);
  }

  // Prints a Func's loops and body. Its first `shared` loops belong to the Func that it is computed
  // with, and have been printed already.
  void print_func(const ir::Definition& definition, int shared, int depth) {
    const FuncSchedule& func = schedule_of(definition);
    std::vector<std::string> tile;
    // Axes whose inner Funcs are yet to be printed. A Func placed at any block index goes inside
    // the last block index.
    std::vector<std::string> entered;
    auto blocks = std::ranges::count(func.leaves, Leaf::Kind::block, &Leaf::kind);
    int loops = 0;
    for (const Leaf& leaf : func.leaves) {
      if (leaf.kind == Leaf::Kind::tile) {
        tile.push_back(axis_text(definition, leaf));
        continue;
      }
      if (++loops > shared) {
        // Prefix the axis with its Func, since the enclosing loops often have axes of the same
        // name.
        const std::string owner =
            func.placement == sched::Placement::at ? definition.name + "." : "";
        line(depth++,
             fmt::format("{} {}{}:", keyword_of(leaf), owner, axis_text(definition, leaf)));
      }
      entered.push_back(leaf.name);
      if (leaf.kind == Leaf::Kind::block && --blocks > 0) continue;
      print_inside(definition, std::exchange(entered, {}), loops, depth);
    }
    const char* action = ir::reduces_axes(definition) ? "accumulate"
                         : definition.reduction       ? "scan"
                                                      : "compute";
    line(depth, fmt::format("{} {}{}{}{}", action, definition.name,
                            tile.empty() ? "" : fmt::format(" over the tile [{}]", ir::join(tile)),
                            func.tensorization ? " on tensor cores" : "",
                            func.is_stored_too ? ", and store it" : ""));
  }

  void print_inside(const ir::Definition& owner, const std::vector<std::string>& axes, int loops,
                    int depth) {
    const auto is_here = [&](const sched::Site& site) {
      return site.func == owner.name && std::ranges::find(axes, site.axis) != axes.end();
    };
    for (const ir::Definition& other : scheduled_.program.definitions) {
      const FuncSchedule& func = schedule_of(other);
      // A scan's carrier only stands for the state's storage, and has no loops.
      if (!other.carries.empty()) continue;
      if (func.with ? is_here(*func.with)
                    : func.placement == sched::Placement::at && is_here(func.site)) {
        print_func(other, func.with ? loops : 0, depth);
      }
    }
    for (const sched::Staging& staging : schedule_of(owner).stagings) {
      if (!is_here({owner.name, staging.axis})) continue;
      line(depth, fmt::format("stage {}{}", staging.operand,
                              staging.depth > 1 ? fmt::format(", {} deep", staging.depth) : ""));
    }
  }

  const sched::Scheduled& scheduled_;
  std::string text_;
};

}  // namespace

std::string loop_nest(const sched::Scheduled& scheduled, const std::string& only) {
  return Printer(scheduled).print(only);
}

}  // namespace tw::driver
