// Revises the rules' choice of storage and layouts by what the parts cost.
//
// The pipeline is divided again by each rival plan of storage_plans.h. Most parts come out the
// same. The others form *changes*: connected stretches of the pipeline in which some parts replace
// others. For example, a transpose and a channels-last convolution become one convolution that
// reads channels first. Each change is judged on its own, by the time of the parts on either side.
#pragma once

#include <functional>
#include <optional>

#include "autoscheduler/partition/parts.h"
#include "schedules/tile/lower/lower.h"

namespace tw::autoscheduler {

/// The time of a part in the tuning records, if it has one. It is called from several threads.
using RecordedSeconds = std::function<std::optional<double>(const Part&)>;

/// Like `divide`, but makes the changes that save time. Two sides whose parts all have records are
/// compared by their recorded times, and such a side wins over one that lacks a record.
[[nodiscard]] Division cheapest_division(const ir::Program& program, const sched::Target& target,
                                         const sched::Steps& given, const RecordedSeconds& recorded,
                                         const tile::ForEach& for_each);

}  // namespace tw::autoscheduler
