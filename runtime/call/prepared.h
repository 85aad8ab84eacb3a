// Allocates the buffers that are prepared from a module's weights.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/device.h"
#include "runtime/plan/size.h"

namespace tw::runtime {

/// Variants and pipelines that prepare a buffer with the same GPU kernel from the same weights get
/// the same memory for it. So a repacked weight is held once, however many batch sizes use it.
class PreparedBuffers {
 public:
  /// For each of a pipeline's weights, its position in Module::held.
  using Places = std::map<std::uint32_t, std::size_t>;

  /// Returns the memory for each of Variant::prepared. The caller holds the store's mutex.
  [[nodiscard]] std::vector<std::shared_ptr<void>> allocate(Device& device, const Variant& variant,
                                                            const Sizes& sizes,
                                                            const Places& places);

 private:
  /// A launch's symbol, and its image, grid and arguments. A weight is given by its place, and the
  /// prepared buffer by a negative number that depends on its size.
  using Recipe = std::pair<std::string, std::vector<std::int64_t>>;

  /// By position in Variant::prepared, for the buffers that one launch fills from weights alone.
  [[nodiscard]] static std::map<std::size_t, Recipe> recipes(const Variant& variant,
                                                             const Sizes& sizes,
                                                             const Places& places);

  std::map<Recipe, std::weak_ptr<void>> shared_;
};

}  // namespace tw::runtime
