// Which Funcs form a scan, and which of their axes the step leaves apart.
//
//   h_before(t, b, j) = 0, which carries h
//   dot(t, b, j) = sum(k, h_before(t, b, k) * w(j, k))
//   h(b, j) = last(t, tanh(dot(t, b, j) + u(t, b, j)))
//
// These three need each other, so they are one scan; u is not part of it. Each b runs on its own,
// while j is coupled: the step reads other positions along it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::ir {

/// States that need each other, and the Funcs between them.
struct Scan {
  Symbol time;  ///< Each of `funcs` has an axis of this name, which a state reduces.
  std::vector<std::string> states;
  std::vector<std::string> funcs;  ///< All of them, states and their carriers too, in order.

  [[nodiscard]] bool has(const std::string& func) const;
};

[[nodiscard]] bool is_state(const Definition& func);
/// The Func that holds the value of `state` before each step. Its axes are time, then the state's.
[[nodiscard]] const Definition& carrier_of(const Program& program, const std::string& state);

/// A scan comes after those that it reads.
[[nodiscard]] std::vector<Scan> scans_of(const Program& program);

/// Where `axis` stands among the Func's own axes, by name.
[[nodiscard]] std::optional<std::size_t> dimension_of(const Definition& func, const Symbol& axis);

/// Whether `reader` reads `producer` only at its own position along `time`, which both have.
[[nodiscard]] bool reads_in_step(const Definition& reader, const Definition& producer,
                                 const Symbol& time);

/// An axis that every Func of a scan has, and along which each reads the others only at its own
/// position: for each Func, its dimension.
using Lane = std::map<std::string, std::size_t>;
/// In the order of the first state's axes. All other axes but time are coupled.
[[nodiscard]] std::vector<Lane> lanes_of(const Program& program, const Scan& scan);

/// Throws AlgorithmError unless states and carriers pair up, and each step needs only the last.
void check_scans(const Program& program);

}  // namespace tw::ir
