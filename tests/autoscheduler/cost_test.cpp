// What the cost model counts in kernels whose work can be worked out by hand, and how it ranks
// them.
#include <gmock/gmock.h>

#include "autoscheduler/cost/pricing.h"
#include "dsl/dsl.h"
#include "schedules/apply/apply.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

constexpr std::int64_t kSide = 4096;
constexpr double kSquare = kSide * kSide;

sched::Steps steps_of(const std::string& text) {
  return sched::parse_sections(text, {}).front().steps;
}

/// The usage of the only kernel, with `all` the sum of its tallies over the whole grid.
struct Counted : Usage {
  Counted(const Pipeline& pipeline, const std::string& schedule) {
    const sched::Target target = sched::parse_target("sm_90a");
    const sched::Steps steps = steps_of(schedule);
    Usage::operator=(usages_of(sched::apply(pipeline.program(), target, steps), steps).at(0));
    for (const Tally& part : {ahead, in_loop, overlapped, outside}) all.add(part, tiles);
    seconds = priced(pipeline.program(), target, {}, steps).predicted_seconds;
  }

  Tally all;
  double seconds = 0;
};

/// y(i, j) = 2 * x(...), of float32 squares.
Pipeline doubled(const std::function<Expr(const Input&, const Axis&, const Axis&)>& read,
                 std::int64_t rows = kSide) {
  const Input x("x", f32, {kSide, kSide});
  const Axis i("i", rows), j("j", kSide);
  const Func y("y");
  y(i, j) = read(x, i, j) * 2;
  return {"doubled", {x}, {y}};
}

Pipeline product(bool is_causal = false) {
  const Input a("a", bf16, {kSide, kSide}), b("b", bf16, {kSide, kSide});
  const Axis i("i", kSide), j("j", kSide), k("k", kSide);
  const Func dot("dot"), y("y");
  const Expr left = is_causal ? select(k <= i, a(i, k), cast(bf16, 0)) : Expr(a(i, k));
  dot(i, j) = sum(k, left * b(j, k));
  y(i, j) = cast(bf16, dot(i, j));
  return {"product", {a, b}, {y}};
}

std::string tiled(const std::string& tile, const std::string& more = "") {
  return "y.tile(i, j, " + tile + ").gpu_blocks(i.outer, j.outer)" + more +
         "\ndot.compute_at(y, j.outer).split(k, 64).tensorize()"
         ".stage(a, k.outer, depth=3).stage(b, k.outer, depth=3)";
}

const std::string by_rows = "y.split(j, 1024).gpu_blocks(i, j.outer).gpu_threads(j.inner, 256)";

TEST(Usage, ACoalescedCopyTouchesEachSectorOnce) {
  const Counted copy(doubled([](auto& x, auto& i, auto& j) { return x(i, j); }), by_rows);
  EXPECT_DOUBLE_EQ(copy.all[Unit::load_sectors], kSquare / 8);
  EXPECT_DOUBLE_EQ(copy.all[Unit::store_sectors], kSquare / 8);
  EXPECT_DOUBLE_EQ(copy.all[Unit::accesses], 2 * kSquare / 4 / 32);
  EXPECT_EQ(copy.all[Unit::part_sectors], 0);
  EXPECT_DOUBLE_EQ(copy.bytes_read, 4 * kSquare);
  EXPECT_DOUBLE_EQ(copy.bytes_written, 4 * kSquare);
}

TEST(Usage, ATransposedReadTouchesASectorForEachElement) {
  const Pipeline transpose = doubled([](auto& x, auto& i, auto& j) { return x(j, i); });
  const Counted naive(transpose, by_rows);
  EXPECT_DOUBLE_EQ(naive.all[Unit::load_sectors], kSquare);
  const Counted staged(transpose,
                       "y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer).stage(x, j.outer)");
  EXPECT_DOUBLE_EQ(staged.all[Unit::load_sectors], kSquare / 8);
  EXPECT_GT(naive.seconds, 2 * staged.seconds);
}

TEST(Usage, ASliceReadsOnlyItsOwnRowsFromDram) {
  const Counted slice(doubled([](auto& x, auto& i, auto& j) { return x(i, j); }, 512), by_rows);
  EXPECT_DOUBLE_EQ(slice.bytes_read, 4 * kSquare / 8);
}

TEST(Usage, AMatmulMultipliesEachPairOnceAndLoadsEachTileForEveryBlock) {
  const Counted matmul(product(), tiled("128, 256", ".warp_specialize(consumers=2)"));
  EXPECT_DOUBLE_EQ(matmul.all[Unit::tensor_flops], 2 * kSquare * kSide);
  EXPECT_DOUBLE_EQ(matmul.all[Unit::load_sectors] * 32,
                   2 * kSquare * (kSide / 128.0 + kSide / 256.0));
  EXPECT_DOUBLE_EQ(matmul.ahead[Unit::load_sectors] * matmul.tiles, matmul.all[Unit::load_sectors]);
  EXPECT_LT(matmul.seconds, Counted(product(), tiled("64, 32")).seconds / 2);
}

TEST(Usage, APersistentKernelDoesTheSameWork) {
  const std::string roles = ".warp_specialize(consumers=2";
  const Counted plain(product(), tiled("128, 128", roles + ")"));
  const Counted pingpong(product(),
                         tiled("128, 128", ".persistent(group=8)" + roles + ", pingpong=true)"));
  for (const Unit unit : {Unit::tensor_flops, Unit::load_sectors, Unit::store_sectors}) {
    EXPECT_DOUBLE_EQ(pingpong.all[unit], plain.all[unit]);
  }
}

TEST(Usage, ALoopThatAMaskShortensCountsItsMeanLength) {
  const double rows_of_tiles = kSide / 128.0;
  const double share = (rows_of_tiles + 1) / 2 / rows_of_tiles;
  for (const char* more : {"", ".persistent()"}) {
    const Counted causal(product(true), tiled("128, 128", more));
    EXPECT_NEAR(causal.all[Unit::tensor_flops] / (2 * kSquare * kSide), share, 0.01) << more;
  }
}

TEST(Pricer, PassesOverWhatCannotBeLoweredAndSortsTheRest) {
  const ir::Program program = product().program();
  const sched::Target target = sched::parse_target("sm_90a");
  const tile::ForEach for_each = in_turn;
  const std::vector<Candidate> found = Pricer(program, target, for_each)
                                           .shortlist({},
                                                      {{steps_of(tiled("2048, 2048")), 1},
                                                       {steps_of(tiled("64, 32")), 2},
                                                       {steps_of(tiled("128, 128")), 3},
                                                       {steps_of(tiled("128, 256")), 4}},
                                                      2);
  ASSERT_EQ(found.size(), 2);
  EXPECT_THAT(sched::to_string(found[0].steps), testing::HasSubstr("128, 128"));
  EXPECT_THAT(sched::to_string(found[1].steps), testing::HasSubstr("64, 32"));
}

}  // namespace
}  // namespace tw::autoscheduler
