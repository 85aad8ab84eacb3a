#pragma once

namespace tw::sched {

/// For std::visit with a lambda for each alternative.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace tw::sched
