#include "generators/emulator/shared_memory.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "generators/emulator/cluster.h"

namespace tw::emulator {
namespace {

constexpr std::byte kNaNByte{0xff};
constexpr std::size_t kFewReads = 8;

std::int64_t offset_of(std::uint32_t address) { return std::int64_t{address} - kSharedBase; }

std::uint16_t bytes_in_piece(std::uint32_t address, int bytes) {
  return ((1U << bytes) - 1) << address % SharedMemory::kPiece;
}

bool has_no_bytes(const Access& access) { return access.bytes == 0; }

Order order_between_threads(const Access& earlier) {
  return earlier.facts().writes ? Order::visible : Order::executed;
}

inline bool is_race(const Access& earlier, const Access& later) {
  if ((earlier.bytes & later.bytes) == 0) return false;
  const bool needs_fence = later.facts().is_async_proxy && !earlier.facts().is_async_proxy;
  const Order order = needs_fence ? Order::fenced : order_between_threads(earlier);
  return !later.thread->history.follows(earlier.end, order);
}

}  // namespace

SharedMemory::SharedMemory(std::uint32_t block, int bytes)
    : block_(block), bytes_(bytes, kNaNByte), logs_((bytes + kPiece - 1) / kPiece) {}

std::byte* SharedMemory::at(std::uint32_t address, int bytes) {
  const std::int64_t offset = offset_of(address);
  if (offset < 0 || offset + bytes > std::ssize(bytes_)) {
    fault("shared memory access out of range: ", bytes, " bytes at offset ", offset, " of ",
          bytes_.size());
  }
  if ((offset & (bytes - 1)) != 0) {
    fault("misaligned shared memory access: ", bytes, " bytes at offset ", offset);
  }
  return bytes_.data() + offset;
}

std::byte* SharedMemory::access(Access access, std::uint32_t address, int bytes) {
  std::byte* data = at(address, bytes);
  if (!access.thread->block->cluster.launch().checks_races()) return data;
  access.bytes = bytes_in_piece(address, bytes);
  Log& log = logs_[offset_of(address) / kPiece];
  const bool is_atomic = access.kind == Access::Kind::atomic;
  if (is_atomic || !access.facts().writes) {
    for (const std::vector<Access>* others : {&log.writes, is_atomic ? &log.reads : &log.atomics}) {
      for (const Access& earlier : *others) {
        if (is_race(earlier, access)) report(earlier, access, address);
      }
    }
    std::vector<Access>& alike = is_atomic ? log.atomics : log.reads;
    if (alike.size() == alike.capacity()) drop_repeated(alike);
    alike.push_back(access);
    return data;
  }
  // This write is ordered after the logged accesses to its bytes, so whatever follows the write
  // follows those accesses too. They can therefore be dropped from the log.
  for (std::vector<Access>* accesses : {&log.writes, &log.reads, &log.atomics}) {
    for (Access& earlier : *accesses) {
      if (is_race(earlier, access)) report(earlier, access, address);
      earlier.bytes &= ~access.bytes;
    }
    std::erase_if(*accesses, has_no_bytes);
  }
  log.writes.push_back(access);
  return data;
}

std::byte* SharedMemory::finish_copy(Event end, std::uint32_t address, int bytes) {
  for (Access& write : logs_[offset_of(address) / kPiece].writes) {
    if (write.bytes == bytes_in_piece(address, bytes)) write.end = end;
  }
  return at(address, bytes);
}

void SharedMemory::report(const Access& earlier, const Access& later, std::uint32_t address) const {
  const History& history = later.thread->history;
  const char* cause = "no barrier or wait orders these accesses";
  if (earlier.end.epoch == kNever) {
    cause = "the first of these accesses has not been waited for";
  } else if (history.follows(earlier.end, order_between_threads(earlier))) {
    cause = "no fence_async_proxy comes between these accesses";
  } else if (history.follows(earlier.end, Order::executed)) {
    cause = "only a relaxed barrier, which orders no writes, comes between these accesses";
  }
  const int byte = std::countr_zero<std::uint16_t>(earlier.bytes & later.bytes);
  fault("data race at offset ", offset_of(address) / kPiece * kPiece + byte,
        " of the shared memory of block ", block_, ": ", cause, ":", describe(earlier),
        describe(later));
}

// Compacts a log to each agent's last read of each byte, and then reserves twice the remaining
// size. So the amortised cost of a read is constant, and the log stays bounded however often a tile
// is read.
void SharedMemory::drop_repeated(std::vector<Access>& reads) {
  for (Access& read : std::views::reverse(reads)) {
    if (read.end.agent >= bytes_by_agent_.size()) bytes_by_agent_.resize(read.end.agent + 1);
    std::uint16_t& read_later = bytes_by_agent_[read.end.agent];
    read.bytes &= ~read_later;
    read_later |= read.bytes;
  }
  std::erase_if(reads, has_no_bytes);
  for (const Access& read : reads) bytes_by_agent_[read.end.agent] = 0;
  reads.reserve(std::max(kFewReads, 2 * reads.size()));
}

}  // namespace tw::emulator
