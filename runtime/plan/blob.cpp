#include "runtime/plan/blob.h"

#include <bit>
#include <cstring>
#include <type_traits>

#include "runtime/error.h"
#include "runtime/plan/validate.h"

namespace tw::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
  std::uint32_t version = kPlanVersion;
  std::uint64_t bytes = 0;
  std::uint64_t checksum = 0;
};

// The format: each record's fields in order. One list serves both to write and to read.
// clang-format off
void fields(auto& io, Header& v) { io(v.version, v.bytes, v.checksum); }
void fields(auto& io, Size::Token& v) { io(v.op, v.value); }
void fields(auto& io, Size& v) { io(v.tokens); }
void fields(auto& io, Less& v) { io(v.left, v.right); }
void fields(auto& io, Dim::Source& v) { io(v.tensor, v.axis, v.scale, v.offset); }
void fields(auto& io, Dim& v) { io(v.name, v.min, v.max, v.multiple_of, v.typical, v.source); }
void fields(auto& io, TensorPlace& v) { io(v.pipeline, v.tensor); }
void fields(auto& io, Tensor& v) {
  io(v.name, v.role, v.type, v.shape, v.shape_text, v.strides, v.storage_order, v.gpu_alignment,
     v.keys, v.initial);
  if (io.version >= 2) io(v.initial_key, v.same_as, v.frozen_checksum);
}
void fields(auto& io, Scalar& v) { io(v.name, v.type); }
void fields(auto& io, Requirement& v) { io(v.condition, v.message); }
void fields(auto& io, Signature& v) { io(v.dims, v.tensors, v.scalars, v.results, v.requirements); }
void fields(auto& io, Buffer& v) { io(v.name, v.home, v.position); }
void fields(auto& io, BufferArgument& v) { io(v.buffer); }
void fields(auto& io, SizeArgument& v) { io(v.value, v.type); }
void fields(auto& io, ScalarArgument& v) { io(v.scalar, v.type); }
void fields(auto& io, ErrorFlagArgument& v) { io(v.flag); }
void fields(auto& io, TensorMapArgument& v) {
  io(v.buffer, v.type, v.extents, v.byte_strides, v.box, v.element_strides, v.swizzle_bytes,
     v.im2col, v.lower_corner, v.upper_corner);
}
void fields(auto& io, KernelFacts::Product& v) { io(v.factor, v.sizes); }
void fields(auto& io, KernelFacts::Work& v) { io(v.amount, v.per_second); }
void fields(auto& io, KernelFacts& v) {
  io(v.name, v.lines, v.bytes, v.tensor_flops, v.scalar_flops, v.workspace);
}
void fields(auto& io, KernelLaunch& v) {
  io(v.image, v.symbol, v.arguments, v.blocks, v.threads, v.shared_bytes, v.cluster,
     v.is_dependent_launch, v.facts);
}
void fields(auto& io, CpuCall::Entry& v) { io(v.level, v.symbol); }
void fields(auto& io, CpuCall& v) {
  io(v.image, v.entries, v.buffers, v.sizes, v.scalars, v.flag, v.facts);
  if (io.version >= 2) io(v.is_undo);
}
void fields(auto& io, Repeat::Swap& v) { io(v.first, v.second); }
void fields(auto& io, Repeat& v) { io(v.count, v.steps, v.swaps); }
void fields(auto& io, ErrorFlag& v) { io(v.failures); }
void fields(auto& io, Variant& v) {
  io(v.target, v.guards, v.buffers, v.workspace, v.prepared, v.prepare, v.steps, v.flags);
}
void fields(auto& io, OtherKey& v) { io(v.key, v.read_by); }
void fields(auto& io, Pipeline& v) {
  io(v.name, v.signature, v.variants, v.convention);
  if (io.version >= 2) io(v.shares_with, v.other_keys, v.knows_all_keys);
  else v.knows_all_keys = v.convention.empty();
}
void fields(auto& io, Target& v) {
  io(v.name, v.kind, v.capability, v.exact, v.multiprocessors, v.driver_version);
}
void fields(auto& io, Derivative::Link& v) { io(v.from, v.to); }
void fields(auto& io, Derivative& v) { io(v.name, v.saved, v.seeds, v.gradients, v.flows); }
void fields(auto& io, Plan& v) {
  io(v.name, v.compiler, v.targets, v.images, v.pipelines);
  if (io.version >= 2) io(v.derivatives);
}

constexpr bool last_value(bool /*any*/) { return true; }
constexpr Type last_value(Type /*any*/) { return static_cast<Type>(kTypeFacts.size() - 1); }
constexpr CpuLevel last_value(CpuLevel /*any*/) { return CpuLevel::avx512; }
constexpr Size::Op last_value(Size::Op /*any*/) { return Size::Op::max; }
constexpr Tensor::Role last_value(Tensor::Role /*any*/) { return Tensor::Role::output; }
constexpr Buffer::Home last_value(Buffer::Home /*any*/) { return Buffer::Home::prepared; }
constexpr Target::Kind last_value(Target::Kind /*any*/) { return Target::Kind::emulated; }
// clang-format on

// The hash is 64-bit FNV-1a. Every step of it is a bijection, so a change to any one byte changes
// the result.
std::uint64_t checksum_of(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

class Writer {
 public:
  void operator()(const auto&... values) { (put(values), ...); }
  std::string bytes;
  std::uint32_t version = kPlanVersion;

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_class_v<T>) {
      fields(*this, const_cast<T&>(value));  // Only a Reader changes the fields.
    } else {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }
  void put(const std::string& value) {
    put(std::uint64_t{value.size()});
    bytes += value;
  }
  template <class T>
  void put(const std::vector<T>& values) {
    put(std::uint64_t{values.size()});
    for (const T& value : values) put(value);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class... Ts>
  void put(const std::variant<Ts...>& value) {
    put(static_cast<std::uint8_t>(value.index()));
    std::visit([&](const auto& held) { put(held); }, value);
  }
};

class Reader {
 public:
  Reader(std::string_view bytes, const std::string& name) : rest_(bytes), name_(name) {}
  void operator()(auto&... values) { (get(values), ...); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  [[noreturn]] void refuse(const std::string& why) const {
    fail(Status::bad_library, name_, " is damaged: ", why, ". Copy or build it again.");
  }

  std::uint32_t version = kPlanVersion;

 private:
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refuse("it ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  template <class T>
  void get(T& value) {
    if constexpr (std::is_class_v<T>) {
      fields(*this, value);
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      const auto code = next<std::uint8_t>();
      if (code > static_cast<std::uint8_t>(last_value(T{}))) refuse("a code is unknown");
      value = static_cast<T>(code);
    } else {
      const std::string_view bytes = take(sizeof value);
      std::memcpy(&value, bytes.data(), bytes.size());
    }
  }
  void get(std::string& value) { value = take(next<std::uint64_t>()); }
  // The vector grows as it is read, so that a damaged count reaches the end of the file before it
  // exhausts the memory.
  template <class T>
  void get(std::vector<T>& values) {
    values.clear();
    for (auto count = next<std::uint64_t>(); count > 0; --count) get(values.emplace_back());
  }
  template <class T>
  void get(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }
  template <class... Ts>
  void get(std::variant<Ts...>& value) {
    const auto tag = next<std::uint8_t>();
    if (tag >= sizeof...(Ts)) refuse("a tag is unknown");
    std::uint8_t position = 0;
    ((position++ == tag ? get(value.template emplace<Ts>()) : void()), ...);
  }

  std::string_view rest_;
  const std::string& name_;
};

}  // namespace

std::string write_plan(const Plan& plan) {
  Writer body;
  body(plan);
  return seal_plan(body.bytes);
}

std::string seal_plan(std::string_view body, std::uint32_t version) {
  Writer head;
  head(Header{.version = version, .bytes = body.size(), .checksum = checksum_of(body)});
  return text(kPlanMagic, head.bytes, body);
}

Plan read_plan(std::string_view blob, const std::string& name) {
  if (!blob.starts_with(kPlanMagic)) fail(Status::bad_library, name, " is not a Tilewright plan.");
  Reader read(blob.substr(kPlanMagic.size()), name);
  Header header;
  read(header);
  if (header.version > kPlanVersion) {
    fail(Status::bad_library, name, " has plan format ", header.version,
         ", but this Tilewright reads up to ", kPlanVersion, ". Upgrade it, or rebuild with it.");
  }
  if (header.version == 0) read.refuse("its format is 0");
  if (header.bytes != read.rest().size()) {
    read.refuse(text("its body has ", read.rest().size(), " bytes instead of ", header.bytes));
  }
  if (header.checksum != checksum_of(read.rest())) read.refuse("its checksum is wrong");
  read.version = header.version;
  Plan plan;
  read(plan);
  if (!read.rest().empty()) read.refuse("bytes are left over");
  if (const char* flaw = find_flaw(plan)) read.refuse(text("it has ", flaw));
  return plan;
}

}  // namespace tw::runtime
