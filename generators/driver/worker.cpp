#include "generators/driver/worker.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "dsl/ir/serialise.h"
#include "generators/driver/test_bench.h"
#include "runtime/blob.h"

// The parent sends a job, and then any number of requests. Each gets one reply.
//   {program, target}                       ->  {device} or {failure}
//   {plans: n, rounds}, then the n plans    ->  {seconds} or {failure}

namespace tw::driver {
namespace {

using Json = nlohmann::json;

constexpr double kSecondsToGetReady = 300;

std::string text_of(const Json& message) {
  return message.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json answer(TestBench& bench, const std::vector<std::string>& plans, int rounds) {
  std::vector<TestBench::Contender> contenders;
  for (const std::string& plan : plans) {
    contenders.push_back(bench.load(runtime::read_plan(plan, "a candidate")));
    if (const auto fault = bench.fault_in(contenders.back())) {
      return {{"failure", "wrong result: " + *fault}};
    }
  }
  return {{"seconds", bench.seconds_per_call(contenders, rounds)}};
}

void serve_job(const Json& job, const Channel& parent) {
  TestBench bench(ir::deserialise(job.at("program").get<std::string>(), "the tuner's program"),
                  sched::parse_target(job.at("target").get<std::string>()));
  Json reply = {{"device", bench.device_name()}};
  while (parent.send(text_of(reply))) {
    const auto message = parent.receive();
    if (!message) return;
    const Json request = Json::parse(*message);
    std::vector<std::string> plans(request.at("plans").get<std::size_t>());
    for (std::string& plan : plans) plan = parent.receive().value_or("");
    reply = answer(bench, plans, request.at("rounds"));
  }
}

}  // namespace

Worker::Worker(const ir::Program& program, const sched::Target& target, WorkerOptions options)
    : options_(std::move(options)),
      job_(text_of({{"program", ir::serialise(program)}, {"target", target.name}})) {
  if (options_.patience == 0) options_.patience = target.is_gpu() && !target.emulated ? 15 : 120;
  start();
}

void Worker::start() {
  process_.emplace(options_.command);
  ready_ = false;
  // If this fails, so will wait_until_ready, which says why.
  static_cast<void>(process_->channel().send(job_, kSecondsToGetReady));
}

void Worker::wait_until_ready() {
  const auto message = process_->channel().receive(kSecondsToGetReady);
  if (!message) throw BuildError("cannot measure: the worker process " + process_->stop());
  const Json reply = Json::parse(*message);
  if (reply.contains("failure")) {
    throw BuildError("cannot measure: " + reply["failure"].get<std::string>());
  }
  device_name_ = reply.at("device");
  ready_ = true;
}

Worker::Answer Worker::measure(const std::vector<std::string>& plans, int rounds) {
  if (!process_) start();
  if (!ready_) wait_until_ready();
  const Channel child = process_->channel();
  const double patience = options_.patience * static_cast<double>(plans.size());
  bool sent = child.send(text_of({{"plans", plans.size()}, {"rounds", rounds}}), patience);
  for (const std::string& plan : plans) sent = sent && child.send(plan, patience);

  const auto message = sent ? child.receive(patience) : std::nullopt;
  const Json reply = message ? Json::parse(*message) : Json{{"failure", "it " + process_->stop()}};
  if (reply.contains("seconds")) return {.seconds = reply["seconds"]};
  // Even a wrong result may come from a stray write that has damaged the inputs.
  process_.reset();
  return {.failure = reply.at("failure")};
}

void serve(const Channel& parent) {
  try {
    if (const auto job = parent.receive()) serve_job(Json::parse(*job), parent);
  } catch (const std::exception& error) {
    static_cast<void>(parent.send(text_of({{"failure", error.what()}})));
  }
}

}  // namespace tw::driver
