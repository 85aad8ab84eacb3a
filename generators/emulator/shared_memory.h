// One block's shared memory, which checks every access for data races.
//
// The memory is divided into pieces of 16 bytes. Each piece logs the last write of each of its
// bytes, and the reads and atomics since that write. A new access must be ordered after each logged
// access to the same bytes, unless both are reads or both are atomics. The check uses the thread's
// History (ordering.h), so its result does not depend on the order in which the threads happened to
// run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "generators/emulator/access.h"

namespace tw::emulator {

class SharedMemory {
 public:
  static constexpr int kPiece = 16;  ///< The bytes of the widest access.

  /// Every byte starts as 0xff, which is NaN in every float type.
  SharedMemory(std::uint32_t block, int bytes);

  /// Returns a pointer to `bytes` bytes (at most 16) at `address`. Faults unless they are in range
  /// and `address` is a multiple of `bytes`.
  [[nodiscard]] std::byte* at(std::uint32_t address, int bytes);
  /// Like `at`, but also logs `access`, and faults if it races with an earlier access. An
  /// asynchronous copy is logged as never ending, until `finish_copy` sets its end.
  std::byte* access(Access access, std::uint32_t address, int bytes);
  /// Like `at`, but also records that the logged copy to these bytes is complete at `end`.
  [[nodiscard]] std::byte* finish_copy(Event end, std::uint32_t address, int bytes);

 private:
  struct Log {
    std::vector<Access> writes;
    std::vector<Access> reads;
    std::vector<Access> atomics;
  };

  [[noreturn]] void report(const Access& earlier, const Access& later, std::uint32_t address) const;
  void drop_repeated(std::vector<Access>& reads);

  std::uint32_t block_;
  std::vector<std::byte> bytes_;
  std::vector<Log> logs_;
  // Scratch space for drop_repeated, which resets it to zeros.
  std::vector<std::uint16_t> bytes_by_agent_;
};

}  // namespace tw::emulator
