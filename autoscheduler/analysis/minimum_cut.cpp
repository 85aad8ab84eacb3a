#include "autoscheduler/analysis/minimum_cut.h"

#include <algorithm>

namespace tw::autoscheduler {

FlowNetwork::Node FlowNetwork::add_node() {
  leaving_.emplace_back();
  return leaving_.size() - 1;
}

void FlowNetwork::add_edge(Node from, Node to, std::int64_t capacity) {
  leaving_[from].push_back(edges_.size());
  edges_.push_back({to, capacity});
  leaving_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

std::vector<bool> FlowNetwork::minimum_cut() {
  while (find_levels()) {
    tried_.assign(leaving_.size(), 0);
    while (augment()) {
    }
  }
  std::vector<bool> is_reached;
  is_reached.reserve(levels_.size());
  for (const int level : levels_) is_reached.push_back(level >= 0);
  return is_reached;
}

bool FlowNetwork::find_levels() {
  levels_.assign(leaving_.size(), -1);
  levels_[kSource] = 0;
  std::vector<Node> queue = {kSource};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const Node from = queue[next];
    for (const std::size_t edge : leaving_[from]) {
      const auto [to, spare] = edges_[edge];
      if (spare == 0 || levels_[to] >= 0) continue;
      levels_[to] = levels_[from] + 1;
      queue.push_back(to);
    }
  }
  return levels_[kSink] >= 0;
}

bool FlowNetwork::augment() {
  std::vector<std::size_t> path;
  for (Node at = kSource; at != kSink;) {
    if (tried_[at] == leaving_[at].size()) {
      if (path.empty()) return false;
      at = edges_[path.back() ^ 1U].to;
      path.pop_back();
      ++tried_[at];
      continue;
    }
    const std::size_t edge = leaving_[at][tried_[at]];
    if (edges_[edge].spare > 0 && levels_[edges_[edge].to] == levels_[at] + 1) {
      path.push_back(edge);
      at = edges_[edge].to;
    } else {
      ++tried_[at];
    }
  }
  std::int64_t flow = kUnlimited;
  for (const std::size_t edge : path) flow = std::min(flow, edges_[edge].spare);
  for (const std::size_t edge : path) {
    edges_[edge].spare -= flow;
    edges_[edge ^ 1U].spare += flow;
  }
  return true;
}

}  // namespace tw::autoscheduler
