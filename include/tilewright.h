// Tilewright's whole C++ API, in namespace tw. Nested namespaces such as tw::ir and tw::sched are
// internal, except for the op catalogue in tw::ops.
#pragma once

#include "autoscheduler/gradient_pair.h"
#include "dsl/dsl.h"
#include "dsl/ops/catalogue.h"
#include "dsl/ops/fft.h"
#include "dsl/ops/histogram.h"
#include "dsl/ops/sort.h"
#include "generators/command/export.h"
#include "schedules/recipes/recipes.h"
#include "schedules/schedule.h"
