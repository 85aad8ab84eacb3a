#include "runtime/cpu_memory.h"

#include <array>
#include <cstdlib>
#include <utility>

namespace tw::runtime {
namespace {

constexpr std::size_t kLargestKept = std::size_t{4} << 20;

/// Comes before the memory that is handed out.
struct alignas(64) Header {
  std::size_t bytes;
};

struct KeptBlocks {
  std::array<Header*, 4> blocks{};
  std::size_t oldest = 0;

  ~KeptBlocks() {
    for (Header*& block : blocks) std::free(std::exchange(block, nullptr));
  }
};
thread_local KeptBlocks kept;

}  // namespace

void* allocate_scratch(std::size_t bytes) {
  for (Header*& block : kept.blocks) {
    if (block != nullptr && block->bytes == bytes) return std::exchange(block, nullptr) + 1;
  }
  const std::size_t units = bytes / sizeof(Header) + 3;
  auto* block = static_cast<Header*>(std::aligned_alloc(alignof(Header), units * sizeof(Header)));
  if (block == nullptr) return nullptr;
  block->bytes = bytes;
  return block + 1;
}

void release_scratch(void* memory) {
  if (memory == nullptr) return;
  Header* block = static_cast<Header*>(memory) - 1;
  if (block->bytes > kLargestKept) {
    std::free(block);
    return;
  }
  for (Header*& slot : kept.blocks) {
    if (slot == nullptr) {
      slot = block;
      return;
    }
  }
  std::free(std::exchange(kept.blocks[kept.oldest++ % kept.blocks.size()], block));
}

}  // namespace tw::runtime
