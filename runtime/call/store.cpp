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

void allocate_slots(Device& device, const Module& module, const Shapes& shapes,
                    std::vector<Slot>& slots) {
  if (shapes.empty()) return;
  std::vector<std::int64_t> bytes;
  for (const auto& [place, shape] : shapes) {
    slots[place] = {};
    const Array like = Array::uniform(module.held[place].tensor->type, shape, nullptr);
    bytes.push_back(static_cast<std::int64_t>(like.bytes()));
  }
  const std::vector<std::size_t> offsets = lay_out(bytes);
  const std::shared_ptr<void> memory = device.allocate(offsets.back());
  auto offset = offsets.begin();
  for (const auto& [place, shape] : shapes) {
    slots[place] = {static_cast<std::byte*>(memory.get()) + *offset++, shape, memory};
  }
}

void write_slot(Device& device, const Slot& slot, const Array& value, Stream stream) {
  auto* to = static_cast<std::byte*>(slot.address);
  const std::string_view elements = value.elements();
  const std::size_t bytes = value.bytes();
  if (value.is_uniform() && elements.find_first_not_of(elements[0]) == std::string_view::npos) {
    return device.fill(to, static_cast<std::uint8_t>(elements[0]), bytes, stream);
  }
  device.copy(to, elements.data(), elements.size(), stream);
  for (std::size_t done = elements.size(); done < bytes; done *= 2) {
    device.copy(to + done, to, std::min(done, bytes - done), stream);
  }
}

Store::Store(const Module& module, Device& device, bool is_host)
    : module_(module), device_(device), is_host_(is_host), slots_(module.held.size()) {}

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
  if (!is_host_) allocate_slots(device_, module_, new_shapes, slots_);
  for (const auto& [place, value] : values) {
    if (is_host_) {
      const Array dense = densified(value, module_.held[place].tensor->storage_order);
      slots_[place] = {const_cast<char*>(dense.data), dense.shape, dense.owner};
    } else {
      write_slot(device_, slots_[place], value, stream);
    }
  }
}

std::optional<Array> Store::start(std::size_t place) const {
  return starts_.contains(place) ? starts_.at(place) : module_.held[place].initial();
}

Shapes Store::shapes() const {
  Shapes shapes;
  for (std::size_t place = 0; place < slots_.size(); ++place) {
    if (slots_[place].address != nullptr) shapes[place] = slots_[place].shape;
  }
  return shapes;
}

}  // namespace tw::runtime
