#include "python/runtime_bindings/caller.h"

#include <algorithm>

#include "python/runtime_bindings/without_gil.h"
#include "runtime/call/staging.h"
#include "runtime/cuda/device.h"

namespace tw::python {
namespace {

using Role = runtime::Tensor::Role;

constexpr DLDevice kHost = {kDLCPU, 0};

bool has_layout(const DLTensor& tensor, const runtime::Forecast::Layout& layout) {
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] > 1 && runtime::stride_of(tensor, axis) != layout.strides[axis]) {
      return false;
    }
  }
  return reinterpret_cast<std::uintptr_t>(runtime::address_of(tensor)) % layout.alignment == 0;
}

std::optional<runtime::ScalarValue> scalar_from(PyObject* number, bool is_real) {
  if (is_real && PyFloat_CheckExact(number))
    return runtime::ScalarValue{PyFloat_AS_DOUBLE(number), 0};
  if (!PyLong_CheckExact(number)) return std::nullopt;
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow != 0) return std::nullopt;
  return runtime::ScalarValue{static_cast<double>(value), value};
}

}  // namespace

// Gathers the tensors of one call, and runs it. Its lists lie on the stack unless the pipeline has
// hundreds of weights.
class Caller::PendingCall {
 public:
  PendingCall(Caller& caller, const Framework& framework)
      : caller_(caller),
        signature_(caller.pipeline().signature),
        framework_(framework),
        staged_(caller.stages_arrays_ && &framework == &numpy() &&
                runtime::cuda_device_count() > 0),
        pointers_(signature_.tensors.size(), &memory_),
        objects_(signature_.tensors.size(), &memory_),
        call_{.pipeline = caller.position_, .tensors = pointers_} {
    held_.reserve(caller.roles_.of_call.size());
  }

  const DLTensor& give(std::uint32_t position, py::handle tensor) {
    auto* view = std::pmr::polymorphic_allocator<>(&memory_).allocate_object<View>();
    framework_.view(tensor, *view);
    held_.emplace_back(position, py::reinterpret_borrow<py::object>(tensor));
    objects_[position] = tensor.ptr();
    return *(pointers_[position] = &view->tensor);
  }

  /// Returns false if a scalar is not a plain Python int or float.
  bool give_scalars(Objects numbers) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const auto value = scalar_from(numbers[i], runtime::is_float(signature_.scalars[i].type));
      if (!value) return false;
      scalars_.push_back(*value);
    }
    call_.scalars = scalars_;
    return true;
  }

  void book() {
    // Library::book checks that the other tensors are on the same device.
    if (!held_.empty()) device_ = runtime::canonical(pointers_[held_.front().first]->device);
    if (!caller_.keeper_->has_visited(device_)) {  // Report bad devices before loading weights.
      using runtime::Arguments;
      (void)Arguments(caller_.roles_, pointers_, Arguments::Purpose::forecast).device(kHost);
    }
    call_.device = staged_ ? DLDevice{kDLCUDA, 0} : device_;
    caller_.keeper_->visit(call_.device, framework_);
    booking_ =
        staged_ ? runtime::book_staged(*caller_.library_, call_) : caller_.library_->book(call_);
  }

  [[nodiscard]] bool has_the_layouts() const {
    return std::ranges::all_of(held_, [&](const auto& held) {
      return has_layout(*pointers_[held.first], booking_.forecast().tensors[held.first]);
    });
  }

  py::object run(bool defer_index_errors) {
    for (const auto& [position, tensor] : held_) {
      if (signature_.tensors[position].role != Role::input) written_.push_back(position);
    }
    // The workspace is allocated before the outputs, so that it gets the same address from call to
    // call, as a cached graph needs.
    const py::object workspace = allocate_workspace();
    for (const std::uint32_t i : caller_.outputs_) {
      if (pointers_[i] != nullptr) continue;
      give(i,
           framework_.empty(booking_.forecast().tensors[i], signature_.tensors[i].type, device_));
    }
    call_.stream = framework_.stream(device_);
    call_.defer_index_errors = defer_index_errors;
    {
      const WithoutGil unlocked;
      staged_ ? runtime::run_staged(*caller_.library_, call_)
              : caller_.library_->run(call_, booking_);
    }
    const std::vector<std::uint32_t>& positions = caller_.results_;
    if (positions.size() == 1) return result(positions.front());
    py::tuple results(positions.size());
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = result(positions[i]);
    return results;
  }

 private:
  // On a GPU the workspace comes from PyTorch, whose allocator knows about streams and graph
  // capture.
  py::object allocate_workspace() {
    const std::size_t bytes = booking_.forecast().workspace_bytes;
    if (bytes == 0 || device_.device_type == kDLCPU) return {};
    py::object workspace =
        framework_.empty({{static_cast<std::int64_t>(bytes)}, {1}}, runtime::Type::u8, device_);
    View view;
    framework_.view(workspace, view);
    call_.workspace = runtime::address_of(view.tensor);
    call_.workspace_bytes = bytes;
    return workspace;
  }

  [[nodiscard]] py::object result(std::uint32_t position) const {
    auto tensor = py::reinterpret_borrow<py::object>(objects_[position]);
    if (std::ranges::count(written_, position) > 0) framework_.note_written(tensor);
    return tensor;
  }

  using Held = std::pair<std::uint32_t, py::object>;

  Caller& caller_;
  const runtime::Signature& signature_;
  const Framework& framework_;
  bool staged_;
  std::array<std::byte, 8192> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  std::pmr::vector<const DLTensor*> pointers_;
  std::pmr::vector<PyObject*> objects_;  // The tensors of `held_`, by their positions.
  std::pmr::vector<Held> held_{&memory_};
  std::pmr::vector<std::uint32_t> written_{&memory_};  // The caller's tensors that the call writes.
  std::pmr::vector<runtime::ScalarValue> scalars_{&memory_};
  DLDevice device_ = kHost;  // The device of the caller's tensors.
  runtime::Call call_;
  runtime::Booking booking_;
};

Caller::Caller(std::shared_ptr<Keeper> keeper, std::size_t position, bool stages_arrays,
               bool takes_state)
    : keeper_(std::move(keeper)),
      library_(keeper_->library().get()),
      position_(position),
      stages_arrays_(stages_arrays),
      roles_(library_->plan().pipelines.at(position)) {
  const runtime::Signature& signature = pipeline().signature;
  const auto is_left_out = [&](std::uint32_t i) {
    return !takes_state && runtime::is_state(signature.tensors[i]);
  };
  std::erase_if(roles_.of_call, is_left_out);
  for (const std::uint32_t i : roles_.of_call) {
    (signature.tensors[i].role == Role::output ? outputs_ : inputs_).push_back(i);
  }
  std::ranges::remove_copy_if(signature.results, std::back_inserter(results_), is_left_out);
}

py::object Caller::try_call(Objects arguments, bool defer_index_errors) {
  const runtime::Signature& signature = pipeline().signature;
  if (inputs_.empty() || arguments.size() != inputs_.size() + signature.scalars.size()) return {};
  const Framework* framework = framework_of(arguments.front());
  if (framework == nullptr || framework->may_be_recording()) return {};
  PendingCall pending(*this, *framework);
  try {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const bool written = signature.tensors[inputs_[i]].role == Role::updated;
      if (framework_of(arguments[i]) != framework || !framework->is_plain(arguments[i], written)) {
        return {};
      }
      if (!framework->has_its_memory(arguments[i], pending.give(inputs_[i], arguments[i])))
        return {};
    }
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return {};  // It has no memory of its own, as a sparse tensor has not.
  }
  if (!pending.give_scalars(arguments.subspan(inputs_.size()))) return {};
  pending.book();
  return pending.has_the_layouts() ? pending.run(defer_index_errors) : py::object();
}

py::object Caller::call(const Framework& framework, Objects arguments, Objects outputs,
                        bool defer_index_errors) {
  PendingCall pending(*this, framework);
  if (arguments.size() != inputs_.size() + pipeline().signature.scalars.size() ||
      outputs.size() != outputs_.size() ||
      !pending.give_scalars(arguments.subspan(inputs_.size()))) {
    runtime::fail(runtime::Status::internal_error,
                  "calls.py passed arguments that it has not converted");
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) pending.give(inputs_[i], arguments[i]);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs[i] != Py_None) pending.give(outputs_[i], outputs[i]);
  }
  pending.book();
  return pending.run(defer_index_errors);
}

}  // namespace tw::python
