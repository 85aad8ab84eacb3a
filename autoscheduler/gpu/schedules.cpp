#include "autoscheduler/gpu/schedules.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>
#include <utility>

#include "autoscheduler/cost/pricing.h"
#include "autoscheduler/gpu/by_hand.h"
#include "autoscheduler/gpu/chains/chains.h"
#include "autoscheduler/gpu/common/options.h"
#include "autoscheduler/gpu/common/outline.h"
#include "autoscheduler/gpu/hosts.h"
#include "autoscheduler/gpu/memory_bound/memory_bound.h"
#include "autoscheduler/gpu/products/contractions.h"
#include "autoscheduler/gpu/products/product.h"
#include "autoscheduler/gpu/prologues.h"
#include "autoscheduler/gpu/shared_launch.h"
#include "autoscheduler/gpu/siblings.h"
#include "autoscheduler/storage/layouts.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/segments.h"
#include "schedules/apply/apply.h"

namespace tw::autoscheduler {
namespace {

using namespace gpu;
using Funcs = std::set<std::string>;

/// How many of a kernel's proposals are lowered and priced.
constexpr std::size_t kShortlist = 24;
constexpr std::size_t kShortlistOfACopy = 8;
/// How many proposals of an alternative, such as split-K, are priced before it gets a shortlist.
constexpr std::size_t kProbe = 5;

// The GPU's FusionRule. A matmul always joins its reader here; the matmul planner then compares the
// fused kernel with the unfused ones.
bool is_worth_fusing(const FusionGroup& /*before*/, const FusionGroup& after) {
  if (has_cumulative(after) || has_butterflies(after))
    return !has_contraction(after) && can_fuse_memory_bound(after);
  if (is_product(after.members.back().work)) return true;
  if (!has_contraction(after)) return can_fuse_memory_bound(after);
  return can_tile_contractions(after);
}

bool only_copies(const FusionGroup& kernel) {
  const Work& root = kernel.members.front().work;
  return kernel.members.size() == 1 && is_view(*root.definition) && root.reads.size() == 1 &&
         root.reads.front().strides == root.store.strides;
}

/// Unfuses the reduction `func` from its readers. It keeps the part of its epilogue that needs no
/// other reduction, and the last Func of that part is stored.
sched::Steps cut_after(const FusionGroup& kernel, const std::string& func, const Funcs& fixed) {
  const sched::Scheduled& scheduled = *kernel.scheduled;
  const Graph graph(scheduled.program);
  const auto is_stored_member = [&](const std::string& name) {
    return std::ranges::any_of(kernel.members, [&](const Member& member) {
      return member.is_stored_too && member.work.definition->name == name;
    });
  };
  const Names epilogue = graph.with_epilogue({func}, [&](const std::string& next) {
    const std::vector<ir::Expr> values = sched::inlined_values(scheduled, *graph.func(next));
    const auto is_other_reduction = [&](const ir::Read* read) {
      const ir::Definition* source = graph.func(read->tensor);
      return source != nullptr && source->reduction && source->name != func;
    };
    return (scheduled.funcs.at(next).placement == sched::Placement::inlined ||
            is_stored_member(next)) &&
           !fixed.contains(next) && std::ranges::none_of(reads_in(values), is_other_reduction);
  });
  const std::string& stored = epilogue.back();
  if (is_stored_member(stored)) return {{stored, sched::ComputeRoot{}}};
  return joined({{stored, sched::ComputeRoot{}}}, choose_layouts(graph, {}, {stored}));
}

/// The step `verb` on each member of `kernel` that is an output of the program.
sched::Steps on_stored_members(const FusionGroup& kernel, const sched::Verb& verb) {
  sched::Steps steps;
  for (const Member& member : kernel.members) {
    if (member.is_stored_too) steps.push_back({member.work.definition->name, verb});
  }
  return steps;
}

/// Completes tilings of `kernel` by the steps that store its members.
Options storing_members(const FusionGroup& kernel, Options tilings) {
  const sched::Steps stores = on_stored_members(kernel, sched::StoreRoot{});
  for (Candidate& tiling : tilings) append(tiling.steps, stores);
  return tilings;
}

/// Removes the compute_root steps that a gpu_blocks step implies.
sched::Steps tidied(sched::Steps steps) {
  Funcs kernels;
  for (const sched::Step& step : steps) {
    if (holds_alternative<sched::GpuBlocks>(step.verb)) kernels.insert(step.func);
  }
  std::erase_if(steps, [&](const sched::Step& step) {
    return holds_alternative<sched::ComputeRoot>(step.verb) && kernels.contains(step.func);
  });
  return steps;
}

/// A node of the search: the steps so far, and the kinds of move that may still be tried.
struct State {
  sched::Steps steps;
  Funcs fixed;   ///< These Funcs may not be fused into their consumers.
  Funcs others;  ///< These Funcs are unscheduled, but another branch of the search plans them.
  std::size_t shortlist = kShortlist;
  bool may_adopt = true;  ///< The kernels that the user has begun are still to be finished.
  bool may_claim = true;  ///< Funcs may be planned as chains.
  bool may_part = true;   ///< A chain may also be planned as separate kernels.
  // Whether Offers::regrouping or openings, Offers::packing, and Offers::rewrites may be taken.
  bool may_regroup = true;
  bool may_pack = true;
  bool may_rewrite = true;
};

/// The unscheduled Funcs of one search state, which are handed out kernel by kernel.
class Pool {
 public:
  Pool(const sched::Scheduled& scheduled, const State& state)
      : all_(sched::unscheduled(scheduled, state.steps)), left_(all_) {
    std::erase_if(left_, [&](const std::string& func) { return state.others.contains(func); });
  }

  [[nodiscard]] const Names& left() const { return left_; }

  /// Removes `funcs` from the pool, and returns the state of a search that plans only them.
  State take(const Names& funcs, State state) {
    state.others.insert(all_.begin(), all_.end());
    for (const std::string& func : funcs) {
      state.others.erase(func);
      std::erase(left_, func);
    }
    return state;
  }

 private:
  Names all_;
  Names left_;
};

Names funcs_of(const FusionGroup& kernel) {
  Names funcs;
  for (const Member& member : kernel.members) funcs.push_back(member.work.definition->name);
  return funcs;
}

/// The chains that the steps so far have left unscheduled.
std::vector<Chain> open_chains(const sched::Scheduled& scheduled, const State& state) {
  if (!state.may_claim) return {};
  return chains_in(scheduled, state.fixed, [&](const std::string& func) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func);
    return !state.others.contains(func) && !is_reshaped(schedule) && !schedule.with &&
           !sched::has_blocks(schedule);
  });
}

/// Whether data bounds the chain's loop, as the length of a sequence in a KV cache does. Only one
/// kernel skips all the dead work, but the cost model cannot tell how much there is.
bool has_length_from_data(const sched::Scheduled& scheduled, const Chain& chain) {
  return std::ranges::any_of(chain.reductions, [&](const std::string& name) {
    const ir::Definition& func = *ir::find_definition(scheduled.program, name);
    return !sched::tensors_in_bounds(func, sched::inlined_values(scheduled, func)).empty();
  });
}

class Search {
 public:
  Search(const ir::Program& program, const sched::Target& target, Funcs begun,
         const tile::ForEach& for_each)
      : program_(program),
        target_(target),
        begun_(std::move(begun)),
        pricer_(program, target, for_each) {}

  /// The ways to continue `state` that put every unscheduled Func, except state.others, in a
  /// kernel.
  Options complete(State state) {
    const sched::Scheduled scheduled = sched::apply(program_, target_, state.steps);
    Pool pool(scheduled, state);
    for (const std::string& func : pool.left()) {
      if (ir::find_definition(program_, func) == nullptr) state.fixed.insert(func);
    }
    std::vector<Options> options;
    for (const Chain& chain : open_chains(scheduled, state)) {
      State own = pool.take(chain.funcs, state);
      own.may_adopt = false;
      options.push_back(options_for(scheduled, chain, std::move(own)));
    }
    if (std::exchange(state.may_adopt, false))
      finish_begun_kernels(scheduled, state, pool, options);
    Names untouched = pool.left();
    std::erase_if(untouched, [&](const std::string& func) { return begun_.contains(func); });
    const std::vector<FusionGroup> kernels =
        fusion_groups_of(scheduled, untouched, state.fixed, is_worth_fusing);
    const std::vector<std::vector<FusionGroup>> sets_of_siblings = siblings_among(kernels);
    std::vector<Options> families;
    if (options.empty() && begun_.empty() && sets_of_siblings.size() > 1) {
      if (Options one = best_of(shared_launch_tilings(kernels), state); !one.empty()) return one;
      if (Options one = best_of(tilings_with_prologue(kernels), state); !one.empty())
        families.push_back(std::move(one));
    }
    if (const std::optional<Host> host =
            state.may_regroup && begun_.empty() ? best_host(sets_of_siblings) : std::nullopt) {
      families.push_back(with_side_outputs(*host, state));
    }
    for (const std::vector<FusionGroup>& siblings : sets_of_siblings) {
      std::vector<Options> apart;
      for (const FusionGroup& kernel : siblings) {
        const Offers offers = offers_for(kernel);
        apart.push_back(options_for(kernel, offers, pool.take(funcs_of(kernel), state)));
        if (!offers.regrouping.empty() && begun_.empty() &&
            std::exchange(state.may_regroup, false)) {
          families.push_back(after(offers.regrouping, state));
        }
        if (!offers.openings.empty() && begun_.empty() && std::exchange(state.may_regroup, false)) {
          families.push_back(after_each(offers.openings, state));
        }
      }
      options.push_back(side_by_side(apart));
      if (siblings.size() == 1) continue;
      const FusionGroup one = as_one(siblings);
      options.back() = merged({options.back(), together(one, pool.take(funcs_of(one), state))});
    }
    for (const std::string& func : pool.left())
      options.push_back({{finish_plainly(scheduled, func)}});
    families.push_back(side_by_side(options));
    return families.size() == 1 ? families.front() : merged(std::move(families));
  }

 private:
  /// Completes each kernel that the user has partly scheduled, fusing the unscheduled reductions
  /// that fit. In case the compiler refuses all those candidates, the last option finishes the
  /// kernel plainly and gives the reductions kernels of their own.
  void finish_begun_kernels(const sched::Scheduled& scheduled, const State& state, Pool& pool,
                            std::vector<Options>& options) {
    for (const ir::Definition& root : std::views::reverse(scheduled.program.definitions)) {
      const sched::FuncSchedule& schedule = scheduled.funcs.at(root.name);
      if (!begun_.contains(root.name) || schedule.placement != sched::Placement::root ||
          schedule.with)
        continue;
      Funcs open(pool.left().begin(), pool.left().end());
      std::erase_if(open, [&](const std::string& func) { return state.fixed.contains(func); });
      const std::optional<FusionGroup> kernel = begun_kernel(scheduled, root.name, open);
      if (!kernel) continue;
      options.push_back(best_of(ways_to_finish(*kernel), state));
      const Options apart = after({}, pool.take(funcs_of(*kernel), state));
      if (apart.empty()) continue;
      const double slowest = options.back().empty() ? 0 : options.back().back().predicted_seconds;
      options.back().push_back({apart.front().steps, slowest + apart.front().predicted_seconds});
    }
  }

  Options together(const FusionGroup& siblings, State state) {
    if (has_contraction(siblings) && !can_tile_contractions(siblings)) return {};
    const Offers offers = offers_for(siblings);
    if (!offers.packing.empty() && std::exchange(state.may_pack, false))
      return after(offers.packing, state);
    std::vector<Way> ways = {[&](std::size_t shortlist) {
      return pricer_.shortlist(state.steps, offers.tilings, shortlist);
    }};
    state.may_regroup = false;
    if (!has_contraction(siblings)) add_rewrites(offers, state, ways);
    return among(ways, state.shortlist);
  }

  /// The ways to complete `state` in which the host's kernel computes its side outputs. What is
  /// left, such as adding up the partial sums, is planned only for the best few.
  Options with_side_outputs(const Host& host, State state) {
    constexpr std::size_t kPriced = 12;
    Options priced = pricer_.shortlist(
        state.steps, storing_members(*host.kernel, tilings_with_side_outputs(host)), kPriced);
    priced.resize(std::min(priced.size(), kProbe));
    state.shortlist = kProbe;
    state.may_regroup = false;
    return after_each(priced, state);
  }

  /// Each way to complete `state` that starts with the steps `more`. Empty if `more` is illegal.
  Options after(const sched::Steps& more, State state) {
    append(state.steps, more);
    try {
      return side_by_side({{{more}}, complete(std::move(state))});
    } catch (const ScheduleError&) {
      return {};
    }
  }

  Options best_of(const Options& proposals, const State& state) {
    return pricer_.shortlist(state.steps, proposals, state.shortlist);
  }

  /// An alternative, such as split-K. It takes the length of the shortlists, and plans its kernels.
  using Way = std::function<Options(std::size_t)>;

  Way way_after(const sched::Steps& more, const State& state) {
    return [this, more, state = state](std::size_t shortlist) mutable {
      state.shortlist = shortlist;
      return after(more, state);
    };
  }

  /// Probes each way, and prices whole shortlists only for those that come near the best.
  static Options among(const std::vector<Way>& ways, std::size_t shortlist) {
    constexpr double kNear = 1.2;
    const std::size_t probe = ways.size() == 1 ? shortlist : std::min(shortlist, kProbe);
    std::vector<Options> families;
    double best = HUGE_VAL;
    for (const Way& way : ways) {
      const Options& found = families.emplace_back(way(probe));
      if (!found.empty()) best = std::min(best, found.front().predicted_seconds);
    }
    for (std::size_t n = 0; n < ways.size() && probe < shortlist; ++n) {
      if (!families[n].empty() && families[n].front().predicted_seconds < kNear * best) {
        families[n] = ways[n](shortlist);
      }
    }
    return merged(std::move(families));
  }

  /// The ways to complete `state` that start with one of the best `proposals`. The rest is planned
  /// once for all proposals that leave the same Funcs, with as many terms.
  Options after_each(const Options& proposals, const State& state) {
    std::map<std::map<std::string, double>, Options> by_rest;
    for (Candidate& tiling : best_of(proposals, state)) {
      const sched::Steps steps = joined(state.steps, tiling.steps);
      const sched::Scheduled scheduled = sched::apply(program_, target_, steps);
      std::map<std::string, double> terms;
      for (const std::string& func : sched::unscheduled(scheduled, steps))
        terms[func] = work_of(scheduled, *ir::find_definition(scheduled.program, func)).terms();
      by_rest[terms].push_back(std::move(tiling));
    }
    std::vector<Options> families;
    for (const auto& [funcs, tilings] : by_rest) {
      Options rest = after(tilings.front().steps, state);
      const auto own = std::ssize(tilings.front().steps);
      for (Candidate& one : rest) one.steps.erase(one.steps.begin(), one.steps.begin() + own);
      families.push_back(side_by_side({tilings, rest}));
    }
    return merged(std::move(families));
  }

  void add_rewrites(const Offers& offers, State state, std::vector<Way>& ways) {
    if (!std::exchange(state.may_rewrite, false)) return;
    for (const sched::Steps& rewrite : offers.rewrites) ways.push_back(way_after(rewrite, state));
  }

  /// The chain as one kernel and, unless that would need a quadratic workspace or give up skipping
  /// dead links, as several.
  Options options_for(const sched::Scheduled& scheduled, const Chain& chain, State state) {
    const Offers offers = chain_offers(scheduled, chain);
    const bool may_part = std::exchange(state.may_part, false) && !chain.is_quadratic &&
                          !has_length_from_data(scheduled, chain);
    State claimed = state;
    claimed.may_claim = false;
    std::vector<Way> ways = {[&](std::size_t shortlist) {
      claimed.shortlist = shortlist;
      return after_each(offers.tilings, claimed);
    }};
    if (!offers.regrouping.empty()) ways.push_back(way_after(offers.regrouping, state));
    add_rewrites(offers, state, ways);
    Options fused = among(ways, state.shortlist);
    state.may_claim = false;
    if (!fused.empty() &&
        (!may_part || fused.front().predicted_seconds < least_seconds_apart(scheduled, chain))) {
      return fused;
    }
    const sched::Steps apart = stored_apart(scheduled, chain);
    state.fixed.merge(funcs_fixed_by(apart));
    return merged({std::move(fused), after(apart, state)});
  }

  static Offers offers_for(const FusionGroup& kernel) {
    Offers offers;
    if (has_contraction(kernel)) offers = contraction_offers(kernel);
    if (offers.tilings.empty() && offers.cuts.empty()) {
      offers = memory_bound_offers(kernel);
    } else if (has_few_scalar_sums(kernel) && can_fuse_memory_bound(kernel)) {
      std::ranges::move(memory_bound_offers(kernel).tilings, std::back_inserter(offers.tilings));
    }
    offers.tilings = storing_members(kernel, std::move(offers.tilings));
    return offers;
  }

  Options options_for(const FusionGroup& kernel, const Offers& offers, State state) {
    const sched::Scheduled& scheduled = *kernel.scheduled;
    state.may_claim = state.may_regroup = false;
    if (!offers.packing.empty() && std::exchange(state.may_pack, false)) {
      if (Options packed = after(offers.packing, state); !packed.empty()) return packed;
    }
    // A kernel that only copies, or that prepares weights, gets one candidate. Varying it would
    // only add noise to the tuner's times for the part's other kernels.
    const std::string& root = kernel.members.front().work.definition->name;
    const bool is_prepared = sched::prepared_funcs(scheduled).contains(root);
    const bool is_copy = only_copies(kernel) && scheduled.funcs.size() > 1;
    state.shortlist = std::min(state.shortlist, is_prepared ? 1
                                                : is_copy   ? kShortlistOfACopy
                                                            : kShortlist);
    std::vector<Way> ways;
    if (!offers.tilings.empty()) {
      ways.emplace_back([&, before = state.steps](std::size_t shortlist) {
        return pricer_.shortlist(before, offers.tilings, shortlist);
      });
    }
    add_rewrites(offers, state, ways);
    if (const sched::Steps apart = on_stored_members(kernel, sched::ComputeRoot{});
        !apart.empty()) {
      State unfused = state;
      unfused.fixed.merge(funcs_fixed_by(apart));
      ways.push_back(way_after(apart, unfused));
    }
    if (!offers.cuts.empty()) {
      sched::Steps cuts;
      for (const std::string& func : offers.cuts)
        append(cuts, cut_after(kernel, func, state.fixed));
      state.fixed.merge(funcs_fixed_by(cuts));
      ways.push_back(way_after(cuts, state));
      // The layout that a matmul writes best may not suit its readers, so try the declared one too.
      const auto reorders = [](auto& step) {
        return holds_alternative<sched::ReorderStorage>(step.verb);
      };
      if (std::erase_if(cuts, reorders) != 0) ways.push_back(way_after(cuts, state));
    }
    Options options = among(ways, state.shortlist);
    if (!options.empty() && (is_prepared || is_copy)) options.resize(1);
    return options;
  }

  const ir::Program& program_;
  const sched::Target& target_;
  Funcs begun_;  ///< The Funcs that the user's steps have partly scheduled.
  Pricer pricer_;
};

/// Gives blocks to each Func at root that the user has rolled. The Funcs that `rolling` stores
/// beside such a Func share its blocks, so the blocks must be chosen before anything else.
sched::Steps with_blocks_for_rolls(const ir::Program& program, const sched::Target& target,
                                   const sched::Steps& given) {
  sched::Steps steps = given;
  for (const sched::Step& step : given) {
    if (!holds_alternative<sched::Rolling>(step.verb)) continue;
    const sched::Scheduled scheduled = sched::apply(program, target, steps);
    const Names open = sched::unscheduled(scheduled, steps);
    const auto is_new = [&](const std::string& func) {
      return ir::find_definition(program, func) == nullptr;
    };
    if (std::ranges::count(open, step.func) != 0 && std::ranges::any_of(open, is_new)) {
      append(steps, finish_plainly(scheduled, step.func));
    }
  }
  return steps;
}

}  // namespace

std::vector<Candidate> gpu_schedules(const ir::Program& program, const sched::Target& target,
                                     const sched::Steps& given, const tile::ForEach& for_each) {
  const sched::Steps start = with_blocks_for_rolls(program, target, given);
  if (start.size() > given.size()) return gpu_schedules(program, target, start, for_each);
  const sched::Scheduled scheduled = sched::apply(program, target, given);
  const Funcs settled = settled_by(scheduled, given);
  Funcs begun;
  for (const auto& [name, func] : scheduled.funcs) {
    if (is_begun(func) || (settled.contains(name) && is_reshaped(func))) begun.insert(name);
  }
  Options candidates = Search(program, target, begun, for_each).complete({given, settled});
  Candidate plain{.predicted_seconds =
                      candidates.empty() ? 0 : 4 * candidates.back().predicted_seconds};
  for (const std::string& func : sched::unscheduled(scheduled, given)) {
    append(plain.steps, finish_plainly(scheduled, func));
  }
  candidates.push_back(plain);
  for (Candidate& candidate : candidates) candidate.steps = joined(given, tidied(candidate.steps));
  return candidates;
}

}  // namespace tw::autoscheduler
