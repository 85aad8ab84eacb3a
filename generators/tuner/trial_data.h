// Holds random inputs for a program, and checks candidates' results against the reference.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "generators/tuner/random_inputs.h"

namespace tw::tuner {

/// The byte that outputs are filled with before a call. In every float type, an element made of
/// this byte is a NaN that arithmetic never produces.
inline constexpr std::uint8_t kPoison = 0xff;

/// The reference interpreter is too slow for whole tensors, so it computes only a sample of each
/// output. The whole output is also compared with the accepted output, which comes from the first
/// candidate that passed. Where the two differ most, the reference decides which is right.
class TrialData {
 public:
  /// Computes every output from the inputs and scalars of `data`, or returns none if it cannot.
  using StandIn = std::function<std::vector<ir::HostTensor>(TrialData& data)>;

  /// Draws the inputs, and samples the reference for about `seconds`. If the interpreter is too
  /// slow even for single elements, as for the mean of a convolution, `stand_in` takes its place.
  explicit TrialData(ir::Program program, double seconds = 0.5, StandIn stand_in = nullptr);
  TrialData(const TrialData&) = delete;
  TrialData& operator=(const TrialData&) = delete;
  ~TrialData();

  [[nodiscard]] const ir::Program& program() const { return program_; }
  /// In the order of `program.inputs`, each in its own type and storage order.
  [[nodiscard]] const std::vector<ir::HostTensor>& inputs() const { return inputs_; }
  [[nodiscard]] const ir::Scalars& scalars() const { return scalars_; }
  /// Roughly how much host memory this object holds.
  [[nodiscard]] std::size_t bytes() const;

  /// Checks `got`, a dense tensor, as the program's output number `output`. Returns what is wrong
  /// with it, if anything.
  [[nodiscard]] std::optional<std::string> fault_in(std::size_t output, const ir::HostTensor& got);
  /// Counts how often an output has become the accepted output. That happens for the first output
  /// that passes, and for any later output that proves the accepted one wrong. The candidate that
  /// was proved wrong then fails if it is checked again.
  [[nodiscard]] int standards() const { return standards_; }

  struct Sample {
    std::int64_t element = 0;  ///< The element's position in row-major order.
    double value = 0;
  };

 private:
  struct Result {
    std::string name;
    std::vector<Sample> samples;
    double scale = 0;
    std::optional<ir::HostTensor> whole;  ///< Set for an in-place update, and by a stand-in.
    std::optional<std::string> accepted;  ///< The bytes of the accepted output.
  };

  void draw(const Distribution& distribution, double seconds, const StandIn& stand_in);
  [[nodiscard]] double wanted_at(const Result& result, std::int64_t element);
  [[nodiscard]] bool is_mostly_finite() const;
  [[nodiscard]] bool agrees(const Result& result, Type type, double got, double wanted) const;
  [[nodiscard]] std::optional<std::string> fault_in_samples(const Result& result,
                                                            const ir::HostTensor& got) const;
  [[nodiscard]] std::optional<std::string> fault_in_the_rest(std::size_t output,
                                                             const ir::HostTensor& got);

  ir::Program program_;
  double tolerance_ = 0;  ///< 0 for a program with no floats.
  std::vector<ir::HostTensor> inputs_;
  ir::Scalars scalars_;
  std::unique_ptr<ir::Interpreter> reference_;
  std::vector<Result> results_;
  int standards_ = 0;
};

}  // namespace tw::tuner
