/* Calls a generated library from C:
     tilewright build linear --target cpu --dtype f32 --dim M=1..64 --dim N=2 --dim K=3 -o out
     cc main.c -I out out/liblinear.a -ldl -lpthread -lm && ./a.out */
#include <stdio.h>

#include "linear.h"

static DLTensor tensor(float* data, int rank, int64_t* shape) {
  const DLTensor result = {data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
  return result;
}

int main(void) {
  float x_data[] = {1, 2, 3, 4, 5, 6}, w_data[] = {1, 0, 0, 1, 1, 1}, b_data[] = {10, 20};
  float y_data[4];
  int64_t x_shape[] = {2, 3}, w_shape[] = {2, 3}, b_shape[] = {2}, y_shape[2];
  const DLTensor x = tensor(x_data, 2, x_shape), w = tensor(w_data, 2, w_shape);
  const DLTensor b = tensor(b_data, 1, b_shape), y = tensor(y_data, 2, y_shape);

  linear_library* library = NULL;
  tw_status status = linear_open(&library);
  if (status == TW_OK) status = linear_query(library, &x, &w, &b, y_shape, NULL);
  if (status == TW_OK) status = linear_run(library, &x, &w, &b, &y, NULL);
  linear_close(library);
  if (status != TW_OK) {
    fprintf(stderr, "%s\n", linear_last_error());
    return 1;
  }
  printf("%g %g\n%g %g\n", y_data[0], y_data[1], y_data[2], y_data[3]);
  return 0;
}
