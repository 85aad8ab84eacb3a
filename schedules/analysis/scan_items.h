// The size of an item of an associative scan: the tuple that threads and blocks pass to each other.
#pragma once

#include "dsl/ir/program.h"

namespace tw::sched {

/// The 32-bit words that a component of `type` takes.
[[nodiscard]] inline int words_of(Type type) { return (ir::bytes_of(type) + 3) / 4; }

[[nodiscard]] inline int words_of(const ir::Combiner& combiner) {
  int words = 0;
  for (const ir::Expr& component : combiner.identity) words += words_of(component->type);
  return words;
}

}  // namespace tw::sched
