// Stores shards in the buffers of their wholes (see sched::Shard).
//
// A kernel is first lowered as if each shard had a buffer, which also gives the order of launches.
// Its accesses then move to the whole, so the passes see only ordinary buffers.
#pragma once

#include <map>
#include <string>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// Adds a stand-in for each shard, with the shard's shape and its strides in the whole's buffer.
void add_shard_views(const sched::Scheduled& scheduled,
                     std::map<std::string, sched::Buffer>& buffers);

/// Replaces each access of `kernel` to a shard by one to the buffer that holds the shard.
void access_wholes(const sched::Scheduled& scheduled,
                   const std::map<std::string, sched::Buffer>& buffers, Kernel& kernel);

}  // namespace tw::tile
