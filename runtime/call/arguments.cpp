#include "runtime/call/arguments.h"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "runtime/error.h"

namespace tw::runtime {
namespace {

using Role = Tensor::Role;

constexpr std::size_t kWorkspaceAlignment = 16;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Status::bad_argument, parts...);
}

bool uses_dim(const std::vector<Size>& sizes, std::size_t dim) {
  for (const Size& size : sizes) {
    for (const auto& [op, value] : size.tokens) {
      if (op == Size::Op::dim && static_cast<std::size_t>(value) == dim) return true;
    }
  }
  return false;
}

struct Extent {
  Extent(const void* address, std::size_t bytes)
      : start(reinterpret_cast<std::uintptr_t>(address)), end(start + bytes) {}
  explicit Extent(const DLTensor& tensor) : Extent(address_of(tensor), bytes_of(tensor)) {}
  [[nodiscard]] bool overlaps(const Extent& other) const {
    return std::max(start, other.start) < std::min(end, other.end);
  }
  std::uintptr_t start;
  std::uintptr_t end;
};

}  // namespace

TensorRoles::TensorRoles(const Pipeline& pipeline) : pipeline(pipeline) {
  for (std::uint32_t i = 0; i < pipeline.signature.tensors.size(); ++i) {
    (pipeline.signature.tensors[i].role == Role::weight ? weights : of_call).push_back(i);
  }
}

const std::string& title_of(const Tensor& tensor) {
  return tensor.keys.empty() ? tensor.name : tensor.keys.front();
}

std::string label_of(const std::string& pipeline, const Tensor& tensor) {
  const char* role = tensor.role == Role::weight ? "weight" : "argument";
  return text(pipeline, ": ", tensor.role == Role::output ? "output" : role, " '", title_of(tensor),
              "'");
}

Arguments::Arguments(const TensorRoles& roles, std::span<const DLTensor* const> tensors,
                     Purpose purpose)
    : name_(roles.pipeline.name),
      signature_(roles.pipeline.signature),
      tensors_(tensors),
      read_(purpose == Purpose::set_weights ? roles.weights : roles.of_call),
      purpose_(purpose) {
  if (tensors.size() != signature_.tensors.size()) {
    refuse(name_, " has ", signature_.tensors.size(), " tensors, but got ", tensors.size());
  }
  for (const std::size_t i : read_) {
    const Tensor& wanted = signature_.tensors[i];
    if (tensors[i] != nullptr) {
      check_form(i);
    } else if (wanted.role == Role::output ? purpose == Purpose::run
                                           : wanted.role != Role::weight && !is_state(wanted)) {
      refuse(label(i), " is missing.");
    }
  }
}

const DLTensor* Arguments::given(std::size_t i) const {
  const bool is_weight = signature_.tensors[i].role == Role::weight;
  return is_weight == (purpose_ == Purpose::set_weights) ? tensors_[i] : nullptr;
}

std::string Arguments::label(std::size_t i) const { return label_of(name_, signature_.tensors[i]); }

void Arguments::check_form(std::size_t i) const {
  const Tensor& wanted = signature_.tensors[i];
  const DLTensor& tensor = *tensors_[i];
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    refuse(label(i), " has no shape.");
  }
  const DLDataType type = to_dlpack(wanted.type);
  if (tensor.dtype.code != type.code || tensor.dtype.bits != type.bits || tensor.dtype.lanes != 1) {
    refuse(label(i), " has type ", name_of(tensor.dtype), ", but expected ", name_of(wanted.type),
           ". Convert it, or rebuild for that type.");
  }
  if (shape_of(tensor).size() != wanted.shape.size()) {
    refuse(label(i), " has rank ", tensor.ndim, ", but expected rank ", wanted.shape.size(), ": ",
           bracketed(wanted.shape_text), ".");
  }
  if (std::ranges::any_of(shape_of(tensor), [](std::int64_t extent) { return extent < 0; })) {
    refuse(label(i), " has a negative extent: ", bracketed(shape_of(tensor)), ".");
  }
}

DLDevice Arguments::device(DLDevice otherwise) const {
  std::optional<std::size_t> first;
  DLDevice common = canonical(otherwise);
  for (const std::size_t i : read_) {
    if (given(i) == nullptr) continue;
    const DLDevice device = canonical(given(i)->device);
    if (device.device_type != kDLCPU && device.device_type != kDLCUDA) {
      refuse(label(i), " is on ", name_of(device), ", but expected the CPU or a CUDA GPU.");
    }
    if (!first) {
      first = i;
      common = device;
    } else if (device.device_type != common.device_type || device.device_id != common.device_id) {
      refuse(label(i), " is on ", name_of(device), ", but '", signature_.tensors[*first].name,
             "' is on ", name_of(common), ". Move them to one device.");
    }
  }
  return common;
}

std::int64_t Arguments::solve_dim(const Dim& dim, const Sizes& sizes) const {
  if (!dim.source) return dim.min;
  const auto& [i, axis, scale_size, offset] = *dim.source;
  if (given(i) == nullptr)
    refuse(label(i), " is missing, and only its shape gives ", dim.name, ".");
  const auto shape = shape_of(*given(i));
  const std::int64_t scale = sizes.of(scale_size);
  // Where the scale does not divide the extent, the check of the shape says so.
  std::int64_t scaled = 0;
  if (__builtin_sub_overflow(shape[axis], sizes.of(offset), &scaled)) scaled = INT64_MAX;
  const std::int64_t value = scale <= 0 ? dim.min : scaled / scale;
  const bool in_range = dim.min <= value && value <= dim.max;
  if (in_range && value % dim.multiple_of == 0) return value;
  refuse(label(dim.source->tensor), " has shape ", bracketed(shape), ", which makes ", dim.name,
         " = ", value, ", but expected ",
         in_range ? text("a multiple of ", dim.multiple_of) : text(dim.min, "..", dim.max),
         ". Rebuild for this size.");
}

// Says where the dims in `used` came from: " with M = 4 (from 'x'), K = 8 (from 'w')".
std::string Arguments::origins(const std::vector<Size>& used, const Sizes& sizes) const {
  std::string result;
  for (std::size_t d = 0; d < sizes.dims.size(); ++d) {
    if (!uses_dim(used, d)) continue;
    const Dim& dim = signature_.dims[d];
    result += text(result.empty() ? " with " : ", ", dim.name, " = ", sizes.dims[d]);
    if (dim.source)
      result += text(" (from '", title_of(signature_.tensors[dim.source->tensor]), "')");
  }
  return result;
}

void Arguments::check_shape(std::size_t i, const Sizes& sizes) const {
  const Tensor& wanted = signature_.tensors[i];
  const auto shape = shape_of(*given(i));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == sizes.of(wanted.shape[axis])) continue;
    const std::string dims = origins(wanted.shape, sizes);
    refuse(label(i), " has shape ", bracketed(shape), ", but expected ",
           bracketed(sizes.of(wanted.shape)),
           dims.empty() ? "" : text(", which is ", bracketed(wanted.shape_text), dims), ".");
  }
}

void Arguments::solve(std::span<std::int64_t> dims, std::size_t first) const {
  const Sizes sizes{dims};
  for (std::size_t d = first; d < dims.size(); ++d) dims[d] = solve_dim(signature_.dims[d], sizes);
  for (const std::size_t i : read_) {
    if (given(i) != nullptr) check_shape(i, sizes);
  }
  for (const auto& [condition, message] : signature_.requirements) {
    if (!is_well_formed(condition, dims.size()) || sizes.hold(condition)) continue;
    refuse(name_, ": a requirement fails", origins({condition.left, condition.right}, sizes), ": ",
           message);
  }
}

void Arguments::check_strides(const Sizes& sizes) const {
  for (const std::size_t i : read_) {
    const DLTensor* tensor = given(i);
    if (tensor == nullptr || bytes_of(*tensor) == 0) continue;
    if (tensor->data == nullptr) refuse(label(i), " has no data.");
    const std::vector<Size>& wanted = signature_.tensors[i].strides;
    for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
      if (tensor->shape[axis] == 1 || stride_of(*tensor, axis) == sizes.of(wanted[axis])) continue;
      std::vector<std::int64_t> strides(wanted.size());
      for (std::size_t a = 0; a < strides.size(); ++a) strides[a] = stride_of(*tensor, a);
      refuse(label(i), " has strides ", bracketed(strides), ", but expected ",
             bracketed(sizes.of(wanted)), ". Pass a tensor of that layout.");
    }
  }
}

void Arguments::check_addresses(bool for_gpu, const void* workspace,
                                std::size_t workspace_bytes) const {
  const Extent scratch(workspace, workspace_bytes);
  if (workspace_bytes != 0 && scratch.start % kWorkspaceAlignment != 0) {
    refuse(name_, ": the workspace is not aligned to ", kWorkspaceAlignment, " bytes.");
  }
  for (const std::size_t i : read_) {
    if (given(i) == nullptr) continue;
    const Tensor& wanted = signature_.tensors[i];
    const Extent extent(*given(i));
    const std::size_t alignment = for_gpu ? wanted.gpu_alignment : bytes_of(wanted.type);
    if (extent.start != extent.end && extent.start % alignment != 0) {
      refuse(label(i), " starts ", extent.start % alignment, " bytes past a multiple of ",
             alignment, ", but must be aligned to ", alignment, " bytes. Pass an aligned tensor.");
    }
    if (extent.overlaps(scratch)) refuse(label(i), " overlaps the workspace.");
  }
  check_overlaps();
}

// A training step has hundreds of tensors, so this sorts them rather than compare every pair.
void Arguments::check_overlaps() const {
  struct Placed {
    Extent extent;
    std::uint32_t position;
  };
  std::array<std::byte, 32 * sizeof(Placed)> stack;
  std::pmr::monotonic_buffer_resource scratch(stack.data(), stack.size());
  std::pmr::vector<Placed> tensors(&scratch);
  tensors.reserve(read_.size());
  for (const std::uint32_t i : read_) {
    if (given(i) != nullptr) tensors.push_back({Extent(*given(i)), i});
  }
  std::ranges::sort(tensors, {}, [](const Placed& tensor) { return tensor.extent.start; });
  const auto is_written = [&](std::uint32_t i) {
    return signature_.tensors[i].role != Role::input;
  };
  // Of the tensors so far, the one that ends last, and the written one that does.
  const Placed* last = nullptr;
  const Placed* last_written = nullptr;
  for (const Placed& tensor : tensors) {
    const Placed* other = is_written(tensor.position) ? last : last_written;
    if (other != nullptr && tensor.extent.overlaps(other->extent)) {
      std::uint32_t written = std::min(tensor.position, other->position);
      std::uint32_t overlapped = std::max(tensor.position, other->position);
      if (!is_written(written)) std::swap(written, overlapped);
      refuse(label(written), " is written, but overlaps '", signature_.tensors[overlapped].name,
             "'. Give it memory of its own.");
    }
    const auto ends_later = [&](const Placed* earlier) {
      return earlier == nullptr || tensor.extent.end > earlier->extent.end;
    };
    if (ends_later(last)) last = &tensor;
    if (is_written(tensor.position) && ends_later(last_written)) last_written = &tensor;
  }
}

void Arguments::check_scalars(std::span<const tw_scalar> scalars) const {
  if (scalars.size() != signature_.scalars.size()) {
    refuse(name_, " has ", signature_.scalars.size(), " scalars, but got ", scalars.size());
  }
  for (std::size_t i = 0; i < scalars.size(); ++i) {
    const auto& [name, type] = signature_.scalars[i];
    if (is_float(type) || type == Type::i64) continue;
    const std::int64_t values = type == Type::boolean ? 2 : std::int64_t{1} << (8 * bytes_of(type));
    const std::int64_t min = facts_of(type).kind == TypeFacts::Kind::integer ? -values / 2 : 0;
    if (scalars[i].integer < min || scalars[i].integer >= min + values) {
      refuse(name_, ": scalar '", name, "' is ", scalars[i].integer, ", but ", name_of(type),
             " holds ", min, "..", min + values - 1, ".");
    }
  }
}

}  // namespace tw::runtime
