#include <gmock/gmock.h>

#include "dsl/dsl.h"
#include "generators/driver/trial_data.h"
#include "generators/driver/worker.h"

namespace tw::driver {
namespace {

using testing::HasSubstr;
using testing::Optional;

constexpr std::int64_t kLength = 5000;

// y(i) = 2 * table(ids(i))
Pipeline lookup() {
  const Input ids("ids", i64, {kLength}), table("table", f32, {7});
  const Axis i("i", kLength);
  const Func y("y");
  y(i) = 2 * table(ids(i));
  return Pipeline("lookup", {ids, table}, {y});
}

class TrialDataTest : public testing::Test {
 protected:
  TrialDataTest() {
    for (std::int64_t i = 0; i < kLength; ++i) {
      const auto id = static_cast<std::int64_t>(data.inputs()[0].get(i));
      result.set(i, 2 * data.inputs()[1].get(id));
    }
  }

 public:
  TrialData data{lookup().program(), {}};
  ir::HostTensor result = ir::HostTensor::zeros(f32, {kLength});
};

TEST_F(TrialDataTest, AcceptsTheRightResultFromIndicesInRange) {
  EXPECT_EQ(data.fault_in(0, result), std::nullopt);
  double highest = 0;
  for (std::int64_t i = 0; i < kLength; ++i) highest = std::max(highest, data.inputs()[0].get(i));
  EXPECT_EQ(highest, 6);
}

TEST_F(TrialDataTest, FindsOneUnwrittenElement) {
  std::fill_n(result.address(1234), 4, std::byte{kPoison});
  EXPECT_THAT(data.fault_in(0, result), Optional(HasSubstr("left part of y unwritten")));
}

TEST_F(TrialDataTest, FindsAWrongTail) {
  result.set(kLength - 1, result.get(kLength - 1) + 0.01);
  EXPECT_THAT(data.fault_in(0, result), Optional(HasSubstr("element 4999 of y is")));
}

// A worker that says that it is ready, and then does `then`.
Worker mock_worker(const std::string& then) {
  const std::string ready = R"(printf '\021\0\0\0\0\0\0\0{"device":"mock"}' >&0; )";
  return {lookup().program(), sched::parse_target("cpu"), {{"/bin/sh", "-c", ready + then}, 0.5}};
}

TEST(Worker, ACrashCostsOneCandidateEachTime) {
  Worker worker = mock_worker("kill -SEGV $$");
  for (int n = 0; n < 2; ++n) {
    EXPECT_EQ(worker.measure({"plan"}, 1).failure, "it crashed (Segmentation fault)");
  }
  EXPECT_EQ(worker.device_name(), "mock");
}

TEST(Worker, AHangIsCutShort) {
  EXPECT_EQ(mock_worker("exec sleep 600").measure({"plan"}, 1).failure, "it did not finish");
}

TEST(Worker, OneThatNeverGetsReadyIsAnError) {
  Worker worker(lookup().program(), sched::parse_target("cpu"), {{"/bin/sh", "-c", "exit 3"}});
  EXPECT_THAT([&] { return worker.measure({"plan"}, 1); },
              testing::ThrowsMessage<BuildError>(HasSubstr("exited with status 3")));
}

}  // namespace
}  // namespace tw::driver
