#include "schedules/rewrites/rolling/loop.h"

#include <algorithm>
#include <map>

#include "schedules/analysis/leaves.h"
#include "schedules/rewrites/rolling/algebra.h"
#include "schedules/rewrites/rolling/masks.h"

namespace tw::sched::rolling {
namespace {

using ir::Expr;

bool is_bare_read(const Expr& value) {
  const Expr& read = is_widening(value) ? ir::as<ir::Apply>(value)->args[0] : value;
  return ir::as<ir::Read>(read) != nullptr;
}

class Loop {
 public:
  Loop(std::vector<Running> running, Names& names) : running_(std::move(running)), names_(names) {}

  std::vector<LoopFunc> run() {
    for (Running& one : running_) {
      for (Expr& term : one.func.values) term = with_index_masks(term, one.func.reduction->axes);
    }
    const ir::Conditions live = live_where(running_);
    for (std::size_t n = 0; n < running_.size(); ++n) add_running(static_cast<int>(n));
    funcs_.back().roll->live = live;
    return std::move(funcs_);
  }

 private:
  Expr add_map(const Running& owner, const char* role, const std::vector<ir::Symbol>& axes,
               const Expr& value) {
    const std::string name = names_.fresh(owner.stem + role);
    funcs_.push_back({define(name, axes, {value}, owner.func.where)});
    return read_at(name, value->type, axes);
  }

  static Expr result_of(const Running& peak, int component = 0) {
    return read_at(peak.func.name, peak.func.values[0]->type, peak.func.axes, component);
  }

  void add_running(int position) {
    Running& one = running_[position];
    const bool followed = std::ranges::count(running_, position, &Running::follows) != 0;
    if (followed && !is_bare_read(one.func.values[0])) {
      one.func.values[0] = add_map(one, "_exponent", all_axes(one.func), one.func.values[0]);
    }
    Roll roll{.leader = running_.back().func.name};
    if (one.follows >= 0) {
      const Running& peak = running_[one.follows];
      roll.follows = peak.func.name;
      roll.repair = decay(result_of(peak, kBefore), refs_.at(one.follows), one.rate);
      const Expr weight = shared_weight(one);
      for (Expr& term : one.func.values) {
        term = ir::rewrite(term, [&](const Expr& node) {
          return ir::same(node, weight_of(weight->type)) ? weight : node;
        });
      }
    }
    funcs_.push_back({one.func, std::move(roll)});
    if (followed)
      refs_[position] = add_map(one, "_ref", one.func.axes, made_finite(result_of(one)));
  }

  Expr shared_weight(const Running& follower) {
    Expr& weight = weights_[{follower.follows, follower.rate}];
    if (weight) return weight;
    const Running& peak = running_[follower.follows];
    weight = add_map(peak, "_weight", all_axes(peak.func),
                     growth(peak.func.values[0], refs_.at(follower.follows), follower.rate));
    return weight;
  }

  std::vector<Running> running_;
  Names& names_;
  std::vector<LoopFunc> funcs_;
  std::map<int, Expr> refs_;
  std::map<std::pair<int, double>, Expr> weights_;
};

}  // namespace

std::vector<LoopFunc> loop_funcs(std::vector<Running> running, Names& names) {
  return Loop(std::move(running), names).run();
}

}  // namespace tw::sched::rolling
