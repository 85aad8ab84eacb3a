#include "schedules/tile/resources/early_loads.h"

#include <algorithm>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {

bool is_constant_during_call(const Kernel& kernel, const std::string& memory) {
  using enum sched::Buffer::Role;
  const auto has_role = [&](const std::string& name, sched::Buffer::Role role) {
    const auto buffer = kernel.buffers.find(name);
    return buffer != kernel.buffers.end() && buffer->second.role == role;
  };
  const auto is_prepared = [&](const std::string& name) { return has_role(name, prepared); };
  return has_role(memory, weight) ||
         (is_prepared(memory) && std::ranges::none_of(effects_of(kernel.body).writes, is_prepared));
}

}  // namespace tw::tile
