#include "generators/emulator/scattered_stores.h"

#include "generators/emulator/cluster.h"

namespace tw::emulator {

void ScatteredStores::add(const Thread& thread, const void* to, const void* from, int bytes) {
  for (int n = 0; n < bytes && race_.empty(); ++n) {
    const Written now{static_cast<const std::byte*>(from)[n], thread.place.block,
                      thread.place.thread};
    const Written& first =
        bytes_.try_emplace(static_cast<const std::byte*>(to) + n, now).first->second;
    if (first.value == now.value) continue;
    race_ = runtime::text(
        "data race in global memory: a scatter's positions are not distinct. "
        "Thread ",
        first.thread, " of block ", first.block, " has stored another value at the address of",
        describe(thread.access(Access::Kind::store)));
  }
}

}  // namespace tw::emulator
