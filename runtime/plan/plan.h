// The launch plan: all that a library knows, as plain data. The compiler writes it, blob.h stores
// it and Library runs it. Parts refer to each other by position.
//
//   Plan      targets, images (compiled code), pipelines, derivatives
//   Pipeline  a signature, and variants for each target
//   Variant   guards, buffers, a workspace layout, steps to prepare and steps to run
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/cpu/cpu.h"
#include "runtime/plan/types.h"

namespace tw::runtime {

/// An integer that is known at each call, in postfix: 2 * M + 1 is {2, dim 0, mul, 1, add}.
struct Size {
  /// `iteration` counts from 0 inside a Repeat. `div` and `mod` round down, and give 0 if the
  /// divisor is 0.
  enum class Op : std::uint8_t {
    constant,
    dim,
    multiprocessors,
    iteration,
    add,
    mul,
    div,
    mod,
    min,
    max
  };
  // clang-format on
  struct Token {
    Op op = Op::constant;
    std::int64_t value = 0;  ///< The constant, or the position of the dim.
  };
  std::vector<Token> tokens = {Token{}};
};

/// The condition `left < right`.
struct Less {
  Size left;
  Size right;
};

/// A size that is solved from a tensor's shape: extent = scale * dim + offset.
struct Dim {
  struct Source {
    std::uint32_t tensor = 0;
    std::uint32_t axis = 0;
    Size scale;   ///< Uses earlier dims only.
    Size offset;  ///< Uses earlier dims only.
  };
  std::string name;
  std::int64_t min = 0;
  std::int64_t max = 0;
  std::int64_t multiple_of = 1;
  std::int64_t typical = 0;      ///< The size that the pipeline was tuned for.
  std::optional<Source> source;  ///< Without one, the dim is `min`.
};

/// Identifies a tensor by the position of its pipeline and its position in that signature.
struct TensorPlace {
  std::uint32_t pipeline = 0;
  std::uint32_t tensor = 0;
};

/// A tensor that the caller gives.
struct Tensor {
  enum class Role : std::uint8_t {
    input,
    updated,  ///< An input that the pipeline also writes, in place.
    weight,   ///< Given to set_weights, which copies it.
    output,
  };
  std::string name;
  Role role = Role::input;
  Type type = Type::f32;
  std::vector<Size> shape;
  std::vector<std::string> shape_text;  ///< "M", "768", "2 * N + 1".
  std::vector<Size> strides;            ///< In elements. Dense, in some order of the dimensions.
  std::vector<std::uint32_t> storage_order;  ///< The axes, from outermost to contiguous.
  std::uint32_t gpu_alignment = 16;  ///< In bytes. On the CPU, a tensor is aligned to its element.
  /// A weight's names in a weights file: several if it is tied, and none if it is a constant.
  std::vector<std::string> keys;
  /// The value that a weight has until it is given, or that state starts with: its elements in
  /// storage order, or one element that fills it.
  std::optional<std::string> initial;
  /// If the initial value is too large for the plan, this is its key in the library's weights file.
  std::string initial_key;
  /// A tensor of an earlier pipeline that is the same weight or state. Only that earlier tensor has
  /// the initial value.
  std::optional<TensorPlace> same_as;
  /// If not empty, the weight is frozen: the importer computed a constant from it, so it may be set
  /// only to the value that has this checksum.
  std::string frozen_checksum;
};

/// Whether the tensor is state: a buffer of an imported model, such as a KV cache, that the
/// pipeline updates and the library holds. A call may leave it out.
[[nodiscard]] inline bool is_state(const Tensor& tensor) {
  return tensor.role == Tensor::Role::updated &&
         (tensor.initial || !tensor.initial_key.empty() || tensor.same_as);
}

[[nodiscard]] const char* name_of(Tensor::Role role);

struct Scalar {
  std::string name;
  Type type = Type::f32;
};

struct Requirement {
  Less condition;
  std::string message;
};

struct Signature {
  std::vector<Dim> dims;        ///< In the order in which they are solved: those of weights first.
  std::vector<Tensor> tensors;  ///< Inputs and weights as declared, then the other outputs.
  std::vector<Scalar> scalars;
  std::vector<std::uint32_t> results;  ///< The tensors that are outputs or updated, as declared.
  std::vector<Requirement> requirements;
};

/// Returns how many of the leading dims are constant or are solved from the shapes of weights.
[[nodiscard]] std::size_t count_weight_dims(const Signature& signature);

/// An array in device memory that steps read or write. `home` says where it lies.
struct Buffer {
  enum class Home : std::uint8_t { tensor, workspace, prepared };
  std::string name;
  Home home = Home::tensor;
  std::uint32_t position = 0;  ///< In Signature::tensors, Variant::workspace or Variant::prepared.
};

/// Whether the buffer is a weight or is prepared from weights, and so keeps its address from call
/// to call.
[[nodiscard]] bool is_from_weights(const Signature& signature, const Buffer& buffer);

/// The address of a buffer.
struct BufferArgument {
  std::uint32_t buffer = 0;
};

struct SizeArgument {
  Size value;
  Type type = Type::i32;  ///< i32 or i64.
};

struct ScalarArgument {
  std::uint32_t scalar = 0;
  Type type = Type::f32;  ///< The type that the kernel takes, never f16 or bf16.
};

/// The address of an i32 that starts as 0. See ErrorFlag.
struct ErrorFlagArgument {
  std::uint32_t flag = 0;
};

/// A TMA descriptor. Lists run from the contiguous dimension outward.
struct TensorMapArgument {
  std::uint32_t buffer = 0;
  Type type = Type::bf16;
  std::vector<Size> extents;
  std::vector<Size> byte_strides;  ///< Of every dimension but the first.
  std::vector<std::uint32_t> box;  ///< With im2col: channels, then pixels.
  std::vector<std::uint32_t> element_strides;
  std::uint32_t swizzle_bytes = 0;
  bool im2col = false;
  std::vector<std::int32_t> lower_corner;  ///< With im2col: one for each spatial dimension.
  std::vector<std::int32_t> upper_corner;
};

using Argument = std::variant<BufferArgument, SizeArgument, ScalarArgument, ErrorFlagArgument,
                              TensorMapArgument>;

/// What a profile shows about a kernel besides its time.
struct KernelFacts {
  struct Product {
    double factor = 0;
    std::vector<Size> sizes;
  };
  using Amount = std::vector<Product>;  ///< The sum of these products.
  /// Work that the kernel cannot avoid.
  struct Work {
    Amount amount;
    double per_second = 0;  ///< The peak rate of the target's usual card. It is 0 for a CPU.
  };
  std::string name;
  std::vector<std::string> lines;  ///< Each "file:line" that defines something that it computes.
  Work bytes;
  Work tensor_flops;
  Work scalar_flops;
  Amount workspace;  ///< The bytes of the intermediates that it reads or writes.
};

/// Launches a GPU kernel, real or emulated.
struct KernelLaunch {
  std::uint32_t image = 0;
  std::string symbol;
  std::vector<Argument> arguments;
  Size blocks;  ///< With 0, nothing is launched.
  std::uint32_t threads = 0;
  std::uint32_t shared_bytes = 0;
  std::uint32_t cluster = 1;
  bool is_dependent_launch = false;
  KernelFacts facts;
};

/// Calls a CPU kernel, with the three lists of a CpuArguments.
struct CpuCall {
  struct Entry {
    CpuLevel level = CpuLevel::baseline;
    std::string symbol;
  };
  std::uint32_t image = 0;
  std::vector<Entry> entries;  ///< Best first.
  std::vector<BufferArgument> buffers;
  std::vector<Size> sizes;
  std::vector<ScalarArgument> scalars;
  std::optional<ErrorFlagArgument> flag;
  KernelFacts facts;
  /// The kernel restores what the call wrote into an input, and runs only after a bad index.
  bool is_undo = false;
};

/// Runs the next `steps` steps, none of them a Repeat, `count` times. After each time the two
/// buffers of each swap trade addresses.
struct Repeat {
  struct Swap {
    std::uint32_t first = 0;
    std::uint32_t second = 0;
  };
  Size count;
  std::uint32_t steps = 0;
  std::vector<Swap> swaps;
};

using Step = std::variant<KernelLaunch, CpuCall, Repeat>;

/// A step that meets an out-of-range index skips the access, and sets its flag to 1 + the position
/// in `failures` of the message to report.
struct ErrorFlag {
  std::vector<std::string> failures;
};

/// One way to run a pipeline on one target. A call takes the first whose guards all hold.
struct Variant {
  std::uint32_t target = 0;
  std::vector<Less> guards;
  std::vector<Buffer> buffers;
  /// The bytes of each slot. Buffers that are never live together share a slot.
  std::vector<Size> workspace;
  /// The bytes of each buffer that is prepared from weights. These sizes use only the dims of
  /// weights.
  std::vector<Size> prepared;
  std::vector<Step> prepare;  ///< Runs when the weights change, and fills `prepared`.
  std::vector<Step> steps;
  std::vector<ErrorFlag> flags;
};

/// A key in a model's state_dict that a pipeline does not read.
struct OtherKey {
  std::string key;
  std::optional<TensorPlace> read_by;  ///< Another pipeline that reads it, if any does.
};

struct Pipeline {
  std::string name;
  Signature signature;
  std::vector<Variant> variants;
  std::string convention;  ///< How Python calls an imported model, as JSON. Else empty.
  /// The first pipeline that was imported from the same module, unless that is this pipeline.
  std::optional<std::uint32_t> shares_with;
  std::vector<OtherKey> other_keys;
  bool knows_all_keys = true;  ///< Plans of format 1 do not list a model's other keys.
};

/// Ties together the two passes that were derived from one pipeline. To the runtime, each pass is
/// an ordinary pipeline. An argument of the backward pass that is no seed has the name of the
/// argument or the result of the forward pass that it must be given.
struct Derivative {
  struct Link {
    std::string from;
    std::string to;
  };
  std::string name;  ///< The pipeline that was differentiated. A plan need not have it.
  std::vector<std::string> saved;  ///< The forward's last results, which only the backward reads.
  std::vector<Link> seeds;         ///< From a result to the backward's argument for its gradient.
  std::vector<Link> gradients;     ///< From an argument to the backward's result for its gradient.
  /// From each argument, differentiated or not, to each result that depends on it differentiably.
  std::vector<Link> flows;

  [[nodiscard]] std::string forward() const { return name + "_forward"; }
  [[nodiscard]] std::string backward() const { return name + "_backward"; }
};

struct Target {
  enum class Kind : std::uint8_t { cpu, cubin, ptx, emulated };
  std::string name;  ///< As the user spelled it.
  Kind kind = Kind::cpu;
  /// The compute capability that the code was compiled for: 90 for "sm_86@sm_90".
  std::int32_t capability = 0;
  bool exact = false;                ///< Runs on that capability alone, as sm_90a does.
  std::int32_t multiprocessors = 0;  ///< The SM count of the architecture's usual card.
  /// The oldest CUDA version that can load the code: 13000 is 13.0.
  std::int32_t driver_version = 0;
};

struct Plan {
  std::string name;
  std::string compiler;  ///< The version of Tilewright that built the plan.
  std::vector<Target> targets;
  /// Cubins, PTX, or host shared objects. In a C library the image of the CPU code is empty, since
  /// that code is linked in.
  std::vector<std::string> images;
  std::vector<Pipeline> pipelines;
  std::vector<Derivative> derivatives;
};

/// Returns the position of the pipeline `name`, if the plan has it.
[[nodiscard]] std::optional<std::uint32_t> find_pipeline(const Plan& plan, const std::string& name);

}  // namespace tw::runtime
