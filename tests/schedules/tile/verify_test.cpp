// Each test breaks a sound tile program in one way, and requires the verifier to say how.
#include "schedules/tile/verify/verify.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "schedules/tile/ir/walk.h"
#include "tests/schedules/tile/tile_kernels.h"

namespace tw::tile::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using SyncKind = Sync::Kind;

Kernel finished(Kernel kernel) {
  run_passes(kernel);
  return kernel;
}

/// Returns the verifier's complaint about the tile program, or "" if the program is valid.
std::string flaw_in(const Kernel& kernel) {
  Invariants all;
  for (const Pass& pass : passes()) {
    if (pass.establishes) all.insert(*pass.establishes);
  }
  try {
    verify(kernel, all, "the test");
    return "";
  } catch (const ir::InternalError& error) {
    const std::string text = error.what();
    return text.substr(0, text.find('\n'));
  }
}

template <class Kind>
Kind& first(Kernel& kernel) {
  Kind* found = nullptr;
  for_each_op(kernel.body, [&](Op& op) {
    if (found == nullptr) found = std::get_if<Kind>(&op);
  });
  ir::expect(found != nullptr, "the kernel has such an operation");
  return *found;
}

Kernel without(Kernel kernel, const std::function<bool(const Op&)>& test) {
  for_each_block(kernel.body, [&](Block& block) { std::erase_if(block, test); });
  return kernel;
}

Kernel without(const Kernel& kernel, SyncKind kind) {
  return without(kernel, [&](const Op& op) { return is_sync(op, kind); });
}

TEST(Verify, AcceptsWhatThePassesMake) {
  EXPECT_EQ(flaw_in(finished(with_roles())), "");
  EXPECT_EQ(flaw_in(finished(with_barriers())), "");
}

TEST(Verify, FindsWrongOperands) {
  const Kernel sound = finished(with_barriers());
  const auto after = [&](const std::function<void(Kernel&)>& damage) {
    Kernel kernel = sound;
    damage(kernel);
    return flaw_in(kernel);
  };
  EXPECT_THAT(after([](Kernel& it) { first<Map>(it).to = "gone"; }),
              HasSubstr("broken after the test: there is no tile gone, in `map gone["));
  EXPECT_THAT(after([](Kernel& it) { first<Copy>(it).engine = Engine::threads; }),
              HasSubstr("x_tile is not in registers"));
  EXPECT_THAT(after([](Kernel& it) { first<Copy>(it).from.indices.pop_back(); }),
              HasSubstr("x has 2 dimensions"));
  EXPECT_THAT(after([](Kernel& it) { it.tiles.at("dot_tile").shape = {64, 32}; }),
              HasSubstr("the shape of dot_tile is not that of the operation"));
  EXPECT_THAT(after([](Kernel& it) { first<Map>(it).value = ir::make_integer(i32, 0); }),
              HasSubstr("dot_tile holds f32, but is given i32"));
  EXPECT_THAT(after([](Kernel& it) { first<Store>(it).to.memory = "w"; }),
              HasSubstr("w is a weight"));
  EXPECT_THAT(after([](Kernel& it) {
                auto& store = first<Store>(it);
                store.value = ir::substitute(store.value, {{store.domain.dims[0].name(), 3}});
              }),
              HasSubstr("dot_tile is read at 3, which is no dimension of the operation"));
}

TEST(Verify, FindsUsesBeforeDefinitions) {
  const Kernel sound = finished(with_barriers());
  EXPECT_THAT(flaw_in(without(sound, [](auto& op) { return std::holds_alternative<Let>(op); })),
              HasSubstr("i.outer is not in scope"));
  EXPECT_THAT(flaw_in(without(sound, [](auto& op) { return std::holds_alternative<Map>(op); })),
              HasSubstr("dot_tile is read before it is written, in `multiply"));
  EXPECT_THAT(flaw_in(without(sound, [](auto& op) { return std::holds_alternative<Stage>(op); })),
              HasSubstr("w_tile is read before it is written"));

  Kernel local_sums = without(sound, [](auto& op) { return std::holds_alternative<Map>(op); });
  first<Multiply>(local_sums).overwrites = true;
  EXPECT_THAT(flaw_in(local_sums), HasSubstr("dot_tile is read before it is written, in `store"));
}

TEST(Verify, FindsWrongLayouts) {
  const Kernel sound = finished(with_barriers());
  Kernel kernel = sound;
  kernel.tiles.at("x_tile").layout.reset();
  EXPECT_THAT(flaw_in(kernel), HasSubstr("the shared tile x_tile has no layout"));
  kernel = sound;
  first<Store>(kernel).domain.layout.reset();
  EXPECT_THAT(flaw_in(kernel), HasSubstr("the operation has no layout"));
  kernel = sound;
  first<Store>(kernel).domain.layout->offset.clear();
  first<Store>(kernel).domain.layout->thread.clear();
  EXPECT_THAT(flaw_in(kernel), HasSubstr("the layout leaves out some points"));
  kernel = sound;
  kernel.team *= 2;
  EXPECT_THAT(flaw_in(kernel), HasSubstr("the layout is for 128 threads, not 256"));
  kernel = sound;
  std::ranges::reverse(first<Store>(kernel).domain.layout->thread);
  EXPECT_THAT(flaw_in(kernel), HasSubstr("the elements of dot_tile lie in other threads"));
}

TEST(Verify, MissesNeitherBarrierOfALoop) {
  const Kernel sound = finished(with_barriers());
  const auto without_barrier = [&](int which) {
    return without(sound, [&](auto& op) { return is_sync(op, SyncKind::barrier) && which-- == 0; });
  };
  EXPECT_THAT(flaw_in(without_barrier(0)), HasSubstr("this write to x_tile from a read"));
  EXPECT_THAT(flaw_in(without_barrier(1)), HasSubstr("this read of w_tile from a write"));
  EXPECT_THAT(flaw_in(without(sound, SyncKind::await_copies)),
              HasSubstr("the copy into w_tile has not been waited for"));
}

TEST(Verify, FindsEachMissingWaitOfAWarpSpecializedKernel) {
  const Kernel sound = finished(with_roles());
  for (const auto& [kind, flaw] : std::vector<std::pair<SyncKind, std::string>>{
           {SyncKind::acquire, "the ring of x_tile has not been acquired"},
           {SyncKind::publish, "ring 0 has not been published"},
           {SyncKind::await_slot, "the ring of w_tile has not been waited for"},
           {SyncKind::release, "ring 0 is never released"},
           {SyncKind::await_products, "the Multiply into dot_tile has not been waited for"},
           {SyncKind::await_previous, "x is touched before the previous kernel has ended"}}) {
    EXPECT_THAT(flaw_in(without(sound, kind)), HasSubstr(flaw));
  }
  Kernel kernel = sound;
  first<Roles>(kernel).consumer.emplace_back(Sync{SyncKind::acquire});
  EXPECT_THAT(flaw_in(kernel), HasSubstr("a consumer does the producer's work"));
}

TEST(Verify, FindsAnOperandThatIsOverwrittenInFlight) {
  // Staging all of x at once makes each iteration load its part into registers.
  Kernel kernel = finished(lowered_with(
      "sm_90a",
      "y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer).warp_specialize(consumers=1)\n"
      "dot.compute_at(y, j.outer).split(k, 64).tensorize().stage(x, j.outer)"
      ".stage(w, k.outer, depth=2)"));
  EXPECT_EQ(flaw_in(kernel), "");
  for_each_op(kernel.body, [](Op& op) {
    if (is_sync(op, SyncKind::await_products) && std::get<Sync>(op).value == 1)
      std::get<Sync>(op).value = 2;
  });
  EXPECT_THAT(flaw_in(kernel), HasSubstr("a Multiply may still read x_tile"));
}

TEST(Verify, RunsBetweenThePassesAndNamesTheOneAtFault) {
  setenv("TILEWRIGHT_VERIFY", "1", 1);
  Kernel kernel = with_barriers();
  const auto faulty_pass = [&](std::string_view pass, const Kernel&) {
    if (pass == "split_loops") kernel = without(kernel, SyncKind::barrier);
  };
  EXPECT_THAT([&] { run_passes(kernel, faulty_pass); },
              ThrowsMessage<ir::InternalError>(HasSubstr("broken after split_loops: no barrier")));
}

}  // namespace
}  // namespace tw::tile::testing
