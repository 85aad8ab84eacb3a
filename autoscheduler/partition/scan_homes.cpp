#include "autoscheduler/partition/scan_homes.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/gpu/scans/scan_kernel.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler {
namespace {

/// Both scans as one, with the Funcs between them, if `second` can share the time loop of `first`.
std::optional<ir::Scan> chained(const ir::Program& program, const ir::Scan& first,
                                const ir::Scan& second) {
  std::set<std::string> later(first.funcs.begin(), first.funcs.end());
  for (const ir::Definition& func : program.definitions) {
    for (const std::string& read : ir::tensors_read(func)) {
      if (later.contains(read)) later.insert(func.name);
    }
  }
  std::set<std::string> needed(second.funcs.begin(), second.funcs.end());
  ir::Scan both{first.time, second.states};
  both.states.insert(both.states.end(), first.states.begin(), first.states.end());
  bool is_linked = false;
  for (const ir::Definition& func : std::views::reverse(program.definitions)) {
    const bool is_own = first.has(func.name) || second.has(func.name);
    if (!is_own && !(needed.contains(func.name) && later.contains(func.name))) continue;
    if (!is_own && func.reduction) return std::nullopt;
    both.funcs.insert(both.funcs.begin(), func.name);
    for (const std::string& read : first.has(func.name) ? Names{} : ir::tensors_read(func)) {
      if (!later.contains(read)) continue;
      if (!ir::reads_in_step(func, *ir::find_definition(program, read), first.time)) return {};
      needed.insert(read);
      is_linked = true;
    }
  }
  return is_linked ? std::optional(both) : std::nullopt;
}

/// The Funcs that are stored already, and so must stay at root in a scan's kernel too.
gpu::Pins pins_in(const sched::Scheduled& scheduled) {
  gpu::Pins pins;
  for (const ir::Definition& func : scheduled.program.definitions) {
    if (scheduled.funcs.at(func.name).placement == sched::Placement::root && !func.reduction) {
      pins.stored.insert(func.name);
    }
  }
  return pins;
}

/// The Funcs that copy per-step values out of `scan`.
Names copies_out_of(const Graph& graph, const ir::Scan& scan) {
  Names copies;
  for (const std::string& func : scan.funcs) {
    if (ir::is_state(*graph.func(func))) continue;
    std::ranges::copy_if(graph.readers(func), std::back_inserter(copies),
                         [&](const std::string& reader) { return !scan.has(reader); });
  }
  return copies;
}

/// Whether a Func outside `home` reads `func`, directly or through the home's inlined Funcs.
bool is_read_outside(const sched::Scheduled& scheduled, const Graph& graph, const Names& home,
                     const std::string& func) {
  return std::ranges::any_of(graph.readers(func), [&](const std::string& reader) {
    return std::ranges::count(home, reader) == 0 ||
           (scheduled.funcs.at(reader).placement == sched::Placement::inlined &&
            is_read_outside(scheduled, graph, home, reader));
  });
}

}  // namespace

ir::Scan with_chained_scans(const ir::Program& program, const ir::Scan& first) {
  ir::Scan all = first;
  for (const ir::Scan& next : ir::scans_of(program)) {
    if (!all.has(next.states.front())) all = chained(program, all, next).value_or(all);
  }
  return all;
}

std::vector<ScanHome> scan_homes(const sched::Scheduled& scheduled, const Graph& graph) {
  if (!scheduled.target.is_gpu()) return {};
  const std::vector<ir::Scan> scans = ir::scans_of(scheduled.program);
  gpu::Pins pins = pins_in(scheduled);
  const auto is_taken = [&](const std::string& func) { return pins.fixed.contains(func); };
  std::vector<ScanHome> homes;
  for (const ir::Scan& scan : scans) {
    const std::string& state = scan.states.front();
    const std::string kernel_root = sched::kernel_of(scheduled, state);
    if (is_taken(state) || sched::has_blocks(scheduled.funcs.at(kernel_root))) continue;
    ir::Scan all = with_chained_scans(scheduled.program, scan);
    if (std::ranges::any_of(all.funcs, is_taken)) all = scan;
    Names copies;
    for (const ir::Scan& each : scans) {
      if (all.has(each.states.front()))
        std::ranges::copy(copies_out_of(graph, each), std::back_inserter(copies));
    }
    Names funcs = all.funcs;
    funcs.insert(funcs.end(), copies.begin(), copies.end());
    if (const auto kernel = gpu::scan_kernel(scheduled, all, pins, true)) {
      for (const gpu::ScanMember& member : kernel->members) funcs.push_back(member.func->name);
    }
    ScanHome& home = homes.emplace_back(ScanHome{graph.with_those_between(funcs)});
    // Between a scan and its follower may lie a Func of another kernel, which must stay there.
    std::erase_if(home.funcs, [&](const std::string& func) {
      return is_taken(func) || (std::ranges::count(funcs, func) == 0 &&
                                scheduled.funcs.at(func).placement != sched::Placement::inlined);
    });
    for (const std::string& copy : copies) {
      if (is_read_outside(scheduled, graph, home.funcs, copy)) home.kept.insert(copy);
    }
    pins.fixed.insert(home.funcs.begin(), home.funcs.end());
  }
  return homes;
}

}  // namespace tw::autoscheduler
