#include "dsl/ops/shapes.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/front/value.h"

namespace tw::ops {
namespace {

std::vector<Axis> axes_named(std::string_view letters, const Indices& extents) {
  std::vector<Axis> axes;
  for (const char letter : letters.substr(letters.size() - extents.size())) {
    axes.emplace_back(std::string(1, letter), extents[axes.size()]);
  }
  return axes;
}

std::size_t counted_from_front(Choices& choices, const std::string& name, std::int64_t number,
                               std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (number >= count) choices.refuse(name, fmt::format("below the rank, {}", rank));
  return (number + count) % count;
}

}  // namespace

std::optional<std::int64_t> fixed_size(const Expr& size) {
  return front::plain_index(size)->constant();
}

Expr index_up_to(const Expr& value, const Expr& most) {
  const ir::Index index =
      ir::min(ir::max(front::to_index(value, {}), 0), *front::plain_index(most));
  return front::derive(ir::make_index_value(index), {value, most}, {});
}

Indices indices_of(const std::vector<Axis>& axes) { return {axes.begin(), axes.end()}; }

Indices extents_of(const std::vector<Axis>& axes) {
  Indices extents;
  for (const Axis& axis : axes) extents.push_back(axis.extent());
  return extents;
}

Indices joined(Indices first, const Indices& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

std::vector<Axis> any_rank(Choices& choices) {
  constexpr std::string_view kSizes = "JKLMN";
  const std::size_t rank = choices.integer("rank", 2, 1);
  if (rank > kSizes.size()) choices.refuse("rank", "at most 5");
  Indices extents;
  for (const char letter : kSizes.substr(kSizes.size() - rank)) {
    extents.push_back(choices.size(std::string(1, letter), letter < 'M' ? 2 : 1024));
  }
  return axes_named("fghij", extents);
}

std::size_t dimension(Choices& choices, const std::string& name, std::size_t rank) {
  return counted_from_front(choices, name,
                            choices.integer(name, -1, -static_cast<std::int64_t>(rank)), rank);
}

Rows any_rows(Choices& choices) {
  const std::vector<Axis> axes = any_rank(choices);
  std::vector<bool> is_reduced(axes.size());
  for (const std::int64_t number : choices.integers("axes", {-1}, -std::ssize(axes))) {
    const std::size_t d = counted_from_front(choices, "axes", number, axes.size());
    if (is_reduced[d]) choices.refuse("axes", "distinct");
    is_reduced[d] = true;
  }
  Rows rows{.shape = extents_of(axes), .all = indices_of(axes)};
  for (std::size_t d = 0; d < axes.size(); ++d) {
    if (is_reduced[d]) {
      rows.reduced.push_back(axes[d]);
    } else {
      rows.kept.push_back(axes[d]);
    }
  }
  return rows;
}

Images any_images(Choices& choices, std::size_t sides, std::int64_t channel_groups) {
  Images images{choices.size("N", 8), choices.size("C", 64, channel_groups)};
  for (const char letter : std::string_view(sides == 1 ? "L" : sides == 2 ? "HW" : "DHW")) {
    images.sides.push_back(choices.size(std::string(1, letter), sides == 1   ? 1024
                                                                : sides == 2 ? 56
                                                                             : 16));
  }
  images.channels_last =
      choices.one_of("memory_format", {"contiguous", "channels_last"}) == "channels_last";
  for (std::size_t d = 0; d < sides + 2; ++d) images.order.push_back(static_cast<int>(d));
  if (images.channels_last)
    std::rotate(images.order.begin() + 1, images.order.begin() + 2, images.order.end());
  return images;
}

std::vector<Axis> position_axes(const Indices& extents) { return axes_named("opq", extents); }

std::vector<Axis> window_axes(const Indices& extents) { return axes_named("trs", extents); }

}  // namespace tw::ops
