#include "autoscheduler/cpu/memory_bound.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "schedules/analysis/butterflies.h"

namespace tw::autoscheduler::cpu {
namespace {

// The sizes to try for a task's block, in elements, best first.
constexpr std::array<std::int64_t, 3> kBlockElements = {4096, 16384, 1024};
constexpr double kMostCyclesPerTask = 3e4;
constexpr double kFewestCyclesForThreads = 2e4;
constexpr std::int64_t kTransposeTile = 64;
// A reduction down columns with more terms than this would read too many rows at once if it kept
// its accumulators in registers. It goes row by row instead.
constexpr double kMostRowsAtOnce = 64;
constexpr std::int64_t kMostUnrolledTerms = 9;
constexpr std::int64_t kInterleavedRows = 4;
// Along a cumulative axis, each merge waits for the one before it.
constexpr double kSerialMergeCycles = 2;

double arithmetic_cycles(const Work& work) {
  return (instructions(work.values) + (work.definition->reduction ? 1 : 0)) / 2.5;
}

/// The stride that costs as much as `read` does along `axis`. A clamped axis counts as itself,
/// since the back end gives the edges loops of their own. A halved axis takes one load and one
/// shuffle, as a stride of 2 does.
std::int64_t effective_stride(const Access& read, const Axis& axis) {
  using enum ir::Atom::Kind;
  if (read.stride(axis.name) != kIrregular) return read.stride(axis.name);
  std::vector<ir::Term> terms = read.offset.terms();
  std::erase_if(terms, [&](const ir::Term& it) { return !ir::uses(ir::index_of(it), axis.name); });
  if (terms.size() != 1 || terms.front().factors.size() != 1) return kIrregular;
  const ir::Atom& atom = terms.front().factors.front();
  const auto is_plain = [](const ir::Index& it) { return it.symbol() || it.constant(); };
  if (!std::ranges::all_of(atom.operands, is_plain)) return kIrregular;
  if (atom.kind == min || atom.kind == max) return terms.front().coefficient;
  const bool halves = atom.kind == div && atom.operands[1] == 2 && terms.front().coefficient == 1;
  return halves ? 2 : kIrregular;
}

/// How many results `work` stores for each evaluation: more than one for a butterfly.
double results_of(const Work& work) {
  if (!has_results_apart(work)) return 1;
  return number(work.axis(*sched::butterfly_axis(*work.definition)).extent);
}

/// The cycles for one term of one element, when `work` is vectorized along `axis`.
double cycles_along(const Work& work, const Axis& axis) {
  double cycles = arithmetic_cycles(work) / lanes_of(work);
  for (const Access& read : work.reads) cycles += access_cycles(effective_stride(read, axis));
  constexpr double kMergeLanes = 12;
  if (axis.name == work.cumulative) cycles += kSerialMergeCycles;
  cycles += (axis.reduces ? kMergeLanes
                          : 1.5 * results_of(work) * access_cycles(work.store.stride(axis.name))) /
            work.terms();
  const auto padded = static_cast<double>(ceil_div(axis.extent, lanes_of(work)) * lanes_of(work));
  return cycles * padded / static_cast<double>(axis.extent);
}

double scalar_cycles(const Work& work) {
  return arithmetic_cycles(work) + static_cast<double>(work.reads.size()) * 0.5 + 1;
}

/// Whether `axis` is cumulative, and so short that its running results can stay in registers.
bool is_short_scan(const Work& work, const Axis& axis) {
  constexpr std::int64_t kMostUnrolledMerges = 32;
  return axis.name == work.cumulative && axis.is_constant && axis.extent <= kMostUnrolledMerges;
}

/// The cheapest axis to vectorize, or null if scalar code is faster.
const Axis* vector_axis(const Work& work) {
  // A butterfly whose results are adjacent is computed by scalar code, and stored as one vector.
  const std::optional<std::string> results = sched::butterfly_axis(*work.definition);
  if (results && !has_results_apart(work)) return &work.axis(*results);
  const Axis* best = nullptr;
  for (const Axis& axis : work.axes) {
    if (axis.name == results) continue;
    // A scatter is vectorized only where its vectors are stored whole.
    if (work.scatter != nullptr && (axis.reduces || work.store.stride(axis.name) != 1)) continue;
    const double bar = best != nullptr ? cycles_along(work, *best) : 1.5 * scalar_cycles(work);
    if (axis.extent > 1 && !is_short_scan(work, axis) && cycles_along(work, axis) <= bar)
      best = &axis;
  }
  return best;
}

/// Detects a transpose: if a read has a large stride along `vector`, returns its contiguous axis.
const Axis* crossed_axis(const Work& work, const Axis& vector) {
  for (const Access& read : work.reads) {
    if (std::abs(read.stride(vector.name)) < 16 || read.stride(vector.name) == kIrregular) continue;
    for (const Axis& axis : work.axes) {
      if (!axis.reduces && axis.extent > 1 && read.stride(axis.name) == 1) return &axis;
    }
  }
  return nullptr;
}

/// The short axis whose positions lie between the lanes of the store, as the two parts of a complex
/// number do, or null. Unrolled inside the vector loop, its stores merge into whole vectors.
const Axis* interleaved_axis(const Work& work, const Axis& vector) {
  constexpr std::int64_t kMostInterleaved = 4;
  const std::int64_t stride = work.store.stride(vector.name);
  if (work.definition->reduction || work.scatter != nullptr || stride < 2 ||
      stride > kMostInterleaved)
    return nullptr;
  const Axis& last = work.axes.back();
  return last.is_constant && last.extent == stride ? &last : nullptr;
}

/// Chooses a width of several hardware vectors, to hide arithmetic latency, unless that would leave
/// a long tail.
std::int64_t vector_width(const Work& work, const Axis& axis) {
  constexpr double kManyInstructions = 48;
  const bool is_light = (work.values.size() == 1 || work.scatter != nullptr) &&
                        instructions(work.values) < kManyInstructions;
  std::int64_t width = lanes_of(work) * std::int64_t{is_light ? 4 : 2};
  if (axis.is_constant && axis.extent <= lanes_of(work)) return axis.extent;
  const auto padded = [&](std::int64_t w) { return ceil_div(axis.extent, w) * w; };
  while (width > lanes_of(work) && axis.extent < 8 * width &&
         padded(width) > padded(lanes_of(work))) {
    width /= 2;
  }
  return width;
}

/// The least block along each shared axis that lets every member use whole vectors and cache lines.
Block smallest_block(const FusionGroup& kernel) {
  Block block;
  for (const Member& member : kernel.members) {
    const Work& work = member.work;
    const Axis* vector = vector_axis(work);
    // A Func with little to do must not make the blocks of the others coarse.
    const bool matters = std::ranges::all_of(kernel.members, [&](const Member& other) {
      return 16 * memory_bound_cycles(work) >= memory_bound_cycles(other.work);
    });
    if (vector == nullptr || !matters) continue;
    const Axis* crossed = vector->reduces ? nullptr : crossed_axis(work, *vector);
    const bool walks_rows = work.terms() > kMostRowsAtOnce;
    for (const auto& [shared, own] : member.follows) {
      if (own == vector->name && has_results_apart(work)) {
        block[shared] = std::max(block[shared], 2 * std::int64_t{lanes_of(work)});
        continue;
      }
      if (own == vector->name) block[shared] = walks_rows ? 1024 : kTransposeTile;
      if (crossed != nullptr && own == crossed->name) block[shared] = kTransposeTile;
    }
  }
  return block;
}

/// Grows the smallest block from the innermost axis outward, until it holds about `elements`.
Block block_of(const FusionGroup& kernel, std::int64_t elements, double cycles) {
  double positions = 1;
  for (const Axis& axis : kernel.shared) positions *= static_cast<double>(axis.extent);
  double largest = 1;
  for (const Member& member : kernel.members) largest = std::max(largest, member.work.elements());
  double room = std::min(static_cast<double>(elements) * positions / largest,
                         kMostCyclesPerTask * positions / cycles);
  const bool is_static = std::ranges::all_of(kernel.shared, &Axis::is_constant);
  if (is_static && cycles < kFewestCyclesForThreads) room = positions;

  Block least = smallest_block(kernel);
  for (const Axis& axis : kernel.shared) {
    least.try_emplace(axis.name, 1);
    room /= static_cast<double>(std::min(least[axis.name], axis.extent));
  }
  Block block;
  for (const Axis& axis : std::views::reverse(kernel.shared)) {
    const std::int64_t unit = least[axis.name];
    const auto times = static_cast<std::int64_t>(std::max(room, 1.0));
    const bool interleaves = unit == 1 && times > kInterleavedRows;
    const std::int64_t size = interleaves ? times - times % kInterleavedRows : unit * times;
    const bool is_outermost = &axis == kernel.shared.data();
    if (size >= axis.extent && !is_outermost && (axis.is_constant || 2 * axis.extent > unit)) {
      room /= static_cast<double>(axis.extent) / static_cast<double>(std::min(unit, axis.extent));
      continue;
    }
    const std::int64_t grain = interleaves ? kInterleavedRows : std::min(unit, kTransposeTile);
    block[axis.name] =
        axis.is_constant ? std::min(balanced(axis.extent, size, grain), axis.extent) : size;
    room = 1;
  }
  return block;
}

/// Stages each operand that is padded along the vectorized axis, since reading it in place would
/// need a gather.
std::vector<sched::Verb> stage_padding(const sched::Scheduled& scheduled, const Work& work,
                                       const Axis& vector, TaskLoops& loops) {
  std::vector<Access> padded = work.reads;
  std::erase_if(
      padded, [&](const Access& read) { return !read.is_padded || read.stride(vector.name) == 0; });
  std::vector<sched::Verb> verbs;
  if (padded.empty() || !work.definition->reduction || vector.reduces) return verbs;
  const std::string site = loops.outermost();
  for (const std::string& operand : operands_reaching(scheduled, *work.definition, padded)) {
    if (!site.empty()) verbs.emplace_back(sched::Stage{operand, site});
  }
  return verbs;
}

/// The axis to unroll so that a long, cheap reduction reads several rows at once, or null. Such a
/// reduction waits for memory, which serves several rows at once faster than one.
const Axis* rows_to_interleave(const Work& work, const Axis& vector,
                               const std::vector<Axis>& axes) {
  const bool is_long = vector.reduces || work.terms() > kMostRowsAtOnce;
  constexpr double kFewInstructions = 3;
  constexpr std::int64_t kLongRow = 512;
  if (!is_long || vector.extent < kLongRow || work.values.size() > 1 ||
      instructions(work.values) > kFewInstructions)
    return nullptr;
  const Axis* rows = nullptr;
  for (const Axis& axis : axes) {
    if (axis.reduces != vector.reduces && axis.extent >= kInterleavedRows) rows = &axis;
  }
  return rows;
}

/// Gives each lane a butterfly of its own, and unrolls the axis of the results inside the vector
/// loop, so that the results share their loads and their arithmetic. One vector of butterflies
/// fills the registers, but a short axis is taken whole, since a tail would double the code.
void arrange_butterflies(const Work& work, TaskLoops& loops) {
  const std::string results = *sched::butterfly_axis(*work.definition);
  const Axis* vector = vector_axis(work);
  std::vector<std::string> order;
  std::vector<sched::Verb> then = {sched::Unroll{results}};
  std::string last;
  for (const Axis& axis : loops.axes()) {
    if (vector != nullptr && axis.name == vector->name && axis.extent > 1) {
      last = loops.leaf(axis.name);
      const std::int64_t lanes = lanes_of(work);
      const bool has_tail = axis.extent < 2 * lanes && axis.extent % lanes != 0;
      then.emplace_back(sched::Vectorize{last, has_tail && axis.is_constant ? axis.extent : lanes});
    } else if (axis.name != results) {
      order.push_back(loops.leaf(axis.name));
    }
  }
  if (!last.empty()) order.push_back(last);
  order.push_back(results);
  loops.finish(order, then);
}

}  // namespace

double memory_bound_cycles(const Work& work) {
  const Axis* vector = vector_axis(work);
  const double each = vector != nullptr ? cycles_along(work, *vector) : scalar_cycles(work);
  return each * work.elements() * work.terms() / results_of(work);
}

void arrange_memory_bound(const sched::Scheduled& scheduled, const Work& work, TaskLoops& loops) {
  if (has_results_apart(work)) return arrange_butterflies(work, loops);
  const Axis* chosen = vector_axis(work);
  std::vector<sched::Verb> then;
  if (chosen != nullptr) then = stage_padding(scheduled, work, *chosen, loops);

  std::vector<Axis> axes = loops.axes();
  const auto is_vector = [&](const Axis& a) { return chosen != nullptr && a.name == chosen->name; };
  // When the results are vectorized, a short reduction runs inside the vector loop, with its
  // accumulators in registers. A long one runs outside, with its accumulators in the cache.
  const bool last = chosen != nullptr && (chosen->reduces || work.terms() > kMostRowsAtOnce);
  // In a transpose, the input's contiguous axis goes inside the vector loop, so that each lane
  // walks along its own cache line.
  const Axis* crossed = chosen != nullptr && !last ? crossed_axis(work, *chosen) : nullptr;
  const Axis* between = chosen != nullptr ? interleaved_axis(work, *chosen) : nullptr;
  const auto is_between = [&](const Axis& axis) {
    return between != nullptr && axis.name == between->name && axis.extent == between->extent;
  };
  std::ranges::stable_sort(axes, {}, [&](const Axis& axis) {
    if (is_between(axis)) return 5;
    if (is_vector(axis)) return last || axis.name == work.cumulative ? 4 : 1;
    if (crossed != nullptr && axis.name == crossed->name) return 2;
    return axis.reduces || axis.name == work.cumulative ? 3 : 0;
  });
  const Axis* rows = chosen != nullptr ? rows_to_interleave(work, *chosen, axes) : nullptr;
  const auto width_along = [&](const Axis& axis) {
    if (sched::is_butterfly(*work.definition)) return axis.extent;
    const std::int64_t most = lanes_of(work) * std::int64_t{crossed != nullptr ? 1
                                                            : rows != nullptr  ? 2
                                                                               : 4};
    return std::min(vector_width(work, axis), most);
  };
  std::vector<std::string> order;
  std::int64_t unrolled = 1;
  for (const Axis& axis : std::views::reverse(axes)) {
    const std::string leaf = loops.leaf(axis.name);
    order.insert(order.begin(), leaf);
    if (is_vector(axis) && axis.extent > 1) {
      then.insert(then.begin(), sched::Vectorize{leaf, width_along(axis)});
    } else if (is_short_scan(work, axis) || is_between(axis)) {
      then.emplace_back(sched::Unroll{leaf});
    } else if (axis.reduces && axis.is_constant && !last && axis.extent > 1) {
      unrolled *= axis.extent;
      if (unrolled <= kMostUnrolledTerms) then.emplace_back(sched::Unroll{leaf});
    }
  }
  if (rows != nullptr) {
    const auto [outer, inner] = loops.split(loops.leaf(rows->name), kInterleavedRows);
    std::ranges::replace(order, loops.leaf(rows->name), outer);
    order.push_back(inner);
    then.emplace_back(sched::Unroll{inner});
  }
  loops.finish(order, then);
}

std::vector<Candidate> memory_bound_loops(const FusionGroup& kernel) {
  double cycles = 0;
  for (const Member& member : kernel.members) cycles += memory_bound_cycles(member.work);
  std::vector<Block> seen;
  std::vector<Candidate> options;
  auto sizes = kBlockElements;
  // If rows are read more than once, as in softmax, the smallest block comes first, so that the
  // rows and the results stay in the L1 cache.
  if (kernel.shared.size() < kernel.members[0].work.definition->axes.size())
    std::swap(sizes[0], sizes[2]);
  for (const std::int64_t elements : sizes) {
    const Block block = block_of(kernel, elements, cycles);
    if (std::ranges::find(seen, block) != seen.end()) continue;
    seen.push_back(block);
    const sched::Steps steps = kernel_steps(kernel, block, [&](const Member& m, TaskLoops& loops) {
      arrange_memory_bound(*kernel.scheduled, m.work, loops);
    });
    // The model cannot rank these block sizes, so each is predicted 1% slower than the one before.
    const double seconds = options.empty() ? seconds_for(cycles, task_count(kernel, block))
                                           : 1.01 * options.back().predicted_seconds;
    options.push_back({steps, seconds});
  }
  return options;
}

}  // namespace tw::autoscheduler::cpu
