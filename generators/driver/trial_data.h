// Random inputs for a program, and what the reference interpreter says of a sample of its results.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/ir/interpreter.h"

namespace tw::driver {

/// Fills outputs before a call. In every float type it spells a NaN that no arithmetic gives.
inline constexpr std::uint8_t kPoison = 0xff;

[[nodiscard]] std::size_t bytes_in(const ir::HostTensor& tensor);

class TrialData {
 public:
  /// Floats are normal, and integers are small enough to index whatever the program gathers from.
  TrialData(const ir::Program& program, const ir::Sizes& sizes);

  /// In the order of `program.inputs`, each in its own type and storage order.
  [[nodiscard]] const std::vector<ir::HostTensor>& inputs() const { return inputs_; }
  [[nodiscard]] const ir::Scalars& scalars() const { return scalars_; }

  /// What is wrong with `got` as the value of the `output`-th result, if anything.
  [[nodiscard]] std::optional<std::string> fault_in(std::size_t output,
                                                    const ir::HostTensor& got) const;

  struct Sample {
    std::int64_t element = 0;  ///< In row-major order.
    double value = 0;
  };

 private:
  void draw(const ir::Program& program, const ir::Sizes& sizes, std::int64_t integer_bound);

  std::vector<ir::HostTensor> inputs_;
  ir::Scalars scalars_;
  std::vector<std::string> names_;            ///< Of each output.
  std::vector<std::vector<Sample>> samples_;  ///< Likewise.
  double tolerance_ = 0;                      ///< 0 for a program with no floats.
};

}  // namespace tw::driver
