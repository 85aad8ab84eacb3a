#include "generators/driver/passes.h"

#include <fmt/core.h>

#include <algorithm>

#include "autoscheduler/gradient_pair.h"
#include "dsl/gradient/flows.h"
#include "runtime/plan/plan.h"

namespace tw::driver {
namespace {

using Link = runtime::Derivative::Link;
using Names = std::vector<std::string>;

bool is_updated(const ir::Program& program, const std::string& input) {
  return std::ranges::any_of(program.outputs, [&](const ir::Output& output) {
    return output.update && output.update->input == input;
  });
}

// In a signature, an update is a result under the name of the input that it changes.
std::vector<Link> flows_of(const Pipeline& pipeline) {
  const ir::Program& program = pipeline.annotated();
  const auto sources = ir::differentiable_sources(program);
  std::vector<Link> flows;
  for (const auto& [func, update] : program.outputs) {
    for (const std::string& argument : sources.at(func)) {
      flows.push_back({argument, update ? update->input : func});
    }
  }
  return flows;
}

// The flows that end in a result of its own. An update gets no gradient.
std::vector<Link> to_outputs(std::vector<Link> flows, const ir::Program& program) {
  std::erase_if(flows, [&](const Link& flow) { return is_updated(program, flow.to); });
  return flows;
}

const library::Model::Tensor* held_by(const Job& job, const std::string& name) {
  if (!job.model) return nullptr;
  const auto found = job.model->tensors.find(name);
  return found == job.model->tensors.end() ? nullptr : &found->second;
}

Names inputs_that_flow(const Job& job, const std::vector<Link>& flows) {
  const ir::Program& program = job.pipeline.program();
  Names names;
  for (const ir::InputTensor& input : program.inputs) {
    const library::Model::Tensor* held = held_by(job, input.name);
    if (is_updated(program, input.name) || (held != nullptr && held->keys.empty())) continue;
    if (std::ranges::count(flows, input.name, &Link::from) > 0) names.push_back(input.name);
  }
  return names;
}

void require_differentiable(const Job& job, const Names& wrt) {
  for (const std::string& name : wrt) {
    if (is_updated(job.pipeline.program(), name)) {
      throw BuildError(
          fmt::format("{} updates '{}' in place, so that input can have no gradient. "
                      "Return its new values instead.",
                      job.pipeline.name(), name));
    }
    if (const auto* held = held_by(job, name); held != nullptr && held->is_frozen) {
      throw BuildError(
          fmt::format("{} has a constant that was computed from '{}' at the import, so "
                      "that weight can have no gradient. Name the others.",
                      job.pipeline.name(), name));
    }
  }
}

// Fills in the defaults of the job's request. `flows` end in outputs.
GradientRequest completed(const Job& job, const std::vector<Link>& flows) {
  GradientRequest request = *job.gradient;
  Names& wrt = request.wrt;
  if (wrt.empty()) wrt = inputs_that_flow(job, flows);
  if (wrt.empty()) {
    throw BuildError(fmt::format(
        "{} has no gradient: no result depends differentiably on an input.", job.pipeline.name()));
  }
  require_differentiable(job, wrt);
  const auto has_no_flow = [&](const std::string& name) {
    return std::ranges::count(flows, name, &Link::from) == 0;
  };
  // A model's parameter that is only read under no_grad needs no tensor of zeros.
  if (!request.keeps_pipeline && !std::ranges::all_of(wrt, has_no_flow)) {
    std::erase_if(wrt, has_no_flow);
  }
  if (!request.of.empty()) return request;
  for (const auto& [from, to] : flows) {
    if (std::ranges::count(wrt, from) > 0 && std::ranges::count(request.of, to) == 0) {
      request.of.push_back(to);
    }
  }
  return request;
}

// A call solves its dims from the shapes of its inputs, and the backward pass of a sum, say, has no
// input with the length of that sum. So the forward pass saves such dims, as the shape of a tensor
// with no elements.
void save_dims(GradientPair& pair) {
  ir::Program backward = pair.backward.program();
  std::vector<ir::Index> shape;
  for (const ir::Symbol& dim : backward.dims) {
    const auto has_it = [&](const ir::InputTensor& input) {
      return std::ranges::any_of(input.shape, [&](auto& extent) { return extent.symbol() == dim; });
    };
    if (dim.range().min < dim.range().max && std::ranges::none_of(backward.inputs, has_it)) {
      shape.emplace_back(dim);
    }
  }
  if (shape.empty()) return;
  shape.emplace_back(0);

  ir::Program forward = pair.forward.program();
  ir::Definition sizes{.name = "saved_sizes", .values = {ir::make_integer(Type::u8, 0)}};
  const auto has_the_name = [&](const ir::Program& program) {
    return ir::find_definition(program, sizes.name) != nullptr ||
           ir::find_input(program, sizes.name) != nullptr;
  };
  while (has_the_name(forward) || has_the_name(backward)) sizes.name += '_';
  for (const ir::Index& extent : shape) {
    sizes.storage_order.push_back(static_cast<int>(sizes.axes.size()));
    sizes.axes.push_back(ir::Symbol::axis(fmt::format("size_{}", sizes.axes.size()), extent));
  }
  backward.inputs.push_back({sizes.name, Type::u8, shape, sizes.storage_order});
  pair.saved.push_back(sizes.name);
  forward.outputs.push_back({sizes.name});
  forward.definitions.push_back(std::move(sizes));
  pair.forward = Pipeline(std::move(forward));
  pair.backward = Pipeline(std::move(backward));
}

std::vector<Link> as_links(const std::vector<std::pair<std::string, std::string>>& pairs) {
  std::vector<Link> links;
  links.reserve(pairs.size());
  for (const auto& [from, to] : pairs) links.push_back({from, to});
  return links;
}

// The model for a pipeline that shares its weights, but is not called as the model is.
std::shared_ptr<const library::Model> without_convention(const Job& job) {
  if (!job.model) return nullptr;
  auto model = std::make_shared<library::Model>(*job.model);
  model->convention.clear();
  return model;
}

// A step that decides what is saved may stand in the schedule of the pipeline or of either pass.
Schedule all_sections(const Job& job) {
  std::vector<sched::Section> sections;
  for (const Schedule* each : {&job.schedule, &job.gradient->forward, &job.gradient->backward})
    std::ranges::copy(each->sections(), std::back_inserter(sections));
  return Schedule(std::move(sections));
}

}  // namespace

std::vector<Job> with_passes(const Job& job) {
  if (!job.gradient) return {job};
  const std::vector<Link> flows = flows_of(job.pipeline);
  const GradientRequest request = completed(job, to_outputs(flows, job.pipeline.program()));
  GradientPair pair = autoscheduler::pair_by_cost(
      job.pipeline, request.wrt, request.of, all_sections(job),
      {.checkpointed = request.recomputed, .shares_gradients = !request.keeps_pipeline});
  save_dims(pair);
  const auto derivative = std::make_shared<const runtime::Derivative>(
      runtime::Derivative{job.pipeline.name(), pair.saved, as_links(pair.result_gradients),
                          as_links(pair.gradients), flows});
  const auto shared = without_convention(job);
  std::vector<Job> jobs;
  if (request.keeps_pipeline) jobs.push_back({job.pipeline, job.schedule, job.model});
  jobs.push_back({.pipeline = pair.forward,
                  .schedule = request.forward,
                  .model = request.keeps_pipeline ? shared : job.model,
                  .pass_of = derivative});
  jobs.push_back({.pipeline = pair.backward,
                  .schedule = request.backward,
                  .model = shared,
                  .pass_of = derivative});
  return jobs;
}

std::vector<std::string> differentiable_inputs(const Job& job) {
  return inputs_that_flow(job, to_outputs(flows_of(job.pipeline), job.pipeline.program()));
}

const std::string& name_of(const Job& job) {
  return job.pass_of ? job.pass_of->name : job.pipeline.name();
}

}  // namespace tw::driver
