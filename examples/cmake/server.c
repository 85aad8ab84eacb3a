#include <stdio.h>

#include "my_ops.h"

static DLTensor floats(float* data, int rank, int64_t* shape) {
  return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
}

int main(void) {
  float values[2][4] = {{1, -2, 0, -4}, {-1, 1, 1, 0}}, squares[2][4], lengths[2];
  int64_t shape[] = {2, 4};
  const DLTensor x = floats(values[0], 2, shape), y = floats(squares[0], 2, shape),
                 z = floats(lengths, 1, shape);

  my_ops_library* ops = NULL;
  if (my_ops_open(&ops) || my_ops_squared_relu_run(ops, &x, &y, NULL) ||
      my_ops_row_length_run(ops, &y, &z, NULL)) {
    fprintf(stderr, "%s\n", my_ops_last_error());
    return 1;
  }
  printf("%.4f %.4f\n", lengths[0], lengths[1]);
  my_ops_close(ops);
  return 0;
}
