// Prints an atomic Store.
#include <fmt/core.h>

#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/atomics.h"

namespace tw::cuda {
namespace {

using namespace tile;

/// The template argument OP of generators/cuda/device/atomics.cuh.
std::string merge_sign(ir::Op op) {
  switch (op) {
    case ir::Op::add: return "'+'";
    case ir::Op::min: return "'<'";
    case ir::Op::max: return "'>'";
    case ir::Op::bit_and: return "'&'";
    case ir::Op::bit_or: return "'|'";
    default: return "'^'";
  }
}

}  // namespace

void emit_atomic(Context& context, const Store& store) {
  const Domain& domain = store.domain;
  const bool to_global = context.kernel.buffers.contains(store.to.memory);
  const Conditions mask = joined(joined(within_tile(domain), store.to.mask),
                                 is_first_replica(context, *domain.layout, to_global));
  const std::string sign = merge_sign(*store.atomic);
  const std::string type = value_name(store.value->type);
  const auto merge_each = [&](const std::string& function) {
    for_each_vector(context, domain, 1, [&](const Index&) {
      const std::string value = print(context, store.value);
      context.out.line(guarded(
          context, mask,
          fmt::format("{}({}, {}({}));", function, address_of(context, store.to), type, value)));
    });
  };
  if (!lanes_may_collide(context.kernel, store)) {
    return merge_each(fmt::format("atomic_merge<{}>", sign));
  }
  const std::string& hot = context.ids.of("$hot");
  const std::string& votes = context.ids.of("$votes");
  const std::string& wanted = context.ids.of("$wanted");
  const std::string address = to_global ? type + "*" : "u32";
  context.out.braces("", [&] {
    context.out.line(fmt::format("bool {};", votes));
    context.out.line(fmt::format("{} {};", address, wanted));
    context.out.braces("", [&] {
      take_element(context, domain, 0);
      context.out.line(
          fmt::format("{} = {};", votes, mask.empty() ? "true" : print(context, mask)));
      context.out.line(fmt::format("{} = {};", wanted, address_of(context, store.to)));
    });
    context.out.line(fmt::format("HotSpot<{}, {}, {}> {}({}, {}, {});", sign, address, type, hot,
                                 votes, wanted, print(context, identity_of(store))));
    merge_each(hot + ".merge");
    context.out.line(hot + ".finish();");
  });
}

}  // namespace tw::cuda
