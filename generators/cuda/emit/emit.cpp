#include "generators/cuda/emit/emit.h"

#include <fmt/core.h>

#include <algorithm>

#include "generators/cuda/emit/blocks.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/registers.h"
#include "generators/cuda/vectors.h"
#include "schedules/tile/walk.h"

namespace tw::cuda {
namespace {

using ir::Index;

constexpr int kManyRegisters = 128;

/// How many blocks of a persistent kernel one multiprocessor is to hold.
int residents(const Context& context) {
  const tile::Kernel& program = context.kernel;
  const sched::Gpu& gpu = program.target.gpu;
  if (program.specialization) return 1;
  constexpr int kReservedPerBlock = 1024;
  const std::int64_t registers = live_registers(program, program.body) + 2 * kSpareRegisters;
  return static_cast<int>(std::max<std::int64_t>(
      1, std::min<std::int64_t>(
             {gpu.shared_bytes_per_multiprocessor / (context.shared.bytes + kReservedPerBlock),
              gpu.threads_per_multiprocessor / program.threads(),
              tile::kRegistersPerMultiprocessor / (registers * program.threads()), 16})));
}

Index blocks_of(const Context& context) {
  const tile::Kernel& program = context.kernel;
  if (!program.turn) return program.work * program.cluster;
  const Index multiprocessors = ir::Symbol::size(kMultiprocessors, {1, 1 << 16});
  return min(program.work, max(multiprocessors * residents(context) / program.cluster, 1)) *
         program.cluster;
}

void emit_statements(Context& context) {
  const tile::Kernel& program = context.kernel;
  const auto in_clusters = [&](const char* blocks) {
    return program.cluster == 1 ? blocks : fmt::format("{} / {}", blocks, program.cluster);
  };
  define(context, tile::block_symbol(program), in_clusters("blockIdx.x"));
  define(context, tile::blocks_symbol(), in_clusters("gridDim.x"));
  define(context, rank_symbol(program), fmt::format("blockIdx.x % {}", program.cluster));
  define(context, Context::lane(), "threadIdx.x % 32");
  for (const auto& [buffer, bytes] : program.prefetched) {
    context.out.line(
        fmt::format("prefetch_buffer({}, {});", context.parameters.pointer(buffer), bytes));
  }
  emit_ring_setup(context);
  if (program.target.gpu.has_warpgroups) context.out.line("grid_let_next_start();");
  emit_body(context);
  // Other blocks may still arrive on this one's barriers.
  if (std::ranges::any_of(program.rings, &tile::Ring::multicast))
    context.out.line("cluster_meet();");
}

/// Whether all blocks run at once, even with many registers.
bool is_one_wave(const tile::Kernel& program) {
  const int residents = tile::kRegistersPerMultiprocessor / (kManyRegisters * program.threads());
  return range_of(program.work).max <=
         std::int64_t{residents} * program.target.gpu.multiprocessors / program.cluster;
}

/// Whether the kernel has a loop that does nothing but load whole vectors and merge them.
bool only_accumulates(const tile::Kernel& program) {
  const auto is_light = [&](const tile::Op& op) {
    const auto* copy = std::get_if<tile::Copy>(&op);
    if (copy == nullptr) return std::holds_alternative<tile::Reduce>(op);
    return held_vector(program, copy->from, copy->domain).width *
               ir::bytes_of(program.tiles.at(copy->to).type) ==
           kWidestAccess;
  };
  return tile::any_within(tile::If{{}, program.body}, [&](const tile::Op& op) {
    const auto* loop = std::get_if<tile::Loop>(&op);
    return loop != nullptr && std::ranges::all_of(loop->body, is_light);
  });
}

std::string signature(const Context& context, const std::string& name) {
  const tile::Kernel& program = context.kernel;
  std::string text =
      fmt::format("extern \"C\" __global__ void __launch_bounds__({}", program.threads());
  if (program.specialization || program.turn) {
    text += fmt::format(", {}", residents(context));
  } else if ((is_one_wave(program) &&
              std::ranges::none_of(program.body, tile::contains<tile::Multiply>)) ||
             only_accumulates(program)) {
    // Or ptxas may save registers by waiting for each load before it starts the next.
    text += ", 1";
  }
  text +=
      program.cluster > 1 ? fmt::format(") __cluster_dims__({}, 1, 1)\n", program.cluster) : ")\n";
  std::string line = name + "(";
  for (const Parameters::Parameter& parameter : context.parameters.all()) {
    const bool first = line.back() == '(';
    if (!first && line.size() + parameter.declaration.size() > 96) {
      text += line + ",\n";
      line = "    " + parameter.declaration;
    } else {
      line += (first ? "" : ", ") + parameter.declaration;
    }
  }
  return text + line + ") ";
}

std::vector<std::string> buffers_among(const std::set<std::string>& names,
                                       const tile::Kernel& program) {
  std::vector<std::string> buffers;
  std::ranges::copy_if(names, std::back_inserter(buffers),
                       [&](const std::string& name) { return program.buffers.contains(name); });
  return buffers;
}

}  // namespace

Emitted emit(const tile::Kernel& program, const std::string& name) {
  Context context(program);
  context.out.braces("", [&] { emit_statements(context); });
  const tile::Effects effects = tile::effects_of(program.body);
  Kernel kernel{.name = context.ids.of("$" + name + "_kernel"),
                .blocks = blocks_of(context),
                .threads = program.threads(),
                .shared_bytes = static_cast<int>(context.shared.bytes),
                .cluster = program.cluster,
                .may_start_early = program.target.gpu.has_warpgroups,
                .reads = buffers_among(effects.reads, program),
                .writes = buffers_among(effects.writes, program),
                .funcs = program.funcs,
                .tile_program = to_string(program)};
  kernel.source = signature(context, kernel.name) + context.out.text();
  for (const Parameters::Parameter& parameter : context.parameters.all()) {
    kernel.arguments.push_back(parameter.argument);
  }
  return {kernel, context.ids.anonymous(kernel.source)};
}

}  // namespace tw::cuda
