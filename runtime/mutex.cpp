#include "runtime/mutex.h"

#include <pthread.h>

#include <mutex>
#include <set>

namespace tw::runtime {
namespace {

// By default sharers go first, and calls that keep overlapping would hold up new weights for ever.
void reset(std::shared_mutex& mutex) {
  *static_cast<pthread_rwlock_t*>(mutex.native_handle()) =
      PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

struct Registry {
  std::mutex mutex;
  std::set<std::shared_mutex*> all;
};

Registry& registry() {
  // Never destroyed, so that libraries can still be closed while the process exits.
  static Registry& only = *[] {
    const auto in_child = [] {
      for (std::shared_mutex* mutex : registry().all) reset(*mutex);
      registry().mutex.unlock();
    };
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); }, in_child);
    return new Registry;
  }();
  return only;
}

}  // namespace

Mutex::Mutex() {
  reset(*this);
  const std::scoped_lock lock(registry().mutex);
  registry().all.insert(this);
}

Mutex::~Mutex() {
  const std::scoped_lock lock(registry().mutex);
  registry().all.erase(this);
}

}  // namespace tw::runtime
