#include "runtime/dl_tensor.h"

#include <algorithm>

namespace tw::runtime {

std::span<const std::int64_t> shape_of(const DLTensor& tensor) {
  return {tensor.shape, static_cast<std::size_t>(tensor.ndim)};
}

DLDataType to_dlpack(Type type) {
  const TypeFacts& facts = facts_of(type);
  return {static_cast<std::uint8_t>(facts.kind), static_cast<std::uint8_t>(8 * facts.bytes), 1};
}

std::optional<Type> from_dlpack(DLDataType type) {
  for (const TypeFacts& row : kTypeFacts) {
    const DLDataType ours = to_dlpack(row.type);
    if (type.code == ours.code && type.bits == ours.bits && type.lanes == 1) return row.type;
  }
  return std::nullopt;
}

std::string name_of(DLDataType type) {
  const std::string lanes = type.lanes == 1 ? "" : text("x", type.lanes);
  switch (static_cast<TypeFacts::Kind>(type.code)) {
    case TypeFacts::Kind::integer: return text("i", type.bits, lanes);
    case TypeFacts::Kind::natural: return text("u", type.bits, lanes);
    case TypeFacts::Kind::real: return text("f", type.bits, lanes);
    case TypeFacts::Kind::bfloat: return text("bf", type.bits, lanes);
    case TypeFacts::Kind::boolean: return text("bool", lanes);
    case TypeFacts::Kind::e4m3: return text("f", type.bits, "e4m3", lanes);
    case TypeFacts::Kind::e5m2: return text("f", type.bits, "e5m2", lanes);
  }
  return "unknown to Tilewright";
}

std::string name_of(DLDevice device) {
  if (device.device_type == kDLCPU) return "cpu";
  if (device.device_type == kDLCUDA) return text("cuda:", device.device_id);
  return text("a device of DLPack type ", static_cast<int>(device.device_type));
}

DLDevice canonical(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return {kDLCPU, 0};
  if (device.device_type == kDLCUDAManaged) return {kDLCUDA, device.device_id};
  return device;
}

void* address_of(const DLTensor& tensor) {
  return tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
}

std::int64_t stride_of(const DLTensor& tensor, std::size_t axis) {
  if (tensor.strides != nullptr) return tensor.strides[axis];
  std::int64_t stride = 1;
  for (const std::int64_t extent : shape_of(tensor).subspan(axis + 1)) stride *= extent;
  return stride;
}

std::size_t bytes_of(const DLTensor& tensor) {
  if (std::ranges::count(shape_of(tensor), 0) > 0) return 0;
  std::int64_t bytes = tensor.dtype.bits / 8;
  for (const std::int64_t extent : shape_of(tensor)) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      fail(Status::bad_argument, "a tensor of shape ", bracketed(shape_of(tensor)),
           " overflows 64 bits");
    }
  }
  return static_cast<std::size_t>(bytes);
}

}  // namespace tw::runtime
