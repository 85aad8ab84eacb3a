#include "autoscheduler/search.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace tw::autoscheduler {
namespace {

using testing::ElementsAre;

constexpr double kFails = 0;

// Plays back times, in batches of two.
struct Playback final : Measurer {
  explicit Playback(std::vector<double> times) : alone(times), in_race(std::move(times)) {}

  std::size_t prepare(std::size_t first) override {
    prepared = std::min(first + 2, alone.size());
    return prepared - first;
  }
  Trial measure(std::size_t rank) override {
    EXPECT_LT(rank, prepared);
    return alone[rank] == kFails ? Trial{.failure = "wrong"} : Trial{alone[rank]};
  }
  std::vector<double> race(const std::vector<std::size_t>& ranks) override {
    raced = ranks;
    std::vector<double> times;
    times.reserve(ranks.size());
    for (const std::size_t rank : ranks) times.push_back(in_race[rank]);
    if (std::ranges::find(times, kFails) == times.end()) return times;
    alone = in_race;
    return {};
  }
  SearchResult run(const SearchLimits& limits = {}) { return search(alone.size(), *this, limits); }

  std::vector<double> alone;
  std::vector<double> in_race;
  std::size_t prepared = 0;
  std::vector<std::size_t> raced;
};

TEST(Search, TheRaceDecidesAndIncludesTheFirstChoice) {
  Playback device({9, 3, kFails, 2, 8});
  device.in_race[1] = 1;
  const SearchResult result = device.run({.leaders = 2});
  EXPECT_THAT(device.raced, ElementsAre(3, 1, 0));
  EXPECT_EQ(result.winner, 1);
  EXPECT_EQ(result.trials[2].failure, "wrong");
}

TEST(Search, ALeaderThatFailsLaterLoses) {
  Playback device({9, 3, 2});
  device.in_race[2] = kFails;
  EXPECT_EQ(device.run().winner, 1);
}

TEST(Search, FailuresDoNotCountAgainstTheLimit) {
  Playback device({kFails, 5, kFails, 4, 1});
  const SearchResult result = device.run({.measured = 2});
  EXPECT_EQ(result.trials.size(), 4);
  EXPECT_EQ(result.winner, 3);
}

TEST(Search, WithNoTimeItStopsAtTheFirstThatWorks) {
  Playback device({kFails, kFails, 5, 1});
  const SearchResult result = device.run({.seconds = -1});
  EXPECT_EQ(result.trials.size(), 3);
  EXPECT_EQ(result.winner, 2);
}

TEST(Search, WithNoTimeItGivesUpOnFailures) {
  EXPECT_EQ(Playback(std::vector(100, kFails)).run({.seconds = -1}).trials.size(), 4);
}

TEST(Search, HasNoWinnerIfAllFail) { EXPECT_FALSE(Playback({kFails, kFails}).run().winner); }

}  // namespace
}  // namespace tw::autoscheduler
