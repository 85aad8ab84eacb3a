#include "autoscheduler/commentary.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "dsl/ir/text.h"
#include "schedules/analysis/kernel_name.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/apply/apply.h"
#include "schedules/rewrites/multi_launch_scan.h"
#include "schedules/rewrites/recomputing.h"
#include "schedules/rewrites/scatters/scatters.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

constexpr std::size_t kMostOperands = 6;

/// Maps each tensor to the kernel under whose comment the tensor's steps are printed. A kernel is
/// identified by its Func at root. A computed Func belongs to the kernel that computes it, and an
/// input or an inlined Func to the first kernel that reads it.
std::map<std::string, std::string> kernels_by_tensor(const sched::Scheduled& scheduled) {
  const auto is_computed = [&](const std::string& tensor) {
    const auto func = scheduled.funcs.find(tensor);
    return func != scheduled.funcs.end() && func->second.placement != sched::Placement::inlined;
  };
  std::map<std::string, std::string> kernels;
  for (const ir::Definition& func : std::views::reverse(scheduled.program.definitions)) {
    if (is_computed(func.name)) kernels[func.name] = sched::kernel_of(scheduled, func.name);
    if (!kernels.contains(func.name)) continue;
    for (const std::string& tensor : ir::tensors_read(func)) {
      if (!is_computed(tensor)) kernels[tensor] = kernels.at(func.name);
    }
  }
  return kernels;
}

class Commentator {
 public:
  explicit Commentator(const sched::Scheduled& scheduled)
      : scheduled_(scheduled),
        prepared_(sched::prepared_funcs(scheduled)),
        kernels_(kernels_by_tensor(scheduled)) {
    for (const ir::Definition& func : scheduled.program.definitions) {
      if (scheduled.funcs.at(func.name).placement == sched::Placement::inlined) continue;
      members_[kernels_.at(func.name)].push_back(func.name);
    }
    for (auto& [root, funcs] : members_) {
      std::erase(funcs, root);
      funcs.push_back(root);
    }
  }

  /// The Func at root of the kernel that `tensor` belongs to, or "" if no kernel needs the tensor.
  [[nodiscard]] std::string kernel_of(const std::string& tensor) const {
    const auto found = kernels_.find(tensor);
    return found == kernels_.end() ? "" : found->second;
  }

  /// The comment to print above a group of `kernel`'s steps. The first group gets the full
  /// description, and later groups get "# NAME, continued".
  [[nodiscard]] std::string comment_on(const std::string& kernel) {
    if (kernel.empty()) return "# No kernel needs these steps\n";
    const bool has_no_kernel = scheduled_.funcs.at(kernel).is_partitioned;
    const std::string name =
        has_no_kernel ? "One buffer" : sched::kernel_name(scheduled_.program, members_.at(kernel));
    if (!introduced_.insert(kernel).second) return fmt::format("# {}, continued\n", name);
    const ir::Definition& root = *ir::find_definition(scheduled_.program, kernel);
    const auto extent = [](const ir::Symbol& axis) {
      return fmt::format("{} < {}", axis.name(), ir::to_string(axis.extent()));
    };
    std::string text =
        fmt::format("# {} stores {}({}): {}", name, kernel, ir::join(root.axes, extent),
                    ir::name_of(root.values.front()->type));
    if (const std::string& scatter = scheduled_.funcs.at(kernel).writes_into; !scatter.empty())
      text += " into " + scatter;
    if (const Names read = operands_of(kernel); !read.empty()) text += " from " + ir::join(read);
    if (prepared_.contains(kernel)) text += ", once for each set of weights";
    return text + "\n";
  }

 private:
  [[nodiscard]] Names operands_of(const std::string& kernel) const {
    Names names;
    const Names& members = members_.at(kernel);
    for (const std::string& member : members) {
      const ir::Definition& func = *ir::find_definition(scheduled_.program, member);
      const std::vector<ir::Expr> values =
          sched::inlined_values(scheduled_, {.values = ir::expressions_of(func)});
      for (const ir::Read* read : reads_in(values)) {
        if (std::ranges::count(members, read->tensor) == 0 &&
            std::ranges::count(names, read->tensor) == 0) {
          names.push_back(read->tensor);
        }
      }
    }
    if (names.size() > kMostOperands) {
      names.resize(kMostOperands);
      names.back() = "...";
    }
    return names;
  }

  const sched::Scheduled& scheduled_;
  std::set<std::string> prepared_;
  std::map<std::string, std::string> kernels_;
  /// The Funcs that each kernel computes, keyed by its Func at root, which is last in the list.
  std::map<std::string, Names> members_;
  std::set<std::string> introduced_;
};

}  // namespace

std::string with_comments(const sched::Section& section, const sched::Scheduled& scheduled) {
  Commentator commentator(scheduled);
  std::string text = sched::to_string(sched::Section{section.architectures, section.condition});
  // Steps cannot be reordered without changing their meaning. So a kernel whose steps are not
  // adjacent gets several paragraphs.
  const sched::Steps& steps = section.steps;
  const auto copies = std::ranges::find_if_not(steps, sched::chooses_a_scatter_method);
  const auto others = std::find_if_not(copies, steps.end(), sched::recomputes);
  if (copies != steps.begin())
    text +=
        "# The methods of the scatters\n" + sched::to_string(sched::Steps(steps.begin(), copies));
  if (others != copies)
    text +=
        "# Funcs that are too large to store\n" + sched::to_string(sched::Steps(copies, others));
  for (auto first = others; first != steps.end();) {
    const std::string kernel = commentator.kernel_of(first->func);
    const auto end = std::find_if(first, steps.end(), [&](const sched::Step& step) {
      return commentator.kernel_of(step.func) != kernel;
    });
    if (first != steps.begin()) text += '\n';
    text += commentator.comment_on(kernel) + sched::to_string(sched::Steps(first, end));
    first = end;
  }
  return text;
}

sched::Steps steps_of_kernel(const std::string& root, sched::Steps steps,
                             const sched::Scheduled& scheduled) {
  std::map<std::string, std::string> kernels = kernels_by_tensor(scheduled);
  std::erase_if(steps, [&](const sched::Step& step) { return kernels[step.func] != root; });
  return steps;
}

std::string with_comments(const std::vector<sched::Section>& sections, const ir::Program& program) {
  std::string text = sched::to_string(std::vector<sched::Section>{});  // The version line.
  for (const sched::Section& section : sections) {
    const sched::Target target = sched::parse_target(section.architectures.at(0));
    text += '\n';
    try {
      text +=
          with_comments(section, sched::with_repeats(sched::apply(program, target, section.steps)));
    } catch (const ScheduleError&) {
      // The steps are legal only for the section's own sizes, so they are printed without comments.
      text += sched::to_string(section);
    }
  }
  return text;
}

}  // namespace tw::autoscheduler
