#include "generators/tuner/serve.h"

#include <sys/resource.h>

#include <algorithm>
#include <functional>
#include <list>

#include "dsl/ir/serialise.h"
#include "generators/driver/recorded.h"
#include "generators/host/system.h"
#include "generators/tuner/messages.h"
#include "generators/tuner/test_bench.h"
#include "runtime/plan/blob.h"
#include "schedules/text/text.h"

namespace tw::tuner {
namespace {

// Compilers run at a lower priority, so that the measuring process never waits for a core.
constexpr int kNicenessOfCompilers = 5;

// Returns nothing if the stand-in cannot run, perhaps for lack of memory for its intermediates or
// because a random index is out of range. The interpreter then has to do.
std::vector<ir::HostTensor> outputs_of_stand_in(const Subject& subject, TrialData& data) {
  if (subject.stand_in.empty()) return {};
  const driver::Task task = task_of(subject);
  try {
    const std::string plan =
        trial_plan(task, driver::lower(task, driver::steps_in(subject.stand_in)));
    TestBench bench(data, task.target);
    return bench.outputs_of(bench.load(runtime::read_plan(plan, "a candidate")));
  } catch (const std::runtime_error&) {
    return {};
  }
}

class Server {
 public:
  explicit Server(const Channel& parent) : parent_(parent) {}

  // Returns the reply's messages: the JSON, followed by the plan after a successful compilation.
  std::vector<std::string> answer(const Json& request) {
    try {
      if (request.contains("compile")) return compile(request["compile"], request.at("steps"));
      if (request.contains("plans")) return {text_of(measure(request))};
      prepare(request.at("prepare"), request.at("sampling_seconds"));
      return {"{}"};
    } catch (const ScheduleError& error) {
      return {text_of({{"failure", error.what()}, {"refused", true}})};
    } catch (const std::exception& error) {
      return {text_of({{"failure", error.what()}})};
    }
  }

 private:
  struct Kept {
    Kept(const Subject& of, double sampling_seconds)
        : subject(of),
          data(task_of(of).variant.program, sampling_seconds,
               std::bind_front(outputs_of_stand_in, of)) {}
    Subject subject;
    TrialData data;
  };

  std::vector<std::string> compile(const Subject& subject, std::string steps) const {
    setpriority(PRIO_PROCESS, 0, niceness_ + kNicenessOfCompilers);
    const driver::Task task = task_of(subject);
    if (steps.empty()) steps = sched::to_string(driver::first_sound_steps(task));
    return {text_of({{"steps", steps}}),
            trial_plan(task, driver::lower(task, driver::steps_in(steps)))};
  }

  // Gets ready to measure `subject`. The tuner switches back and forth between kernels, so the test
  // data of earlier subjects is cached, in up to a quarter of the free memory.
  void prepare(const Subject& subject, double sampling_seconds) {
    bench_.reset();
    const auto kept = std::ranges::find(kept_, subject, &Kept::subject);
    if (kept != kept_.end()) {
      kept_.splice(kept_.begin(), kept_, kept);
    } else {
      std::int64_t room = memory_ / 4;
      kept_.remove_if([&](const Kept& it) { return (room -= it.data.bytes()) < 0; });
      kept_.emplace_front(subject, sampling_seconds);
    }
    bench_.emplace(kept_.front().data, sched::parse_target(subject.target));
  }

  Json measure(const Json& request) {
    std::vector<std::string> plans(request.at("plans").get<std::size_t>());
    for (std::string& plan : plans) plan = parent_.receive().value_or("");
    std::vector<TestBench::Contender> contenders;
    for (const std::string& plan : plans) {
      contenders.push_back(bench_->load(runtime::read_plan(plan, "a candidate")));
    }
    const int standards = kept_.front().data.standards();
    if (Json fault = fault_in(contenders); !fault.is_null()) return fault;
    if (kept_.front().subject.target.starts_with("emulate:")) return {{"seconds", Json::array()}};
    if (const double seconds = request.at("race_seconds"); seconds > 0) {
      return {{"seconds", bench_->race(contenders, seconds)}};
    }
    std::vector<double> seconds;
    for (const auto& it : contenders) seconds.push_back(bench_->screen(it, request.at("hopeless")));
    return {{"seconds", seconds}, {"doubt", kept_.front().data.standards() != standards}};
  }

  // Checks every contender's results. A later contender may prove that an earlier contender was
  // wrong, so a second pass is made if the accepted output changed during the first.
  Json fault_in(const std::vector<TestBench::Contender>& contenders) {
    const int standards = kept_.front().data.standards();
    for (int pass = 0; pass < 2; ++pass) {
      for (std::size_t n = 0; n < contenders.size(); ++n) {
        if (const auto fault = bench_->fault_in(contenders[n])) {
          return {{"failure", std::string(driver::kWrongResult) + *fault}, {"culprit", n}};
        }
      }
      if (contenders.size() == 1 || kept_.front().data.standards() == standards) break;
    }
    return {};
  }

  Channel parent_;
  int niceness_ = getpriority(PRIO_PROCESS, 0);
  std::int64_t memory_ = host::resources().memory;
  std::list<Kept> kept_;  // Cached test data, the most recently used first.
  std::optional<TestBench> bench_;
};

}  // namespace

Subject subject_of(const driver::Task& task) {
  return {ir::serialise(task.variant.program), task.target.name,
          sched::to_string(task.variant.steps)};
}

driver::Task task_of(const Subject& subject) {
  return {sched::parse_target(subject.target),
          {.program = ir::deserialise(subject.program, "the tuner's program"),
           .steps = driver::steps_in(subject.given)}};
}

std::string trial_plan(const driver::Task& task, library::VariantSource source) {
  source.guards.clear();
  const library::PipelineSource pipeline{task.variant.program, {std::move(source)}};
  return runtime::write_plan(
      library::build("trial", {pipeline}, {.jobs = 1, .native_only = true}).plan);
}

void serve(const Channel& parent) {
  Server server(parent);
  while (const auto request = parent.receive()) {
    for (const std::string& message : server.answer(Json::parse(*request))) {
      if (!parent.send(message)) return;
    }
  }
}

}  // namespace tw::tuner
