// One access to shared memory, and how a report of a race describes it.
#pragma once

#include <cstdint>
#include <string>

#include "generators/emulator/ordering.h"

namespace tw::emulator {

struct Thread;

struct Access {
  enum class Kind : std::uint8_t {
    load,
    store,
    copy_async,
    tma_load,
    tma_store,
    wgmma,
    pin,
    mbarrier_init,
    mbarrier_arrive,
    mbarrier_wait,
    atomic,
  };
  struct Facts {
    const char* name;
    bool writes;
    /// Whether the access goes through the async proxy, as TMA and wgmma do. Such an access is
    /// ordered after ordinary accesses only by a fence_async_proxy.
    bool is_async_proxy;
  };

  const Thread* thread = nullptr;  ///< The thread that started the access.
  /// The event at which the access is complete. A thread that is ordered after this event is
  /// ordered after the access.
  Event end;
  int line = 0;  ///< The line of the kernel's source that made the access.
  Kind kind = Kind::load;
  /// In SharedMemory's log, a bit mask of the bytes accessed within one 16-byte piece.
  std::uint16_t bytes = 0;

  [[nodiscard]] const Facts& facts() const { return kFacts[static_cast<std::size_t>(kind)]; }

 private:
  static constexpr std::array<Facts, 11> kFacts = {{
      {"a load", false, false},
      {"a store", true, false},
      {"a cp.async", true, false},
      {"a TMA load", true, true},
      {"a TMA store", false, true},
      {"a wgmma", false, true},
      {"a use of its accumulators", false, false},
      {"an mbarrier's initialisation", true, false},
      {"an arrival at an mbarrier", true, false},
      {"a wait at an mbarrier", false, false},
      {"an atomic", true, false},
  }};
};

/// An indented line for a report: "\n  a load by thread 3 of block 0, on line 12: load_shared...".
[[nodiscard]] std::string describe(const Access& access);

}  // namespace tw::emulator
