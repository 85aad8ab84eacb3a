#include "runtime/call/passes.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "runtime/call/sizing.h"

namespace tw::runtime {

Passes::Passes(Library& library, const Derivative& derivative, const Call& call)
    : library_(library),
      derivative_(derivative),
      call_(call),
      signature_(library.plan().pipelines[call.pipeline].signature),
      backward_(find_pipeline(library.plan(), derivative.backward()).value_or(0)),
      booking_(library.book(call)),
      first_saved_(signature_.tensors.size() - derivative.saved.size()) {
  const auto given = std::ranges::find_if(call.tensors, [](auto* it) { return it != nullptr; });
  if (given != call.tensors.end()) call_.device = (*given)->device;
  std::vector<std::int64_t> sizes;
  for (std::size_t i = first_saved_; i < signature_.tensors.size(); ++i) {
    sizes.push_back(static_cast<std::int64_t>(bytes_of(saved_.emplace_back(form_of(i)))));
  }
  offsets_ = lay_out(sizes);
}

DLTensor Passes::form_of(std::size_t i) const {
  const Forecast::Layout& layout = forecast().tensors[i];
  return {.device = call_.device,
          .ndim = static_cast<int>(layout.shape.size()),
          .dtype = to_dlpack(signature_.tensors[i].type),
          .shape = const_cast<std::int64_t*>(layout.shape.data()),
          .strides = const_cast<std::int64_t*>(layout.strides.data())};
}

std::vector<const DLTensor*> Passes::with_saved(void* saved, std::size_t bytes) {
  if (bytes < saved_bytes() || (saved == nullptr && saved_bytes() > 0)) {
    fail(Status::bad_argument, derivative_.name, ": the buffer `saved` has ",
         saved == nullptr ? 0 : bytes, " bytes, but these sizes need ", saved_bytes(), ".");
  }
  std::vector<const DLTensor*> tensors(call_.tensors.begin(), call_.tensors.end());
  for (std::size_t n = 0; n < saved_.size(); ++n) {
    saved_[n].data = saved;
    saved_[n].byte_offset = offsets_[n];
    tensors[first_saved_ + n] = &saved_[n];
  }
  return tensors;
}

std::vector<std::size_t> Passes::origins() const {
  std::unordered_map<std::string_view, std::size_t> positions;
  for (std::size_t i = 0; i < signature_.tensors.size(); ++i) {
    positions[signature_.tensors[i].name] = i;
  }
  for (const auto& [result, seed] : derivative_.seeds) positions[seed] = positions.at(result);
  std::vector<std::size_t> found;
  for (const Tensor& tensor : library_.plan().pipelines[backward_].signature.tensors) {
    found.push_back(tensor.role == Tensor::Role::input ? positions.at(tensor.name) : kNoOrigin);
  }
  return found;
}

std::size_t Passes::workspace_bytes() const {
  const std::vector<std::size_t> sources = origins();
  std::vector<DLTensor> forms(sources.size());
  std::vector<const DLTensor*> tensors(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] != kNoOrigin) tensors[i] = &(forms[i] = form_of(sources[i]));
  }
  const Booking backward =
      library_.book({.pipeline = backward_, .tensors = tensors, .device = call_.device});
  return std::max(forecast().workspace_bytes, backward.forecast().workspace_bytes);
}

void Passes::forward(void* saved, std::size_t bytes) {
  const std::vector<const DLTensor*> tensors = with_saved(saved, bytes);
  Call call = call_;
  call.tensors = tensors;
  library_.run(call);
}

void Passes::backward(void* saved, std::size_t bytes, const DLTensor* const* gradients) {
  const Signature& signature = library_.plan().pipelines[backward_].signature;
  const std::vector<const DLTensor*> known = with_saved(saved, bytes);
  const std::vector<std::size_t> sources = origins();
  std::vector<const DLTensor*> tensors(gradients, gradients + sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const bool is_the_forwards =
        sources[i] != kNoOrigin && signature_.tensors[sources[i]].name == signature.tensors[i].name;
    if (is_the_forwards) tensors[i] = known[sources[i]];
  }
  std::vector<ScalarValue> scalars;
  for (const Scalar& scalar : signature.scalars) {
    const auto same = std::ranges::find(signature_.scalars, scalar.name, &Scalar::name);
    if (same != signature_.scalars.end()) {
      scalars.push_back(call_.scalars[same - signature_.scalars.begin()]);
    }
  }
  Call call = call_;
  call.pipeline = backward_;
  call.tensors = tensors;
  call.scalars = scalars;
  library_.run(call);
}

}  // namespace tw::runtime
