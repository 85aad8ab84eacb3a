// sched::apply: the loop nests that steps give, and the errors for steps that are refused.
#include <gmock/gmock.h>

#include "dsl/ir/text.h"
#include "schedules/analysis/buffers.h"
#include "schedules/variants.h"
#include "tests/schedules/pipelines.h"

namespace tw::sched::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Prints a Func's leaves: a block index as [i], a loop as (i), and a tile dimension as i.
std::string nest(const Scheduled& result, const std::string& func) {
  const auto text = [](const Leaf& leaf) {
    if (leaf.kind == Leaf::Kind::tile) return leaf.name;
    return leaf.kind == Leaf::Kind::block ? "[" + leaf.name + "]" : "(" + leaf.name + ")";
  };
  return ir::join(result.funcs.at(func).leaves, text, " ");
}

std::string order(const Scheduled& result) {
  return ir::join(result.program.definitions, [](const ir::Definition& d) { return d.name; }, " ");
}

TEST(Apply, AxisVerbsGiveTheNest) {
  const auto dot = [](const std::string& text) {
    return nest(scheduled(linear(), "sm_90a", text), "dot");
  };
  EXPECT_EQ(dot(""), "i j k");
  EXPECT_EQ(dot("dot.split(k, 8).split(k.outer, 2)"),
            "i j (k.outer.outer) (k.outer.inner) k.inner");
  EXPECT_EQ(dot("dot.tile(j, i, 2, 4)"), "(j.outer) (i.outer) j.inner i.inner k");
  EXPECT_EQ(dot("dot.reorder(k, i)"), "k j i");
  EXPECT_EQ(dot("dot.split(i, 4).fuse(i.outer, j)"), "i.inner (i_outer_j) k");
  EXPECT_EQ(dot("dot.unroll(k, 4).unroll(j)"), "i (j) (k.outer) (k.inner)");
  EXPECT_EQ(dot("dot.split(i, 4).gpu_blocks(j, i.outer)"), "[j] [i.outer] i.inner k");
  EXPECT_EQ(dot("dot.gpu_blocks()"), "[block] i j k");
  EXPECT_EQ(dot("dot.split(j, 2).warps(j.outer, 3)"), "i j.outer j.inner k");
  EXPECT_EQ(nest(scheduled(linear(), "cpu", "y.split(i, 4).vectorize(j)"), "y"),
            "(i.outer) (i.inner) (j)");
}

TEST(Apply, PlacesAndMarks) {
  const std::string text =
      "dot.compute_at(y, j.outer).split(k, 64).tensorize().stage(x, k.outer, depth=6)\n"
      "y.tile(i, j, 128, 2).gpu_blocks(i.outer, j.outer).persistent(group=8).vectorize(j.inner)";
  const Scheduled result = scheduled(linear(), "sm_90a", text);
  const FuncSchedule& dot = result.funcs.at("dot");
  EXPECT_EQ(result.funcs.at("scaled").placement, Placement::inlined);
  EXPECT_EQ(dot.placement, Placement::at);
  EXPECT_EQ(dot.stagings.at(0).depth, 6);
  EXPECT_EQ(result.funcs.at("y").persistence->group, 8);
  EXPECT_EQ(result.funcs.at("y").leaves.back().vector_width, kWholeAxis);
  EXPECT_THAT(unscheduled(result, steps_in(text)), ElementsAre());
  for (const char* target : {"cpu", "sm_86"}) {
    EXPECT_THAT(unscheduled(scheduled(linear(), target, "scaled.compute_root()"),
                            steps_in("scaled.compute_root()")),
                ElementsAre("scaled", "dot", "y"));
  }
}

TEST(Apply, FuncsThatShareLoopsAreNeighbours) {
  const Scheduled result =
      scheduled(statistics(), "sm_86", "squares.gpu_blocks(i) peak.compute_with(squares, i)");
  EXPECT_EQ(order(result), "peak squares total y");
  EXPECT_THAT(unscheduled(result, {}), ElementsAre("total", "y"));
}

struct Refusal {
  const char* target;
  const char* text;
  const char* message;
};

void expect_refusals(const Pipeline& pipeline, const std::vector<Refusal>& refusals) {
  for (const Refusal& refusal : refusals) {
    EXPECT_THAT([&] { scheduled(pipeline, refusal.target, std::string("\n") + refusal.text); },
                ThrowsMessage<ScheduleError>(::testing::AllOf(
                    ::testing::StartsWith("op.schedule:2: "), HasSubstr(refusal.message))))
        << refusal.text;
  }
}

TEST(Apply, RefusesWrongNames) {
  expect_refusals(
      linear(),
      {{"cpu", "dto.split(k, 8)", "dto.split(k, 8): linear has no Func dto. Did you mean dot?"},
       {"cpu", "x.split(k, 8)", "x is an input"},
       {"cpu", "y.split(q, 8)", "y has no axis q. The axes are i, j."},
       {"cpu", "y.split(k, 8)",
        "y has no axis k. It reads dot, which reduces over k: name that Func."},
       {"cpu", "y.split(i, 8).parallel(i.outter)", "Did you mean i.outer?"},
       {"cpu", "y.split(i, 8).parallel(i)", "i is split into i.outer and i.inner"},
       {"cpu", "dot.compute_at(y, j) y.fuse(i, j)", "j is fused into i_j"},
       {"cpu", "y.reorder(i, i)", "i comes twice"},
       {"cpu", "y.fuse(i, j, into=M)", "the name M is taken"},
       {"cpu", "y.stage(w, i)", "y does not read w"},
       {"cpu", "dot.reorder_storage(k, i)", "dot has no dimension k"}});
}

TEST(Apply, RefusesVerbsThatTheTargetLacks) {
  expect_refusals(linear(),
                  {{"sm_86", "y.parallel(i)", "On a GPU, use gpu_blocks"},
                   {"cpu", "y.gpu_blocks(i)", "this verb is for GPUs"},
                   {"cpu", "dot.tensorize()", "this verb is for GPUs"},
                   {"cpu", "dot.stage(x, i, depth=2)", "Leave depth out"},
                   {"cpu", "dot.store_in(shared)", "cpu has no such memory"},
                   {"sm_86", "dot.store_in(stack)", "Use registers or shared"},
                   {"sm_89", "y.gpu_blocks(i).cluster(i, 2)", "sm_89 lacks this verb"},
                   {"sm_86@sm_90", "y.gpu_blocks(i).warp_specialize()", "sm_86 lacks this verb"},
                   {"sm_80", "dot.tensorize(instruction=wgmma)", "sm_80 lacks wgmma"}});
}

TEST(Apply, RefusesWhatAnAxisCannotDo) {
  expect_refusals(
      linear(),
      {{"cpu", "dot.parallel(k)", "k reduces"},
       {"sm_86", "dot.gpu_blocks(k)", "Use rfactor(k)"},
       {"cpu", "dot.fuse(j, k)", "only one of j and k reduces"},
       {"cpu", "y.tile(i, j, 8)", "a factor for each"},
       {"cpu", "y.unroll(i)", "i has the extent M"},
       {"cpu", "y.vectorize(i)", "i has the extent M"},
       {"cpu", "y.parallel(i).split(i, 2)", "i is given to parallel already"},
       {"sm_86", "y.gpu_blocks(i).gpu_threads(i)", "i is given to gpu_blocks already"},
       {"sm_86", "y.gpu_blocks(i).gpu_blocks(j)", "has block indices already"},
       {"sm_86", "y.gpu_blocks(i).reorder(j, i)", "block indices stay outermost"},
       {"sm_86", "y.warps(i, 64)", "between 1 and 32, not 64"},
       {"sm_90a", "y.gpu_blocks(i, j).cluster(i, 4).cluster(j, 4)", "between 1 and 8, not 16"},
       {"cpu", "dot.rfactor(i)", "i does not reduce"},
       {"cpu", "dot.rfactor(k)", "Write split(k, n).rfactor(k.outer)"},
       {"cpu", "dot.split(k, 4).rfactor(k.outer, into=y)", "that name is taken"},
       {"sm_86", "dot.split(k, 4).tensorize().rfactor(k.outer)", "Put rfactor first"}});
}

TEST(Apply, RefusesWrongPlaces) {
  expect_refusals(
      linear(),
      {{"cpu", "dot.compute_inline()", "a reduction cannot be inlined"},
       {"cpu", "y.compute_at(dot, i)", "an output is always computed at root"},
       {"cpu", "scaled.split(i, 4)", "scaled is inlined"},
       {"cpu", "dot.compute_at(scaled, i)", "scaled is inlined"},
       {"cpu", "dot.compute_at(dot, i)", "its own loops"},
       {"cpu", "scaled.compute_at(y, i)", "dot reads scaled but is computed outside"},
       {"cpu", "scaled.compute_at(y, j) dot.compute_at(y, i)", "dot reads scaled but"},
       {"cpu", "scaled.compute_at(dot, i) dot.compute_at(scaled, i)", "inside each other"},
       {"cpu", "dot.store_in(stack)", "Place it with compute_at"},
       {"cpu", "y.reorder_storage(j, i)", "the caller owns an output's layout"},
       {"cpu", "x.reorder_storage(1, 1)", "each of its dimension numbers once"},
       {"cpu", "w.reorder_storage(1, 2)", "dimension numbers once: 0, 1"},
       {"cpu", "dot.stage(w, i).stage(w, j)", "w is staged already"},
       {"sm_86", "y.gpu_blocks(i) dot.compute_at(y, j)", "j is a tile dimension of y"},
       {"sm_86", "dot.stage(x, k)", "k is a tile dimension of dot"},
       {"sm_86", "y.gpu_blocks(i) dot.compute_at(y, i).gpu_blocks(j)",
        "gpu_blocks starts a kernel"},
       {"sm_86", "y.gpu_blocks(i) dot.compute_at(y, i).persistent()", "the Func with gpu_blocks"},
       {"sm_90a", "y.gpu_blocks(i).warp_specialize(pingpong=true)", "Write consumers=2"},
       {"sm_86", "y.tensorize()", "y is not a sum"}});
  expect_refusals(
      statistics(),
      {{"cpu", "total.compute_with(peak, i)", "must be finished before the other starts"},
       {"cpu", "y.compute_with(peak, i)", "must be finished before the other starts"},
       {"cpu", "squares.split(i, 4).compute_with(peak, i)",
        "loop 1 of squares is pure with extent (M + 3) / 4"},
       {"cpu", "squares.compute_at(y, i).compute_with(peak, i)", "in different places"},
       {"cpu", "squares.compute_with(peak, i) total.compute_with(squares, i)",
        "Name the Func that owns"},
       {"sm_86", "peak.gpu_blocks(i) squares.gpu_blocks(i).compute_with(peak, i)",
        "no gpu_blocks of its own"}});
}

TEST(Apply, AnUpdateComesAfterTheReadersOfItsInput) {
  const Axis i("i", 8);
  const Input x("x", f32, {8});
  const Func doubled("doubled"), reversed("reversed"), total("total");
  doubled(i) = 2 * x(i);
  reversed(i) = x(7 - i);
  total() = sum(i, x(i));
  const Pipeline in_place("in_place", {x}, {update(x, {0}, doubled), total});
  EXPECT_EQ(order(scheduled(in_place, "cpu", "")), "total doubled");
  const Pipeline moving("moving", {x}, {update(x, {0}, reversed)});
  EXPECT_EQ(order(scheduled(moving, "cpu", "")), "reversed reversed_write");
  expect_refusals(moving, {{"cpu", "reversed.compute_at(reversed_write, i)",
                            "reversed reads x in the loops where"}});
}

TEST(Apply, InliningNeverLosesTheCheckOfAGather) {
  const Axis i("i", 8), j("j", 4);
  const Input x("x", f32, {8}), ids("ids", i32, {8});
  const Func whole("whole"), half("half"), padded("padded"), y("y");
  whole(i) = 2 * x(i);
  half(j) = 2 * x(j);
  padded(i) = 3 * x(i);
  y(i) = whole(ids(i)) + half(ids(i)) + pad(padded)(ids(i));
  const Pipeline gather("gather", {x, ids}, {y});
  EXPECT_THAT(unscheduled(scheduled(gather, "cpu", ""), {}), ElementsAre("half", "padded", "y"));
  expect_refusals(gather, {{"cpu", "half.compute_inline()", "only its own shape can check"}});
}

TEST(Buffers, RolesAndStrides) {
  const Scheduled result = scheduled(
      linear(), "sm_86", "w.reorder_storage(1, 0) scaled.compute_root() dot.reorder_storage(j, i)");
  const auto text = [](const Buffer& buffer) {
    const std::vector<std::string> roles{"input", "weight", "output", "workspace", "prepared"};
    return roles.at(static_cast<int>(buffer.role)) + " " + buffer.name + ": " +
           ir::join(buffer.strides, [](const ir::Index& stride) { return ir::to_string(stride); });
  };
  EXPECT_EQ(ir::join(buffers_of(result), text, "; "),
            "input x: K, 1; weight w: K, 1; weight b: 1; prepared w_packed: 1, 6; "
            "workspace scaled: 8 * ((K + 7) / 8), 1; workspace dot: 1, 4 * ((M + 3) / 4); output "
            "y: 6, 1");
}

TEST(Targets, Spellings) {
  EXPECT_EQ(parse_target("sm_86@sm_90").compiled_for, "sm_90");
  EXPECT_EQ(parse_target("sm_86@sm_90").gpu.shared_bytes_per_block, 99 * 1024);
  EXPECT_EQ(parse_target("emulate:sm_90a").architecture, "sm_90a");
  for (const char* wrong : {"sm_90", "emulate:cpu", "sm_86@sm_75", "sm_86@", ""}) {
    EXPECT_THAT([&] { (void)parse_target(wrong); },
                ThrowsMessage<BuildError>(HasSubstr("The targets are cpu, sm_75")));
  }
}

TEST(Targets, BlackwellIsCompiledForItsFamilyOrForHopper) {
  EXPECT_EQ(parse_target("sm_100").compiled_for, "sm_100f");
  EXPECT_EQ(parse_target("sm_120@sm_90a").compiled_for, "sm_90a");
  for (const char* wrong : {"sm_120@sm_90", "sm_90a@sm_100"}) {
    EXPECT_THAT([&] { (void)parse_target(wrong); },
                ThrowsMessage<BuildError>(HasSubstr("there is no target")));
  }
}

TEST(Targets, ANearMissGetsASuggestion) {
  for (const auto& miss : {std::pair{"sm_90", "'. Did you mean sm_90a?"},
                           {"emulate:9.0", "'. Did you mean sm_90a?"},
                           {"sm87", "'. Did you mean sm_86?"},
                           {"sm_103a", "'. Did you mean sm_100?"},
                           {"compute_121", "'. Did you mean sm_120?"},
                           {"h100", "'. The targets are"},
                           {"sm_70", "'. The targets are"}}) {
    EXPECT_THAT([&] { (void)parse_target(miss.first); },
                ThrowsMessage<BuildError>(HasSubstr(miss.second)));
  }
}

/// Returns a line "guards | the shape of x | steps" for each variant of the schedule `text`.
std::vector<std::string> variants_in(const std::string& text) {
  std::vector<std::string> lines;
  for (const Variant& variant :
       variants(linear().program(), Schedule::parse(text), parse_target("cpu"))) {
    const auto size = [](const ir::Index& extent) {
      const ir::Range range = ir::range_of(extent);
      return std::to_string(range.min) + ".." +
             (range.max > 1 << 30 ? "" : std::to_string(range.max)) +
             (extent.constant() || ir::known_factor(extent) == 1
                  ? ""
                  : "%" + std::to_string(ir::known_factor(extent)));
    };
    lines.push_back(ir::join(variant.guards, [](const ir::Less& g) { return ir::to_string(g); }) +
                    " | " + ir::join(variant.program.inputs[0].shape, size) + " | " +
                    ir::join(variant.steps, [](const Step& step) { return to_string(step); }));
  }
  return lines;
}

TEST(Variants, SectionsAreTriedInOrderAndTheFallbackLast) {
  EXPECT_THAT(variants_in("[sm_86] y.gpu_blocks(i)"), ElementsAre(" | 0.., 0.. | "));
  EXPECT_THAT(
      variants_in("[cpu] y.parallel(i) [cpu: M <= 64] y.parallel(j) [cpu: M < 8] y.unroll(j)"),
      ElementsAre("M < 65 | 0..64, 0.. | y.parallel(j)", " | 65.., 0.. | y.parallel(i)"));
  EXPECT_THAT(variants_in("[cpu: M == 1] y.parallel(j)"),
              ElementsAre("0 < M, M < 2 | 1..1, 0.. | y.parallel(j)", " | 0.., 0.. | "));
  EXPECT_THAT(variants_in("[cpu: M <= 64] y.parallel(j) [cpu: M > 64] y.parallel(i)"),
              ElementsAre("M < 65 | 0..64, 0.. | y.parallel(j)", " | 65.., 0.. | y.parallel(i)"));
}

TEST(Variants, SpecializeKnowsItsFact) {
  EXPECT_THAT(variants_in("dot.specialize(K % 8 == 0).unroll(k, 8) y.parallel(i)"),
              ElementsAre("K % 8 < 1 | 0.., 0..%8 | dot.unroll(k, 8), y.parallel(i)",
                          " | 0.., 0.. | y.parallel(i)"));
  EXPECT_EQ(variants_in("y.specialize(M == 1) y.specialize(K == 4)").size(), 3);
  EXPECT_EQ(variants_in("y.specialize(M == 1) dot.specialize(K == 4)").size(), 4);
  EXPECT_THAT([] { variants_in("y.specialize(k > 1)"); },
              ThrowsMessage<ScheduleError>(HasSubstr("Did you mean K?")));
  EXPECT_THAT([] { variants_in("yy.specialize(K > 1)"); },
              ThrowsMessage<ScheduleError>(HasSubstr("has no Func yy")));
  EXPECT_THAT([] { variants_in("[cpu] y.parallel(i) [sm_86, cpu]"); },
              ThrowsMessage<ScheduleError>(HasSubstr("cpu has a section for these sizes already")));
}

TEST(Schedule, StepsRememberTheirLine) {
  Schedule built;
  built.section("cpu")
      .func("y")
      .tile("i", "j", 8, 2)
      .fuse({"i.outer", "j.outer"}, "t")
      .parallel("t");
  built.func("dot").compute_at("y", "t").store_in("stack").specialize("K > 8").unroll("k", 4);
  const int line = __LINE__;
  const Schedule parsed = Schedule::parse(R"([cpu]
      y.tile(i, j, 8, 2).fuse(i.outer, j.outer, into=t).parallel(t)
      dot.compute_at(y, t).store_in(stack).specialize(K > 8).unroll(k, 4))");
  EXPECT_EQ(built.to_string(), parsed.to_string());
  EXPECT_EQ(built.sections()[0].steps.back().where.line, line - 1);
  EXPECT_EQ(parsed.sections()[0].steps.back().where.line, line + 3);
}

}  // namespace
}  // namespace tw::sched::testing
