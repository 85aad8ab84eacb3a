#include "schedules/tile/resources/tensor_map.h"

#include <algorithm>
#include <limits>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

constexpr int kMaxRank = 5;
constexpr int kMaxBoxExtent = 256;
constexpr int kAlignment = 16;
constexpr int kSharedAlignment = 128;

/// One dimension of a tensor as TMA is to see it.
struct Axis {
  Index index;
  Index extent;
  Index stride;
};
using View = std::vector<Axis>;

bool is_affine(const Index& index, const Symbols& dims) {
  return std::ranges::all_of(dims, [&](auto& dim) { return stride_along(index, dim).has_value(); });
}

/// Joins dimensions that a fused index runs through as one, such as (f / 7, f % 7).
void merge_fused(View& view, const Symbols& dims) {
  for (auto inner = view.begin(); inner != view.end(); ++inner) {
    if (is_affine(inner->index, dims) ||
        !ir::unproved_bounds({inner->index}, {inner->extent}).empty()) {
      continue;
    }
    const auto outer = std::ranges::find(view, inner->stride * inner->extent, &Axis::stride);
    if (outer == view.end() || outer == inner) continue;
    *outer = {outer->index * inner->extent + inner->index, outer->extent * inner->extent,
              inner->stride};
    view.erase(inner);
    merge_fused(view, dims);
    return;
  }
}

/// Whether the mask rules out only what lies outside the tensor, which TMA does by itself.
bool masks_only_bounds(const Access& access, const sched::Buffer& buffer, const View& view) {
  Conditions bounds = ir::safe_to_load(access.indices, buffer.shape);
  for (const Axis& axis : view) append(bounds, ir::unproved_bounds({axis.index}, {axis.extent}));
  return std::ranges::all_of(access.mask, [&](const ir::Less& condition) {
    return std::ranges::count(bounds, condition) != 0 || ir::proves(condition, bounds);
  });
}

bool is_aligned(const Index& elements, int bytes) {
  return ir::known_factor(elements) * bytes % kAlignment == 0;
}

/// The tensor's dimensions, the contiguous one first, if a tensor map can describe them.
std::optional<View> view_of(const Access& access, const sched::Buffer& buffer, const Symbols& dims,
                            bool merge) {
  if (std::ranges::any_of(access.indices, ir::is_data_dependent)) return {};
  View view;
  for (std::size_t d = buffer.shape.size(); d-- > 0;) {
    if (buffer.shape[d] == 1 && access.indices[d] == 0) continue;
    view.push_back({access.indices[d], buffer.shape[d], buffer.strides[d]});
  }
  if (merge) merge_fused(view, dims);
  std::ranges::stable_sort(view, {}, [](const Axis& axis) { return range_of(axis.stride).max; });
  const auto describable = [&](const Axis& axis) {
    const ir::Range extent = range_of(axis.extent);
    return extent.max > 0 && extent.max <= std::numeric_limits<int>::max() &&
           (&axis == view.data() ? axis.stride == 1
                                 : is_aligned(axis.stride, ir::bytes_of(buffer.type)));
  };
  if (view.empty() || view.size() > kMaxRank || !std::ranges::all_of(view, describable) ||
      !masks_only_bounds(access, buffer, view)) {
    return {};
  }
  return view;
}

/// The axis of `view` that `dim` indexes, if there is exactly one and `dim` has stride 1 in it.
std::optional<std::size_t> axis_along(const View& view, const Symbol& dim) {
  const auto moves = [&](const Axis& axis) { return uses(axis.index, dim.name()); };
  const auto axis = std::ranges::find_if(view, moves);
  if (std::ranges::count_if(view, moves) != 1 || stride_along(axis->index, dim) != Index(1)) {
    return {};
  }
  return axis - view.begin();
}

/// Splits `digit` so that it has at most `limit` values, and puts its high part first in `rest`.
void shorten(Digit& digit, int limit, Digits& rest) {
  int size = std::min(digit.size, limit);
  while (digit.size % size != 0) --size;
  if (size < digit.size)
    rest.insert(rest.begin(), {digit.size / size, digit.dim, digit.stride * size});
  digit.size = size;
}

class Planner {
 public:
  Planner(const Kernel& kernel, const Access& access, const Symbols& dims, const Layout& layout)
      : access_(access),
        buffer_(kernel.buffers.at(access.memory)),
        dims_(dims),
        layout_(layout),
        bytes_(ir::bytes_of(buffer_.type)) {}

  /// Plans TMA's tiled mode, for indices that are sums of tile dimensions. `sharers` blocks of a
  /// cluster need the same data.
  std::optional<TensorCopy> tiled(int sharers) {
    std::optional<View> view = view_of(access_, buffer_, dims_, true);
    if (!view || !start(*view)) return {};
    // A tensor map may list all dimensions but the first in any order, so follow the layout's
    // order.
    while (!rest_.empty() && rest_.front().stride == 1 && box_.size() < view->size()) {
      const std::optional<std::size_t> axis = axis_along(*view, dims_[rest_.front().dim]);
      if (!axis || *axis < box_.size()) break;
      std::swap((*view)[*axis], (*view)[box_.size()]);
      take_digit();
    }
    std::optional<TensorCopy> copy = finish(*view, sharers);
    if (copy) copy->map.box.resize(view->size(), 1);
    return copy;
  }

  /// Plans TMA's im2col mode, whose boxes are channels by pixels. One tile dimension must count
  /// through the positions of a sliding window.
  std::optional<TensorCopy> im2col(int sharers) {
    const std::optional<View> view = view_of(access_, buffer_, dims_, false);
    // im2col takes the outermost dimension for the batch. view_of drops a batch of 1, so restore
    // it.
    if (view && view->size() < std::min<std::size_t>(buffer_.shape.size(), kMaxRank)) {
      const Axis sample{0, 1, view->back().stride * view->back().extent};
      if (auto copy = im2col(joined(*view, {sample}), sharers)) return copy;
    }
    return im2col(view, sharers);
  }

 private:
  std::optional<TensorCopy> im2col(const std::optional<View>& view, int sharers) {
    if (!view || view->size() < 3 || !start(*view) || rest_.empty() || rest_.front().stride != 1) {
      return {};
    }
    const Symbol& pixel = dims_[rest_.front().dim];
    if (uses(view->front().index, pixel.name())) return {};
    take_digit();
    std::optional<TensorCopy> copy = finish(*view, sharers);
    if (!copy) return {};

    copy->map.im2col.emplace();
    Index counted;
    std::int64_t windows = 1;
    for (std::size_t d = 1; d + 1 < view->size(); ++d) {
      const std::optional<Index> window = slide((*view)[d], d, pixel, *copy);
      if (!window) return {};
      counted = counted + *window * windows;
      windows *= range_of(*window).max + 1;
    }
    if (stride_along(counted + view->back().index * windows, pixel) != Index(1)) return {};
    return copy;
  }

  /// Takes the layout's first digit as the box's rows, which must be contiguous and aligned.
  bool start(const View& view) {
    rest_ = simplified(layout_.offset);
    box_.clear();
    if (rest_.empty() || rest_.front().stride != 1) return false;
    const Symbol& dim = dims_[rest_.front().dim];
    if (axis_along(view, dim) != 0 || !is_aligned(view.front().index - dim, bytes_)) return false;
    take_digit(layout_.swizzle_bytes != 0 ? layout_.swizzle_bytes / bytes_ : kMaxBoxExtent);
    const int row_bytes = box_.front().size * bytes_;
    return layout_.swizzle_bytes != 0 ? row_bytes == layout_.swizzle_bytes
                                      : row_bytes % kAlignment == 0;
  }

  void take_digit(int limit = kMaxBoxExtent) {
    box_.push_back(rest_.front());
    rest_.erase(rest_.begin());
    shorten(box_.back(), limit, rest_);
  }

  std::optional<TensorCopy> finish(const View& view, int sharers) {
    const int alignment = std::max(kSharedAlignment, 8 * layout_.swizzle_bytes);
    TensorCopy copy{.map = {.buffer = buffer_.name,
                            .type = buffer_.type,
                            .element_strides = std::vector(view.size(), 1),
                            .swizzle_bytes = layout_.swizzle_bytes}};
    if (sharers > 1 && box_.size() > 1 && box_.back().size % sharers == 0 &&
        count(box_) / sharers * bytes_ % alignment == 0) {
      shorten(box_.back(), box_.back().size / sharers, rest_);
      copy.multicast = true;
    }
    // Many small boxes, such as one for each row, would be slower than a copy by threads.
    constexpr int kMostBoxes = 32;
    if (count(rest_) > kMostBoxes || (!rest_.empty() && count(box_) * bytes_ % alignment != 0)) {
      return {};
    }
    for (const Axis& axis : view) {
      copy.coordinates.push_back(axis.index);
      copy.map.extents.push_back(axis.extent);
      if (&axis != view.data()) copy.map.byte_strides.push_back(axis.stride * bytes_);
    }
    for (const Digit& digit : box_) copy.map.box.push_back(digit.size);
    copy.box_elements = count(box_);
    copy.boxes = rest_;
    return copy;
  }

  /// Reads dimension `d`'s index as stride * window + tap, and returns the window's number.
  std::optional<Index> slide(const Axis& axis, std::size_t d, const Symbol& pixel,
                             TensorCopy& copy) const {
    const auto moves = [&](const ir::Term& term) { return uses(index_of(term), pixel.name()); };
    const std::vector<ir::Term>& terms = axis.index.terms();
    if (std::ranges::count_if(terms, moves) != 1 || !axis.extent.constant()) return {};
    const ir::Term& term = *std::ranges::find_if(terms, moves);
    Index window = index_of(ir::Term{1, term.factors});
    const Index tap = axis.index - index_of(term);
    const ir::Range taps = range_of(tap);
    const std::int64_t last = taps.min + term.coefficient * range_of(window).max;
    const std::int64_t upper = last - (*axis.extent.constant() - 1);
    // The hardware has 16 bits for each corner and for the taps, divided among the sliding
    // dimensions.
    const std::int64_t limit = std::int64_t{1} << (16 / (copy.coordinates.size() - 2) - 1);
    const auto depends = [&](const Symbol& dim) { return uses(tap, dim.name()); };
    if (term.coefficient < 1 || term.coefficient > 8 || range_of(window).min != 0 ||
        std::ranges::any_of(dims_, depends) || std::abs(taps.min) >= limit ||
        std::abs(upper) >= limit || taps.max - taps.min >= 2 * limit) {
      return {};
    }
    copy.map.im2col->lower_corner.push_back(static_cast<int>(taps.min));
    copy.map.im2col->upper_corner.push_back(static_cast<int>(upper));
    copy.map.element_strides[d] = static_cast<int>(term.coefficient);
    copy.coordinates[d] = index_of(term) + taps.min;
    copy.taps.push_back(tap - taps.min);
    return window;
  }

  const Access& access_;
  const sched::Buffer& buffer_;
  const Symbols& dims_;
  const Layout& layout_;
  int bytes_;
  Digits box_;
  Digits rest_;
};

/// Plans im2col for a tile whose rows span several taps, as in the gradient of a convolution's
/// weights. Each box holds the channels of one tap, so the tap is constant within a box.
std::optional<TensorCopy> im2col_by_tap(const Kernel& kernel, const Copy& copy, int sharers) {
  const Layout& layout = *kernel.tiles.at(copy.to).layout;
  const Digits digits = simplified(layout.offset);
  if (digits.empty()) return {};
  Symbols dims = copy.domain.dims;
  const Symbol whole = dims[digits.front().dim];
  const int width = digits.front().size;
  if (extent_of(whole) <= width || extent_of(whole) % width != 0) return {};
  const Symbol box = Symbol::axis("$box", extent_of(whole) / width);
  const Symbol within = dims[digits.front().dim] = Symbol::axis("$within", width);
  const ir::Substitution apart = {{whole.name(), Index(box) * width + within}};
  Access access{copy.from.memory, copy.from.indices, ir::substitute(copy.from.mask, apart)};
  for (Index& index : access.indices) index = ir::substitute(index, apart);
  std::optional<TensorCopy> plan = Planner(kernel, access, dims, layout).im2col(sharers);
  if (!plan) return {};
  const ir::Substitution together = {{box.name(), Index(whole) / width},
                                     {within.name(), Index(whole) % width}};
  for (std::vector<Index>* indices : {&plan->coordinates, &plan->taps}) {
    for (Index& index : *indices) index = ir::substitute(index, together);
  }
  return plan;
}

}  // namespace

std::optional<TensorCopy> plan_tensor_load(const Kernel& kernel, const Copy& copy) {
  const auto differs = [&](const Index& index) { return uses(index, kernel.cluster_axis->name()); };
  const bool shared = kernel.cluster_axis && std::ranges::none_of(copy.from.indices, differs);
  const int sharers = shared ? kernel.cluster : 1;
  Planner planner(kernel, copy.from, copy.domain.dims, *kernel.tiles.at(copy.to).layout);
  std::optional<TensorCopy> plan = planner.tiled(sharers);
  if (!plan) plan = planner.im2col(sharers);
  if (!plan) plan = im2col_by_tap(kernel, copy, sharers);
  // Tensor cores truncate f32 to tf32, which biases every product. A tf32 tensor map rounds
  // instead.
  if (plan && kernel.tiles.at(copy.to).type == Type::tf32) plan->map.type = Type::tf32;
  return plan;
}

std::optional<TensorCopy> plan_tensor_store(const Kernel& kernel, const Access& to,
                                            const Symbols& dims, const Layout& piece) {
  const auto may_be_negative = [](const Index& index) { return range_of(index).min < 0; };
  if (std::ranges::any_of(to.indices, may_be_negative)) return {};
  std::optional<TensorCopy> plan = Planner(kernel, to, dims, piece).tiled(1);
  if (!plan || !plan->boxes.empty()) return {};
  // TMA clips a store only to the next multiple of 16 bytes, so rows must end there or be padded.
  const bool ends_well = kernel.buffers.at(to.memory).is_padded ||
                         is_aligned(plan->map.extents.front(), ir::bytes_of(plan->map.type));
  return ends_well ? plan : std::nullopt;
}

}  // namespace tw::tile
