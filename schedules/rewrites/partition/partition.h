// The verb `partition`, which computes a Func as shards that are stored in place in its buffer.
#pragma once

#include <string>

#include "schedules/apply/draft.h"

namespace tw::sched {

/// Makes a Func at root of each case (see cases.h), and redefines the whole in terms of these:
///   y(i) = relu(select(i % 2 == 0, a(i / 2), b(i / 2)))
/// becomes
///   y_shard0(i) = relu(a(i)), stored at y(2 * i)
///   y_shard1(i) = relu(b(i)), stored at y(2 * i + 1)
///   y(i) = select(i % 2 == 0, y_shard0(i / 2), y_shard1(i / 2)), which no kernel computes
/// Where a range is only a copy of another Func, that Func itself becomes the shard.
void perform(Draft& draft, const Step& step, const Partition& verb);

/// Gives the shards of `whole`, if it has any, its storage order.
void lay_out_shards(Draft& draft, const std::string& whole);

/// Refuses a step on the loops of a partitioned Func, or on the layout of a shard.
void check_respects_shards(const Draft& draft, const Step& step);

/// Refuses a schedule that has moved a shard or a partitioned Func away from root.
void check_shards_are_stored(const Draft& draft);

}  // namespace tw::sched
