#include "runtime/call/state.h"

#include <algorithm>

namespace tw::runtime {

ModuleState::ModuleState(const Store& store) : store_(store) {
  const std::vector<Held>& held = store.module().held;
  for (std::size_t place = 0; place < held.size(); ++place) {
    if (held[place].is_state) shapes_[place] = held[place].shape;
  }
}

void ModuleState::allocate() {
  if (!slots_.empty()) return;
  std::vector<Slot> slots(store_.module().held.size());
  allocate_slots(store_.device(), store_.module(), shapes_, slots);
  slots_ = std::move(slots);
}

void ModuleState::write(const Weights& weights, Stream stream) {
  allocate();
  unset_.clear();
  for (const auto& [place, shape] : shapes_) {
    const auto given = weights.values.find(place);
    if (const auto value = given != weights.values.end() ? given->second : store_.start(place)) {
      write_slot(store_.device(), slots_[place], *value, stream);
    } else {
      unset_.insert(place);
    }
  }
}

void ModuleState::set(const Weights& weights, Stream stream) {
  const auto is_of_state = [&](const auto& entry) { return shapes_.contains(entry.first); };
  if (!slots_.empty() || std::ranges::any_of(weights.values, is_of_state)) write(weights, stream);
}

void ModuleState::copy_from(const ModuleState& other, Stream stream) {
  if (other.slots_.empty()) return set({}, stream);
  allocate();
  unset_ = other.unset_;
  for (const auto& [place, shape] : shapes_) {
    const Array like = Array::uniform(store_.module().held[place].tensor->type, shape, nullptr);
    store_.device().copy(address(place), other.address(place), like.bytes(), stream);
  }
}

void ModuleState::require() {
  if (!slots_.empty() && unset_.empty()) return;
  // The file with the initial values may have been loaded since, through another handle.
  const auto has_start = [&](std::size_t place) { return store_.start(place).has_value(); };
  if (std::ranges::all_of(unset_, has_start)) {
    const OwnStream stream(store_.device());  // The caller's stream may be captured.
    write({}, stream.get());
    store_.device().synchronize(stream.get());
  }
  if (unset_.empty()) return;
  const Module& module = store_.module();
  fail(Status::bad_argument, module.name(), ": ", module.held[*unset_.begin()].label(),
       " has no first value, which is too large to be built in. Load the library's own ",
       module.name(), ".safetensors first.");
}

Weights ModuleState::read(Stream stream) const {
  Weights state;
  for (const auto& [place, shape] : shapes_) {
    if (slots_.empty() || unset_.contains(place)) continue;
    state.values[place] = snapshot_from(store_.device(), address(place), shape,
                                        *store_.module().held[place].tensor, stream);
  }
  return state;
}

ModuleState& HandleState::in(const Store& store) {
  const std::scoped_lock lock(mutex_);
  return states_.try_emplace(&store, store).first->second;
}

}  // namespace tw::runtime
