#include "generators/library/sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "generators/cuda/kernel.h"
#include "schedules/rewrites/multi_launch_scan.h"

namespace tw::library {
namespace {

using Op = runtime::Size::Op;

class PostfixWriter {
 public:
  explicit PostfixWriter(const std::vector<runtime::Dim>& dims) : dims_(dims) {}

  void write(const ir::Index& index) {
    bool started = index.offset() != 0 || index.terms().empty();
    if (started) tokens.push_back({Op::constant, index.offset()});
    for (const ir::Term& term : index.terms()) {
      write(term);
      if (std::exchange(started, true)) tokens.push_back({Op::add});
    }
  }

  std::vector<runtime::Size::Token> tokens;

 private:
  void write(const ir::Term& term) {
    bool started = term.coefficient != 1;
    if (started) tokens.push_back({Op::constant, term.coefficient});
    for (const ir::Atom& factor : term.factors) {
      write(factor);
      if (std::exchange(started, true)) tokens.push_back({Op::mul});
    }
  }

  void write(const ir::Atom& atom) {
    const auto start = std::ssize(tokens);
    auto middle = start;
    for (const ir::Index& operand : atom.operands) {
      middle = std::ssize(tokens);
      write(operand);
    }
    // With the longer operand first, a chain of maxima needs no deeper stack than one does.
    const bool commutes = atom.kind == ir::Atom::Kind::min || atom.kind == ir::Atom::Kind::max;
    if (commutes && middle - start < std::ssize(tokens) - middle) {
      std::rotate(tokens.begin() + start, tokens.begin() + middle, tokens.end());
    }
    switch (atom.kind) {
      case ir::Atom::Kind::symbol: tokens.push_back(token_for(atom.symbol.value().name())); break;
      case ir::Atom::Kind::div: tokens.push_back({Op::div}); break;
      case ir::Atom::Kind::mod: tokens.push_back({Op::mod}); break;
      case ir::Atom::Kind::min: tokens.push_back({Op::min}); break;
      case ir::Atom::Kind::max: tokens.push_back({Op::max}); break;
      case ir::Atom::Kind::opaque: throw ir::InternalError("a size depends on data");
    }
  }

  [[nodiscard]] runtime::Size::Token token_for(const std::string& name) const {
    if (name == cuda::kMultiprocessors) return {Op::multiprocessors};
    if (name == sched::kStep) return {Op::iteration};
    const auto dim = std::ranges::find(dims_, name, &runtime::Dim::name);
    if (dim == dims_.end()) throw ir::InternalError(fmt::format("{} is not a dim", name));
    return {Op::dim, dim - dims_.begin()};
  }

  const std::vector<runtime::Dim>& dims_;
};

}  // namespace

runtime::Type to_runtime(Type type) {
  switch (type) {
    case Type::boolean: return runtime::Type::boolean;
    case Type::u8: return runtime::Type::u8;
    case Type::i8: return runtime::Type::i8;
    case Type::u16: return runtime::Type::u16;
    case Type::u32: return runtime::Type::u32;
    case Type::i16: return runtime::Type::i16;
    case Type::i32: return runtime::Type::i32;
    case Type::i64: return runtime::Type::i64;
    case Type::f8e4m3: return runtime::Type::f8e4m3;
    case Type::f8e5m2: return runtime::Type::f8e5m2;
    case Type::f16: return runtime::Type::f16;
    case Type::bf16: return runtime::Type::bf16;
    case Type::tf32:
    case Type::f32: return runtime::Type::f32;
    case Type::f64: break;
  }
  return runtime::Type::f64;
}

runtime::Size to_runtime(const ir::Index& index, const std::vector<runtime::Dim>& dims) {
  PostfixWriter writer(dims);
  writer.write(index);
  return {std::move(writer.tokens)};
}

std::vector<runtime::Size> to_runtime(const std::vector<ir::Index>& indices,
                                      const std::vector<runtime::Dim>& dims) {
  std::vector<runtime::Size> sizes;
  sizes.reserve(indices.size());
  for (const ir::Index& index : indices) sizes.push_back(to_runtime(index, dims));
  return sizes;
}

runtime::Less to_runtime(const ir::Less& condition, const std::vector<runtime::Dim>& dims) {
  return {to_runtime(condition.left, dims), to_runtime(condition.right, dims)};
}

bool is_known(const ir::Index& index, const std::vector<runtime::Dim>& dims) {
  return std::ranges::all_of(ir::symbols_of(index), [&](const ir::Symbol& symbol) {
    return symbol.name() == cuda::kMultiprocessors ||
           std::ranges::count(dims, symbol.name(), &runtime::Dim::name) > 0;
  });
}

}  // namespace tw::library
