#include <stdio.h>
#include <stdlib.h>

#include "my_ops.h"

static DLTensor floats(float* data, int rank, int64_t* shape) {
  return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
}

/* Runs row_length again, and gives the gradient of the sum of its results. */
static tw_status differentiate(my_ops_library* ops, const DLTensor* x, const DLTensor* y,
                               const DLTensor* d_x) {
  float ones[] = {1, 1};
  const DLTensor d_y = floats(ones, 1, y->shape);
  size_t bytes = 0;
  tw_status status = my_ops_row_length_forward_query(ops, x, NULL, &bytes, NULL);
  void* saved = malloc(bytes);
  if (!status) status = my_ops_row_length_forward_run(ops, x, y, saved, bytes, NULL);
  if (!status) status = my_ops_row_length_backward_run(ops, x, y, saved, bytes, &d_y, d_x, NULL);
  free(saved);
  return status;
}

int main(void) {
  float values[2][4] = {{1, -2, 0, -4}, {-1, 1, 1, 0}}, squares[2][4], lengths[2], slopes[2][4];
  int64_t shape[] = {2, 4};
  const DLTensor x = floats(values[0], 2, shape), y = floats(squares[0], 2, shape),
                 z = floats(lengths, 1, shape), d_y = floats(slopes[0], 2, shape);

  my_ops_library* ops = NULL;
  if (my_ops_open(&ops) || my_ops_squared_relu_run(ops, &x, &y, NULL) ||
      my_ops_row_length_run(ops, &y, &z, NULL) || differentiate(ops, &y, &z, &d_y)) {
    fprintf(stderr, "%s\n", my_ops_last_error());
    return 1;
  }
  printf("%.4f %.4f %.4f\n", lengths[0], lengths[1], slopes[1][1]);
  my_ops_close(ops);
  return 0;
}
