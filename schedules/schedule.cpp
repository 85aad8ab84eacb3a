#include "schedules/schedule.h"

#include <fmt/core.h>

#include <iterator>
#include <system_error>

#include "dsl/ir/files.h"
#include "schedules/text/edits.h"
#include "schedules/text/text.h"
#include "schedules/verbs.h"

namespace tw {
namespace {

[[noreturn]] void refuse_file(const char* action, const std::string& path, int error) {
  throw BuildError(fmt::format("cannot {} the schedule {}: {}.", action, path,
                               std::generic_category().message(error)));
}

}  // namespace

Schedule::Schedule(std::vector<sched::Section> sections) : sections_(std::move(sections)) {}

Schedule Schedule::parse(std::string_view text, const Caller& start) {
  return Schedule(sched::parse_sections(text, start));
}

Schedule Schedule::load(const std::string& path) {
  const auto [text, error] = ir::read_text(path);
  if (error != 0) refuse_file("read", path, error);
  if (text.empty()) {
    throw ScheduleError("this file is empty. Copy it again, or give no schedule.", {path, 1});
  }
  return parse(text, SourceLocation{path, 1});
}

void Schedule::save(const std::string& path) const {
  ir::refuse_a_users_file(path, "a schedule", [&](std::string_view /*start*/) {
    return sched::looks_unedited(ir::read_text(path).text);
  });
  const int error = ir::write_file(path, sched::as_file(to_string()));
  if (error != 0) refuse_file("write", path, error);
}

std::string Schedule::to_string() const { return sched::to_string(sections_); }

Schedule& Schedule::section(std::string_view header, const Caller& caller) {
  sched::add_section(sections_, sched::parse_header(header, caller));
  return *this;
}

FuncSteps Schedule::func(const std::string& name) {
  if (sections_.empty()) sections_.emplace_back();
  return {*this, name};
}

FuncSteps::FuncSteps(Schedule& schedule, std::string func)
    : schedule_(&schedule), func_(std::move(func)), section_(schedule.sections_.size() - 1) {}

sched::Steps& FuncSteps::steps() {
  sched::Steps* steps = &schedule_->sections_.at(section_).steps;
  for (const std::size_t position : specializations_) {
    steps = &std::get<sched::Specialize>(steps->at(position).verb).steps;
  }
  return *steps;
}

FuncSteps& FuncSteps::add(sched::Verb verb, const SourceLocation& where) {
  steps().push_back({func_, std::move(verb), where});
  return *this;
}

FuncSteps FuncSteps::specialize(std::string_view condition, const Caller& caller) {
  FuncSteps inner = *this;
  inner.specializations_.push_back(sched::find_or_add_specialize(
      steps(), func_, sched::parse_condition(condition, caller), caller));
  return inner;
}

FuncSteps& FuncSteps::split(Name axis, Count factor, const Caller& caller) {
  return add(sched::Split{axis, factor}, caller);
}
FuncSteps& FuncSteps::tile(Name a, Name b, Count a_factor, Count b_factor, const Caller& caller) {
  return add(sched::Tile{{a, b}, {a_factor, b_factor}}, caller);
}
FuncSteps& FuncSteps::tile(Names axes, const std::vector<Count>& factors, const Caller& caller) {
  return add(sched::Tile{axes, factors}, caller);
}
FuncSteps& FuncSteps::fuse(Names axes, Name into, const Caller& caller) {
  return add(sched::Fuse{axes, into}, caller);
}
FuncSteps& FuncSteps::reorder(Names axes, const Caller& caller) {
  return add(sched::Reorder{axes}, caller);
}
FuncSteps& FuncSteps::unroll(Name axis, Count factor, const Caller& caller) {
  return add(sched::Unroll{axis, factor}, caller);
}
FuncSteps& FuncSteps::vectorize(Name axis, Count count, const Caller& caller) {
  return add(sched::Vectorize{axis, count}, caller);
}
FuncSteps& FuncSteps::parallel(Name axis, const Caller& caller) {
  return add(sched::Parallel{axis}, caller);
}
FuncSteps& FuncSteps::gpu_blocks(Names axes, const Caller& caller) {
  return add(sched::GpuBlocks{axes}, caller);
}
FuncSteps& FuncSteps::gpu_threads(Name axis, Count count, const Caller& caller) {
  return add(sched::GpuThreads{axis, count}, caller);
}
FuncSteps& FuncSteps::warps(Name axis, Count count, const Caller& caller) {
  return add(sched::Warps{axis, count}, caller);
}
FuncSteps& FuncSteps::cluster(Name axis, Count count, const Caller& caller) {
  return add(sched::Cluster{axis, count}, caller);
}
FuncSteps& FuncSteps::compute_inline(const Caller& caller) {
  return add(sched::ComputeInline{}, caller);
}
FuncSteps& FuncSteps::compute_root(const Caller& caller) {
  return add(sched::ComputeRoot{}, caller);
}
FuncSteps& FuncSteps::compute_at(Name func, Name axis, const Caller& caller) {
  return add(sched::ComputeAt{func, axis}, caller);
}
FuncSteps& FuncSteps::compute_with(Name func, Name axis, const Caller& caller) {
  return add(sched::ComputeWith{func, axis}, caller);
}
FuncSteps& FuncSteps::store_in(Name memory, const Caller& caller) {
  return add(sched::to_verb({"store_in", {{"", memory}}}, caller), caller);
}
FuncSteps& FuncSteps::store_root(const Caller& caller) { return add(sched::StoreRoot{}, caller); }
FuncSteps& FuncSteps::save_for_backward(const Caller& caller) {
  return add(sched::SaveForBackward{}, caller);
}
FuncSteps& FuncSteps::recompute(const Caller& caller) { return add(sched::Recompute{}, caller); }
FuncSteps& FuncSteps::scatter_by(Name method, const Caller& caller) {
  return add(sched::to_verb({"scatter_by", {{"", method}}}, caller), caller);
}
FuncSteps& FuncSteps::clone_in(Names readers, const Caller& caller) {
  return add(sched::CloneIn{readers}, caller);
}
FuncSteps& FuncSteps::slabs(Name axis, Count size, const Caller& caller) {
  return add(sched::Slabs{axis, size}, caller);
}
FuncSteps& FuncSteps::reorder_storage(Names axes, const Caller& caller) {
  return add(sched::ReorderStorage{axes}, caller);
}
FuncSteps& FuncSteps::stage(Name operand, Name axis, Count depth, const Caller& caller) {
  return add(sched::Stage{operand, axis, depth}, caller);
}
FuncSteps& FuncSteps::repack(Name operand, const Caller& caller) {
  return add(sched::Repack{operand}, caller);
}

FuncSteps& FuncSteps::tensorize(Name instruction, const Caller& caller) {
  return add(sched::Tensorize{instruction}, caller);
}
FuncSteps& FuncSteps::warp_specialize(Count consumers, bool pingpong, const Caller& caller) {
  return add(sched::WarpSpecialize{consumers, pingpong}, caller);
}
FuncSteps& FuncSteps::persistent(Count group, const Caller& caller) {
  return add(sched::Persistent{group}, caller);
}
FuncSteps& FuncSteps::rfactor(Name axis, Name into, const Caller& caller) {
  return add(sched::Rfactor{axis, into}, caller);
}
FuncSteps& FuncSteps::rolling(Name axis, const Caller& caller) {
  return add(sched::Rolling{axis}, caller);
}
FuncSteps& FuncSteps::look_back(Count span, const Caller& caller) {
  return add(sched::LookBack{span}, caller);
}
FuncSteps& FuncSteps::partition(Names axes, Name together, const Caller& caller) {
  return add(sched::Partition{axes, together}, caller);
}

}  // namespace tw
