#pragma once

#include <shared_mutex>

namespace tw::runtime {

/// A mutex that is free in the child of a fork, where the threads that held it do not exist. One
/// who waits to have it alone goes before later sharers, so a thread must not share it twice.
class Mutex : public std::shared_mutex {
 public:
  Mutex();
  ~Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
};

}  // namespace tw::runtime
