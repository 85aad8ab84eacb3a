#include <barrier>
#include <thread>

#include "tests/runtime/cuda/calls.h"

namespace tw::runtime {
namespace {

constexpr int kLaunches = 10;

/// A chain of launches from x through two slots of the workspace to y. Each adds 1 to one element.
class Graphs : public Calls {
 protected:
  void SetUp() override {
    Calls::SetUp();
    Variant& variant = variant_of(plan);
    variant.workspace = {constant(4), constant(4)};
    variant.buffers.push_back({"even", Buffer::Home::workspace, 0});
    variant.buffers.push_back({"odd", Buffer::Home::workspace, 1});
    KernelLaunch launch = launch_of(plan);
    launch.may_start_early = true;
    variant.steps.clear();
    for (std::uint32_t i = 0; i < kLaunches; ++i) {
      launch.arguments = {BufferArgument{i == 0 ? 0 : 3 - i % 2},
                          BufferArgument{i == kLaunches - 1 ? 1 : 2 + i % 2}};
      variant.steps.emplace_back(launch);
    }
    record.kernel = [](void** parameters) {
      *parameter<float*>(parameters, 1) = *parameter<float*>(parameters, 0) + 1;
    };
    call.workspace = workspace.data();
    call.workspace_bytes = sizeof workspace;
  }

  void expect_the_right_answer(int times = 1) {
    for (int i = 0; i < times; ++i) {
      const float start = *static_cast<float*>(x.view.data) += 100;
      run();
      EXPECT_EQ(*static_cast<float*>(y.view.data), start + kLaunches);
    }
  }

  alignas(16) std::array<float, 128> workspace{};
};

TEST_F(Graphs, EvenTheFirstCallIsOneLaunchWhoseKernelsStartEarly) {
  expect_the_right_answer(2);
  EXPECT_EQ(record.modules_loaded, 1);
  EXPECT_EQ(record.graphs_built, 2);  // With the relay.
  EXPECT_EQ(record.graphs_launched, 2);
  EXPECT_EQ(record.early_edges, 2 * (kLaunches - 1));
  EXPECT_EQ(record.nodes_patched, 0);
}

TEST_F(Graphs, OnlyTheNodesOfMovedTensorsArePatched) {
  run();
  const TestTensor other{{4, 8}};
  y.view.data = other.view.data;
  expect_the_right_answer(2);
  EXPECT_EQ(record.nodes_patched, 1);
  EXPECT_EQ(y.values[0], kLaunches);
}

TEST_F(Graphs, AChangedScalarIsPatched) {
  signature_of(plan).scalars = {{"step", Type::f32}};
  for (Step& step : variant_of(plan).steps) {
    std::get<KernelLaunch>(step).arguments.emplace_back(ScalarArgument{0});
  }
  record.parameters = 3;
  record.kernel = [](void** parameters) {
    *parameter<float*>(parameters, 1) =
        *parameter<float*>(parameters, 0) + parameter<float>(parameters, 2);
  };
  for (const double step : {1, 2, 2}) {
    const ScalarValue scalar{step, 0};
    call.scalars = {&scalar, 1};
    run();
    EXPECT_EQ(y.values[0], step * kLaunches);
  }
  EXPECT_EQ(record.nodes_patched, kLaunches);
}

TEST_F(Graphs, ARepeatThatSwapsTheCallersTensorsFollowsThem) {
  auto& steps = variant_of(plan).steps;
  launch_of(plan).arguments = {BufferArgument{0}, BufferArgument{1}};
  steps = {Repeat{constant(9), 1, {{0, 1}}}, steps.back()};
  run();
  const TestTensor other{{4, 8}};
  x.view.data = other.view.data;
  run();
  EXPECT_EQ(record.graphs_launched, 2);
  EXPECT_EQ(y.values[0], 9);
}

TEST_F(Graphs, ANewSizeOrWorkspacePatchesTheRelayAndBuildsNothing) {
  run();
  const int built = record.graphs_built;
  for (const int rows : {2, 3, 3}) {
    x.shape[0] = y.shape[0] = rows;
    expect_the_right_answer();
    EXPECT_EQ(record.launches.back().config.grid[0], rows);
  }
  EXPECT_EQ(record.nodes_patched, 2 * kLaunches);
  alignas(16) std::array<float, 128> other{};
  call.workspace = other.data();
  expect_the_right_answer();
  EXPECT_EQ(other[0], y.values[0] - 1);
  EXPECT_EQ(record.graphs_built, built);
  EXPECT_EQ(record.graphs_launched, 5);
}

TEST_F(Graphs, AVariantHasItsRelayBeforeItsFirstCall) {
  plan.pipelines[0].variants.push_back(variant_of(plan));
  variant_of(plan).guards = {{constant(2), dim(0)}};
  run();
  const int built = record.graphs_built;
  x.shape[0] = y.shape[0] = 1;
  expect_the_right_answer();
  EXPECT_EQ(record.graphs_built, built);
  EXPECT_EQ(record.graphs_launched, 2);
}

TEST_F(Graphs, APieceWithAnEmptyLaunchIsLaunchedPlainly) {
  auto& steps = variant_of(plan).steps;
  KernelLaunch idle = launch_of(plan);
  idle.arguments = {BufferArgument{0}, BufferArgument{1}};  // The last launch overwrites it.
  steps.insert(steps.begin(), 30, idle);
  std::get<KernelLaunch>(steps[0]).blocks = combine(Size::Op::add, dim(0), constant(-2));
  run();
  for (const int rows : {3, 2, 3}) {
    record.launches.clear();
    record.graphs_launched = 0;
    x.shape[0] = y.shape[0] = rows;
    expect_the_right_answer();
    EXPECT_EQ(record.launches.size(), rows == 2 ? 39 : 40);
    EXPECT_GT(record.graphs_launched, 0);
  }
}

TEST_F(Graphs, SizesAndStreamsThatComeBackGetTheirOwn) {
  run();
  x.shape[0] = y.shape[0] = 2;
  expect_the_right_answer(4);
  EXPECT_EQ(record.graphs_built, 3);
  call.stream = &stream;
  record.graphs_launched = 0;
  expect_the_right_answer(5);
  EXPECT_EQ(record.launches.back().config.stream, &stream);
  EXPECT_EQ(record.graphs_built, 5);
  EXPECT_EQ(record.graphs_launched, 1);
}

TEST_F(Graphs, TheirNumberIsBounded) {
  TestTensor wide_x{{100, 8}};
  TestTensor wide_y{{100, 8}};
  tensors = {&wide_x.view, &wide_y.view};
  for (int rows = 1; rows <= 100; ++rows) {
    wide_x.shape[0] = wide_y.shape[0] = rows;
    for (int i = 0; i < 5; ++i) run();
  }
  EXPECT_EQ(record.graphs_built, 1 + 100);
  EXPECT_EQ(record.live_resources, 1 + 2 * (1 + 32));  // The module, and two handles a graph.
}

TEST_F(Graphs, ACapturedStreamGetsPlainLaunches) {
  call.stream = &stream;
  run();
  record.captured_stream = &stream;
  expect_the_right_answer();
  EXPECT_EQ(record.graphs_launched, 1);
}

TEST_F(Graphs, ThreadsOnOneStreamGetTheirOwnResults) {
  constexpr int kThreads = 8;
  for (Step& step : variant_of(plan).steps) {
    std::get<KernelLaunch>(step).arguments = {BufferArgument{0}, BufferArgument{1}};
  }
  variant_of(plan).workspace = {constant(0), constant(0)};
  Library& shared = library();
  std::barrier start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      TestTensor in{{1 + t % 2, 8}};
      TestTensor out{{1 + t % 2, 8}};
      const std::array<const DLTensor*, 2> own = {&in.view, &out.view};
      start.arrive_and_wait();
      for (int i = 0; i < 100; ++i) {
        in.values[0] = static_cast<float>(1000 * t + i);
        shared.run({.tensors = own});
        EXPECT_EQ(out.values[0], in.values[0] + 1);
      }
    });
  }
  threads.clear();
  EXPECT_GT(record.graphs_launched, 0);
}

}  // namespace
}  // namespace tw::runtime
