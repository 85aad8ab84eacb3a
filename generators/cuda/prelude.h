// The device functions that generated kernels call. Their source is in device/.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tw::cuda {

/// The definitions that `kernel_text` needs and no others, so that the two together are a whole
/// translation unit, for NVRTC and for the emulator alike. A wgmma must be spelled with its type
/// and width as literals: `wgmma<bf16, 128, `.
[[nodiscard]] std::string prelude_for(std::string_view kernel_text);

/// The functions, types and macros that a prelude may define, which a kernel must not hide.
[[nodiscard]] std::vector<std::string> device_names();

}  // namespace tw::cuda
