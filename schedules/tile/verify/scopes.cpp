#include "schedules/tile/verify/checks.h"

namespace tw::tile::checks {
namespace {

using NameSet = std::set<std::string>;

/// The symbol that a Let or a Count binds. Null for any other operation.
const Symbol* defined_by(const Op& op) {
  if (const auto* let = std::get_if<Let>(&op)) return &let->variable;
  if (const auto* ticket = std::get_if<Ticket>(&op)) return &ticket->variable;
  const auto* count = std::get_if<Count>(&op);
  return count != nullptr ? &count->variable : nullptr;
}

class ScopeCheck {
 public:
  explicit ScopeCheck(const Kernel& kernel) : kernel_(kernel) {
    for_each_op(kernel.body, [&](const Op& op) {
      if (const Symbol* symbol = defined_by(op)) local_symbols_.insert(symbol->name());
    });
  }

  /// `visible` holds the symbols and register tiles in scope. Gives those at the end of `block`.
  NameSet run(const Block& block, NameSet visible) {
    for (const Op& op : block) {
      check_symbols(op, visible);
      if (blocks_in(op).empty()) {
        check_tiles(op, visible);
      } else {
        descend(op, visible);
      }
      if (const Symbol* symbol = defined_by(op)) visible.insert(symbol->name());
    }
    return visible;
  }

 private:
  /// What a branch or a Stage loads may be used after it, but what a loop declares may not.
  void descend(const Op& op, NameSet& visible) {
    NameSet inside = visible;
    if (const auto* loop = std::get_if<Loop>(&op)) inside.insert(loop->variable.name());
    const bool keeps_tiles = !contains<Loop>(op) && !std::holds_alternative<Roles>(op);
    for (const Block* body : blocks_in(op)) {
      for (const std::string& name : run(*body, inside)) {
        if (keeps_tiles && kernel_.tiles.contains(name)) visible.insert(name);
      }
    }
  }

  void check_tiles(const Op& op, NameSet& visible) {
    const Effects effects = effects_of(op);
    for (const std::string& name : effects.reads) {
      require(!kernel_.tiles.contains(name) || visible.contains(name) || filled_.contains(name), op,
              "{} is read before it is written", name);
    }
    for (const std::string& name : effects.writes) {
      const auto tile = kernel_.tiles.find(name);
      if (tile == kernel_.tiles.end()) continue;
      (tile->second.space == Space::shared ? filled_ : visible).insert(name);
    }
  }

  void check_symbols(const Op& original, const NameSet& visible) const {
    Op op = without_body(original);
    Symbols dims = domain_of(op) != nullptr ? domain_of(op)->dims : Symbols{};
    if (const auto* let = std::get_if<Let>(&op)) dims = let->over;
    change_exprs(op, [&](const Expr& expr) {
      for (const Symbol& symbol : ir::symbols_of(expr)) {
        const std::string& name = symbol.name();
        // The hardware gives the symbols with a $, and the call gives the other sizes.
        const bool is_given =
            name.starts_with('$') || (!symbol.is_axis() && !local_symbols_.contains(name));
        const bool is_dim = position_of(dims, name) >= 0;
        require(is_given || is_dim || visible.contains(name), original, "{} is not in scope", name);
      }
      return expr;
    });
  }

  static Op without_body(const Op& op) {
    return match(
        op, [](const Loop& loop) -> Op { return Loop{loop.variable, loop.begin, loop.end}; },
        [](const If& branch) -> Op { return If{branch.when}; },
        [](const Stage&) -> Op { return Stage{}; }, [](const Roles&) -> Op { return Roles{}; },
        [](const auto& simple) -> Op { return simple; });
  }

  const Kernel& kernel_;
  NameSet local_symbols_;  ///< All that some Let or Count binds.
  NameSet filled_;         ///< Shared tiles, which last as long as the kernel.
};

}  // namespace

void scopes(const Kernel& kernel) { ScopeCheck(kernel).run(kernel.body, {}); }

}  // namespace tw::tile::checks
