#include <algorithm>

#include "schedules/tile/verify/checks.h"

namespace tw::tile::checks {
namespace {

/// Checks what one operation names, whatever comes before or after it.
class OperandCheck {
 public:
  OperandCheck(const Kernel& kernel, const Op& op) : kernel_(kernel), op_(op) {}

  void run() const {
    match(
        op_, [&](const Copy& copy) { check(copy); },
        [&](const Prefetch& prefetch) { check_access(prefetch.from); },
        [&](const Map& map) {
          check_result(map.to, Space::registers, map.domain.dims);
          check_value(map.to, map.value);
        },
        [&](const Reduce& reduce) { check(reduce); },
        [&](const Merge& merge) {
          for (const std::string& name : merge.tiles) tile(name, Space::registers);
        },
        [&](const Scan& scan) { check(scan); }, [&](const Multiply& multiply) { check(multiply); },
        [&](const Store& store) { check(store); },
        [&](const Stage& stage) { tile(stage.tile, Space::shared); },
        [&](const UseSlot& use) { tile(use.tile, Space::shared); }, [](const auto&) {});
    match(op_, [&](const auto& kind) {
      if constexpr (requires { kind.domain; }) {
        for (const Expr& read : register_reads(op_)) check_read(read, kind.domain.dims);
      }
    });
  }

 private:
  const Tile& tile(const std::string& name, Space space) const {
    const auto found = kernel_.tiles.find(name);
    require(found != kernel_.tiles.end(), op_, "there is no tile {}", name);
    require(found->second.space == space, op_, "{} is not in {}", name,
            space == Space::shared ? "shared memory" : "registers");
    return found->second;
  }

  void check_result(const std::string& name, Space space, const Symbols& dims) const {
    require(tile(name, space).shape == shape_of(dims), op_,
            "the shape of {} is not that of the operation", name);
  }

  void check_value(const std::string& name, const Expr& value) const {
    const Type type = type_of(kernel_, name);
    require(ir::arithmetic_type(type) == ir::arithmetic_type(value->type), op_,
            "{} holds {}, but is given {}", name, ir::name_of(type), ir::name_of(value->type));
  }

  void check_access(const Access& access) const {
    const auto buffer = kernel_.buffers.find(access.memory);
    const std::size_t rank = buffer != kernel_.buffers.end()
                                 ? buffer->second.shape.size()
                                 : tile(access.memory, Space::shared).shape.size();
    require(access.indices.size() == rank, op_, "{} has {} dimensions", access.memory, rank);
  }

  void check_read(const Expr& node, const Symbols& dims) const {
    const ir::Read& read = *ir::as<ir::Read>(node);
    Symbols used;
    for (const Index& index : read.indices) {
      const int dim = index.symbol() ? position_of(dims, index.symbol()->name()) : -1;
      require(dim >= 0, op_, "{} is read at {}, which is no dimension of the operation",
              read.tensor, to_string(index));
      used.push_back(dims[dim]);
    }
    require(tile(read.tensor, Space::registers).shape == shape_of(used), op_,
            "{} is read with another shape than its own", read.tensor);
  }

  void check(const Copy& copy) const {
    check_access(copy.from);
    const Space space = copy.engine == Engine::threads ? Space::registers : Space::shared;
    check_result(copy.to, space, copy.domain.dims);
    require(
        ir::bytes_of(type_of(kernel_, copy.to)) == ir::bytes_of(type_of(kernel_, copy.from.memory)),
        op_, "a copy cannot convert its elements");
  }

  void check(const Reduce& reduce) const {
    require(reduce.into.size() == reduce.values.size() &&
                reduce.into.size() == reduce.combiner.identity.size(),
            op_, "the tiles, the values and the combiner differ in number");
    for (std::size_t n = 0; n < reduce.into.size(); ++n) {
      const Symbols& dims = reduce.domain.dims;
      const auto kept = std::ssize(tile(reduce.into[n], Space::registers).shape);
      check_result(reduce.into[n], Space::registers,
                   {dims.begin(), dims.begin() + std::min(kept, std::ssize(dims))});
      check_value(reduce.into[n], reduce.values[n]);
    }
  }

  void check(const Scan& scan) const {
    const Symbols& dims = scan.domain.dims;
    require(scan.into.size() == scan.values.size(), op_, "the tiles and values differ in number");
    for (std::size_t n = 0; n < scan.into.size(); ++n) {
      check_result(scan.into[n], Space::registers, dims);
      check_value(scan.into[n], scan.values[n]);
    }
    for (const std::string& carry : scan.carries)
      check_result(carry, Space::registers, {dims.begin(), dims.begin() + scan.kept});
  }

  void check(const Multiply& multiply) const {
    tile(multiply.into, Space::registers);
    for (const Operand* operand : {&multiply.a, &multiply.b}) {
      const Tile& factor = tile(operand->tile, operand->format ? Space::shared : Space::registers);
      require(ir::bytes_of(factor.type) == ir::bytes_of(multiply.shape.type), op_,
              "{} holds {}, but the instruction takes {}", operand->tile, ir::name_of(factor.type),
              ir::name_of(multiply.shape.type));
    }
  }

  void check(const Store& store) const {
    check_access(store.to);
    check_value(store.to.memory, store.value);
    if (!store.through.empty()) tile(store.through, Space::shared);
    require(!store.atomic || (!ir::is_float(store.value->type) && store.through.empty()), op_,
            "an atomic takes integers straight from registers");
    const auto buffer = kernel_.buffers.find(store.to.memory);
    require(buffer == kernel_.buffers.end() || buffer->second.role != sched::Buffer::Role::weight,
            op_, "{} is a weight", store.to.memory);
  }

  const Kernel& kernel_;
  const Op& op_;
};

}  // namespace

void operands(const Kernel& kernel) {
  for_each_op(kernel.body, [&](const Op& op) { OperandCheck(kernel, op).run(); });
}

}  // namespace tw::tile::checks
