#include "generators/library/variant.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "generators/library/facts.h"
#include "generators/library/sizes.h"
#include "schedules/rewrites/multi_launch_scan.h"

namespace tw::library {
namespace {

using Home = runtime::Buffer::Home;

template <class Item>
std::uint32_t position_of(const std::vector<Item>& items, const std::string& name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  if (found == items.end()) throw ir::InternalError(fmt::format("a kernel uses unknown {}", name));
  return static_cast<std::uint32_t>(found - items.begin());
}

std::uint32_t last_position(const auto& items) {
  return static_cast<std::uint32_t>(items.size() - 1);
}

struct Slot {
  ir::Index bytes;
  std::map<std::size_t, std::size_t> busy;  // The first and the last step of each of its buffers.

  [[nodiscard]] bool is_free(std::size_t first, std::size_t last) const {
    const auto next = busy.upper_bound(last);
    return next == busy.begin() || std::prev(next)->second < first;
  }
};

}  // namespace

VariantPlanner::VariantPlanner(const runtime::Signature& signature,
                               const sched::Scheduled& scheduled)
    : signature_(signature),
      scheduled_(scheduled),
      program_(scheduled.program),
      weight_dims_(signature.dims),
      buffers_(sched::buffers_of(scheduled)),
      lifetimes_(buffers_.size()) {
  weight_dims_.resize(runtime::count_weight_dims(signature));
  for (sched::Buffer& buffer : buffers_) {
    if (buffer.role == sched::Buffer::Role::prepared && !is_known(buffer.elements, weight_dims_)) {
      buffer.role = sched::Buffer::Role::workspace;
    }
  }
}

runtime::KernelFacts VariantPlanner::facts_for(const auto& kernel) const {
  return facts_of({scheduled_, buffers_, kernel.funcs, kernel.reads, kernel.writes},
                  signature_.dims);
}

void VariantPlanner::add(const cuda::KernelSource& kernel, std::uint32_t image) {
  enter_repeat(kernel.funcs.back());
  runtime::KernelLaunch launch{.image = image,
                               .symbol = kernel.name,
                               .blocks = use_size(kernel.blocks),
                               .threads = static_cast<std::uint32_t>(kernel.threads),
                               .shared_bytes = static_cast<std::uint32_t>(kernel.shared_bytes),
                               .cluster = static_cast<std::uint32_t>(kernel.cluster),
                               .is_dependent_launch = kernel.is_dependent_launch};
  for (const cuda::Argument& argument : kernel.arguments) {
    launch.arguments.push_back(
        std::visit([&](const auto& held) { return convert(held); }, argument));
  }
  launch.facts = facts_for(kernel);
  place(std::move(launch), kernel.writes);
}

void VariantPlanner::add(const cpu::CompiledKernel& kernel, std::uint32_t image) {
  enter_repeat(kernel.funcs.back());
  runtime::CpuCall call{.image = image, .sizes = use_sizes(kernel.sizes)};
  for (const auto& [level, symbol] : kernel.entries) call.entries.push_back({level, symbol});
  for (const std::string& buffer : kernel.buffers) call.buffers.push_back({use_buffer(buffer)});
  for (const std::string& scalar : kernel.scalars) call.scalars.push_back(use_scalar(scalar));
  if (!kernel.failures.empty()) call.flag = use_flag(kernel.failures);
  const sched::FuncSchedule& root = scheduled_.funcs.at(kernel.funcs.back());
  call.is_undo = root.follows_checks && !root.writes_into.empty();
  call.facts = facts_for(kernel);
  place(std::move(call), kernel.writes);
}

std::uint32_t VariantPlanner::use_buffer(const std::string& name) {
  return needs_.buffers.emplace_back(position_of(buffers_, name));
}

runtime::Size VariantPlanner::use_size(const ir::Index& index) {
  if (!is_known(index, weight_dims_)) needs_.a_call = true;
  return to_runtime(index, signature_.dims);
}

std::vector<runtime::Size> VariantPlanner::use_sizes(const std::vector<ir::Index>& indices) {
  std::vector<runtime::Size> sizes;
  sizes.reserve(indices.size());
  for (const ir::Index& index : indices) sizes.push_back(use_size(index));
  return sizes;
}

runtime::ScalarArgument VariantPlanner::use_scalar(const std::string& name) {
  needs_.a_call = true;
  const Type type = program_.scalars[position_of(program_.scalars, name)].type;
  return {position_of(signature_.scalars, name), to_runtime(ir::arithmetic_type(type))};
}

runtime::ErrorFlagArgument VariantPlanner::use_flag(const std::vector<std::string>& failures) {
  variant_.flags.push_back({failures});
  return {last_position(variant_.flags)};
}

runtime::Argument VariantPlanner::convert(const cuda::PointerArgument& argument) {
  return runtime::BufferArgument{use_buffer(argument.buffer)};
}

runtime::Argument VariantPlanner::convert(const cuda::SizeArgument& argument) {
  return runtime::SizeArgument{use_size(argument.value), to_runtime(argument.type)};
}

runtime::Argument VariantPlanner::convert(const cuda::ScalarArgument& argument) {
  return use_scalar(argument.name);
}

runtime::Argument VariantPlanner::convert(const cuda::ErrorFlagArgument& argument) {
  return use_flag(argument.failures);
}

runtime::Argument VariantPlanner::convert(const tile::TensorMapArgument& argument) {
  runtime::TensorMapArgument map{
      .buffer = use_buffer(argument.buffer),
      .type = argument.type == Type::tf32 ? runtime::Type::tf32 : to_runtime(argument.type),
      .extents = use_sizes(argument.extents),
      .byte_strides = use_sizes(argument.byte_strides),
      .box = {argument.box.begin(), argument.box.end()},
      .element_strides = {argument.element_strides.begin(), argument.element_strides.end()},
      .swizzle_bytes = static_cast<std::uint32_t>(argument.swizzle_bytes)};
  if (map.element_strides.empty()) map.element_strides.assign(map.extents.size(), 1);
  if (argument.im2col) {
    map.im2col = true;
    map.lower_corner = argument.im2col->lower_corner;
    map.upper_corner = argument.im2col->upper_corner;
  }
  return map;
}

void VariantPlanner::enter_repeat(const std::string& func) {
  const std::string& state = scheduled_.funcs.at(func).multi_launch_state;
  if (state != repeating_) close_repeat();
  if (state.empty()) return;
  needs_.a_call = true;
  if (std::exchange(repeating_, state) == state) return;
  const auto [count, swaps] = sched::repeat_of(scheduled_, state);
  runtime::Repeat repeat{.count = use_size(count)};
  for (const auto& [previous, next] : swaps) {
    repeat.swaps.push_back({position_of(buffers_, previous), position_of(buffers_, next)});
    ir::expect(
        buffers_[repeat.swaps.back().first].strides == buffers_[repeat.swaps.back().second].strides,
        "buffers that trade places are laid out alike");
  }
  repeat_ = variant_.steps.size();
  variant_.steps.emplace_back(std::move(repeat));
}

void VariantPlanner::close_repeat() {
  if (std::exchange(repeating_, "").empty()) return;
  const std::size_t last = variant_.steps.size() - 1;
  std::get<runtime::Repeat>(variant_.steps[repeat_]).steps =
      static_cast<std::uint32_t>(last - repeat_);
  // A buffer that any step of the Repeat touches is needed again in the next iteration.
  for (std::optional<Lifetime>& lifetime : lifetimes_) {
    if (lifetime && lifetime->last > repeat_)
      *lifetime = {std::min(lifetime->first, repeat_), last};
  }
}

bool VariantPlanner::can_prepare() const {
  const auto is_lasting = [](const sched::Buffer& buffer) {
    return buffer.role == sched::Buffer::Role::weight ||
           buffer.role == sched::Buffer::Role::prepared;
  };
  return std::ranges::any_of(buffers_, is_lasting) && !needs_.a_call &&
         std::ranges::all_of(needs_.buffers, [&](auto n) { return is_lasting(buffers_[n]); });
}

void VariantPlanner::place(runtime::Step step, const std::vector<std::string>& writes) {
  if (can_prepare()) {
    variant_.prepare.push_back(std::move(step));
  } else {
    for (const std::string& name : writes) {
      sched::Buffer::Role& role = buffers_[use_buffer(name)].role;
      if (role == sched::Buffer::Role::prepared) role = sched::Buffer::Role::workspace;
    }
    const std::size_t now = variant_.steps.size();
    for (const std::uint32_t buffer : needs_.buffers) {
      lifetimes_[buffer] = Lifetime{lifetimes_[buffer].value_or(Lifetime{now}).first, now};
    }
    variant_.steps.push_back(std::move(step));
  }
  needs_ = {};
}

ir::Index VariantPlanner::bytes_of(std::uint32_t buffer) const {
  return buffers_[buffer].elements * ir::bytes_of(buffers_[buffer].type);
}

void VariantPlanner::lay_out_workspace() {
  std::map<std::string, std::int64_t> typical;
  for (const runtime::Dim& dim : signature_.dims) typical[dim.name] = dim.typical;
  // Either of two buffers that trade places may be the one that is read in the end.
  for (const runtime::Step& step : variant_.steps) {
    const auto* repeat = std::get_if<runtime::Repeat>(&step);
    if (repeat == nullptr) continue;
    for (const auto& [previous, next] : repeat->swaps) lifetimes_[next] = lifetimes_[previous];
  }
  // The largest buffers go first, so that no small one keeps a large one out of a slot.
  std::vector<std::pair<std::int64_t, std::uint32_t>> by_size;
  for (std::uint32_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].role == sched::Buffer::Role::workspace)
      by_size.emplace_back(-ir::evaluate(bytes_of(i), typical), i);
  }
  std::ranges::sort(by_size);
  std::vector<Slot> slots;
  for (const auto& [size, i] : by_size) {
    const Lifetime life = lifetimes_[i].value_or(Lifetime{});
    const auto ascending = std::views::reverse(slots);
    const auto smallest = std::ranges::find_if(
        ascending, [&](const Slot& slot) { return slot.is_free(life.first, life.last); });
    Slot& slot = smallest != ascending.end() ? *smallest : slots.emplace_back(Slot{bytes_of(i)});
    slot.bytes = ir::max(slot.bytes, bytes_of(i));
    slot.busy.emplace(life.first, life.last);
    variant_.buffers[i].position = static_cast<std::uint32_t>(&slot - slots.data());
  }
  for (const Slot& slot : slots) variant_.workspace.push_back(use_size(slot.bytes));
}

runtime::Variant VariantPlanner::finish(std::uint32_t target, const ir::Conditions& guards) && {
  close_repeat();
  variant_.target = target;
  for (const ir::Less& guard : guards)
    variant_.guards.push_back(to_runtime(guard, signature_.dims));
  for (std::uint32_t i = 0; i < buffers_.size(); ++i) {
    const std::string& name = buffers_[i].name;
    if (buffers_[i].role == sched::Buffer::Role::workspace) {
      variant_.buffers.push_back({name, Home::workspace});
    } else if (buffers_[i].role == sched::Buffer::Role::prepared) {
      variant_.prepared.push_back(use_size(bytes_of(i)));
      variant_.buffers.push_back({name, Home::prepared, last_position(variant_.prepared)});
    } else {
      variant_.buffers.push_back({name, Home::tensor, position_of(signature_.tensors, name)});
    }
  }
  lay_out_workspace();
  return std::move(variant_);
}

}  // namespace tw::library
