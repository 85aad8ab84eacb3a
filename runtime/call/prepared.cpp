#include "runtime/call/prepared.h"

#include "runtime/call/sizing.h"
#include "runtime/call/steps.h"

namespace tw::runtime {

std::map<std::size_t, PreparedBuffers::Recipe> PreparedBuffers::recipes(const Variant& variant,
                                                                        const Sizes& sizes,
                                                                        const Places& places) {
  std::map<std::size_t, Recipe> found;
  std::map<std::size_t, int> uses;
  for (const Step& step : variant.prepare) {
    const auto* launch = std::get_if<KernelLaunch>(&step);
    if (launch == nullptr) return {};
    std::vector<std::int64_t> numbers = {launch->image, sizes.of(launch->blocks)};
    std::vector<std::size_t> prepared;
    bool is_plain = true;
    for_each_buffer(*launch, [&](std::uint32_t i) {
      const auto& [name, home, position] = variant.buffers[i];
      if (home == Buffer::Home::prepared) {
        prepared.push_back(position);
        ++uses[position];
        numbers.push_back(-sizes.of(variant.prepared[position]) - 1);
      } else if (home == Buffer::Home::tensor && places.contains(position)) {
        numbers.push_back(static_cast<std::int64_t>(places.at(position)));
      } else {
        is_plain = false;
      }
    });
    for (const Argument& argument : launch->arguments) {
      if (const auto* size = std::get_if<SizeArgument>(&argument)) {
        numbers.push_back(sizes.of(size->value));
      }
      is_plain = is_plain && !std::holds_alternative<TensorMapArgument>(argument);
    }
    if (is_plain && prepared.size() == 1)
      found[prepared.front()] = {launch->symbol, std::move(numbers)};
  }
  // Another launch that uses the buffer may write it too.
  std::erase_if(found, [&](const auto& entry) { return uses.at(entry.first) > 1; });
  return found;
}

std::vector<std::shared_ptr<void>> PreparedBuffers::allocate(Device& device, const Variant& variant,
                                                             const Sizes& sizes,
                                                             const Places& places) {
  std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
  const std::map<std::size_t, Recipe> shareable = recipes(variant, sizes, places);
  std::vector<std::int64_t> bytes = sizes.of(variant.prepared);
  std::vector<std::shared_ptr<void>> buffers(bytes.size());
  for (const auto& [i, recipe] : shareable) {
    if (const auto known = shared_.find(recipe); known != shared_.end()) {
      buffers[i] = known->second.lock();
    }
    if (buffers[i]) bytes[i] = 0;
  }

  const std::vector<std::size_t> offsets = lay_out(bytes);
  std::shared_ptr<void> memory;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i]) continue;
    if (!memory) memory = device.allocate(offsets.back());
    buffers[i] = {memory, static_cast<std::byte*>(memory.get()) + offsets[i]};
  }
  for (const auto& [i, recipe] : shareable) shared_[recipe] = buffers[i];
  return buffers;
}

}  // namespace tw::runtime
