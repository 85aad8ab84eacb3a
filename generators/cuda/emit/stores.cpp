// Prints a Store: straight from registers, or through shared memory so that it coalesces.
#include <fmt/core.h>

#include <algorithm>

#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/fragments.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::cuda {
namespace {

using namespace tile;

/// Whether the address has a part from data that differs from one element to another.
bool is_scattered(const Access& access) {
  return std::ranges::any_of(
      register_reads(Copy{.from = {.indices = access.indices}}),
      [](const Expr& read) { return !ir::as<ir::Read>(read)->indices.empty(); });
}

void store_directly(Context& context, const Store& store) {
  const tile::Kernel& kernel = context.kernel;
  const Vector vector = held_vector(kernel, store.to, store.domain);
  const Domain domain{store.domain.dims, with_neighbours_first(*store.domain.layout, vector.dim)};
  const bool to_global = kernel.buffers.contains(store.to.memory);
  const Conditions mask = joined(joined(within_tile(domain), store.to.mask),
                                 is_first_replica(context, *domain.layout, to_global));
  const char* function = !to_global               ? "store_shared"
                         : is_scattered(store.to) ? "scatter_global"
                                                  : "store_global";
  for_each_vector(context, domain, vector.width, [&](const Index& first) {
    const std::string packed = compute_packed(
        context, domain, store.value, type_of(kernel, store.to.memory), first, vector.width);
    context.out.line(
        guarded(context, mask,
                fmt::format("{}({}, {});", function, address_of(context, store.to), packed)));
  });
}

/// Whether computing a piece of `value` takes about as long as storing it, or longer.
bool is_laborious(const Expr& value) {
  constexpr int kFewOperations = 3;
  int operations = 0;
  ir::visit(value, [&](const Expr& node) {
    const auto* apply = ir::as<ir::Apply>(node);
    if (apply != nullptr && apply->op != ir::Op::cast && apply->op != ir::Op::narrow) ++operations;
  });
  return operations > kFewOperations;
}

/// Prints a Store that goes through shared memory piece by piece. See
/// schedules/tile/resources/fragments.h.
class PieceWriter {
 public:
  PieceWriter(Context& context, const Store& store)
      : context_(context),
        store_(store),
        pieces_(
            *pieces_of(context.kernel, store, context.kernel.tiles.at(store.through).shape.back())),
        held_{store.domain.dims, pieces_.held},
        type_(type_of(context.kernel, store.to.memory)),
        buffers_(context.kernel.tiles.at(store.through).shape[1]),
        words_(context.ids.of("$results")) {}

  void run() {
    context_.temporaries = 0;
    unrolled(context_, "piece", pieces_.count, [&](const Index& piece) {
      piece_ = piece;
      // Without keep_order(), ptxas would compute all pieces first, leaving no work to overlap with
      // the TMA stores. It may still do so for the first two, which frees registers for the rest.
      if (store_.engine == Engine::tensor && pieces_.count > 2 && is_laborious(store_.value)) {
        line(guarded(context_, {{1, piece}}, "keep_order();"));
      }
      compute();
      if (store_.engine == Engine::tensor) {
        line(fmt::format("tma_store_wait_read<{}>();", buffers_ - 1));
      }
      line("sync_warp();");
      put_in_shared_memory();
      if (store_.engine == Engine::tensor) {
        write_by_tma();
      } else {
        write_along_runs();
      }
    });
  }

 private:
  void line(const std::string& text) { context_.out.line(text); }

  [[nodiscard]] int registers() const { return pieces_.registers(); }

  /// The shared address of the element at `offset` in the current piece.
  std::string address(const Index& offset, bool swizzled = true) {
    const Index buffer = Index(context_.warp()) * buffers_ + piece_ % buffers_;
    return shared_address(context_, store_.through, buffer * kSlab * pieces_.run + offset,
                          swizzled);
  }

  /// The coordinates in the piece of what `lane` holds in the piece's register `number`.
  [[nodiscard]] std::vector<Index> place_of(const Index& number, const Index& lane) const {
    std::vector<Index> place;
    for (int dim = 0; dim < std::ssize(held_.dims); ++dim) {
      place.push_back(coordinate(pieces_.held.offset, dim, number) +
                      coordinate(pieces_.held.thread, dim, lane));
    }
    return place;
  }

  void compute() {
    const int width = ir::bytes_of(type_) == 2 ? 2 : 1;
    line(fmt::format("Packed<{}, {}> {};", storage_name(type_), registers(), words_));
    unrolled(context_, "r", registers() / width, [&](const Index& word) {
      const Index first = piece_ * registers() + word * width;
      if (width == 1) take_element(context_, held_, first);
      const std::string packed = compute_packed(context_, held_, store_.value, type_, first, width);
      line(fmt::format("{}.words[{}] = {}.words[0];", words_, print(context_, word), packed));
    });
  }

  /// Whether a piece consists of the squares of 16 x 16 halves that stmatrix stores.
  [[nodiscard]] bool has_squares() const {
    const Digits& lanes = pieces_.held.thread;
    const Digits& held = pieces_.held.offset;
    if (!context_.kernel.target.gpu.has_stmatrix || ir::bytes_of(type_) != 2 || lanes.size() < 2 ||
        held.size() < 3) {
      return false;
    }
    const int column = lanes[0].dim;
    const int row = lanes[1].dim;
    return lanes[0] == Digit{4, column, 2} && lanes[1] == Digit{8, row, 1} &&
           held[0] == Digit{2, column, 1} && held[1] == Digit{2, row, 8} &&
           held[2] == Digit{held[2].size / 2 * 2, column, 8} &&
           pieces_.shared.offset[0].size >= kSlab;
  }

  void put_squares() {
    const Index lane = Context::lane();
    const int row = pieces_.held.thread[1].dim;
    const bool transposes = pieces_.shared.offset[0].dim == row;
    unrolled(context_, "r", registers() / 8, [&](const Index& square) {
      std::vector<Index> place = place_of(square * 8 + lane / 8 * 2, 0);
      Index& across = place[transposes ? pieces_.held.thread[0].dim : row];
      across = across + lane % 8;
      line(fmt::format("store_matrices<{}>({}, {});", transposes,
                       address(number_of(pieces_.shared.offset, place)),
                       print_sum(context_, words_ + ".words", square * 4)));
    });
  }

  void put_in_shared_memory() {
    if (has_squares()) return put_squares();
    const Digit& first = pieces_.held.offset.front();
    const int width = first.dim == pieces_.shared.offset.front().dim && first.stride == 1 ? 2 : 1;
    const std::string& part = context_.ids.of("$part");
    unrolled(context_, "r", registers() / width, [&](const Index& round) {
      line(fmt::format("Packed<{}, {}> {} = {{}};", storage_name(type_), width, part));
      for (int n = 0; n < width; ++n) {
        line(fmt::format("move_element({}, {}, {}, {});", part, n, words_,
                         print(context_, round * width + n)));
      }
      const std::vector<Index> place = place_of(round * width, Context::lane());
      line(fmt::format("store_shared({}, {});", address(number_of(pieces_.shared.offset, place)),
                       part));
    });
  }

  void write_by_tma() {
    const Domain& domain = held_;
    const TensorCopy plan =
        *plan_tensor_store(context_.kernel, store_.to, domain.dims, pieces_.shared);
    ir::Substitution corner;
    for (int dim = 0; dim < std::ssize(domain.dims); ++dim) {
      corner[domain.dims[dim].name()] =
          coordinate(domain.layout->offset, dim, piece_ * registers()) +
          coordinate(domain.layout->thread, dim, Index(context_.warp()) * kWarpSize);
    }
    line("fence_async_proxy();");
    line("sync_warp();");
    context_.out.braces("if (elect_one())", [&] {
      line(fmt::format("tma_store({}, {}, {});",
                       context_.parameters.tensor_map(store_.to.memory, plan.map),
                       address(0, false), print_coordinates(context_, plan.coordinates, corner)));
      line("tma_store_commit();");
    });
  }

  void write_along_runs() {
    const int width = pieces_.width;
    const Domain domain{store_.domain.dims, pieces_.written};
    const std::string& row = context_.ids.of("$row");
    line("sync_warp();");
    unrolled(context_, "r", registers() / width, [&](const Index& round) {
      take_element(context_, domain, piece_ * registers() + round * width);
      line(fmt::format("Packed<{}, {}> {} = {{}};", storage_name(type_), width, row));
      line(fmt::format("load_shared<{}>({}, 0, {});", width, row,
                       address((round * kWarpSize + Context::lane()) * width)));
      const Conditions mask = joined(within_tile(domain), store_.to.mask);
      const std::string address = address_of(context_, store_.to);
      line(mask.empty()
               ? fmt::format("store_global({}, {});", address, row)
               : fmt::format("store_global_if({}, {}, {});", print(context_, mask), address, row));
    });
  }

  Context& context_;
  const Store& store_;
  Pieces pieces_;
  Domain held_;
  Type type_;
  int buffers_;
  std::string words_;
  Index piece_;
};

}  // namespace

void emit(Context& context, const Store& store) {
  if (store.atomic) {
    emit_atomic(context, store);
  } else if (store.through.empty()) {
    for_interior_and_edge(context, store.to, store.domain, [&](const Access& to) {
      store_directly(context, {store.domain, to, store.value});
    });
  } else {
    PieceWriter(context, store).run();
  }
}

}  // namespace tw::cuda
