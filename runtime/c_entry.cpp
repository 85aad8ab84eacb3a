#include "runtime/c_entry.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <new>

#include "runtime/call/passes.h"
#include "runtime/library.h"
#include "runtime/plan/blob.h"
#include "runtime/weights/weights.h"

namespace tw::runtime {
namespace {

static_assert(static_cast<int>(Status::bad_argument) == TW_BAD_ARGUMENT &&
              static_cast<int>(Status::internal_error) == TW_INTERNAL_ERROR);

// The buffer has a fixed size, so that reporting a failure cannot fail.
thread_local std::array<char, 2048> last_error{};

tw_status report(Status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return static_cast<tw_status>(status);
}

template <class Work>
tw_status guarded(const Work& work) noexcept {
  try {
    work();
    return TW_OK;
  } catch (const Error& error) {
    return report(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return report(Status::out_of_memory, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(Status::internal_error, error.what());
  }
}

Library& opened(void* library) {
  if (library == nullptr) fail(Status::bad_argument, "the library is NULL: open it first");
  return *static_cast<Library*>(library);
}

Call make_call(const Library& library, std::size_t pipeline, const DLTensor* const* tensors,
               const tw_scalar* scalars = nullptr, const tw_options* options = nullptr) {
  const Signature& signature = library.plan().pipelines.at(pipeline).signature;
  Call call{.pipeline = pipeline, .tensors = {tensors, signature.tensors.size()}};
  if (scalars != nullptr) call.scalars = {scalars, signature.scalars.size()};
  if (options == nullptr) return call;
  if ((options->flags & ~TW_DEFER_INDEX_ERRORS) != 0) {
    fail(Status::bad_argument, "options->flags is ", options->flags,
         ", but the only flag is TW_DEFER_INDEX_ERRORS");
  }
  call.stream = options->stream;
  call.workspace = options->workspace;
  call.workspace_bytes = options->workspace_bytes;
  call.defer_index_errors = options->flags != 0;
  return call;
}

Passes make_passes(Library& library, std::size_t position, const DLTensor* const* tensors,
                   const tw_scalar* scalars = nullptr, const tw_options* options = nullptr) {
  const Derivative& derivative = library.plan().derivatives.at(position);
  const std::size_t forward = find_pipeline(library.plan(), derivative.forward()).value_or(0);
  return {library, derivative, make_call(library, forward, tensors, scalars, options)};
}

void report_shapes(const Forecast& forecast, std::int64_t* const* shapes) {
  for (std::size_t i = 0; i < forecast.tensors.size(); ++i) {
    if (shapes[i] != nullptr) std::ranges::copy(forecast.tensors[i].shape, shapes[i]);
  }
}

}  // namespace
}  // namespace tw::runtime

using namespace tw::runtime;

tw_status tw_open(const char* name, const char* plan, size_t plan_bytes, const tw_symbol* symbols,
                  size_t symbol_count, void** library) {
  return guarded([&] {
    if (library == nullptr) fail(Status::bad_argument, "the place for the handle is NULL");
    *library = nullptr;
    *library =
        new Library(read_plan({plan, plan_bytes}, name), {.linked = {symbols, symbol_count}});
  });
}

tw_status tw_fork(void* library, void** fork) {
  return guarded([&] {
    if (fork == nullptr) fail(Status::bad_argument, "the place for the handle is NULL");
    *fork = nullptr;
    *fork = opened(library).fork().release();
  });
}

void tw_close(void* library) { delete static_cast<Library*>(library); }

tw_status tw_run(void* library, size_t pipeline, const DLTensor* const* tensors,
                 const tw_scalar* scalars, const tw_options* options) {
  return guarded([&] {
    opened(library).run(make_call(opened(library), pipeline, tensors, scalars, options));
  });
}

tw_status tw_query(void* library, size_t pipeline, const DLTensor* const* tensors,
                   int64_t* const* shapes, size_t* workspace_bytes) {
  return guarded([&] {
    const Forecast forecast =
        opened(library).forecast(make_call(opened(library), pipeline, tensors));
    report_shapes(forecast, shapes);
    if (workspace_bytes != nullptr) *workspace_bytes = forecast.workspace_bytes;
  });
}

tw_status tw_query_passes(void* library, size_t derivative, const DLTensor* const* tensors,
                          int64_t* const* shapes, size_t* saved_bytes, size_t* workspace_bytes) {
  return guarded([&] {
    const Passes passes = make_passes(opened(library), derivative, tensors);
    report_shapes(passes.forecast(), shapes);
    if (saved_bytes != nullptr) *saved_bytes = passes.saved_bytes();
    if (workspace_bytes != nullptr) *workspace_bytes = passes.workspace_bytes();
  });
}

tw_status tw_forward(void* library, size_t derivative, const DLTensor* const* tensors,
                     const tw_scalar* scalars, void* saved, size_t saved_bytes,
                     const tw_options* options) {
  return guarded([&] {
    make_passes(opened(library), derivative, tensors, scalars, options).forward(saved, saved_bytes);
  });
}

tw_status tw_backward(void* library, size_t derivative, const DLTensor* const* tensors,
                      const tw_scalar* scalars, const void* saved, size_t saved_bytes,
                      const DLTensor* const* gradients, const tw_options* options) {
  return guarded([&] {
    make_passes(opened(library), derivative, tensors, scalars, options)
        .backward(const_cast<void*>(saved), saved_bytes, gradients);
  });
}

tw_status tw_set_weights(void* library, size_t pipeline, const DLTensor* const* tensors,
                         DLDevice device, void* stream) {
  return guarded([&] {
    const Call call = make_call(opened(library), pipeline, tensors);
    opened(library).set_weights(pipeline, call.tensors, device, stream);
  });
}

tw_status tw_load_weights(void* library, size_t pipeline, int for_its_module, const char* path,
                          int strict, DLDevice device, void* stream) {
  return guarded([&] {
    if (path == nullptr) fail(Status::bad_argument, "the path of the weights is NULL");
    const Module& module = module_of(opened(library).modules(), pipeline);
    Loading loading{.strict = strict != 0};
    if (for_its_module == 0) loading.pipeline = pipeline;
    opened(library).load_weights(module, path, loading, device, stream);
  });
}

tw_status tw_reset_state(void* library, DLDevice device, void* stream) {
  return guarded([&] {
    for (const Module& module : opened(library).modules()) {
      if (module.has_state()) opened(library).set_state(module, {}, device, stream);
    }
  });
}

tw_status tw_copy_state(void* library, void* source, DLDevice device, void* stream) {
  return guarded([&] { opened(library).copy_state(opened(source), device, stream); });
}

tw_status tw_check(void* library, DLDevice device, void* stream) {
  return guarded([&] { opened(library).check(device, stream); });
}

const char* tw_last_error() { return last_error.data(); }
