// How a pipeline is divided into parts: by recorded times, and with work linear in its size.
#include <gmock/gmock.h>

#include <algorithm>

#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/cheapest_division.h"
#include "dsl/dsl.h"
#include "schedules/apply/apply.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

using testing::HasSubstr;
using testing::Not;

const sched::Target hopper = sched::parse_target("sm_90a");

/// A channels-first convolution of `x`, with `channels` in and out.
Func convolved(const Input& x, const Input& w, std::int64_t channels, const std::string& name) {
  const Axis n("n", 64), k("k", channels), q("q", 4094), c("c", channels), s("s", 3);
  const Func y(name);
  y(n, k, q) = sum({c, s}, cast(f32, x(n, c, q + s)) * cast(f32, w(k, c, s)));
  return y;
}

/// Two convolutions that share no tensor, so that each can be laid out on its own.
ir::Program two_convolutions() {
  const Input a("a", f16, {64, 32, 4096}), b("b", f16, {64, 64, 4096});
  const Weight u("u", f16, {32, 32, 3}), v("v", f16, {64, 64, 3});
  return Pipeline("two", {a, b, u, v}, {convolved(a, u, 32, "y"), convolved(b, v, 64, "z")})
      .program();
}

std::string storage_by(const RecordedSeconds& recorded) {
  const auto in_turn = [](std::size_t count, const auto& run) {
    for (std::size_t n = 0; n < count; ++n) run(n);
  };
  return sched::to_string(
      cheapest_division(two_convolutions(), hopper, {}, recorded, in_turn).storage);
}

/// Whether `part` is the convolution that reads `input` as the caller gave it.
bool convolves_directly(const Part& part, const std::string& input) {
  const auto is_it = [&](const auto& names) { return names.second == input; };
  return std::ranges::any_of(part.uses.front(), is_it) && !part.last_func.ends_with("_packed");
}

TEST(CheapestDivision, RecordedTimesSettleEachStretchOnItsOwn) {
  for (const auto& [direct, transposed] : {std::pair("a", "b"), std::pair("b", "a")}) {
    const std::string storage = storage_by(
        [&](const Part& part) { return convolves_directly(part, transposed) ? 3.0 : 1.0; });
    EXPECT_THAT(storage, HasSubstr(transposed + std::string(".reorder_storage(0, 2, 1)")));
    EXPECT_THAT(storage, Not(HasSubstr(direct + std::string(".reorder_storage"))));
  }
}

TEST(CheapestDivision, ASideWithRecordsIsNeverLeftForOneWithout) {
  const std::string storage = storage_by([](const Part& part) -> std::optional<double> {
    const bool is_of_a = part.last_func == "a_packed" || part.last_func == "y";
    const bool is_direct = convolves_directly(part, "a") || convolves_directly(part, "b");
    return is_of_a != is_direct ? std::optional(100.0) : std::nullopt;
  });
  EXPECT_THAT(storage, HasSubstr("a.reorder_storage"));
  EXPECT_THAT(storage, Not(HasSubstr("b.reorder_storage")));
}

/// Each layer writes a product into its own cache, and multiplies by the old cache.
ir::Program cached_layers(int layers, bool gathers) {
  const Input table("table", f32, {9, 64}), at("at", i32, {1});
  const Axis one("one", 1), i("i", 64), k("k", 64);
  std::vector<Argument> arguments = {table, at};
  std::vector<Result> results;
  Func x("x");
  x(i) = gathers ? table(at(0), i) : table(0, i);
  for (int layer = 0; layer < layers; ++layer) {
    const std::string n = std::to_string(layer);
    const Input cache("cache" + n, f32, {64, 64});
    const Weight w("w" + n, f32, {64, 64});
    const Func row("row" + n), next("next" + n);
    row(one, i) = sum(k, x(k) * w(i, k));
    next(i) = sum(k, x(k) * cache(i, k));
    arguments.insert(arguments.end(), {cache, w});
    results.push_back(update(cache, {at(0), 0}, row));
    x = next;
  }
  results.emplace_back(x);
  return Pipeline("cached", arguments, results).program();
}

TEST(Divide, EqualLayersThatUpdateInputsAreEqualParts) {
  for (const bool gathers : {false, true}) {
    const ir::Program program = cached_layers(12, gathers);
    const Division division = divide(program, hopper, {});
    EXPECT_GE(division.order.size(), 12);
    EXPECT_EQ(division.parts.size(), divide(cached_layers(6, gathers), hopper, {}).parts.size());
    std::vector<sched::Steps> chosen;
    for (const Part& part : division.parts) {
      chosen.push_back(candidates(part.program, hopper, part.given).front().steps);
    }
    const sched::Steps steps = assemble(division, chosen);
    EXPECT_TRUE(is_complete(sched::apply(program, hopper, steps), steps));
  }
}

std::size_t largest_part(const ir::Program& program) {
  std::size_t most = 0;
  for (const Part& part : divide(program, hopper, {}).parts) {
    most = std::max(most, part.program.definitions.size());
  }
  return most;
}

ir::Program residual_norms(int layers) {
  const Input input("input", f32, {32, 64});
  const Axis i("i", 32), j("j", 64);
  Func x("x");
  x(i, j) = input(i, j);
  for (int layer = 0; layer < layers; ++layer) {
    const Func total("total" + std::to_string(layer)), next("next" + std::to_string(layer));
    total(i) = sum(j, x(i, j));
    next(i, j) = x(i, j) + x(i, j) / total(i);
    x = next;
  }
  return Pipeline("norms", {input}, {x}).program();
}

TEST(Divide, ALongerChainOfNormsHasMorePartsAndNoLargerOnes) {
  EXPECT_EQ(divide(residual_norms(4), hopper, {}).order.size(), 1);
  EXPECT_LE(largest_part(residual_norms(60)), 30);
}

}  // namespace
}  // namespace tw::autoscheduler
