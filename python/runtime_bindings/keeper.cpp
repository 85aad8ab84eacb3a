#include "python/runtime_bindings/keeper.h"

#include <algorithm>
#include <utility>

#include "python/runtime_bindings/without_gil.h"

namespace tw::python {

Keeper::Keeper(std::shared_ptr<runtime::Library> library, std::size_t module,
               runtime::Weights weights)
    : library_(std::move(library)),
      module_(library_->modules().at(module)),
      has_state_(module_.has_state()),
      weights_(std::move(weights)) {}

std::size_t Keeper::place_of(DLDevice device) const {
  const auto is_there = [&](const Place& place) {
    return place.device.device_type == device.device_type &&
           place.device.device_id == device.device_id;
  };
  return std::ranges::find_if(places_, is_there) - places_.begin();
}

void Keeper::visit(DLDevice device, const Framework& framework) {
  const std::size_t place = place_of(device);
  if (place == places_.size()) {
    (void)library_->device(device);  // Throws if there is no code for it.
    places_.push_back({device, &framework, nullptr});
  }
  places_[place].framework = &framework;
  if (module_.held.empty()) return;
  // The host has one context. A GPU's may differ from thread to thread.
  const runtime::Device* context = places_[place].with_weights;
  if (context == nullptr ||
      (device.device_type != kDLCPU && context != &library_->device(device))) {
    give_weights(place);
  }
  if (has_state_ && state_place_ != place) move_state_to(place);
}

// This uses a stream of its own, since the caller's stream may be captured.
void Keeper::give_weights(std::size_t place) {
  runtime::Device& context = library_->device(places_[place].device);
  const runtime::OwnStream stream(context);
  library_->set_weights(module_, weights_, places_[place].device, stream.get());
  places_[place].with_weights = &context;
}

void Keeper::move_state_to(std::size_t place) {
  if (state_place_) {
    const runtime::Weights state = state_on(*state_place_);
    const runtime::OwnStream stream(library_->device(places_[place].device));
    library_->set_state(module_, state, places_[place].device, stream.get());
  }
  state_place_ = place;
  weights_.update(module_, {});
}

runtime::Weights Keeper::state_on(std::size_t place) const {
  const Place there = places_[place];
  return library_->state(module_, there.device, there.framework->stream(there.device));
}

std::vector<runtime::Stream> Keeper::current_streams() const {
  std::vector<runtime::Stream> streams;
  while (streams.size() <
         places_.size()) {  // Asking for a stream may let other threads add places.
    const Place place = places_[streams.size()];
    streams.push_back(place.framework->stream(place.device));
    if (library_->device(place.device).is_capturing(streams.back())) {
      runtime::fail(runtime::Status::bad_argument, module_.name(), ": weights and state cannot be ",
                    "changed while the stream is captured. Do it before the capture.");
    }
  }
  return streams;
}

void Keeper::set_weights(const runtime::Checkpoint& checkpoint, std::optional<std::size_t> pipeline,
                         bool strict) {
  runtime::Loading loading{.pipeline = pipeline, .strict = strict};
  for (const auto& [place, value] : weights_.values) {
    if (!module_.held[place].is_state) loading.present[place] = value.shape;
  }
  const runtime::Weights newer = runtime::read_weights(module_, checkpoint, loading);
  const std::vector<runtime::Stream> streams = current_streams();
  weights_.update(module_, newer);
  ++version_;
  const std::optional<std::size_t> state_place = std::exchange(state_place_, std::nullopt);
  for (Place& place : places_) place.with_weights = nullptr;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    library_->set_weights(module_, weights_, places_[i].device, streams[i]);
    places_[i].with_weights = &library_->device(places_[i].device);
  }
  // A captured graph may update the state on that device without a call, so the state stays there.
  if (state_place) move_state_to(*state_place);
}

void Keeper::reset_state() {
  if (!has_state_) return;
  const std::vector<runtime::Stream> streams = current_streams();
  weights_.update(module_, {});
  for (std::size_t i = 0; i < streams.size(); ++i) {
    library_->set_state(module_, {}, places_[i].device, streams[i]);
  }
}

runtime::Weights Keeper::weights_and_state() const {
  const runtime::Weights state = state_place_ ? state_on(*state_place_) : runtime::Weights{};
  runtime::Weights all = weights_;
  if (state_place_) all.update(module_, state);
  return all;
}

void Keeper::check() const {
  for (const Place& place : std::vector(places_)) {
    runtime::Stream stream = place.framework->stream(place.device);
    const WithoutGil unlocked;
    library_->check(place.device, stream);
  }
}

}  // namespace tw::python
