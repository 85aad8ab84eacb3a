// TMA descriptors: which ones the driver accepts, and which bytes a box covers.
#pragma once

#include <cstdint>
#include <vector>

#include "generators/emulator/instructions.h"
#include "runtime/device.h"

namespace tw::emulator {

/// Faults on whatever cuTensorMapEncodeTiled or cuTensorMapEncodeIm2col would refuse.
void encode_tensor_map(const runtime::TensorMapRequest& request, runtime::TensorMap& map);

/// 16 bytes of a box.
struct BoxPiece {
  std::uint32_t shared = 0;
  int bytes = 0;  ///< How many of them, from the first, lie inside the tensor.
  std::byte* global = nullptr;
};

/// Faults on a descriptor, an address or coordinates that the instruction cannot take.
[[nodiscard]] std::vector<BoxPiece> pieces_of(const TensorCopy& copy);

/// Where TMA and wgmma keep the byte of `address`, with a swizzle 32, 64 or 128 bytes wide, or 0.
[[nodiscard]] inline std::uint32_t swizzled(std::uint32_t address, std::uint32_t width) {
  return width == 0 ? address : address ^ (address / 128 % (width / 16) * 16);
}

}  // namespace tw::emulator
