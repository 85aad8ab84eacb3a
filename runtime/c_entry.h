/* The runtime's entry points, which the generated C of a library calls. They are local symbols of
   that library, and none of them throws. */
#ifndef TILEWRIGHT_C_ENTRY_H
#define TILEWRIGHT_C_ENTRY_H

#ifndef TILEWRIGHT_C_TYPES_1 /* Generated C already contains the text of c_types.h. */
#include "runtime/c_types.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*): this is C. */
/* CPU code that was linked into the program, and so has no image in the plan. */
typedef struct {
  const char* name;
  void (*address)(void);
} tw_symbol;

/* `real` is read for a scalar of a float type, `integer` for the others. */
typedef struct {
  double real;
  int64_t integer;
} tw_scalar;

/* `tensors` and `shapes` have one entry for each tensor of the pipeline's signature. */
tw_status tw_open(const char* name, const char* plan, size_t plan_bytes, const tw_symbol* symbols,
                  size_t symbol_count, void** library);
tw_status tw_fork(void* library, void** fork);
void tw_close(void* library);
tw_status tw_run(void* library, size_t pipeline, const DLTensor* const* tensors,
                 const tw_scalar* scalars, const tw_options* options);
tw_status tw_query(void* library, size_t pipeline, const DLTensor* const* tensors,
                   int64_t* const* shapes, size_t* workspace_bytes);
/* These three take a position among the plan's derivatives. `tensors`, `scalars` and `shapes` are
   those of its forward pass, and `gradients` has an entry for each tensor of its backward pass. */
tw_status tw_query_passes(void* library, size_t derivative, const DLTensor* const* tensors,
                          int64_t* const* shapes, size_t* saved_bytes, size_t* workspace_bytes);
tw_status tw_forward(void* library, size_t derivative, const DLTensor* const* tensors,
                     const tw_scalar* scalars, void* saved, size_t saved_bytes,
                     const tw_options* options);
tw_status tw_backward(void* library, size_t derivative, const DLTensor* const* tensors,
                      const tw_scalar* scalars, const void* saved, size_t saved_bytes,
                      const DLTensor* const* gradients, const tw_options* options);
tw_status tw_set_weights(void* library, size_t pipeline, const DLTensor* const* tensors,
                         DLDevice device, void* stream);
/* With `for_its_module`, the checkpoint must have the weights of every pipeline that shares
   weights with this one. */
tw_status tw_load_weights(void* library, size_t pipeline, int for_its_module, const char* path,
                          int strict, DLDevice device, void* stream);
tw_status tw_reset_state(void* library, DLDevice device, void* stream);
tw_status tw_copy_state(void* library, void* source, DLDevice device, void* stream);
tw_status tw_check(void* library, DLDevice device, void* stream);
const char* tw_last_error(void);
/* NOLINTEND(modernize-*) */

#ifdef __cplusplus
}
#endif

#endif
