#include "schedules/analysis/shards.h"

namespace tw::sched {

std::vector<std::string> with_wholes(const Scheduled& scheduled, const std::string& tensor) {
  std::vector<std::string> names = {tensor};
  while (scheduled.shards.contains(names.back())) {
    names.push_back(scheduled.shards.at(names.back()).whole);
  }
  return names;
}

}  // namespace tw::sched
