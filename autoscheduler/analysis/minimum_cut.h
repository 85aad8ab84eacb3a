// The minimum cut of a directed graph, by Dinic's maximum flow.
#pragma once

#include <cstdint>
#include <vector>

namespace tw::autoscheduler {

class FlowNetwork {
 public:
  using Node = std::size_t;
  static constexpr Node kSource = 0;
  static constexpr Node kSink = 1;
  /// The capacity of an edge that must not be cut. All other capacities must add up to less.
  static constexpr std::int64_t kUnlimited = std::int64_t{1} << 62;

  [[nodiscard]] Node add_node();
  void add_edge(Node from, Node to, std::int64_t capacity);

  /// Returns, for each node, whether a minimum cut leaves it on the source's side. Of several
  /// minimum cuts, it takes the one nearest to the source.
  [[nodiscard]] std::vector<bool> minimum_cut();

 private:
  struct Edge {
    Node to = 0;
    std::int64_t spare = 0;
  };

  /// Numbers the nodes by their distance from the source. Returns whether the sink can be reached.
  bool find_levels();
  /// Sends as much flow as it can along one shortest path. Returns false if there is none.
  bool augment();

  std::vector<Edge> edges_;  ///< The reverse of edge n is edge n ^ 1.
  std::vector<std::vector<std::size_t>> leaving_{2};
  std::vector<int> levels_;
  std::vector<std::size_t> tried_;  ///< How many of each node's edges lead nowhere in this phase.
};

}  // namespace tw::autoscheduler
