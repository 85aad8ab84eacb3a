#include "generators/cpu/compile.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <set>

#include "dsl/ir/serialise.h"
#include "generators/cpu/form.h"
#include "generators/cpu/halide/pipeline.h"
#include "generators/cpu/indices.h"
#include "generators/cpu/lower.h"
#include "generators/cpu/symbols.h"
#include "generators/host/digest.h"

namespace tw::cpu {
namespace {

using runtime::CpuLevel;

std::vector<CpuLevel> levels_for(const Options& options) {
  if (options.native_only || std::getenv("TILEWRIGHT_CPU_LEVEL") != nullptr) {
    return {runtime::cpu_level()};
  }
#if defined(__x86_64__)
  return {CpuLevel::avx512, CpuLevel::avx2, CpuLevel::baseline};
#else
  return {CpuLevel::baseline};
#endif
}

std::string unique_identifier(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name;
}

/// The cache key for the program and its schedule. It is a hash, since a whole model's text is
/// long.
std::string identity_of(const sched::Scheduled& scheduled, const Options& options) {
  if (options.steps.empty()) return "";
  const std::string program = ir::serialise(scheduled.program, ir::Locations::drop);
  return host::digest(program + options.steps);
}

/// The size of the dummy memory that an empty buffer needs, since clamped reads still touch it. It
/// is 0 at sizes where the buffer is not empty.
ir::Index stand_in_bytes(const sched::Buffer& buffer) {
  ir::Index last = 0;
  for (std::size_t d = 0; d < buffer.shape.size(); ++d) {
    last = last + ir::max(buffer.shape[d] - 1, 0) * buffer.strides[d];
  }
  return (1 - ir::min(buffer.elements, 1)) * (last + 1) * ir::bytes_of(buffer.type);
}

/// runtime/cpu/cpu.cpp explains the order of the sizes.
void describe_arguments(const Nest& nest, const HalideOutput& output, CompiledKernel& kernel) {
  kernel.sizes = {static_cast<std::int64_t>(output.buffers_read), std::ssize(output.sizes)};
  for (const sched::Buffer& buffer : output.buffers) {
    kernel.buffers.push_back(buffer.name);
    kernel.sizes.insert(kernel.sizes.end(), {stand_in_bytes(buffer), std::ssize(buffer.shape)});
    for (int d = 0; d < std::ssize(buffer.shape); ++d) {
      kernel.sizes.insert(kernel.sizes.end(), {buffer.shape[d], used_stride(buffer, d)});
    }
  }
  kernel.sizes.insert(kernel.sizes.end(), output.sizes.begin(), output.sizes.end());
  kernel.sizes.insert(kernel.sizes.end(), output.limits.begin(), output.limits.end());
  kernel.scalars = output.scalars;
  for (const auto& [name, input] : nest.inputs) kernel.reads.push_back(input.name);
  for (const auto& [name, array] : nest.arrays) {
    for (const sched::Buffer& buffer : array.buffers) kernel.writes.push_back(buffer.name);
  }
}

void fill_in(const Nest& nest, const std::string& identity, CompiledKernel& kernel,
             std::span<ObjectFile> objects) {
  const HalideOutput output = run_halide(nest, kernel.entries, identity);
  kernel.source = output.statement;
  for (std::size_t i = 0; i < kernel.entries.size(); ++i) {
    objects[i].bytes = hide_symbols(output.objects[i], kernel.entries[i].symbol);
  }
}

}  // namespace

bool is_available() { return true; }

Tasks start_compiling(const sched::Scheduled& scheduled, const Options& options,
                      Compiled& compiled) {
  Tasks tasks;
  std::set<std::string> names;
  std::map<std::string, std::vector<Entry>> entries_by_form;
  const std::string identity = identity_of(scheduled, options);
  for (Nest& nest : lower(scheduled)) {
    CompiledKernel& kernel = compiled.kernels.emplace_back(
        CompiledKernel{.name = unique_identifier(nest.funcs.back(), names),
                       .failures = nest.failures,
                       .funcs = nest.funcs});
    const HalideOutput arguments = run_halide(nest, {}, "");
    describe_arguments(nest, arguments, kernel);
    std::vector<Entry>& entries = entries_by_form[form_of(nest, arguments)];
    if (entries.empty()) {
      tasks.emplace_back([&compiled, identity, nest = std::move(nest),
                          position = compiled.kernels.size() - 1,
                          first_object = compiled.objects.size()] {
        fill_in(nest, identity, compiled.kernels[position],
                std::span(compiled.objects).subspan(first_object));
      });
      for (const CpuLevel level : levels_for(options)) {
        const std::string stem =
            fmt::format("{}_{}_{}", options.prefix, kernel.name, runtime::name_of(level));
        entries.push_back({level, stem + std::string(kEntrySuffix)});
        compiled.objects.push_back({stem + ".o"});
      }
    }
    kernel.entries = entries;
  }
  compiled.objects.push_back({options.prefix + "_hooks.o", hooks_object()});
  return tasks;
}

}  // namespace tw::cpu
