#include "generators/cpu/prefetch.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "generators/cpu/indices.h"

namespace tw::cpu {
namespace {

/// The inputs that `sweep` reads exactly once, in consecutive vectors, at an address with a
/// constant stride along `task`. Each comes with that stride, counted in vectors.
std::map<std::string, ir::Index> inputs_read_once(const Nest& nest, const Sweep& sweep,
                                                  const ir::Symbol& task) {
  if (sweep.loops.size() < 2 || sweep.loops.back().kind != Loop::Kind::vector) return {};
  const ir::Symbol& step = sweep.loops[sweep.loops.size() - 2].axis;
  std::set<std::string> seen;
  std::map<std::string, ir::Index> read_once;
  visit_reads(sweep.values[0], [&](const ir::Read& read) {
    const auto input = nest.inputs.find(read.tensor);
    if (input == nest.inputs.end()) return;
    ir::Index offset = 0;
    for (std::size_t d = 0; d < read.indices.size(); ++d) {
      offset = offset + read.indices[d] * input->second.strides[d];
    }
    const ir::Symbol& lane = sweep.loops.back().axis;
    const ir::Index distance = ir::stride_along(offset, task).value_or(0);
    const bool steady = !ir::is_data_dependent(offset) && ir::stride_along(offset, lane) == 1 &&
                        ir::stride_along(offset, step) == lane.extent() && distance != 0 &&
                        fits_32_bits(distance) &&
                        !uses(distance, [](const ir::Symbol&) { return true; });
    if (seen.insert(read.tensor).second && steady && !(step == task)) {
      read_once[read.tensor] = distance / lane.extent();
    } else {
      read_once.erase(read.tensor);
    }
  });
  return read_once;
}

/// Whether `index` has a read of an input that moves along `loop`.
bool uses_in_data(const ir::Index& index, const ir::Symbol& loop) {
  bool moves = false;
  visit_reads(ir::make_index_value(index), [&](const ir::Read& read) {
    const auto has_loop = [&](const ir::Index& it) { return ir::uses(it, loop.name()); };
    moves = moves || (read.tensor != kReportFailure && std::ranges::any_of(read.indices, has_loop));
  });
  return moves;
}

/// The offset `rows` gathers later: each id that changes with a loop of `sweep` is replaced by the
/// id that lies `rows` further on in its buffer. Empty if no id changes, or if such an id is itself
/// gathered through another.
std::optional<ir::Index> offset_ahead(const Nest& nest, const Sweep& sweep, const ir::Index& offset,
                                      int rows) {
  const std::vector<ir::Symbol> loops = axes_of(sweep.loops);
  const auto outwards = std::views::reverse(loops);
  const auto is_moved_by = [&](const ir::Symbol& loop) { return uses_in_data(offset, loop); };
  const auto step = std::ranges::find_if(outwards, is_moved_by);
  if (step == outwards.end() || step == outwards.begin()) return {};
  bool is_direct = true;
  const auto ahead = [&](const ir::Expr& node) {
    const auto* id = ir::as<ir::Read>(node);
    if (id == nullptr) return node;
    if (id->tensor == kReportFailure) return ir::make_integer(node->type, 0);
    if (!ir::is_float(node->type) && !uses_in_data(ir::Index::opaque(node), *step)) return node;
    const auto ids = nest.inputs.find(id->tensor);
    is_direct = is_direct && !ir::is_float(node->type) && ids != nest.inputs.end() &&
                id->indices.size() == 1 && !uses_in_data(id->indices[0], *step);
    if (!is_direct) return node;
    return ir::make_read(
        node->type, {id->tensor, 0, {ir::min(id->indices[0] + rows, ids->second.elements - 1)}});
  };
  const ir::Index result =
      ir::map_opaque(offset, [&](const ir::Expr& it) { return ir::rewrite(it, ahead); });
  return is_direct ? std::optional(result) : std::nullopt;
}

}  // namespace

void prefetch_gathered_rows(Nest& nest) {
  constexpr int kRowsAhead = 16;
  constexpr int kLineBytes = 64;
  constexpr std::int64_t kCachedBytes = 4 << 20;
  for (auto& [name, array] : nest.arrays) {
    Sweep& sweep = array.sweeps.back();
    if (sweep.loops.empty() || sweep.loops.back().kind != Loop::Kind::vector) continue;
    const ir::Symbol& lane = sweep.loops.back().axis;
    visit_reads(sweep.values[0], [&](const ir::Read& read) {
      const auto table = nest.inputs.find(read.tensor);
      if (table == nest.inputs.end() || read.indices.size() != 1 ||
          ir::stride_along(read.indices[0], lane) != 1)
        return;
      const int bytes = ir::bytes_of(table->second.type);
      if (ir::range_of(table->second.elements).max < kCachedBytes / bytes) return;
      const std::optional<ir::Index> offset =
          offset_ahead(nest, sweep, read.indices[0], kRowsAhead);
      for (int first = 0; offset && first < lane.extent().constant().value_or(1);
           first += kLineBytes / bytes) {
        sweep.gathered_later.push_back(
            {read.tensor, 0, {ir::substitute(*offset, {{lane.name(), first}})}});
      }
    });
  }
}

void prefetch_next_rows(Nest& nest) {
  std::set<std::string> reduced;
  for (const bool in_reductions : {true, false}) {
    for (auto& [name, array] : nest.arrays) {
      Sweep& sweep = array.sweeps.back();
      const std::vector<ir::Symbol> loops = enter(array.scope, name, sweep.loops).loops;
      if (loops.empty() || array.with || sweep.combiner.has_value() != in_reductions) continue;
      for (const auto& [input, steps] : inputs_read_once(nest, sweep, loops[0])) {
        if (in_reductions) {
          reduced.insert(input);
        } else if (reduced.erase(input) > 0) {
          sweep.prefetches[input] = steps;
        }
      }
    }
  }
}

}  // namespace tw::cpu
