#include "schedules/analysis/long_chains.h"

#include <algorithm>
#include <unordered_map>

#include "schedules/analysis/butterflies.h"

namespace tw::sched {
namespace {

struct Atoms {
  int all = 0;
  int nested = 0;  ///< Those inside a division, a remainder, a minimum or a maximum.
};

Atoms atoms_in(const std::vector<ir::Index>& indices) {
  Atoms atoms;
  for (const ir::Index& index : indices) {
    for (const ir::Term& term : index.terms()) {
      for (const ir::Atom& atom : term.factors) {
        const int inside = atoms_in(atom.operands).all;
        atoms = {atoms.all + 1 + inside, atoms.nested + inside};
      }
    }
  }
  return atoms;
}

/// What a Func's value is like once its producers have been inlined.
struct Inlined {
  const ir::Definition* func = nullptr;
  int depth = 0;
  std::vector<ir::Index> indices;  ///< The most deeply nested indices, in the Func's own axes.
};

/// The producer's most deeply nested indices in the axes of a reader.
std::vector<ir::Index> indices_through(const Inlined& producer, const ir::Read& read) {
  ir::Substitution at;
  for (std::size_t d = 0; d < read.indices.size(); ++d) {
    at[producer.func->axes[d].name()] = read.indices[d];
  }
  std::vector<ir::Index> indices = producer.indices;
  for (ir::Index& index : indices) index = ir::substitute(index, at);
  return indices;
}

}  // namespace

std::set<std::string> funcs_that_cut_long_chains(const ir::Program& program) {
  std::set<std::string> cuts;
  std::unordered_map<std::string_view, Inlined> inlined;
  for (const ir::Definition& func : program.definitions) {
    std::unordered_map<const ir::ExprNode*, int> depths;
    Inlined own{&func};
    const auto keep_if_larger = [&](const std::vector<ir::Index>& indices) {
      if (atoms_in(indices).nested > atoms_in(own.indices).nested) own.indices = indices;
    };
    const auto measure = [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      const auto producer = read != nullptr ? inlined.find(read->tensor) : inlined.end();
      int below = producer != inlined.end() ? producer->second.depth : 0;
      for (const ir::Expr& operand : ir::operands_of(node)) {
        below = std::max(below, depths[operand.get()]);
      }
      own.depth = std::max(own.depth, depths[node.get()] = below + 1);
      if (producer == inlined.end() || producer->second.indices.empty()) {
        return keep_if_larger(ir::indices_of(node));
      }
      const std::vector<ir::Index> indices = indices_through(producer->second, *read);
      if (atoms_in(indices).all <= kLargestInlinedIndices) return keep_if_larger(indices);
      cuts.insert(read->tensor);
      inlined.erase(producer);
      keep_if_larger(read->indices);
    };
    for (const ir::Expr& value : func.values) ir::visit(value, measure);
    if (func.reduction || !func.carries.empty()) continue;
    if (own.depth > kDeepestInlining || is_butterfly(func)) {
      cuts.insert(func.name);
    } else {
      inlined.emplace(func.name, std::move(own));
    }
  }
  return cuts;
}

}  // namespace tw::sched
