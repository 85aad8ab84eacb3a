// What the tuner's measurements rely on: its checks of a result, its workers, and the host's
// limits.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstdlib>

#include "dsl/dsl.h"
#include "generators/host/cache.h"
#include "generators/host/files.h"
#include "generators/host/system.h"
#include "generators/tuner/part_search.h"
#include "generators/tuner/trial_data.h"
#include "generators/tuner/worker.h"

namespace tw::tuner {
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
  TrialData data{lookup().program()};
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

TEST_F(TrialDataTest, FindsAnyWrongElementOnceAResultHasPassed) {
  ASSERT_EQ(data.fault_in(0, result), std::nullopt);
  for (std::int64_t i = 0; i < kLength; i += 97) {
    const double right = result.get(i);
    result.set(i, right + 0.01);
    EXPECT_THAT(data.fault_in(0, result), Optional(HasSubstr(std::to_string(i) + " of y is")));
    result.set(i, right);
  }
}

// y(i, j) = tanh(sum(k, x(i, k) * w(j, k))) in tf32, or the sum of all that.
Pipeline layer(std::int64_t rows, bool is_summed) {
  const Input x("x", f32, {rows, kLength});
  const Weight w("w", f32, {64, kLength});
  const Axis i("i", rows), j("j", 64), k("k", kLength);
  const Func dot("dot"), y("y"), total("total");
  dot(i, j) = sum(k, cast(f32, narrow(tf32, x(i, k))) * cast(f32, narrow(tf32, w(j, k))));
  y(i, j) = tanh(dot(i, j));
  total() = sum({i, j}, y(i, j));
  return Pipeline("layer", {x, w}, {is_summed ? total : y});
}

TEST(TrialData, AcceptsOperandsTruncatedToTf32BeforeATanh) {
  TrialData data(layer(4, false).program());
  const auto truncated = [&](int input, std::int64_t element) {
    const auto bits =
        std::bit_cast<std::uint32_t>(static_cast<float>(data.inputs()[input].get(element)));
    return std::bit_cast<float>(bits & ~0x1fffU);
  };
  const ir::HostTensor result = ir::HostTensor::zeros(f32, {4, 64});
  int saturated = 0;
  for (std::int64_t n = 0; n < result.size(); ++n) {
    float dot = 0;
    for (std::int64_t k = 0; k < kLength; ++k) {
      dot += truncated(0, n / 64 * kLength + k) * truncated(1, n % 64 * kLength + k);
    }
    result.set(n, std::tanh(dot));
    saturated += std::abs(dot) > 3 ? 1 : 0;
  }
  EXPECT_EQ(data.fault_in(0, result), std::nullopt);
  EXPECT_LT(saturated, 10);
}

TEST(TrialData, AStandInReplacesTheInterpreterOnlyWhereOneElementIsTooCostly) {
  const ir::HostTensor result = ir::HostTensor::zeros(f32, {});
  int calls = 0;
  const auto stand_in = [&](TrialData& /*data*/) {
    ++calls;
    const ir::HostTensor wanted = ir::HostTensor::zeros(f32, {});
    wanted.set(0, 42);
    return std::vector{wanted};
  };
  const TrialData cheap(layer(1000, false).program(), 0, stand_in);
  EXPECT_EQ(calls, 0);
  TrialData costly(layer(1000, true).program(), 0, stand_in);
  EXPECT_THAT(costly.fault_in(0, result), Optional(HasSubstr("the reference gives 42")));
  result.set(0, 42);
  EXPECT_EQ(costly.fault_in(0, result), std::nullopt);
}

TEST(PartSearch, CandidatesThatDoNotLowerAreNoTroubleWhileOthersAreLeft) {
  const DistinctPart kernel{.task = {sched::parse_target("cpu"), {.program = lookup().program()}},
                            .candidates = {"a", "b", "c", "d", "e", "f", "g"},
                            .predicted = {1, 1, 1, 1, 1, 1, 1}};
  const driver::Options options;
  const TuneOptions tuning;
  Progress progress(options, tuning);
  const Keep keep = [](const autoscheduler::Record& /*record*/) {};
  PartSearch search(kernel, {}, progress, keep);
  while (search.search().left() > 0) {
    EXPECT_EQ(search.trouble(), "");
    search.did_not_compile({search.search().take_next(), "", "too large", true});
  }
  EXPECT_EQ(search.failed(), 0);
  EXPECT_THAT(search.trouble(), HasSubstr("candidates worked. The first: too large"));
}

TEST(Worker, OneThatNeverGetsReadyIsAnError) {
  MeasuringWorker worker({"/bin/sh", "-c", "exit 3"});
  EXPECT_THAT([&] { return worker.wait_until_ready(); },
              testing::ThrowsMessage<BuildError>(HasSubstr("exited with status 3")));
}

class HostTest : public testing::Test {
 protected:
  ~HostTest() override { std::filesystem::remove_all(root); }
  void put(const std::string& file, const std::string& text) const {
    host::write_atomically(root / file, text);
  }

 public:
  std::filesystem::path root = testing::TempDir() + "host_test_" + std::to_string(getpid());
};

TEST_F(HostTest, TheTightestEnclosingCgroupBoundsTheCompilers) {
  put("proc/meminfo", "MemTotal: 9999999 kB\nMemAvailable: 8000000 kB\n");
  put("proc/self/cgroup", "0::/jobs/ours\n");
  put("sys/fs/cgroup/jobs/cpu.max", "50000 100000\n");
  put("sys/fs/cgroup/jobs/ours/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/jobs/ours/memory.max", "5000\n");
  put("sys/fs/cgroup/jobs/ours/memory.current", "3000\n");
  put("sys/fs/cgroup/jobs/ours/memory.stat", "anon 1\ninactive_file 100\nactive_file 20\n");
  EXPECT_EQ(host::resources(root).cores, 1);
  EXPECT_EQ(host::resources(root).memory, 2120);

  put("proc/self/cgroup", "4:memory:/unseen\n1:cpu,cpuacct:/unseen\n");
  EXPECT_EQ(host::resources(root).memory, 8000000 * 1024L);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(host::resources(root).cores, 1);
  EXPECT_EQ(host::resources(root).memory, 7000);

  EXPECT_EQ(host::compilers_at_once(4, {16, 1L << 40}), 4);
  EXPECT_EQ(host::compilers_at_once(99, {16, 1L << 40}), 16);
  EXPECT_EQ(host::compilers_at_once(0, {16, 1L << 30}), 2);
  EXPECT_EQ(host::compilers_at_once(0, {16, 0}), 1);
}

TEST_F(HostTest, TheCacheKeepsToItsBound) {
  setenv("TILEWRIGHT_CACHE", root.c_str(), 1);
  setenv("TILEWRIGHT_CACHE_MB", "1", 1);
  const host::Blobs value = {std::string(20'000, 'x'), ""};
  for (int n = 0; n < 200; ++n) {
    EXPECT_EQ(host::cached({std::to_string(n)}, [&] { return host::Blobs(value); }), value);
  }
  std::uintmax_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  EXPECT_THAT(bytes, testing::AllOf(testing::Gt(1 << 19), testing::Le(1 << 20)));
  unsetenv("TILEWRIGHT_CACHE");
  unsetenv("TILEWRIGHT_CACHE_MB");
}

}  // namespace
}  // namespace tw::tuner
