// The algorithm language: all that a file that defines an op needs.
//
//   Dim M("M");
//   Input x("x", bf16, {M, 768}), w("w", bf16, {3072, 768});
//   Axis i("i", M), j("j", 3072), k("k", 768);
//   Func dot("dot"), y("y");
//   dot(i, j) = sum(k, x(i, k) * w(j, k));
//   y(i, j) = cast(bf16, gelu(dot(i, j)));
//   return Pipeline("linear_gelu", {x, w}, {y});
#pragma once

#include "dsl/bits.h"
#include "dsl/cumulative.h"
#include "dsl/expr.h"
#include "dsl/gradient.h"
#include "dsl/maths.h"
#include "dsl/pipeline.h"
#include "dsl/random.h"
#include "dsl/reduce.h"
#include "dsl/scan.h"
#include "dsl/tensor.h"
