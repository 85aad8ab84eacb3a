// Finds the buffer that holds a shard (see Shard).
#pragma once

#include <string>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::sched {

/// `tensor`, the whole of which it is a shard, the whole of that, and so on. The last has a buffer.
[[nodiscard]] std::vector<std::string> with_wholes(const Scheduled& scheduled,
                                                   const std::string& tensor);

}  // namespace tw::sched
