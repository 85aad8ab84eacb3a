#include "runtime/replays.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/error.h"
#include "runtime/replay.h"

namespace tw::runtime {
namespace {

// Below this, patching and launching a graph is no quicker than launching the kernels.
constexpr std::int64_t kFewestLaunches = 8;
constexpr std::int64_t kMostLaunches = 8192;
constexpr std::size_t kMostKept = 32;
constexpr int kCallsBeforeBuilding = 4;
// The GPU idles until the first piece is patched, and pauses at the end of each.
constexpr std::size_t kFirstPiece = 8;
constexpr std::size_t kPieceGrowth = 8;

// A repeat leaves the buffers of its frame swapped.
void run_on_a_copy(const LoadedSteps& steps, Frame frame) {
  std::pmr::vector<void*> buffers(frame.buffers.begin(), frame.buffers.end(), frame.scratch);
  frame.buffers = buffers;
  steps.run(frame);
}

// Steps without a repeat, at any sizes.
class Relay {
 public:
  Relay(Device& device, const LoadedSteps& steps, std::size_t buffers, Stream stream)
      : steps_(steps) {
    const std::vector<Launch> launches = steps.launches(nullptr, buffers);
    for (std::size_t first = 0, wanted = kFirstPiece; first < launches.size();
         wanted += kPieceGrowth) {
      const std::size_t left = launches.size() - first;
      const std::size_t count = left < wanted + wanted / 2 ? left : wanted;
      pieces_.push_back(
          {first, count, {device, std::span(launches).subspan(first, count), nullptr, stream}});
      first += count;
    }
  }

  void run(const Frame& frame) {
    for (auto& [first, count, replay] : pieces_) {
      if (!replay.try_run(frame)) steps_.run_some(frame, first, count);
    }
  }

 private:
  struct Piece {
    std::size_t first;
    std::size_t count;
    Replay replay;
  };
  const LoadedSteps& steps_;
  std::vector<Piece> pieces_;
};

// What is built for a stream and a setting, once enough calls have asked for it.
template <class Built>
struct Slot {
  /// True once only.
  bool is_due() { return calls_to_go > 0 && --calls_to_go == 0; }

  Stream stream = nullptr;
  Setting setting;
  std::mutex mutex;  // For the rest. A call that finds it held goes another way.
  int calls_to_go = kCallsBeforeBuilding;
  Built built;
};

// The slots that were used last.
template <class Built>
class Recent {
 public:
  std::shared_ptr<Slot<Built>> find(const Frame& frame) {
    std::shared_ptr<Slot<Built>> evicted;  // Destroyed after the lock is released.
    const std::scoped_lock lock(mutex_);
    auto found = std::ranges::find_if(slots_, [&](const auto& slot) {
      return slot->stream == frame.stream && slot->setting.is_that_of(frame);
    });
    if (found == slots_.end()) {
      auto slot = std::make_shared<Slot<Built>>();
      slot->stream = frame.stream;
      slot->setting = Setting(frame);
      if (slots_.size() < kMostKept) slots_.emplace_back();
      evicted = std::exchange(slots_.back(), std::move(slot));
      found = slots_.end() - 1;
    }
    std::rotate(slots_.begin(), found, found + 1);
    return slots_.front();
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Slot<Built>>> slots_;
};

}  // namespace

struct Replays::Graphs {
  std::atomic<bool> has_been_called = false;
  Recent<std::optional<Replay>> wholes;
  Recent<std::map<const LoadedSteps*, Relay>> relays;  // By their stream alone.
};

Replays::Replays(Device& device) : device_(device), graphs_(std::make_unique<Graphs>()) {
  const char* variable = std::getenv("TILEWRIGHT_GRAPHS");
  const std::string_view asked = variable == nullptr ? "" : variable;
  if (asked == "always") policy_ = Policy::always;
  if (asked == "never" || device.create_graph() == nullptr) policy_ = Policy::never;
}

Replays::~Replays() = default;

void Replays::expect(const LoadedSteps& steps, std::size_t buffers) {
  if (!steps.has_a_repeat() && suit(std::ssize(steps))) courses_.push_back({&steps, buffers});
}

bool Replays::suit(std::int64_t launches) const {
  const std::int64_t fewest = policy_ == Policy::always ? 1 : kFewestLaunches;
  return policy_ != Policy::never && fewest <= launches && launches <= kMostLaunches;
}

void Replays::try_to_build(const auto& build) const {
  try {
    build();
  } catch (const Error&) {
    if (policy_ == Policy::always) throw;  // Otherwise calls do without.
  }
}

void Replays::run(const LoadedSteps& steps, const Frame& frame) {
  const auto slot = graphs_->wholes.find(frame);
  const std::unique_lock lock(slot->mutex, std::try_to_lock);
  if (!lock) return run_in_relay(steps, frame);
  const auto build = [&] {
    slot->built.emplace(device_, steps.launches(&frame.sizes, frame.buffers.size()), &frame,
                        frame.stream);
  };
  // The first call takes the way of the later ones, so that the second finds nothing cold.
  const bool is_first = !graphs_->has_been_called && !graphs_->has_been_called.exchange(true);
  if (!slot->built && (is_first || policy_ == Policy::always)) try_to_build(build);
  if (is_first && policy_ != Policy::always) build_relays(frame.stream);
  if (slot->built && slot->built->try_run(frame)) return;
  run_in_relay(steps, frame);  // First, so that the GPU works while the graph is built.
  if (slot->is_due()) try_to_build(build);
}

void Replays::run_in_relay(const LoadedSteps& steps, const Frame& frame) {
  const auto slot = graphs_->relays.find({.stream = frame.stream});
  std::unique_lock lock(slot->mutex, std::try_to_lock);
  if (lock && slot->built.contains(&steps)) return slot->built.at(&steps).run(frame);
  run_on_a_copy(steps, frame);
  if (!lock || !slot->is_due()) return;
  lock.unlock();
  build_relays(frame.stream);
}

void Replays::build_relays(Stream stream) {
  const auto slot = graphs_->relays.find({.stream = stream});
  const std::scoped_lock lock(slot->mutex);
  for (const Course& course : courses_) {
    try_to_build([&] {
      slot->built.try_emplace(course.steps, device_, *course.steps, course.buffers, stream);
    });
  }
}

void Replays::forget() { graphs_ = std::make_unique<Graphs>(); }

}  // namespace tw::runtime
