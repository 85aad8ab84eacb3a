"""The C functions of a gradient's two passes."""

from pathlib import Path

import numpy as np
from processes import run

import tilewright as tw

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "spread.h"

#define FLOATS(data, rank, shape) {data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0}
#define CHECK(call) if (call) return puts(spread_last_error()), 1

int main(void) {
  float xs[2][4] = {{1, 2, 0, 1}, {0, 1, 3, -1}}, ws[] = {0.5f, -1}, ys[2][2], seeds[] = {1, 2};
  float d_xs[4], d_ws[2], d_gains;
  int64_t shape[] = {2, 2}, y_shape[1] = {0};
  const DLTensor x[] = {FLOATS(xs[0], 2, shape), FLOATS(xs[1], 2, shape)};
  const DLTensor y[] = {FLOATS(ys[0], 1, y_shape), FLOATS(ys[1], 1, y_shape)};
  const DLTensor w = FLOATS(ws, 1, shape), d_y = FLOATS(seeds, 1, y_shape);
  const DLTensor d_x = FLOATS(d_xs, 2, shape), d_w = FLOATS(d_ws, 1, shape);
  const DLTensor d_gain = FLOATS(&d_gains, 0, NULL);
  spread_library* lib;
  size_t bytes;
  tw_options options = {0};
  char* saved;

  CHECK(spread_open(&lib));
  CHECK(spread_set_weights(lib, &w, w.device, NULL));
  CHECK(spread_forward_query(lib, &x[0], y_shape, &bytes, &options.workspace_bytes));
  saved = malloc(2 * bytes);
  options.workspace = malloc(options.workspace_bytes);
  for (int n = 0; n < 2; ++n) {
    CHECK(spread_forward_run(lib, &x[n], 2, &y[n], saved + n * bytes, bytes, &options));
  }
  for (int n = 0; n < 2; ++n) {
    CHECK(spread_backward_run(lib, &x[n], 2, &y[n], saved + n * bytes, bytes, &d_y, &d_x, &d_w,
                              &d_gain, &options));
    printf("%g %g %g %g %g %g %g\n", d_xs[0], d_xs[1], d_xs[2], d_xs[3], d_ws[0], d_ws[1], d_gains);
  }
  if (spread_forward_run(lib, &x[0], 2, &y[0], saved, 1, NULL) == TW_BAD_ARGUMENT) {
    puts(spread_last_error());
  }
  spread_close(lib);
  return 0;
}
"""


def test_two_forward_passes_wait_for_their_backward(
    tmp_path: Path, one_instruction_set: None
) -> None:
    rows = tw.Dim("M")
    x, w, gain = (
        tw.Input("x", tw.f32, [rows, 2]),
        tw.Weight("w", tw.f32, [2]),
        tw.Scalar("gain", tw.f32),
    )
    i, k, dot, y = tw.Axis("i", rows), tw.Axis("k", 2), tw.Func("dot"), tw.Func("y")
    dot[i] = tw.sum(k, x[i, k] * w[k])
    y[i] = gain * dot[i] * dot[i]
    pipeline = tw.Pipeline("spread", [x, w, gain], [y])
    tw.build(pipeline, "dot.save_for_backward()", "cpu", gradient=["x", "w", "gain"]).save(tmp_path)
    (tmp_path / "main.c").write_text(PROGRAM)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-o", tmp_path / "main"]
    run("cc", *flags, tmp_path / "main.c", tmp_path / "libspread.a", "-ldl", "-lpthread", "-lm")
    *lines, refusal = run(tmp_path / "main").splitlines()

    weights, seeds = np.array([0.5, -1]), np.array([1, 2])
    for line, given in zip(lines, np.array([[[1, 2], [0, 1]], [[0, 1], [3, -1]]]), strict=True):
        d_dot = 4 * seeds * (given @ weights)
        wanted = [*np.outer(d_dot, weights).flat, *(d_dot @ given), seeds @ (given @ weights) ** 2]
        assert [float(word) for word in line.split()] == wanted
    assert refusal == "spread: the buffer `saved` has 1 bytes, but these sizes need 256."
