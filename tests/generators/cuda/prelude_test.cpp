// The prelude, the device functions that precede a kernel's source, and compiling with NVRTC.
#include "generators/cuda/prelude.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "dsl/error.h"
#include "generators/cuda/nvrtc.h"

namespace tw::cuda {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::ThrowsMessage;

Binary compile_body(const std::string& body, const std::string& architecture,
                    const std::string& attributes = "") {
  const std::string kernel = fmt::format(
      "extern \"C\" __global__ void __launch_bounds__(128, 1) {}\n"
      "test(const __grid_constant__ TensorMap map, float* p, int n) {{\n{}\n}}\n",
      attributes, body);
  return compile(prelude_for(kernel) + kernel, {.compiled_for = architecture});
}

void expect_clean(const Binary& binary) {
  EXPECT_GT(binary.report.registers, 0);
  EXPECT_EQ(binary.report.stack_bytes, 0);
  EXPECT_THAT(binary.report.performance_warnings, IsEmpty());
  EXPECT_THAT(binary.log, Not(HasSubstr("warning")));
}

TEST(Prelude, HoldsOnlyWhatTheKernelUses) {
  const std::string prelude =
      prelude_for("y = math::exp_fast(x) + floor_div(i, 3);  // mbarrier_wait");
  EXPECT_THAT(prelude, HasSubstr("ex2.approx"));
  EXPECT_THAT(prelude, HasSubstr("auto floor_div"));
  for (const char* unused : {"mbarrier", "fmod", "Packed", "//!", "#include"}) {
    EXPECT_THAT(prelude, Not(HasSubstr(unused)));
  }
  EXPECT_EQ(prelude_for("int exp = 0;"), "");
}

TEST(Prelude, CommonFunctionsCompileForEveryArchitecture) {
  std::string body = "const u32 s = shared_base() + swizzle<64>(16 * threadIdx.x);\n";
  for (const char* type : {"bool", "i8", "i16", "i64", "f16", "bf16", "tf32", "double"}) {
    body += fmt::format(R"({{
      constexpr int V = 16 / sizeof({0});
      Packed<{0}, 2 * V> v = {{}};
      load_global<V>(v, 0, ({0}*)p), load_shared<1>(v, V + 1, s), fill<1>(v, V, 1);
      store_shared(s, pack<{0}>({{shuffle_xor(v[1], 1), shuffle_xor(v[V + 1], 2)}}));
      store_global(({0}*)p, pack<{0}>({{convert<Value<{0}>>(shuffle_xor(p[n], warp_index()))}}));
    }})",
                        type);
  }
  for (const char* op : {"abs", "floor", "ceil", "round", "trunc", "sqrt", "rsqrt", "exp", "exp2",
                         "expm1", "log", "log2", "log1p", "tanh", "erf", "one_plus_erf"}) {
    body += fmt::format("p[n] = math::{}(p[0]);\n", op);
  }
  body += "p[n] = math::pow(p[0], p[1]);\n";
  for (const char* op : {"floor_div", "mod", "trunc_div", "fmod", "min", "max"}) {
    body += fmt::format("p[n] = math::{0}(p[0], p[1]) + math::{0}(n, (int)p[2]);\n", op);
  }
  body += R"(
    p[n] = math::atan2(math::div(p[0], p[1]), round_to<bf16>(p[2])) + kInfinity * kNaN;
    u32 a[4]; float sums[4] = {}; int counts[4] = {};
    load_matrices<4, true>(a, s), load_matrices<2, false>(a, s), load_matrices<1, true>(a, s);
    mma_turing<f16>(sums, a, a), mma_turing<i8>(counts, a, a);
#if __CUDA_ARCH__ >= 800
    mma<f16>(sums, a, a), mma<bf16>(sums, a, a), mma<tf32>(sums, a, a), mma<i8>(counts, a, a);
    copy_async<4>(s, p, n), copy_async<16>(s, p, n), copy_async_commit(), copy_async_wait<0>();
#endif
    barrier_arrive(1, 64), barrier_sync(2, 64), sync_warp(), sync_block();
    if (elect_one()) raise_error((int*)p, sums[0] + counts[3]);)";
  for (const char* architecture : {"sm_75", "sm_86", "sm_90a"}) {
    expect_clean(compile_body(body, architecture));
  }
}

TEST(Prelude, HopperFunctionsCompile) {
  std::string body = R"(
    const u32 s = shared_base();
    grid_let_next_start(), grid_wait_for_previous(), tma_prefetch_map(map);
    mbarrier_init(s, 1), mbarrier_publish_init(), cluster_sync();
    mbarrier_arrive(s), mbarrier_arrive_in_cta(s, 1), mbarrier_arrive_after_copies(s);
    mbarrier_arrive_expect(s, 16), mbarrier_wait(s, 0);
    tma_load_im2col(s, map, s, {0, n, 0}, {n}), tma_load_im2col(s, map, s, {0, n, n, 0}, {n, 1});
    tma_load_im2col(s, map, s, {0, n, n, n, 0}, {n, 1, 2});
    p[0] = load_shared_in_cta<float>(s, 1) + load_shared_in_cta<i64>(s, 1) + load_shared_in_cta<u8>(s, 1);
    const u32 a[4] = {s, s, s, s};
    store_matrices<true>(s, a), store_matrices<false>(s, a), fence_async_proxy();
    const u64 d = wgmma_descriptor(s, 0, 1024, 128);)";
  for (const char* at : {"0", "0, n", "0, n, 1", "0, n, 1, 2", "0, n, 1, 2, 3"}) {
    body += fmt::format(
        "tma_load(s, map, s, {0}), tma_load_multicast(s, map, s, 3, {0}), tma_store(map, s, {0});",
        at);
  }
  body += "tma_store_commit(), tma_store_wait_read<0>();";
  for (const std::string shape : {"f16, 8, 1, 1", "bf16, 48, 0, 1", "tf32, 16, 0, 0", "i8, 32"}) {
    body += fmt::format(R"({{
      {0} acc[24] = {{}};
      pin(acc), wgmma_fence(), wgmma<{1}>(acc, d, d), wgmma<{1}>(acc, a, d);
      wgmma_commit(), wgmma_wait<0>(), pin(acc);
      p[n] += acc[1];
    }})",
                        shape.starts_with("i8") ? "int" : "float", shape);
  }
  expect_clean(compile_body(body, "sm_90a", "__cluster_dims__(2, 1, 1)"));
}

TEST(Nvrtc, GivesPtxForAVirtualArchitecture) {
  const Binary binary = compile_body("p[0] = n;", "compute_80");
  EXPECT_TRUE(binary.is_ptx);
  EXPECT_THAT(binary.image, HasSubstr(".target sm_80"));
  EXPECT_GE(binary.driver_version, 12000);
}

TEST(Nvrtc, ReportsSpillsAndSerialisedMultiplies) {
  const Binary binary = compile_body(R"(
    float acc[4] = {}, kept[300];
#pragma unroll
    for (int i = 0; i < 300; ++i) kept[i] = ((volatile float*)p)[i];
    wgmma_fence(), wgmma<f16, 8, 0, 0>(acc, (u64)n, n), wgmma_commit();
    p[n] = acc[0];
    wgmma_wait<0>();
#pragma unroll
    for (int i = 0; i < 300; ++i) ((volatile float*)p)[i] = kept[i];)",
                                     "sm_90a");
  EXPECT_GT(binary.report.spill_bytes, 0);
  EXPECT_THAT(binary.report.performance_warnings, Not(IsEmpty()));
}

TEST(Nvrtc, PassesOnTheCompilersMessage) {
  EXPECT_THAT([] { compile_body("missing();", "sm_80"); },
              ThrowsMessage<ir::InternalError>(HasSubstr("\"missing\" is undefined")));
}

}  // namespace
}  // namespace tw::cuda
