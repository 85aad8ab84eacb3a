// Chooses the memory layout of the tensors that GPU kernels pass to each other.
//
// A matmul wants both operands contiguous along the reduction (K-major). It writes its result best
// along the axis of the operand that has only one kept axis, such as the output channels of a
// convolution's weights. Every other Func inherits the layout of the largest tensor that it reads.
// So a stack of convolutions runs channels-last, however its Funcs were written.
#pragma once

#include "autoscheduler/storage/storage.h"

namespace tw::autoscheduler {

/// Which Funcs keep the layout that they were declared with, such as PyTorch's channels-first.
enum class Keeping : std::uint8_t { none, after_the_last_matmul, all };

/// Returns a reorder_storage step for each Func in `open` whose layout should change.
[[nodiscard]] sched::Steps choose_layouts(const Graph& graph, const Storage& storage,
                                          const std::set<std::string>& open,
                                          Keeping keeping = Keeping::none);

/// Which inputs of large convolutions are transposed. An input is `aligned` if its channels then
/// fill a multiple of 16 bytes. Otherwise each position of the window would be padded.
enum class Transposing : std::uint8_t { aligned, none, all };

/// Returns a reorder_storage step for each input that a large convolution would otherwise have to
/// gather. A channels-first image, for example, is transposed to channels-last once.
[[nodiscard]] sched::Steps repack_inputs(const Graph& graph, const Storage& storage,
                                         Transposing transposing);

}  // namespace tw::autoscheduler
