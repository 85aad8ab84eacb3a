#include "generators/emulator/shared_memory.h"

#include <algorithm>
#include <cstring>

#include "generators/emulator/fault.h"
#include "generators/emulator/instructions.h"

namespace tw::emulator {
namespace {

constexpr std::byte kNaNByte{0xff};

std::int64_t offset_of(std::uint32_t address) { return std::int64_t{address} - kSharedBase; }

}  // namespace

SharedMemory::SharedMemory(int bytes, int threads)
    : bytes_(bytes, kNaNByte),
      last_writes_((bytes + kPiece - 1) / kPiece),
      last_reads_(last_writes_),
      writers_(threads) {}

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

void SharedMemory::write(int thread, std::uint32_t address, const void* from, int bytes) {
  std::memcpy(at(address, bytes), from, bytes);
  last_writes_[offset_of(address) / kPiece] = {now(), thread};
  if (thread != kAsyncWriter) writers_[thread].has_unreleased = true;
}

const std::byte* SharedMemory::read(int thread, std::uint32_t address, int bytes) {
  const std::byte* from = at(address, bytes);
  last_reads_[offset_of(address) / kPiece] = {now(), thread};
  return from;
}

void SharedMemory::start_write(std::uint32_t address) {
  spoil(address, kPiece);
  const Event& read = last_reads_[offset_of(address) / kPiece];
  if (read.time != 0 && read.time > writers_[read.thread].fenced) {
    fault("TMA writes shared memory at offset ", offset_of(address), ", which thread ", read.thread,
          " read with no fence_async_proxy since");
  }
}

void SharedMemory::spoil(std::uint32_t address, int bytes) {
  std::fill_n(at(address, bytes), bytes, kNaNByte);
  last_writes_[offset_of(address) / kPiece] = {now(), kAsyncWriter};
}

void SharedMemory::start_read(std::uint32_t address, const char* reader) {
  const Event& write = last_writes_[(at(address, kPiece) - bytes_.data()) / kPiece];
  if (write.thread != kAsyncWriter && write.time > writers_[write.thread].fenced) {
    fault(reader, " reads shared memory at offset ", offset_of(address), ", which thread ",
          write.thread, " wrote with no fence_async_proxy since");
  }
}

const std::byte* SharedMemory::finish_read(std::uint32_t address, Time started,
                                           const char* reader) {
  const std::byte* piece = at(address, kPiece);
  if (last_writes_[offset_of(address) / kPiece].time > started) {
    fault("shared memory at offset ", offset_of(address), " was written while ", reader,
          " was reading it");
  }
  return piece;
}

void SharedMemory::release(int thread) {
  if (writers_[thread].has_unreleased) unfenced_releases_.push_back({now(), thread});
  writers_[thread].has_unreleased = false;
}

void SharedMemory::acquire(int thread) { writers_[thread].acquired = now(); }

void SharedMemory::fence(int thread) {
  Writer& fencer = writers_[thread];
  fencer.fenced = now();
  while (!unfenced_releases_.empty() && unfenced_releases_.front().time < fencer.acquired) {
    const Event& release = unfenced_releases_.front();
    Time& fenced = writers_[release.thread].fenced;
    fenced = std::max(fenced, release.time);
    unfenced_releases_.pop_front();
  }
}

}  // namespace tw::emulator
