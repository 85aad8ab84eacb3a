#include "autoscheduler/gpu/products/product_members.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::int64_t kWidestRow = 512;
constexpr std::size_t kMostProducts = 3;

using Follows = std::map<std::string, std::string>;

/// Member::follows, for only the axes that all members share.
Follows shared_follows(const FusionGroup& kernel, const Member& member) {
  Follows follows = member.follows;
  std::erase_if(follows, [&](const auto& pair) { return !has_axis(kernel.shared, pair.first); });
  return follows;
}

/// The member's kept axes that follow no axis of the root, leaving out those of extent 1.
Axes unfollowed_axes(const Member& member, const Follows& follows) {
  Axes axes = kept_axes(member.work);
  std::erase_if(axes, [&](const Axis& axis) {
    const auto is_it = [&](const auto& pair) { return pair.second == axis.name; };
    return axis.most == 1 || std::ranges::any_of(follows, is_it);
  });
  return axes;
}

/// The only reader of `member`, if it is a reduction whose windows overlap little.
const Member* pool_after(const FusionGroup& kernel, const Member& member) {
  constexpr double kMostRecomputation = 2.5;
  const auto reads = [&](const Member& other) {
    return reads_of(other.work.values, member.work.definition->name).size();
  };
  const auto is_reader = [&](const Member& other) { return reads(other) != 0; };
  if (std::ranges::count_if(kernel.members, is_reader) != 1) return nullptr;
  const Member& pool = *std::ranges::find_if(kernel.members, is_reader);
  const bool suits =
      reads(pool) == 1 && pool.work.definition->reduction && !is_product(pool.work) &&
      std::ranges::all_of(reduced_axes(pool.work), &Axis::is_constant) &&
      pool.work.elements() * pool.work.terms() <= kMostRecomputation * member.work.elements();
  return suits ? &pool : nullptr;
}

/// Gives `axis` a name that ends in `suffix`, so that it cannot clash with an axis of the root.
ir::Symbol renamed(const ir::Symbol& axis, const char* suffix) {
  return ir::Symbol::axis(axis.name() + suffix, axis.extent());
}

/// Moves one member's definition onto the root's axes.
class Placement {
 public:
  explicit Placement(const FusionGroup& kernel)
      : root_(kernel.members.front().work), axes_(kept_axes(root_)) {
    const Axes phases = phase_axes(kernel);
    std::erase_if(axes_, [&](const Axis& axis) { return has_axis(phases, axis.name); });
  }

  /// Expresses each kept axis of `member` in terms of the root's axes. One axis that the root lacks
  /// is added to them. Returns false if the axes do not correspond.
  bool follow(const Member& member, const Follows& follows) {
    const Axes own = unfollowed_axes(member, follows);
    columns_ = axes_;
    std::erase_if(columns_, [&](auto& a) { return a.most == 1 || follows.contains(a.name); });
    if (own.size() > 1 || columns_.size() > own.size()) return false;
    symbols_ = root_.definition->axes;
    if (columns_.size() < own.size()) {
      const std::vector<ir::Symbol>& all = member.work.definition->axes;
      symbols_.push_back(
          renamed(*std::ranges::find(all, own.front().name, &ir::Symbol::name), "#"));
      axes_.push_back(own.front());
      axes_.back().name = symbols_.back().name();
      columns_ = {axes_.back()};
    }
    for (const ir::Symbol& axis : member.work.definition->axes) position_[axis.name()] = 0;
    for (const ir::Symbol& axis : symbols_) {
      const auto followed = follows.find(axis.name());
      const bool is_column = has_axis(columns_, axis.name());
      if (!is_column && followed == follows.end()) continue;
      ir::Index& index = position_[is_column ? own.front().name : followed->second];
      index = index * axis.extent() + axis;
    }
    return positions(own) == positions(columns_);
  }

  /// Goes on from the member `pool` to `producer`, which the pool reads. If the window `is_tiled`,
  /// its axes are added to the root's.
  void look_through(const Member& pool, const ir::Definition& producer, bool is_tiled) {
    ir::Substitution outer = std::exchange(position_, {});
    for (const ir::Symbol& axis : pool.work.definition->reduction->axes) {
      outer[axis.name()] = renamed(axis, "%");
      if (!is_tiled) continue;
      symbols_.push_back(renamed(axis, "%"));
      axes_.push_back(pool.work.axis(axis.name()));
      axes_.back().name += '%';
      axes_.back().reduces = false;
    }
    const ir::Read& read = *reads_of(pool.work.values, producer.name).front();
    for (std::size_t d = 0; d < producer.axes.size(); ++d)
      position_[producer.axes[d].name()] = ir::substitute(read.indices[d], outer);
  }

  std::optional<Product> product_for(const sched::Scheduled& scheduled, const Work& sum) {
    ir::Definition moved = *sum.definition;
    moved.axes = symbols_;
    Work work{.definition = &moved, .axes = axes_};
    for (ir::Symbol& axis : moved.reduction->axes) {
      work.axes.push_back(sum.axis(axis.name()));
      ir::Index& index = position_[axis.name()];
      index = axis = renamed(axis, "$");
      work.axes.back().name = axis.name();
    }
    work.values = {ir::substitute(sum.values.front(), position_)};
    std::optional<Product> product = product_of(scheduled, work);
    if (!product) return {};
    for (Axes* axes : {&product->passes, &product->run, &product->channels}) {
      for (Axis& axis : *axes) axis.name.pop_back();
    }
    if (columns_.empty()) return product;
    std::array<Side, 2>& sides = product->sides;
    if (names_of(sides[0].axes) == names_of(columns_)) std::swap(sides[0], sides[1]);
    const bool fits = names_of(sides[1].axes) == names_of(columns_) && product->on_tensor_cores &&
                      sides[1].period == 0 && most_positions(columns_) <= kWidestRow;
    return fits ? product : std::nullopt;
  }

  [[nodiscard]] bool has_whole_columns() const { return !columns_.empty(); }

 private:
  const Work& root_;
  Axes axes_;
  std::vector<ir::Symbol> symbols_;
  Axes columns_;
  ir::Substitution position_;
};

std::optional<Contraction> through_pool(const FusionGroup& kernel, const Member& member) {
  constexpr double kLargestLoopedWindow = 64;
  const Member* pool = pool_after(kernel, member);
  Placement placement(kernel);
  if (pool == nullptr || !placement.follow(*pool, pool->follows)) return {};
  const bool is_tiled = pool->work.terms() > kLargestLoopedWindow;
  placement.look_through(*pool, *member.work.definition, is_tiled);
  const std::optional<Product> product = placement.product_for(*kernel.scheduled, member.work);
  if (!product) return {};
  const Side& windows = product->sides.at(product->sides[1].is_window ? 1 : 0);
  const auto is_in_windows = [&](const Axis& axis) {
    const auto moves = [&](const ir::Index& index) { return ir::uses(index, axis.name + '%'); };
    return std::ranges::any_of(windows.indices, moves) &&
           (!is_tiled || has_axis(windows.axes, axis.name + '%'));
  };
  const Axes window = reduced_axes(pool->work);
  if (!windows.is_window || (is_tiled && placement.has_whole_columns()) ||
      !std::ranges::all_of(window, [&](auto& axis) {
        return (axis.most == 1 && !is_tiled) || is_in_windows(axis);
      })) {
    return {};
  }
  return Contraction{&member, *product, pool, is_tiled ? window.size() : 0,
                     placement.has_whole_columns()};
}

std::optional<Contraction> in_root(const FusionGroup& kernel, const Member& member) {
  if (kernel.grouping) return {};
  Placement placement(kernel);
  const std::optional<Product> product = placement.follow(member, shared_follows(kernel, member))
                                             ? placement.product_for(*kernel.scheduled, member.work)
                                             : std::nullopt;
  if (!product) return through_pool(kernel, member);
  return Contraction{
      .member = &member, .product = *product, .has_whole_columns = placement.has_whole_columns()};
}

bool reads_member(const FusionGroup& kernel, const Work& work) {
  return std::ranges::any_of(kernel.members, [&](const Member& other) {
    return std::ranges::count(work.reads, other.work.definition->name, &Access::tensor) != 0;
  });
}

bool can_tile(const FusionGroup& kernel, const std::vector<Contraction>& contractions) {
  const Contraction& leader = contractions.front();
  const Product& first = leader.product;
  // Sibling convolutions with different windows share no operand tile. In separate kernels each has
  // shared memory for more pipeline stages.
  if (first.sides[0].is_window && std::ranges::any_of(kernel.members, &Member::is_beside) &&
      count_first_sides(contractions) > 1) {
    return false;
  }
  const auto is_alike = [&](const Contraction& other) {
    return names_of(other.product.sides[0].axes) == names_of(first.sides[0].axes) &&
           names_of(other.product.sides[1].axes) == names_of(first.sides[1].axes) &&
           (step_alike(other.product, first) || !phase_axes(kernel).empty()) &&
           other.product.on_tensor_cores == first.on_tensor_cores &&
           other.has_whole_columns == leader.has_whole_columns &&
           (other.pool == nullptr || contractions.size() == 1) &&
           !reads_member(kernel, other.member->work);
  };
  const auto is_short = [&](const Member& member) {
    const Axes reduced = reduced_axes(member.work);
    return is_product(member.work) || reduced.empty() || &member == leader.pool ||
           (leader.has_whole_columns &&
            most_positions(reduced) == most_positions(first.sides[1].axes) &&
            unfollowed_axes(member, member.follows).empty() && !member.is_beside);
  };
  return std::ranges::all_of(contractions, is_alike) &&
         std::ranges::all_of(kernel.members, is_short);
}

}  // namespace

Axes phase_axes(const FusionGroup& kernel) {
  constexpr std::int64_t kMostPhases = 4;
  const auto is_phase = [&](const Member& member) {
    return is_product(member.work) && own_axes(kernel, member).empty();
  };
  const Axes axes = unshared_axes(kernel);
  const bool interleaves = !axes.empty() && most_positions(axes) <= kMostPhases &&
                           !kernel.members.front().work.definition->reduction &&
                           std::ranges::all_of(kernel.members | std::views::drop(1), is_phase);
  return interleaves ? axes : Axes{};
}

bool step_alike(const Product& a, const Product& b) {
  return a.depth == b.depth && positions(a.run) == positions(b.run);
}

std::vector<Contraction> contractions_of(const FusionGroup& kernel) {
  std::vector<Contraction> found;
  for (const Member& member : kernel.members) {
    if (!is_product(member.work)) continue;
    const std::optional<Contraction> contraction = in_root(kernel, member);
    if (!contraction || found.size() == kMostProducts) return {};
    found.push_back(*contraction);
  }
  std::ranges::stable_sort(found, {}, [](const Contraction& each) { return -each.product.depth; });
  if (!found.empty() && !can_tile(kernel, found)) found.clear();
  return found;
}

int count_first_sides(const std::vector<Contraction>& contractions) {
  std::set<std::pair<std::string, std::vector<std::int64_t>>> sides;
  for (const Contraction& each : contractions) {
    const std::string& operand = each.product.sides[0].operand;
    std::vector<std::int64_t> origin = {each.product.depth};
    for (const ir::Read* read : reads_of(each.member->work.values, operand)) {
      for (const ir::Index& index : read->indices) origin.push_back(index.offset());
    }
    sides.emplace(operand, origin);
  }
  return static_cast<int>(sides.size());
}

}  // namespace tw::autoscheduler::gpu
