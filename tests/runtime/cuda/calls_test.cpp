// What a call asks of the CUDA driver: launches, tensor maps, targets, contexts and errors.
#include "tests/runtime/cuda/calls.h"

#include <barrier>
#include <thread>

#include "runtime/call/staging.h"
#include "runtime/cuda/device.h"

namespace tw::runtime {
namespace {

TEST_F(Calls, LaunchGetsItsShapeStreamAttributesAndParameters) {
  signature_of(plan).scalars = {{"alpha", Type::bf16}, {"count", Type::i32}};
  KernelLaunch& launch = launch_of(plan);
  launch.blocks = combine(Size::Op::mul, dim(0), {{{Size::Op::multiprocessors}}});
  launch.shared_bytes = 200'000;
  launch.cluster = 2;
  launch.is_dependent_launch = true;
  launch.arguments = {BufferArgument{1}, SizeArgument{dim(0)}, ScalarArgument{0, Type::f32},
                      ScalarArgument{1, Type::i32}};
  record.kernel = [&](void** parameters) {
    EXPECT_EQ(parameter<void*>(parameters, 0), y.view.data);
    EXPECT_EQ(parameter<std::int32_t>(parameters, 1), 4);
    EXPECT_EQ(parameter<float>(parameters, 2), 1.5F);
    EXPECT_EQ(parameter<std::int32_t>(parameters, 3), -3);
  };
  const std::array<ScalarValue, 2> scalars = {{{1.5, 0}, {0, -3}}};
  call.scalars = scalars;
  call.stream = &stream;
  run();
  const auto& [module, config, attributes] = record.launches.at(0);
  EXPECT_THAT(config.grid, ElementsAre(28, 1, 1));
  EXPECT_THAT(config.block, ElementsAre(128, 1, 1));
  EXPECT_EQ(config.shared_bytes, 200'000);
  EXPECT_EQ(config.stream, &stream);
  ASSERT_EQ(attributes.size(), 2);
  EXPECT_EQ(attributes[0].id, cu::kClusterDimension);
  EXPECT_THAT(std::span(attributes[0].value).first(3), ElementsAre(2, 1, 1));
  EXPECT_EQ(attributes[1].id, cu::kProgrammaticStreamSerialization);
  EXPECT_EQ(attributes[1].value[0], 1);
  EXPECT_EQ(record.synchronizations, 0);
}

TEST_F(Calls, PersistentGridHasNoMoreClustersThanTheDeviceHolds) {
  launch_of(plan).cluster = 4;
  launch_of(plan).blocks = combine(Size::Op::mul, dim(0), {{{Size::Op::multiprocessors}}});
  run();
  EXPECT_THAT(record.launches.at(0).config.grid, ElementsAre(4, 1, 1));
}

TEST_F(Calls, OtherGridsKeepAllTheirClusters) {
  launch_of(plan).cluster = 4;
  launch_of(plan).blocks = constant(28);
  run();
  EXPECT_THAT(record.launches.at(0).config.grid, ElementsAre(28, 1, 1));
}

TEST_F(Calls, TensorMapsAreEncodedUnlessTheyAreEmpty) {
  const Size none = constant(0);
  const Size eight = constant(8);
  launch_of(plan).arguments = {
      TensorMapArgument{0, Type::bf16, {eight, dim(0)}, {constant(32)}, {64, 128}, {1, 1}, 128},
      TensorMapArgument{0, Type::f32, {none, dim(0)}, {none}, {8, 8}, {1, 1}},
      TensorMapArgument{1,
                        Type::f16,
                        {eight, constant(5), constant(6), dim(0)},
                        {constant(16), constant(80), constant(480)},
                        {64, 192},
                        {1, 2, 2, 1},
                        64,
                        true,
                        {-2, -1},
                        {-3, 0}}};
  record.kernel = [](void** parameters) {
    EXPECT_THAT(parameter<TensorMap>(parameters, 0).bytes, Each(std::byte{1}));
    EXPECT_THAT(parameter<TensorMap>(parameters, 2).bytes, Each(std::byte{2}));
  };
  run();
  EXPECT_THAT(record.maps,
              ElementsAre("type=9 extents=8,4 strides=32 box=64,128 steps=1,1 swizzle=3",
                          "type=6 extents=8,5,6,4 strides=16,80,480 lower=-2,-1 upper=-3,0 "
                          "channels=64 pixels=192 steps=1,2,2,1 swizzle=2"));
}

TEST_F(Calls, EachGpuGetsItsBestTarget) {
  plan = sample_plan({{"compute_80", Target::Kind::ptx, 80},
                      cubin("sm_86@sm_90", 90),
                      cubin("sm_80", 80),
                      cubin("sm_90a", 90, true),
                      cubin("sm_86", 86),
                      cubin("sm_75", 75)});
  std::vector<std::string> chosen;
  for (int gpu = 0; gpu < cuda_device_count(); ++gpu) {
    move_to(gpu);
    run();
    chosen.push_back(record.launches.back().module.image);
  }
  EXPECT_THAT(chosen, ElementsAre("sm_90a", "sm_75", "sm_80", "sm_86", "sm_86", "compute_80"));
  loaded.emplace(plan, LoadOptions{.target = "sm_86@sm_90"});
  move_to(0);
  run();
  EXPECT_EQ(record.launches.back().module.image, "sm_86@sm_90");
}

TEST_F(Calls, WithoutCodeForTheDeviceTheErrorGivesTheFlag) {
  plan = sample_plan({cubin("sm_86", 86)});
  EXPECT_THAT(running(), fails_with("sample has code for sm_86, but none for Mock GPU (sm_90). "
                                    "Rebuild with --target sm_86,sm_90a"));
  move_to(2);
  EXPECT_THAT(running(), fails_with("--target sm_86,sm_80"));
  move_to(5);
  EXPECT_THAT(running(), fails_with("--target sm_86,sm_120"));
  move_to(9);
  EXPECT_THAT(running(), fails_with("there is no cuda:9"));
  x.view.device = y.view.device = {kDLCPU, 0};
  EXPECT_THAT(running(), fails_with("--target sm_86,cpu"));
}

TEST_F(Calls, AnOldDriverIsNamed) {
  plan.targets[0].driver_version = 14000;
  EXPECT_THAT(running(), fails_with("needs a driver for CUDA 14.0, but this one is for CUDA 13.1"));
  EXPECT_THAT(running(), fails_with("--target sm_90a and NVRTC 13: set TILEWRIGHT_NVRTC"));
  plan = sample_plan({plan.targets[0], {"compute_80", Target::Kind::ptx, 80}});
  loaded.reset();
  run();
  EXPECT_EQ(record.launches.at(0).module.image, "compute_80");
}

TEST_F(Calls, AFailureOfTheDriverNamesTheKernel) {
  launch_of(plan).symbol = "absent";
  EXPECT_THAT(running(), fails_with("cannot find kernel absent: refused (MOCK_ERROR)"));
}

TEST_F(Calls, TheCallersContextIsUsedIfItIsOnTheTensorsGpuAndIsLeftAsFound) {
  plan = sample_plan({cubin("sm_90a", 90, true), cubin("sm_75", 75)});
  static mock::Context own{.device = 0, .id = 100};
  mock::context_stack() = {&own};
  run();
  EXPECT_EQ(record.launches.back().module.context, &own);
  move_to(1);
  run();
  EXPECT_EQ(record.launches.back().module.context->device, 1);
  EXPECT_THAT(mock::context_stack(), ElementsAre(&own));
  mock::context_stack().clear();
}

TEST_F(Calls, ManyThreadsStartColdAndLoadOnce) {
  constexpr int kThreads = 8;
  call.tensors = tensors;
  Library& shared = library();
  std::barrier start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      for (int repeat = 0; repeat < 100; ++repeat) shared.run(call);
    });
  }
  threads.clear();
  EXPECT_EQ(record.launches.size(), 100 * kThreads);
  EXPECT_EQ(record.modules_loaded, 1);
}

TEST_F(Calls, ABadIndexIsReportedByItsOwnCall) {
  int code = 2;
  add_flag(code);
  EXPECT_THAT(running(), fails_with("a.py:2: second"));
  code = 0;
  run();
  EXPECT_EQ(record.synchronizations, 2);
}

TEST_F(Calls, AFirstCallCanBeCapturedAndItsBadIndexIsReportedLater) {
  int code = 1;
  add_flag(code);
  variant_of(plan).workspace = {constant(64)};
  call.stream = record.captured_stream = &stream;
  run();
  record.captured_stream = nullptr;
  EXPECT_THAT([&] { library().check({kDLCUDA, 0}); }, fails_with("first (in an earlier call)"));
  library().check({kDLCUDA, 0});

  call.defer_index_errors = true;
  record.synchronizations = 0;
  run();
  EXPECT_THAT(running(), fails_with("first (in an earlier call)"));
  EXPECT_EQ(record.synchronizations, 0);
}

TEST_F(Calls, WorkspaceIsTheCallersOrBorrowed) {
  Variant& variant = variant_of(plan);
  variant.workspace = {combine(Size::Op::mul, dim(0), constant(100)), constant(1)};
  variant.buffers.push_back({"partial", Buffer::Home::workspace, 1});
  launch_of(plan).arguments = {BufferArgument{2}};
  char* seen = nullptr;
  record.kernel = [&](void** parameters) { *(seen = parameter<char*>(parameters, 0)) = 1; };
  run();
  EXPECT_EQ(library().forecast(call).workspace_bytes, 768);

  alignas(16) std::array<char, 800> memory{};
  call.workspace = memory.data();
  call.workspace_bytes = 768;
  run();
  EXPECT_EQ(seen, &memory[512]);
  call.workspace = &memory[4];
  EXPECT_THAT(running(), fails_with("the workspace is not aligned to 16 bytes"));
  call.workspace = x.view.data;
  EXPECT_THAT(running(), fails_with("overlaps the workspace"));
  call.workspace_bytes = 767;
  EXPECT_THAT(running(), fails_with("the workspace has 767 bytes, but these sizes need 768"));
}

TEST_F(Calls, TheFirstVariantWhoseGuardsHoldRuns) {
  auto& variants = plan.pipelines[0].variants;
  variants.push_back(variants[0]);
  variants[0].guards = {{dim(0), constant(3)}};
  variants[1].guards = {{dim(0), constant(4)}};
  launch_of(plan).threads = 32;
  for (const int rows : {2, 3}) {
    x.shape[0] = y.shape[0] = rows;
    run();
    EXPECT_EQ(record.launches.back().config.block[0], rows == 2 ? 32 : 128);
  }
  x.shape[0] = y.shape[0] = 4;
  EXPECT_THAT(running(), fails_with("twice has no schedule for M = 4"));
}

TEST_F(Calls, ARepeatCountsAndSwapsItsBuffers) {
  launch_of(plan).arguments = {BufferArgument{0}, SizeArgument{{{{Size::Op::iteration}}}}};
  auto& steps = variant_of(plan).steps;
  steps.insert(steps.begin(), Repeat{constant(3), 1, {{0, 1}}});
  std::vector<std::pair<void*, int>> seen;
  record.kernel = [&](void** parameters) {
    seen.emplace_back(parameter<void*>(parameters, 0), parameter<int>(parameters, 1));
  };
  run();
  EXPECT_THAT(seen, ElementsAre(std::pair(x.view.data, 0), std::pair(y.view.data, 1),
                                std::pair(x.view.data, 2)));
  EXPECT_EQ(library().forecast(call).launches, 3);
}

TEST_F(Calls, WeightsAreCopiedAndPreparedInPlace) {
  signature_of(plan).tensors.push_back({"w", Tensor::Role::weight, Type::f32});
  Variant& variant = variant_of(plan);
  variant.buffers = {{"w", Buffer::Home::tensor, 2}, {"packed", Buffer::Home::prepared, 0}};
  variant.prepared = {constant(4)};
  variant.prepare = {KernelLaunch{0, "kernel", launch_of(plan).arguments, constant(1), 32}};
  float* packed = nullptr;
  record.kernel = [&](void** parameters) {
    EXPECT_THAT(packed, testing::AnyOf(nullptr, parameter<float*>(parameters, 1)));
    *(packed = parameter<float*>(parameters, 1)) = 10 * *parameter<float*>(parameters, 0);
  };
  tensors.push_back(nullptr);
  EXPECT_THAT(running(), fails_with("twice has no weights on Mock GPU yet"));
  for (const float value : {1.0F, 2.0F}) {
    TestTensor w({}, {kDLCPU, 0});
    w.values = {value};
    library().set_weights(0, std::array<const DLTensor*, 3>{nullptr, nullptr, &w.view},
                          {kDLCUDA, 0});
    EXPECT_EQ(*packed, 10 * value);
    w.values[0] = -1;
    run();
    EXPECT_EQ(*packed, 10 * value);
  }
}

TEST_F(Calls, VariantsShareWhatOneKernelPreparesFromOneWeight) {
  signature_of(plan).tensors.push_back({"v", Tensor::Role::weight, Type::f32});
  signature_of(plan).tensors.push_back({"w", Tensor::Role::weight, Type::f32});
  std::vector<Variant>& variants = plan.pipelines[0].variants;
  variants[0].buffers = {{"v", Buffer::Home::tensor, 2}, {"packed", Buffer::Home::prepared, 0}};
  variants[0].prepared = {constant(4)};
  variants[0].prepare = {KernelLaunch{0, "kernel", launch_of(plan).arguments, constant(1), 32}};
  variants.resize(4, Variant(variants[0]));
  variants[2].buffers[0] = {"w", Buffer::Home::tensor, 3};
  variants[3].prepare.push_back(variants[0].prepare[0]);
  std::vector<void*> packed;
  record.kernel = [&](void** parameters) { packed.push_back(parameter<void*>(parameters, 1)); };
  TestTensor w({}, {kDLCPU, 0});
  library().set_weights(0, std::array<const DLTensor*, 4>{nullptr, nullptr, &w.view, &w.view},
                        {kDLCUDA, 0});
  ASSERT_EQ(packed.size(), 5);
  EXPECT_EQ(packed[1], packed[0]);
  EXPECT_NE(packed[2], packed[0]);
  EXPECT_NE(packed[3], packed[0]);
}

TEST_F(Calls, HostTensorsCanBeStaged) {
  x.view.device = y.view.device = {kDLCPU, 0};
  std::ranges::fill(x.values, 3);
  record.kernel = [&](void** parameters) {
    EXPECT_NE(parameter<void*>(parameters, 0), x.view.data);
    for (int i = 0; i < 32; ++i)
      parameter<float*>(parameters, 1)[i] = 2 * parameter<float*>(parameters, 0)[i];
  };
  run_staged(library(), {.tensors = tensors, .device = {kDLCUDA, 0}});
  EXPECT_THAT(y.values, Each(6));
}

TEST_F(Calls, ATimerGivesSeconds) {
  const auto timer = cuda_device(0).create_timer();
  timer->start(nullptr);
  timer->stop(nullptr);
  EXPECT_EQ(timer->seconds(), 0.25);
}

TEST_F(Calls, EmptyTensorsLaunchNothingAndNeedNoData) {
  x.shape[0] = y.shape[0] = 0;
  x.view.data = y.view.data = nullptr;
  run();
  EXPECT_THAT(record.launches, IsEmpty());
}

TEST_F(Calls, BadArgumentsAreNamedAndLaunchNothing) {
  signature_of(plan).dims[0].multiple_of = 2;
  signature_of(plan).requirements = {{{dim(0), constant(50)}, "the window must fit."}};
  std::array<std::int64_t, 2> shape{};
  const auto reshape = [&](DLTensor& tensor, std::int64_t rows, std::int64_t columns) {
    shape = {rows, columns};
    tensor.shape = shape.data();
  };
  std::array<std::int64_t, 2> transposed = {1, 4};
  DLTensor& in = x.view;
  DLTensor& out = y.view;
  const std::vector<std::pair<std::function<void()>, std::string>> cases = {
      {[&] { in.dtype = to_dlpack(Type::bf16); },
       "twice: argument 'x' has type bf16, but expected f32"},
      {[&] { in.ndim = 1; }, "'x' has rank 1, but expected rank 2: [M, 8]"},
      {[&] { reshape(in, 4, 5); }, "'x' has shape [4, 5], but expected [4, 8]"},
      {[&] { reshape(out, 2, 8); },
       "output 'y' has shape [2, 8], but expected [4, 8], which is [M, 8] with M = 4 (from 'x')"},
      {[&] { reshape(in, 102, 8); }, "makes M = 102, but expected 0..100"},
      {[&] { reshape(in, 3, 8); }, "makes M = 3, but expected a multiple of 2"},
      {[&] { reshape(in, -4, 8); }, "'x' has a negative extent"},
      {[&] { reshape(in, 50, 8), out.shape = in.shape; },
       "M = 50 (from 'x'): the window must fit."},
      {[&] { in.strides = transposed.data(); }, "'x' has strides [1, 4], but expected [8, 1]"},
      {[&] { in.byte_offset = 4; }, "'x' starts 4 bytes past a multiple of 16"},
      {[&] { in.data = nullptr; }, "'x' has no data"},
      {[&] { in.shape = nullptr; }, "'x' has no shape"},
      {[&] { out.data = &x.values[28]; }, "output 'y' is written, but overlaps 'x'"},
      {[&] { in.device = {kDLCPU, 0}; }, "'y' is on cuda:0, but 'x' is on cpu"},
      {[&] { in.device = {kDLCUDA, 1}; }, "'y' is on cuda:0, but 'x' is on cuda:1"},
      {[&] { tensors[1] = nullptr; }, "output 'y' is missing"}};
  const std::pair good(in, out);
  for (const auto& [spoil, words] : cases) {
    spoil();
    EXPECT_THAT(running(), fails_with(words));
    std::tie(in, out) = good;
    tensors[1] = &out;
  }
  EXPECT_THAT(record.launches, IsEmpty());
  run();
  EXPECT_EQ(record.launches.size(), 1);
}

}  // namespace
}  // namespace tw::runtime
