// One block's shared memory, and who may see what was written to it.
//
// TMA and wgmma read through the "async proxy", which sees an ordinary write only after a fence by
// the writer, or by a thread that has synchronised with the writer since. So each 16 bytes remember
// their last write, on a clock that all the block's threads share:
//
//   time 7: thread 3 writes          time 8: thread 3 arrives at a barrier (release)
//   time 9: thread 0 leaves it (acquire)   then: thread 0 fences, and the write of time 7 is seen
//
// An acquire is taken to follow every earlier release, which may miss a fault but never makes one
// up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

namespace tw::emulator {

class SharedMemory {
 public:
  using Time = std::uint64_t;
  static constexpr int kAsyncWriter = -1;  ///< In place of a thread: TMA.
  static constexpr int kPiece = 16;        ///< The bytes that asynchronous reads come in.

  /// Every byte starts as 0xff, which is NaN in every float type.
  SharedMemory(int bytes, int threads);

  /// Faults unless the bytes, 16 at most, are in range and aligned to their number.
  [[nodiscard]] std::byte* at(std::uint32_t address, int bytes);
  void write(int thread, std::uint32_t address, const void* from, int bytes);
  /// Where an ordinary read by one of the block's threads finds its bytes.
  [[nodiscard]] const std::byte* read(int thread, std::uint32_t address, int bytes);
  /// For a write by TMA that starts now. Faults if the piece was read with no fence since.
  void start_write(std::uint32_t address);
  /// Marks bytes that a copy is on its way to: until it lands they are NaN.
  void spoil(std::uint32_t address, int bytes);
  /// For an asynchronous read that starts now. Faults if the piece was written with no fence since.
  void start_read(std::uint32_t address, const char* reader);
  /// The piece, for an asynchronous read that ends now. Faults if it was written since `started`.
  [[nodiscard]] const std::byte* finish_read(std::uint32_t address, Time started,
                                             const char* reader);

  [[nodiscard]] Time now() { return ++clock_; }
  void release(int thread);
  void acquire(int thread);
  void fence(int thread);

 private:
  struct Event {
    Time time = 0;
    int thread = kAsyncWriter;
  };
  struct Writer {
    bool has_unreleased = false;
    Time acquired = 0;
    Time fenced = 0;  // The async proxy follows its reads and writes from before this.
  };

  std::vector<std::byte> bytes_;
  std::vector<Event> last_writes_;
  std::vector<Event> last_reads_;
  std::vector<Writer> writers_;
  std::deque<Event> unfenced_releases_;
  Time clock_ = 0;
};

}  // namespace tw::emulator
