#pragma once

#include <boost/context/fiber.hpp>
#include <exception>
#include <functional>

namespace tw::emulator {

/// A function with a stack of its own, which can be left and resumed. Destroying one that has not
/// ended unwinds it.
class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// `body` first runs at the next `resume`.
  void start(std::function<void()> body);
  /// Runs until the body suspends or ends, and passes on what it throws.
  void resume();
  /// Called by the body.
  void suspend();

 private:
  struct Stack {
    const void* bottom = nullptr;
    std::size_t bytes = 0;
  };
  class PooledStacks;

  boost::context::fiber self_;
  boost::context::fiber resumer_;
  std::exception_ptr failure_;
  Stack own_stack_;  // AddressSanitizer must be told of each change of stack.
  Stack resumer_stack_;
  bool cancelled_ = false;
};

}  // namespace tw::emulator
