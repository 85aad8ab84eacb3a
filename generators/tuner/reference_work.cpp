#include "generators/tuner/reference_work.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "generators/tuner/random_inputs.h"
#include "schedules/analysis/leaves.h"

namespace tw::tuner {

double terms_for_a_sample(const ir::Program& program) {
  // For each tensor, how many positions are needed along each dimension.
  std::map<std::string, std::vector<double>> boxes;
  for (const ir::Output& output : program.outputs) {
    for (const std::int64_t extent : typical_shape(program, output.func)) {
      boxes[output.func].push_back(output.update ? static_cast<double>(extent) : 1);
    }
  }
  double total = 0;
  for (const ir::Definition& func : std::views::reverse(program.definitions)) {
    std::vector<double> box = boxes[func.name];
    box.resize(func.axes.size(), 1);
    std::map<std::string, double> positions;
    double terms = 1;
    for (const ir::Symbol& axis : sched::all_axes(func)) {
      const auto extent = static_cast<double>(ir::evaluate(axis.extent(), program.typical_sizes));
      const std::size_t d = positions.size();
      terms *= positions[axis.name()] = d < box.size() ? std::min(box[d], extent) : extent;
    }
    total += terms;
    // Any element of a scatter needs all of its values.
    double values = func.scatter ? 1 : 0;
    for (const ir::Symbol& axis : func.scatter ? func.scatter->axes : std::vector<ir::Symbol>{}) {
      values *= positions[axis.name()] =
          static_cast<double>(ir::evaluate(axis.extent(), program.typical_sizes));
    }
    total += values;
    const std::vector<ir::Expr> expressions = ir::expressions_of(func);
    for (const ir::Read* read : autoscheduler::reads_in(expressions)) {
      std::vector<double>& needed = boxes[read->tensor];
      needed.resize(read->indices.size(), 1);
      for (std::size_t d = 0; d < needed.size(); ++d) {
        double count = 1;
        for (const ir::Symbol& symbol : ir::symbols_of(read->indices[d])) {
          if (symbol.is_axis()) count *= positions[symbol.name()];
        }
        needed[d] = std::max(needed[d], count);
      }
    }
  }
  return total;
}

}  // namespace tw::tuner
