#include "generators/tuner/worker.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "autoscheduler/search/stopwatch.h"
#include "dsl/error.h"
#include "generators/tuner/messages.h"

namespace tw::tuner {
namespace {

constexpr double kSecondsToGetReady = 600;
constexpr double kSecondsForAMessage = 60;
constexpr double kSecondsBetweenPolls = 0.01;

// Whether the worker has never started or has died. A worker that was killed while idle is simply
// restarted, and no candidate fails.
bool needs_starting(const std::optional<ChildProcess>& process) {
  return !process || process->channel().is_closed();
}

// A failure to send is ignored here. The wait for the reply then fails too, and reports the cause.
void send(const ChildProcess& process, std::string_view message) {
  static_cast<void>(process.channel().send(message, kSecondsForAMessage));
}

std::optional<std::string> receive_now(const ChildProcess& process) {
  if (!process.channel().has_news()) return std::nullopt;
  return process.channel().receive(kSecondsForAMessage);
}

// Stops the process and describes how it ended, as in "the compiler crashed (Aborted)".
std::string end_of(std::optional<ChildProcess>& process, const char* who) {
  const std::string how = process->stop();
  process.reset();
  return fmt::format("{} {}", who, how);
}

}  // namespace

void CompilingWorker::start(const Subject& subject, const std::string& steps) {
  if (needs_starting(process_)) process_.emplace(command_);
  steps_ = steps;
  send(*process_, text_of({{"compile", subject}, {"steps", steps}}));
}

Compiled CompilingWorker::finish() {
  if (const auto message = receive_now(*process_)) {
    const Json reply = Json::parse(*message);
    if (reply.contains("failure")) {
      return {
          .steps = steps_, .failure = reply["failure"], .is_refused = reply.contains("refused")};
    }
    if (auto plan = channel().receive(kSecondsForAMessage)) return {reply.at("steps"), *plan};
  }
  return {.steps = steps_, .failure = end_of(process_, "the compiler")};
}

void MeasuringWorker::send_subject() {
  if (needs_starting(process_)) {
    process_.emplace(command_);
    unanswered_ = 0;
  }
  send(*process_, text_of({{"prepare", subject_}, {"sampling_seconds", sampling_seconds_}}));
  ++unanswered_;
}

void MeasuringWorker::turn_to(const Subject& subject, double sampling_seconds) {
  if (subject == subject_ && !needs_starting(process_)) return;
  subject_ = subject;
  sampling_seconds_ = sampling_seconds;
  send_subject();
}

bool MeasuringWorker::wait(double patience) {
  const autoscheduler::Stopwatch watch;
  while (!process_->channel().has_news(kSecondsBetweenPolls) && watch.seconds() < patience) {
    if (waiting_()) continue;
    process_.reset();
    return false;
  }
  return true;
}

bool MeasuringWorker::wait_until_ready() {
  if (!process_) send_subject();
  // No candidate is running yet, so a worker that dies here is restarted once before giving up.
  for (bool is_first = true; unanswered_ > 0;) {
    if (!wait(kSecondsToGetReady)) return false;
    const auto message = receive_now(*process_);
    if (!message) {
      const std::string end = end_of(process_, "the worker process");
      if (!std::exchange(is_first, false)) throw BuildError("cannot measure: " + end);
      send_subject();
    } else if (const Json reply = Json::parse(*message);
               --unanswered_ == 0 && reply.contains("failure")) {
      process_.reset();
      throw BuildError("cannot measure: " + reply["failure"].get<std::string>());
    }
  }
  return true;
}

std::optional<MeasuringWorker::Answer> MeasuringWorker::measure(const Request& request) {
  send(*process_, text_of({{"plans", request.plans.size()},
                           {"race_seconds", request.race_seconds},
                           {"hopeless", std::min(request.hopeless, request.patience)}}));
  for (const std::string& plan : request.plans) send(*process_, plan);
  if (!wait(request.patience)) return std::nullopt;
  const auto message = receive_now(*process_);
  if (!message) return Answer{.failure = end_of(process_, "it")};
  const Json reply = Json::parse(*message);
  if (reply.contains("seconds")) {
    return Answer{.seconds = reply["seconds"], .casts_doubt = reply.value("doubt", false)};
  }
  process_.reset();
  Answer answer{.failure = reply.at("failure")};
  if (reply.contains("culprit")) answer.culprit = reply["culprit"].get<std::size_t>();
  return answer;
}

}  // namespace tw::tuner
