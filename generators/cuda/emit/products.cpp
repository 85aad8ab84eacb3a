// Prints a Multiply as tensor-core instructions: wgmma, or ldmatrix and mma.
#include <fmt/core.h>

#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"

namespace tw::cuda {
namespace {

using namespace tile;

/// Prints one Multiply, with either kind of instruction.
class Product {
 public:
  Product(Context& context, const Multiply& multiply)
      : context_(context), multiply_(multiply), shape_(multiply.shape) {
    const Index unit = Index(context.warp()) / shape_.instruction->warps;
    first_row_ = unit / shape_.column_units * shape_.unit_rows;
    first_column_ = unit % shape_.column_units * shape_.unit_columns;
  }

  /// Prints wgmma instructions, which read shared memory through descriptors. A later Sync waits.
  void issue_asynchronously() {
    const std::string a = multiply_.a.format ? describe(multiply_.a, first_row_) : "";
    const std::string b = describe(multiply_.b, first_column_);
    if (!multiply_.overwrites) line(fmt::format("pin({});", context_.ids.of(multiply_.into)));
    if (!multiply_.a.format) line(fmt::format("pin({}.words);", context_.ids.of(multiply_.a.tile)));
    line("wgmma_fence();");
    const int columns = shape_.instruction_columns();
    const int across = shape_.unit_columns / columns;
    const auto slice = [&](const char* function, const Index& step) {
      const Index depth = step * shape_.instruction_depth();
      const auto issue = [&](const Index& n) {
        const Index slab = n / across;
        const Index column = n % across * columns;
        line(fmt::format("{}<{}, {}, {}, {}>({}, {}, {});", function, operand_types(), columns,
                         is_transposed(multiply_.a), is_transposed(multiply_.b), sums(slab, column),
                         multiply_.a.format
                             ? advance(a, multiply_.a, slab * shape_.instruction_rows(), depth)
                             : a_in_registers(slab, step),
                         advance(b, multiply_.b, column, depth)));
      };
      if (slabs() * across == 1) return issue(0);
      unrolled(context_, "part", slabs() * across, issue);
    };
    if (multiply_.overwrites) {
      // Unroll by hand: NVRTC does not always unroll a loop over the remaining steps, and ptxas
      // then serialises the wgmmas.
      for (int step = 0; step < steps(); ++step) slice(step == 0 ? "wgmma_anew" : "wgmma", step);
    } else {
      unrolled(context_, "slice", steps(), [&](const Index& step) { slice("wgmma", step); });
    }
    line("wgmma_commit();");
  }

  /// Prints mma instructions, before which each warp loads its operand fragments with ldmatrix.
  void issue_from_registers() {
    const std::string& a = context_.ids.of("$a_fragments");
    const std::string& b = context_.ids.of("$b_fragments");
    const int squares = shape_.unit_columns / kSlab;
    unrolled(context_, "slice", steps(), [&](const Index& step) {
      if (multiply_.a.format) load_fragments(a, multiply_.a, slabs(), first_row_, step, true);
      load_fragments(b, multiply_.b, squares, first_column_, step, false);
      unrolled(context_, "part", slabs() * squares * 2, [&](const Index& n) {
        const Index slab = n / (squares * 2);
        const Index group = n % (squares * 2);
        line(fmt::format(
            "{}<{}>({}, {}, {});", shape_.instruction->function, operand_types(),
            sums(slab, group * 8),
            multiply_.a.format ? print_sum(context_, a, slab * 4) : a_in_registers(slab, step),
            print_sum(context_, b, group * 2)));
      });
    });
  }

 private:
  void line(const std::string& text) { context_.out.line(text); }
  [[nodiscard]] int steps() const { return shape_.depth / shape_.instruction_depth(); }
  [[nodiscard]] int slabs() const { return shape_.unit_rows / shape_.instruction_rows(); }

  /// The type that selects the instruction. Two 8-bit floats may differ, as in e4m3_e5m2.
  [[nodiscard]] std::string operand_types() const {
    if (!ir::is_float8(shape_.type)) return storage_name(shape_.type);
    const auto format = [&](const Operand& operand) {
      return ir::name_of(context_.kernel.tiles.at(operand.tile).type).substr(2);
    };
    return fmt::format("{}_{}", format(multiply_.a), format(multiply_.b));
  }

  static bool is_transposed(const Operand& operand) {
    return operand.format && !operand.format->depth_is_contiguous;
  }

  static Index offset(const Operand& operand, const Index& position, const Index& depth) {
    return number_of(operand.format->layout.offset, {position, depth});
  }

  std::string sums(const Index& slab, const Index& column) {
    return print_sum(context_, context_.ids.of(multiply_.into),
                     (slab * shape_.unit_columns + column) / 2);
  }

  std::string a_in_registers(const Index& slab, const Index& step) {
    return print_sum(context_, context_.ids.of(multiply_.a.tile) + ".words",
                     (slab * steps() + step) * 4);
  }

  std::string describe(const Operand& operand, const Index& first) {
    const int width = operand.format->panel_bytes;
    const std::string id =
        context_.ids.of(&operand == &multiply_.a ? "$a_descriptor" : "$b_descriptor");
    const Index bytes =
        slot_start(context_, operand.tile) + offset(operand, first, 0) * ir::bytes_of(shape_.type);
    // The slot's offset is added last, so that the compiler can hoist the rest out of the loop.
    line(fmt::format("const u64 {} = wgmma_descriptor({}, {}, {}, {}){};", id,
                     context_.ids.of(operand.tile),
                     is_transposed(operand) ? shape_.depth * width : 0, 8 * width, width,
                     bytes == 0 ? "" : fmt::format(" + u32({})", print(context_, bytes / 16))));
    return id;
  }

  /// A descriptor counts its start in units of 16 bytes.
  std::string advance(const std::string& descriptor, const Operand& operand, const Index& position,
                      const Index& depth) {
    return print_sum(context_, descriptor,
                     offset(operand, position, depth) * ir::bytes_of(shape_.type) / 16);
  }

  /// Prints one ldmatrix.x4 for each of `squares` blocks of 16 rows by 32 bytes. The four 8-row
  /// matrices of a block are ordered rows first for A, and depth first for B. Each lane supplies
  /// the address of one row of one matrix.
  void load_fragments(const std::string& id, const Operand& operand, int squares,
                      const Index& first, const Index& step, bool rows_first) {
    const Index lane = Context::lane();
    const int half = shape_.instruction_depth() / 2;
    Index position = (rows_first ? lane / 8 % 2 : lane / 16) * 8;
    Index depth = (rows_first ? lane / 16 : lane / 8 % 2) * half + step * 2 * half;
    Index& along_matrix = is_transposed(operand) ? depth : position;
    along_matrix = along_matrix + lane % 8;
    line(fmt::format("u32 {}[{}];", id, 4 * squares));
    unrolled(context_, "part", squares, [&](const Index& square) {
      line(fmt::format("load_matrices<4, {}>({}, {});", is_transposed(operand),
                       print_sum(context_, id, square * 4),
                       shared_address(context_, operand.tile,
                                      offset(operand, first + square * kSlab + position, depth))));
    });
  }

  Context& context_;
  const Multiply& multiply_;
  const MatrixShape& shape_;
  Index first_row_;
  Index first_column_;
};

}  // namespace

void emit(Context& context, const Multiply& multiply) {
  Product product(context, multiply);
  if (multiply.shape.instruction->asynchronous) {
    context.out.braces("", [&] { product.issue_asynchronously(); });
  } else {
    product.issue_from_registers();
  }
}

}  // namespace tw::cuda
