// Which buffers a kernel may read before the previous kernel has ended.
#pragma once

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// Whether `memory` is a buffer that no kernel around this one writes: a weight, or what was
/// prepared from weights, unless this kernel is itself one of those that prepare.
[[nodiscard]] bool is_constant_during_call(const Kernel& kernel, const std::string& memory);

}  // namespace tw::tile
