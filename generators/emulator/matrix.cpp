// Emulates ldmatrix, stmatrix, mma and wgmma, each of which is computed once for a whole warp. The
// register layouts of their fragments are described in generators/cuda/device.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#include "generators/emulator/cluster.h"

namespace tw::emulator {
namespace {

constexpr int kRows = 16;        // The rows of a warp's tile.
constexpr int kDepthBytes = 32;  // The bytes along K of every mma and wgmma.
constexpr int kMaxWidth = 256;

using Fragment = std::array<std::uint32_t, 4>;

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

float widen_f16(std::uint16_t bits) {
  const std::uint32_t rest = (bits & 0x7fffU) << 13;
  const float size = rest >= 0x7c00U << 13 ? std::bit_cast<float>(rest | 0x7f800000)
                                           : std::bit_cast<float>(rest) * 0x1p112F;
  return bits >> 15 != 0 ? -size : size;
}

float widen_float8(std::uint8_t bits, bool is_e5m2) {
  if (is_e5m2) return widen_f16(bits << 8);
  const float size = (bits & 0x7f) == 0x7f ? NAN : 256 * widen_f16((bits & 0x7f) << 7);
  return bits >> 7 != 0 ? -size : size;
}

int bytes_of(Element element) {
  if (element >= Element::i8) return 1;
  return element == Element::tf32 ? 4 : 2;
}

// Tensor cores drop the low 13 bits of a tf32 without rounding.
float decode(Element element, bool is_a, const std::byte* from) {
  switch (element) {
    case Element::e4m3_e4m3: return widen_float8(load<std::uint8_t>(from), false);
    case Element::e4m3_e5m2: return widen_float8(load<std::uint8_t>(from), !is_a);
    case Element::e5m2_e4m3: return widen_float8(load<std::uint8_t>(from), is_a);
    case Element::e5m2_e5m2: return widen_float8(load<std::uint8_t>(from), true);
    case Element::f16: return widen_f16(load<std::uint16_t>(from));
    case Element::bf16: return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(from)} << 16);
    case Element::tf32: return std::bit_cast<float>(load<std::uint32_t>(from) & ~0x1fffU);
    case Element::i8: break;
  }
  return load<std::int8_t>(from);
}

// The operands of one mma or wgmma, converted to floats. Floats serve for i8 too, since a float
// holds a sum of 32 products of i8 exactly.
class Product {
 public:
  // One operand, indexed by k and then by the row of A or the column of B.
  using Side = std::array<std::array<float, kMaxWidth>, kDepthBytes>;

  // Leaves the operands uninitialised, since only elements that have been set are read.
  Product(Element element, int width)
      : element_(element), size_(bytes_of(element)), width_(width) {}

  Side& a() { return a_; }
  Side& b() { return b_; }

  // Decodes `bytes` bytes into row or column `line`, starting at byte `first` along K.
  void set_along_k(Side& side, int line, int first, const void* from, int bytes) const {
    const auto* element = static_cast<const std::byte*>(from);
    for (int k = first / size_; k < (first + bytes) / size_; ++k, element += size_) {
      side[k][line] = decode(element_, &side == &a_, element);
    }
  }

  // Decodes element `k` of the 8 rows or columns that start at `first`.
  void set_across_k(Side& side, int k, int first, const std::byte* from) const {
    for (int i = 0; i < 8; ++i, from += size_)
      side[k][first + i] = decode(element_, &side == &a_, from);
  }

  void set_a_fragment(int lane, const std::uint32_t* words) {
    for (int i = 0; i < 4; ++i) {
      set_along_k(a_, lane / 4 + 8 * (i % 2), 4 * (lane % 4) + 16 * (i / 2), &words[i], 4);
    }
  }

  void add_to(const std::array<void*, kLanes>& accumulators) const {
    for (int row = 0; row < kRows; ++row) {
      for (int first = 0; first < width_; first += 8) {
        std::array<float, 8> sums{};
        for (int k = 0; k < kDepthBytes / size_; ++k) {
          for (int i = 0; i < 8; ++i) sums[i] += a_[k][row] * b_[k][first + i];
        }
        for (int i = 0; i < 8; ++i) {
          add(accumulators[row % 8 * 4 + i / 2], first / 2 + row / 8 * 2 + i % 2, sums[i]);
        }
      }
    }
  }

 private:
  void add(void* registers, int position, float sum) const {
    if (element_ == Element::i8) {
      static_cast<std::uint32_t*>(registers)[position] += static_cast<std::int32_t>(sum);
      return;
    }
    float& total = static_cast<float*>(registers)[position];
    total += sum;
    // The instructions for 8-bit floats keep only 13 bits of a sum's fraction, and cut off the
    // rest.
    if (element_ > Element::i8)
      total = std::bit_cast<float>(std::bit_cast<std::uint32_t>(total) & ~0x3ffU);
  }

  Element element_;
  int size_;
  int width_;
  Side a_;
  Side b_;
};

template <class Operands, class Action>
void with_all_lanes(const char* instruction, Operands own, Action action) {
  Thread& thread = running_thread();
  with_whole_warp(thread, instruction, &own, [&](Warp& warp) {
    if (warp.live != ~0U) fault(instruction, " needs all 32 lanes of its warp");
    action([&](int lane) -> Operands& { return *static_cast<Operands*>(warp.operands[lane]); });
  });
}

// A row of ldmatrix or stmatrix counts as an access by the lane that gave its address.
std::byte* access_row(int lane, Access::Kind kind, unsigned address) {
  const Thread& giver = running_thread().warp->threads[lane];
  return giver.block->shared.access(giver.access(kind), address, SharedMemory::kPiece);
}

// The lane, and the byte of its register, that holds a 16-bit element of an 8 x 8 matrix.
std::pair<int, int> holder_of(int row, int column, bool transpose) {
  if (transpose) std::swap(row, column);
  return {row * 4 + column / 2, column % 2 * 2};
}

void load_matrices(unsigned* to, unsigned row, int count, bool transpose) {
  struct Operands {
    std::byte* to;
    unsigned row;
  };
  const Operands own{reinterpret_cast<std::byte*>(to), row};
  with_all_lanes("load_matrices", own, [&](auto of) {
    for (int giver = 0; giver < 8 * count; ++giver) {
      const std::byte* from = access_row(giver, Access::Kind::load, of(giver).row);
      for (int column = 0; column < 8; ++column, from += 2) {
        const auto [lane, byte] = holder_of(giver % 8, column, transpose);
        std::memcpy(&of(lane).to[giver / 8 * 4 + byte], from, 2);
      }
    }
  });
}

void store_matrices(unsigned row, const unsigned* from, bool transpose) {
  struct Operands {
    const std::byte* from;
    unsigned row;
  };
  const Operands own{reinterpret_cast<const std::byte*>(from), row};
  with_all_lanes("store_matrices", own, [&](auto of) {
    for (int giver = 0; giver < kLanes; ++giver) {
      std::array<std::uint16_t, 8> values{};
      for (int column = 0; column < 8; ++column) {
        const auto [lane, byte] = holder_of(giver % 8, column, transpose);
        values[column] = load<std::uint16_t>(&of(lane).from[giver / 8 * 4 + byte]);
      }
      std::memcpy(access_row(giver, Access::Kind::store, of(giver).row), values.data(),
                  sizeof values);
    }
  });
}

void mma(Element element, void* accumulators, const unsigned* a, const unsigned* b) {
  struct Operands {
    void* accumulators;
    const unsigned* a;
    const unsigned* b;
  };
  with_all_lanes("mma", Operands{accumulators, a, b}, [&](auto of) {
    Product product(element, 8);
    std::array<void*, kLanes> all{};
    for (int lane = 0; lane < kLanes; ++lane) {
      all[lane] = of(lane).accumulators;
      product.set_a_fragment(lane, of(lane).a);
      for (int i = 0; i < 2; ++i) {
        product.set_along_k(product.b(), lane / 4, 4 * (lane % 4) + 16 * i, &of(lane).b[i], 4);
      }
    }
    product.add_to(all);
  });
}

// A wgmma operand in shared memory: one warp's rows of A, or all the columns of B.
struct SharedOperand {
  std::uint64_t descriptor = 0;
  bool transposed = false;
  int first = 0;
  int count = 0;

  // Calls `see(address, line, k)` for each 16-byte piece of the operand. A line is a row of A or a
  // column of B, counted from `first`. Normally the piece holds part of one line, starting at byte
  // k. If the operand is transposed, the piece holds element k of 8 consecutive lines.
  template <class See>
  void for_each_piece(See see) const {
    const auto field = [&](int bit) { return static_cast<int>(descriptor >> bit & 0x3fff) * 16; };
    const int start = field(0);
    const int leading = field(16);
    const int stride = field(32);
    const int swizzle = std::array{0, 128, 64, 32}[descriptor >> 62];
    const int pitch = std::max(swizzle, SharedMemory::kPiece);
    for (int line = first; line < first + count; line += transposed ? 8 : 1) {
      for (int k = 0; k < (transposed ? 16 : kDepthBytes);
           k += transposed ? 1 : SharedMemory::kPiece) {
        int offset = 0;
        if (!transposed) {
          offset = line / 8 * stride + line % 8 * pitch + (swizzle != 0 ? k : k / 16 * leading);
        } else if (swizzle != 0) {
          offset = 2 * line / pitch * leading + k / 8 * stride + k % 8 * pitch + 2 * line % pitch;
        } else {
          offset = line / 8 * stride + k / 8 * leading + k % 8 * pitch;
        }
        see(swizzled(start + offset, swizzle), line - first, k);
      }
    }
  }
};

// Returns the operands A and B. A has no rows if it comes from registers.
std::array<SharedOperand, 2> shared_operands(const WarpgroupMultiply& shape, const Warp& warp) {
  const int rows = shape.a_registers == nullptr ? kRows : 0;
  return {{{shape.a, shape.transpose_a, warp.index % 4 * kRows, rows},
           {shape.b, shape.transpose_b, 0, shape.width}}};
}

bool holds(std::span<const std::byte> registers, const void* address) {
  return !std::less<>()(address, registers.data()) &&
         std::less<>()(address, registers.data() + registers.size());
}

// The emulator cannot see a kernel read its registers, but generated code calls `pin` on
// accumulators before it uses them. While a wgmma is adding to the accumulators, only another wgmma
// may use them. So such a pin is noted, and wgmma_wait reports a race unless a wgmma followed it.
void pin(const void* first, int bytes) {
  Thread& thread = running_thread();
  const Warp& warp = *thread.warp;
  const std::span registers(static_cast<const std::byte*>(first), bytes);
  const auto writer = std::ranges::find_if(warp.multiplies, [&](const WarpMultiply& multiply) {
    return holds(registers, multiply.accumulators[thread.lane()]);
  });
  if (writer == warp.multiplies.end()) return;
  thread.early_pins.push_back({registers, writer->access, thread.access(Access::Kind::pin)});
}

// The lanes do not wait for each other here. Each lane records its own operands, and the last lane
// to arrive starts the multiply.
void wgmma(const WarpgroupMultiply& shape) {
  Thread& thread = running_thread();
  Warp& warp = *thread.warp;
  if (!warp.has_fenced) fault("a wgmma before any wgmma_fence");
  const std::size_t position = thread.started_multiplies++ - warp.finished_multiplies;
  if (position == warp.multiplies.size()) {
    const Event end = thread.block->cluster.next_event(warp.last_multiply);
    warp.multiplies.push_back({.shape = shape,
                               .group = thread.committed_multiplies,
                               .access = thread.access(Access::Kind::wgmma, end)});
  }
  std::erase_if(thread.early_pins,
                [&](const EarlyPin& early) { return holds(early.registers, shape.accumulators); });
  WarpMultiply& multiply = warp.multiplies.at(position);
  const auto uniform = [](const WarpgroupMultiply& of) { return std::tie(of.a, of.b, of.width); };
  if (uniform(shape) != uniform(multiply.shape)) {
    fault("the lanes of a warp gave a wgmma different descriptors");
  }
  multiply.accumulators[thread.lane()] = shape.accumulators;
  if (shape.a_registers != nullptr) {
    multiply.a_registers[thread.lane()] = load<Fragment>(shape.a_registers);
  }
  multiply.lanes |= 1U << thread.lane();
  if (multiply.lanes != ~0U) return;

  multiply.access.thread = &thread;
  for (const SharedOperand& operand : shared_operands(shape, warp)) {
    operand.for_each_piece([&](std::uint32_t address, int /*line*/, int /*k*/) {
      thread.block->shared.access(multiply.access, address, SharedMemory::kPiece);
    });
  }
}

void finish(const WarpMultiply& multiply, const Warp& warp, SharedMemory& shared) {
  if (multiply.lanes != ~0U) fault("a wgmma needs all 32 lanes of its warp");
  Product product(multiply.shape.element, multiply.shape.width);
  const auto gather = [&](const SharedOperand& operand, Product::Side& side) {
    operand.for_each_piece([&](std::uint32_t address, int line, int k) {
      const std::byte* piece = shared.at(address, SharedMemory::kPiece);
      if (operand.transposed) {
        product.set_across_k(side, k, line, piece);
      } else {
        product.set_along_k(side, line, k, piece, SharedMemory::kPiece);
      }
    });
  };
  const auto [a, b] = shared_operands(multiply.shape, warp);
  gather(a, product.a());
  gather(b, product.b());
  for (int lane = 0; lane < kLanes && a.count == 0; ++lane) {
    product.set_a_fragment(lane, multiply.a_registers[lane].data());
  }
  product.add_to(multiply.accumulators);
}

void wgmma_wait(int pending) {
  Thread& thread = running_thread();
  if (!thread.early_pins.empty()) {
    fault("race on registers: the first of these accesses has not been waited for:",
          describe(thread.early_pins.front().multiply), describe(thread.early_pins.front().pin));
  }
  with_whole_warp(thread, "wgmma_wait", nullptr, [&](Warp& warp) {
    const int last_group = thread.committed_multiplies - pending - 1;
    auto next = warp.multiplies.begin();
    for (; next != warp.multiplies.end() && next->group <= last_group; ++next) {
      finish(*next, warp, thread.block->shared);
      ++warp.finished_multiplies;
      for (Thread& lane : std::span(warp.threads, kLanes)) {
        lane.history.await(History::Unit::wgmma, next->access.end);
      }
    }
    warp.multiplies.erase(warp.multiplies.begin(), next);
  });
}

}  // namespace

void add_matrix_instructions(Instructions& table) {
  table.load_matrices = load_matrices;
  table.store_matrices = store_matrices;
  table.mma = mma;
  table.wgmma = wgmma;
  table.wgmma_fence = [] { running_thread().warp->has_fenced = true; };
  table.wgmma_commit = [] { ++running_thread().committed_multiplies; };
  table.wgmma_wait = wgmma_wait;
  table.pin = pin;
}

}  // namespace tw::emulator
