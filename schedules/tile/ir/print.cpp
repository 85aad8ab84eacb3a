#include "schedules/tile/ir/print.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "dsl/ir/text.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

std::string show(const Domain& domain) {
  return ir::join(domain.dims, [](const Symbol& dim) { return dim.name(); });
}

std::string show(const Conditions& conditions) {
  return ir::join(conditions, [](const ir::Less& less) { return ir::to_string(less); }, " and ");
}

/// Passes leave tests that always hold, such as `0 < 64`, for the emitter to drop.
Conditions undecided(Conditions conditions) {
  std::erase_if(conditions, [](const ir::Less& test) { return ir::proves(test); });
  return conditions;
}

std::string show_mask(const Conditions& mask) {
  const Conditions tests = undecided(mask);
  return tests.empty() ? "" : " if " + show(tests);
}

std::string show(const Access& access) {
  return fmt::format("{}[{}]", access.memory, ir::join(access.indices, [](const Index& index) {
                       return ir::to_string(index);
                     }));
}

const char* show(Engine engine) {
  constexpr std::array kNames = {"", ".async", ".tma"};
  return kNames.at(static_cast<std::size_t>(engine));
}

std::string show(const Sync& sync) {
  using enum Sync::Kind;
  constexpr std::array kNames = {"barrier",       "cluster_barrier", "cluster_meeting", "fence",
                                 "commit_copies", "await_copies",    "await_products",  "acquire",
                                 "publish",       "await_free",      "await_slot",      "release",
                                 "take_turn",     "pass_turn",       "await_previous"};
  const char* name = kNames.at(static_cast<std::size_t>(sync.kind));
  if (sync.kind == await_copies || sync.kind == await_products) {
    return fmt::format("{} until {} left", name, ir::to_string(sync.value));
  }
  if (sync.kind >= acquire && sync.kind <= release) {
    return fmt::format("{} ring {} step {}", name, sync.ring, ir::to_string(sync.value));
  }
  return name;
}

std::string show(const Scan& scan) {
  const Domain along{{scan.domain.dims.begin() + scan.kept, scan.domain.dims.end()}};
  std::string text = fmt::format(
      "scan{}{} {}[{}] along [{}] of {}{}", scan.exclusive ? ".exclusive" : "",
      scan.reverse ? ".reverse" : "", ir::join(scan.into), show(scan.domain), show(along),
      ir::join(scan.values, [](const Expr& e) { return ir::to_string(e); }), show_mask(scan.mask));
  if (!scan.carries.empty()) text += " carrying " + ir::join(scan.carries);
  if (!scan.lookback) return text;
  return fmt::format("{} after {} tiles of {}", text, to_string(scan.lookback->tile),
                     scan.lookback->buffer);
}

/// The arm that `branch` takes every time. Null if that depends on the block or the iteration.
const Block* arm_taken(const If& branch) {
  const auto never_holds = [](const ir::Less& test) {
    return ir::proves({test.right, test.left + 1});
  };
  if (std::ranges::any_of(branch.when, never_holds)) return &branch.otherwise;
  return undecided(branch.when).empty() ? &branch.body : nullptr;
}

void print(const Block& block, const std::string& indent, std::string& text) {
  for (const Op& op : block) {
    const auto* branch = std::get_if<If>(&op);
    if (branch != nullptr && branch->body.empty() && branch->otherwise.empty()) continue;
    if (const Block* arm = branch != nullptr ? arm_taken(*branch) : nullptr) {
      const bool binds_names = std::ranges::any_of(
          *arm, [](const Op& inner) { return std::holds_alternative<Let>(inner); });
      if (binds_names) text += indent + "scope:\n";
      print(*arm, binds_names ? indent + "  " : indent, text);
      continue;
    }
    text += indent + headline(op) + "\n";
    const std::vector<const Block*> inner = blocks_in(op);
    for (const Block* body : inner) {
      if (body != inner.front()) text += indent + (branch != nullptr ? "else:\n" : "consumer:\n");
      print(*body, indent + "  ", text);
    }
  }
}

}  // namespace

std::string headline(const Op& op) {
  return match(
      op,
      [](const Copy& copy) {
        const std::string mask = show_mask(copy.from.mask);
        return fmt::format("copy{} {}[{}] = {}{}{}", show(copy.engine), copy.to, show(copy.domain),
                           show(copy.from), copy.rank ? " of block " + to_string(*copy.rank) : "",
                           mask.empty() ? "" : mask + " else " + ir::to_string(copy.fill));
      },
      [](const Prefetch& prefetch) { return "prefetch " + show(prefetch.from); },
      [](const Map& map) {
        return fmt::format("map {}[{}] = {}", map.to, show(map.domain), ir::to_string(map.value));
      },
      [](const Reduce& reduce) {
        return fmt::format("reduce {} over [{}] of {}{}", ir::join(reduce.into),
                           show(reduce.domain),
                           ir::join(reduce.values, [](const Expr& e) { return ir::to_string(e); }),
                           show_mask(reduce.mask));
      },
      [](const Merge& merge) { return "merge " + ir::join(merge.tiles); },
      [](const Scan& scan) { return show(scan); },
      [](const Ticket& ticket) {
        return fmt::format("ticket {} from {}", ticket.variable.name(), ticket.buffer);
      },
      [](const Multiply& multiply) {
        return fmt::format("multiply.{} {} {}= {} * {}", multiply.shape.instruction->name,
                           multiply.into, multiply.overwrites ? "" : "+", multiply.a.tile,
                           multiply.b.tile);
      },
      [](const Store& store) {
        return fmt::format(
            "store{}{} {} = {}{}{}", show(store.engine),
            store.atomic ? fmt::format(".atomic_{}", ir::name_of(*store.atomic)) : "",
            show(store.to), ir::to_string(store.value), show_mask(store.to.mask),
            store.through.empty() ? "" : " through " + store.through);
      },
      [](const Fail& fail) { return "fail" + show_mask(fail.when); },
      [](const Loop& loop) {
        return fmt::format("{} {} in {}..{}{}:", loop.unrolled ? "unrolled" : "for",
                           loop.variable.name(), to_string(loop.begin), to_string(loop.end),
                           loop.step == 1 ? "" : fmt::format(" by {}", loop.step));
      },
      [](const Let& let) {
        const std::string over = ir::join(let.over, [](const Symbol& each) {
          return fmt::format("{} < {}", each.name(), to_string(each.extent()));
        });
        return fmt::format("let {} = {}{}", let.variable.name(),
                           over.empty() ? "" : fmt::format("greatest over [{}] of ", over),
                           to_string(let.value));
      },
      [](const Count& count) {
        return fmt::format("count {} = {}", count.variable.name(), to_string(count.value));
      },
      [](const If& branch) { return fmt::format("if {}:", show(undecided(branch.when))); },
      [](const Stage& stage) { return fmt::format("stage {}:", stage.tile); },
      [](const UseSlot& use) {
        return fmt::format("use {} slot {}", use.tile, to_string(use.slot));
      },
      [](const Sync& sync) { return show(sync); },
      [](const Roles&) { return std::string("producer:"); });
}

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("grid: {} tiles of {}, {} threads a block\n",
                                 to_string(kernel.work), kernel.name, kernel.threads());
  const Effects effects = effects_of(kernel.body);
  for (const auto& [name, tile] : kernel.tiles) {
    if (!effects.touches(name)) continue;
    text +=
        fmt::format("  {} {}: {}[{}]{}{}\n", tile.space == Space::shared ? "shared" : "registers",
                    name, ir::name_of(tile.type),
                    ir::join(tile.shape, [](int extent) { return std::to_string(extent); }),
                    tile.slots > 1 ? fmt::format(" x {}", tile.slots) : "",
                    tile.layout ? "  " + to_string(*tile.layout) : "");
  }
  for (const auto& [buffer, bytes] : kernel.prefetched)
    text += fmt::format("  prefetch {} bytes of {}\n", bytes, buffer);
  print(kernel.body, "  ", text);
  return text;
}

}  // namespace tw::tile
