#include "schedules/rewrites/rolling/members.h"

#include <algorithm>

#include "schedules/analysis/butterflies.h"
#include "schedules/rewrites/rolling/algebra.h"

namespace tw::sched::rolling {
namespace {

using ir::Expr;

class Search {
 public:
  Search(const ir::Program& program, const ir::Definition& leader, const FuncTest& may_join)
      : program_(program), over_(leader.reduction->axes), may_join_(may_join) {}

  void add_needs_of(const std::vector<Expr>& terms) {
    const std::vector<Expr> reads = reads_in(terms);
    for (const Expr& node : reads) {
      const ir::Read& read = *ir::as<ir::Read>(node);
      const ir::Definition* func = ir::find_definition(program_, read.tensor);
      if (func == nullptr || found.contains(func->name) || !is_candidate(*func, node)) continue;
      for (const std::int64_t before : std::set<std::int64_t>{0, *extra_terms(*func, over_)}) {
        std::vector<ir::Index> positions(over_.begin(), over_.end());
        positions[0] = positions[0] + before;
        const std::vector<Expr> theirs = terms_at(*func, read, positions);
        if (!walk_together(reads, reads_in(theirs))) continue;
        found.emplace(func->name, before);
        add_needs_of(theirs);
        break;
      }
    }
  }

  Members found;

 private:
  std::vector<Expr> reads_in(const std::vector<Expr>& terms) const {
    const auto is_open = [&](const std::string& name) {
      return is_map(*ir::find_definition(program_, name)) && may_join_(name);
    };
    std::vector<Expr> reads;
    for (const Expr& term : terms) {
      ir::visit(ir::inline_reads(program_, term, is_open), [&](const Expr& node) {
        if (ir::as<ir::Read>(node) != nullptr) reads.push_back(node);
      });
    }
    return reads;
  }

  bool is_candidate(const ir::Definition& func, const Expr& read) const {
    return ir::reduces_axes(func) && func.reduction->combiner.kind != ir::Combiner::Kind::last &&
           extra_terms(func, over_) && !ir::as<ir::Read>(read)->fill && !uses_any(read, over_) &&
           may_join_(func.name);
  }

  bool walk_together(const ir::Read& a, const ir::Read& b) const {
    if (a.tensor != b.tensor) return false;
    // An axis of extent 1 simplifies out of every index, so reading the same tensor has to be
    // enough.
    const auto is_single = [](const ir::Symbol& axis) { return axis.extent() == 1; };
    if (std::ranges::all_of(over_, is_single)) return true;
    for (std::size_t d = 0; d < a.indices.size(); ++d) {
      if (a.indices[d] == b.indices[d] && uses_any(ir::make_index_value(a.indices[d]), over_)) {
        return true;
      }
    }
    return false;
  }

  bool walk_together(const std::vector<Expr>& ours, const std::vector<Expr>& theirs) const {
    return std::ranges::any_of(ours, [&](const Expr& a) {
      return std::ranges::any_of(theirs, [&](const Expr& b) {
        return walk_together(*ir::as<ir::Read>(a), *ir::as<ir::Read>(b));
      });
    });
  }

  const ir::Program& program_;
  const std::vector<ir::Symbol>& over_;
  const FuncTest& may_join_;
};

}  // namespace

bool is_map(const ir::Definition& func) {
  return !func.reduction && func.carries.empty() && !is_butterfly(func);
}

const ir::Definition* sum_behind_output(const ir::Program& program, const std::string& func,
                                        const ir::Definition& leader) {
  const ir::Output* output = ir::find_output(program, func);
  if (output == nullptr || output->update) return nullptr;
  const ir::Definition& map = *ir::find_definition(program, func);
  const std::vector<std::string> operands = ir::tensors_read(map);
  const ir::Definition* sum = is_map(map) && !map.scatter && operands.size() == 1
                                  ? ir::find_definition(program, operands.front())
                                  : nullptr;
  const bool is_alike = sum != nullptr && ir::reduces_axes(*sum) &&
                        ir::as(sum->values.front(), ir::Op::mul) == nullptr &&
                        extra_terms(*sum, leader.reduction->axes) == 0;
  return is_alike ? sum : nullptr;
}

std::set<std::string> with_dependents(const ir::Program& program, std::set<std::string> funcs) {
  const auto is_listed = [&](const std::string& name) { return funcs.contains(name); };
  for (const ir::Definition& func : program.definitions) {
    if (std::ranges::any_of(ir::tensors_read(func), is_listed)) funcs.insert(func.name);
  }
  return funcs;
}

std::optional<std::int64_t> extra_terms(const ir::Definition& func,
                                        const std::vector<ir::Symbol>& over) {
  constexpr std::int64_t kMostExtraTerms = 4;
  const std::vector<ir::Symbol>& own = func.reduction->axes;
  if (std::ranges::equal(own, over, {}, &ir::Symbol::extent, &ir::Symbol::extent)) return 0;
  if (own.size() != 1 || over.size() != 1 || over[0].extent() == 1) return std::nullopt;
  const std::optional<std::int64_t> extra = (own[0].extent() - over[0].extent()).constant();
  return extra > 0 && extra <= kMostExtraTerms ? extra : std::nullopt;
}

std::vector<Expr> terms_at(const ir::Definition& func, const ir::Read& read,
                           const std::vector<ir::Index>& over) {
  ir::Substitution at;
  for (std::size_t d = 0; d < func.axes.size(); ++d) at[func.axes[d].name()] = read.indices[d];
  for (std::size_t d = 0; d < over.size(); ++d) at[func.reduction->axes[d].name()] = over[d];
  std::vector<Expr> terms = func.values;
  for (Expr& term : terms) term = ir::substitute(term, at);
  return terms;
}

Members members_of(const ir::Program& program, const ir::Definition& leader, const Freedom& freedom,
                   const std::vector<ir::Read>& beside) {
  Search search(program, leader, freedom.may_join);
  std::vector<Expr> terms = leader.values;
  for (const ir::Read& read : beside) {
    terms.push_back(
        ir::make_read(ir::find_definition(program, read.tensor)->values[0]->type, read));
  }
  search.add_needs_of(terms);
  const std::vector<ir::Symbol>& over = leader.reduction->axes;
  for (const std::string& name : freedom.companions) {
    const ir::Read alongside{.indices = {leader.axes.begin(), leader.axes.end()}};
    search.found.emplace(name, 0);
    search.add_needs_of(
        terms_at(*ir::find_definition(program, name), alongside, {over.begin(), over.end()}));
  }
  return std::move(search.found);
}

}  // namespace tw::sched::rolling
