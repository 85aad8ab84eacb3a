// Builds the operations of a tile program, and turns reads of memory into Copies.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// Appends operations to nested Blocks, and replaces each read of memory in their expressions by a
/// Copy into a register tile.
///
/// Two reads of the same elements share one Copy, even if their dimensions have other names or
/// another order. A
/// Copy from global memory is hoisted out of the loops that it does not depend on.
class Builder {
 public:
  explicit Builder(Kernel& kernel) : kernel_(kernel), scopes_(1) {}

  /// Starts the body of the loop over `variable`. With no variable, starts an isolated Block, whose
  /// Copies are neither hoisted out nor shared with outer ones.
  void open(const std::optional<Symbol>& variable);
  [[nodiscard]] Block close();
  void add(Op op);
  /// Adds `op` in front of the open loop over `variable`.
  void add_before(const Symbol& variable, Op op);

  /// Adds the Copies that `value` needs over `dims`, and returns `value` rewritten to read only
  /// registers. An out-of-range index from data is reported only where `wanted` holds.
  [[nodiscard]] Expr load(const Expr& value, const Symbols& dims, const Conditions& wanted);
  /// Loads the `terms` of a reduction. Where sched::chosen_terms finds conditions on them, these
  /// predicate the gathers, and are appended to `counted`.
  [[nodiscard]] std::vector<Expr> load_terms(const std::vector<Expr>& terms,
                                             const ir::Combiner& combiner, const Symbols& dims,
                                             const Conditions& wanted, Conditions& counted);
  /// Like load(), but the result is 0 where `nonzero` fails. If `value` is a plain read, `nonzero`
  /// joins the Copy's mask, so that no select is needed.
  [[nodiscard]] Expr load_or_zero(Expr value, const Symbols& dims, const Conditions& wanted,
                                  Conditions nonzero);
  /// Computes `value`, a result of load(), into a new register tile, and returns a read of that
  /// tile. The tile has only those of `dims` that `value` uses.
  [[nodiscard]] Expr hold(const Expr& value, const Symbols& dims, const std::string& name);
  /// Names `value` by a Let outside the loops that it does not depend on. Equal values share one.
  [[nodiscard]] Symbol let(const std::string& name, const Index& value, const Index& typical);
  /// Adds a Fail that reports `message` where `wanted` holds and a data-dependent condition of
  /// `mask` does not. Each of `wanted` must hold somewhere along every dimension, as the bounds of
  /// a tile do. Conditions that need not, such as those from data, go in `only_where`.
  void check(const Conditions& mask, const Symbols& dims, Conditions wanted,
             const std::string& message, const Conditions& only_where = {});

 private:
  struct Copied {
    std::string tile;
    Symbols dims;      ///< The dimensions that the tile was loaded over.
    Symbols by_index;  ///< Those in the order of the indices that they move.
  };

  struct Scope {
    std::optional<Symbol> variable;
    Block ops;
    std::unordered_map<Expr, Copied, ir::ExprHash, ir::ExprSame> copied;  ///< By the read.
  };

  /// What the loads of one operation share.
  struct Loading {
    Symbols dims;
    Conditions wanted;
    Conditions chosen;  ///< Where these fail, a gather is neither needed nor checked.
    std::unordered_map<Expr, Expr, ir::ExprHash, ir::ExprSame> loaded;
    /// For each loaded value, the mask under which it really came from its tensor. In x(ids(i)),
    /// the index needs checking only where ids(i) itself was in range.
    std::unordered_map<Expr, Conditions, ir::ExprHash, ir::ExprSame> real;
  };

  [[nodiscard]] Expr load(const Expr& value, Loading& loading);
  [[nodiscard]] Index load(const Index& index, Loading& loading);
  [[nodiscard]] Expr load_read(const Expr& node, Loading& loading);
  [[nodiscard]] Access access_of(const ir::Read& read) const;
  [[nodiscard]] bool in_registers(const ir::Read& read) const;
  [[nodiscard]] Expr copy(const Access& from, const Expr& fill, const Symbols& dims);

  Kernel& kernel_;
  std::vector<Scope> scopes_;
};

/// Prefixes `message` with the user's "file:line: ", for an error that is raised at run time.
[[nodiscard]] std::string located(const SourceLocation& where, const std::string& message);

/// The error for a bad index in the gather `read`.
[[nodiscard]] std::string bad_index_message(const Expr& read);

/// `value` without its narrowing from f32 to tf32, since tensor cores drop the low bits themselves.
[[nodiscard]] Expr before_tf32(const Expr& value);

/// `value` with `dims` renamed to #0, #1, ..., so that expressions which differ only in the names
/// of their dimensions compare equal.
[[nodiscard]] Expr anonymous(const Expr& value, const Symbols& dims);

}  // namespace tw::tile
