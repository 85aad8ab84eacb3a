#include "schedules/analysis/launch_order.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "schedules/analysis/shards.h"

namespace tw::sched {
namespace {

using Kernels = std::vector<std::size_t>;

/// For each kernel, the kernels that must run after it.
std::vector<Kernels> followers_of(const Scheduled& scheduled,
                                  const std::vector<KernelAccesses>& kernels) {
  struct Users {
    Kernels readers;
    Kernels writers;         // Those that write it by name.
    Kernels writers_inside;  // Those that write one of its shards.
    Kernels readers_inside;
  };
  std::map<std::string, Users> users;
  for (std::size_t n = 0; n < kernels.size(); ++n) {
    for (const std::string& read : kernels[n].reads) {
      for (const std::string& name : with_wholes(scheduled, read)) {
        (name == read ? users[name].readers : users[name].readers_inside).push_back(n);
      }
    }
    for (const std::string& written : kernels[n].writes) {
      for (const std::string& name : with_wholes(scheduled, written)) {
        (name == written ? users[name].writers : users[name].writers_inside).push_back(n);
      }
    }
  }
  std::vector<Kernels> followers(kernels.size());
  const auto order = [&](const Kernels& first, const Kernels& second) {
    for (const std::size_t earlier : first) {
      std::ranges::remove_copy(second, std::back_inserter(followers[earlier]), earlier);
    }
  };
  for (const auto& [name, of] : users) {
    const bool is_input = ir::find_input(scheduled.program, name) != nullptr;
    for (const Kernels* writers : {&of.writers, &of.writers_inside}) {
      is_input ? order(of.readers, *writers) : order(*writers, of.readers);
    }
    // Only a scatter's writes name a tensor that has shards, and they overwrite those shards.
    order(of.writers_inside, of.writers);
    order(of.readers_inside, of.writers);
  }
  return followers;
}

}  // namespace

LaunchOrder launch_order(const Scheduled& scheduled, const std::vector<KernelAccesses>& kernels) {
  const std::vector<Kernels> followers = followers_of(scheduled, kernels);
  std::vector<int> awaited(followers.size());
  for (const std::size_t later : std::views::join(followers)) ++awaited[later];
  std::set<std::size_t> ready;
  for (std::size_t n = 0; n < awaited.size(); ++n) {
    if (awaited[n] == 0) ready.insert(n);
  }
  LaunchOrder order;
  while (!ready.empty()) {
    const std::size_t next = ready.extract(ready.begin()).value();
    order.kernels.push_back(next);
    for (const std::size_t later : followers[next]) {
      if (--awaited[later] == 0) ready.insert(later);
    }
  }
  for (std::size_t n = 0; n < awaited.size(); ++n) {
    if (awaited[n] != 0) order.stuck.push_back(n);
  }
  return order;
}

}  // namespace tw::sched
