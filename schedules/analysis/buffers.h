// The global-memory buffers of a scheduled program, and their layouts.
#pragma once

#include <string>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::sched {

/// A tensor in global memory. On a GPU its first element is aligned to 16 bytes.
struct Buffer {
  enum class Role : std::uint8_t {
    input,
    weight,
    output,
    workspace,  ///< An intermediate result: a Func at root that is not an output.
    prepared,   ///< An intermediate that depends only on weights, and is computed when they change.
  };
  std::string name;  ///< See buffer_name.
  Role role = Role::input;
  Type type = Type::f32;
  std::vector<ir::Index> shape;
  /// Measured in elements. A buffer is dense in its storage order, with one exception: in a
  /// workspace or prepared buffer of rank 2 or more, rows longer than 64 bytes are padded to a
  /// multiple of 16 bytes. A matmul operand's long rows are padded to 128 (see kLongRowBytes).
  std::vector<ir::Index> strides;
  ir::Index elements;  ///< The size of the buffer, including padding.
  /// If set, a kernel may write into the padding after a row, since nothing reads it.
  bool is_padded = false;
};

/// The tensor's name, followed by ".1", ".2", ... for the later components of a tuple.
[[nodiscard]] std::string buffer_name(const std::string& tensor, int component = 0);

/// Returns the buffers of the inputs and weights in order, then those of the Funcs at root. An
/// output that updates an input in place has no buffer of its own. Nor has a shard, or the writes
/// of a scatter.
[[nodiscard]] std::vector<Buffer> buffers_of(const Scheduled& scheduled);

}  // namespace tw::sched
