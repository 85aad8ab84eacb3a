// The emulator as a device.
#pragma once

#include <memory>

#include "runtime/device.h"

namespace tw::emulator {

/// Few, so that a persistent kernel's loop goes round at small sizes.
inline constexpr int kMultiprocessors = 3;

/// A runtime::MakeEmulator. Its memory is the host's, and its images come from emulator::compile.
/// A launch runs on the calling thread, in an order drawn from TILEWRIGHT_EMULATOR_SEED, and throws
/// runtime::Error, naming the kernel, block and thread, at the first fault.
[[nodiscard]] std::unique_ptr<runtime::Device> make_device(const runtime::Target& target);

}  // namespace tw::emulator
