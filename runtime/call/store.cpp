#include "runtime/call/store.h"

#include <algorithm>

#include "runtime/call/sizing.h"

namespace tw::runtime {

Array snapshot_from(Device& device, const void* address, const Shape& shape, const Tensor& tensor,
                    Stream stream) {
  const Order& order = tensor.storage_order;
  const std::size_t bytes = Array::uniform(tensor.type, shape, nullptr).bytes();
  const std::shared_ptr<char> memory = allocate_bytes(bytes);
  device.copy(memory.get(), address, bytes, stream);
  device.synchronize(stream);
  return snapshot(Array::frozen(tensor.type, shape, order, memory), tensor.type, order);
}

Store::Store(const Module& module, Device& device, bool is_host)
    : module_(module), device_(device), is_host_(is_host), slots_(module.held.size()) {}

void Store::allocate(const Shapes& shapes) {
  if (shapes.empty()) return;
  std::vector<std::int64_t> bytes;
  for (const auto& [place, shape] : shapes) {
    slots_[place] = {};
    const Array like = Array::uniform(module_.held[place].tensor->type, shape, nullptr);
    bytes.push_back(static_cast<std::int64_t>(like.bytes()));
  }
  const std::vector<std::size_t> offsets = lay_out(bytes);
  const std::shared_ptr<void> memory = device_.allocate(offsets.back());
  auto offset = offsets.begin();
  for (const auto& [place, shape] : shapes) {
    slots_[place] = {static_cast<std::byte*>(memory.get()) + *offset++, shape, memory};
  }
}

void Store::write(std::size_t place, const Array& value, Stream stream) {
  auto* to = static_cast<std::byte*>(slots_[place].address);
  const std::string_view elements = value.elements();
  const std::size_t bytes = value.bytes();
  if (value.is_uniform() && elements.find_first_not_of(elements[0]) == std::string_view::npos) {
    return device_.fill(to, static_cast<std::uint8_t>(elements[0]), bytes, stream);
  }
  device_.copy(to, elements.data(), elements.size(), stream);
  for (std::size_t done = elements.size(); done < bytes; done *= 2) {
    device_.copy(to + done, to, std::min(done, bytes - done), stream);
  }
}

void Store::set_weights(const Weights& weights, Stream stream) {
  for (const auto& [place, start] : weights.starts) starts_[place] = start;
  std::map<std::size_t, Array> values;
  Shapes new_shapes;
  for (std::size_t place = 0; place < slots_.size(); ++place) {
    const Held& held = module_.held[place];
    const auto given = weights.values.find(place);
    const bool is_new = slots_[place].address == nullptr;
    const bool is_given = given != weights.values.end();
    if (held.is_state || !(is_given || (is_new && held.tensor->initial))) continue;
    const Array& value = values[place] = is_given ? given->second : *held.initial();
    if (is_new || value.shape != slots_[place].shape) new_shapes[place] = value.shape;
  }
  if (!is_host_) allocate(new_shapes);
  for (const auto& [place, value] : values) {
    if (is_host_) {
      const Array dense = densified(value, module_.held[place].tensor->storage_order);
      slots_[place] = {const_cast<char*>(dense.data), dense.shape, dense.owner};
    } else {
      write(place, value, stream);
    }
  }
}

void Store::set_state(const Weights& weights, Stream stream) {
  const auto is_of_state = [&](const auto& entry) { return module_.held[entry.first].is_state; };
  if (has_state_ || std::ranges::any_of(weights.values, is_of_state)) write_state(weights, stream);
}

void Store::write_state(const Weights& weights, Stream stream) {
  Shapes shapes;
  for (std::size_t place = 0; place < slots_.size(); ++place) {
    if (module_.held[place].is_state) shapes[place] = module_.held[place].shape;
  }
  if (!has_state_) allocate(shapes);
  has_state_ = true;
  for (const auto& [place, shape] : shapes) {
    std::optional<Array> value = module_.held[place].initial();
    if (starts_.contains(place)) value = starts_.at(place);
    if (weights.values.contains(place)) value = weights.values.at(place);
    slots_[place].lacks_its_start = !value;
    if (value) write(place, *value, stream);
  }
  state_is_whole_ = std::ranges::none_of(slots_, &Slot::lacks_its_start);
}

void Store::require_state() {
  if (state_is_whole_) return;
  if (!has_state_) {
    const OwnStream stream(device_);  // The caller's stream may be captured.
    write_state({}, stream.get());
    device_.synchronize(stream.get());
  }
  const auto slot = std::ranges::find_if(slots_, &Slot::lacks_its_start);
  if (slot == slots_.end()) return;
  fail(Status::bad_argument, module_.name(), ": ", module_.held[slot - slots_.begin()].label(),
       " has no first value, which is too large to be built in. Load the library's own ",
       module_.name(), ".safetensors first.");
}

Weights Store::state(Stream stream) const {
  Weights state;
  for (std::size_t place = 0; has_state_ && place < slots_.size(); ++place) {
    const Held& held = module_.held[place];
    if (!held.is_state || slots_[place].lacks_its_start) continue;
    state.values[place] =
        snapshot_from(device_, slots_[place].address, held.shape, *held.tensor, stream);
  }
  return state;
}

Shapes Store::shapes() const {
  Shapes shapes;
  for (std::size_t place = 0; place < slots_.size(); ++place) {
    if (module_.held[place].is_state || slots_[place].address == nullptr) continue;
    shapes[place] = slots_[place].shape;
  }
  return shapes;
}

}  // namespace tw::runtime
