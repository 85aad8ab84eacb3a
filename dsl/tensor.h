// Inputs and Funcs: the tensors of an algorithm.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dsl/expr.h"

namespace tw {

namespace front {
struct Declaration;
struct ScatterOptions;
}  // namespace front

/// A readable tensor: an Input or a Func, possibly with a boundary condition. A Tensor is a handle,
/// so its copies refer to the same tensor.
class Tensor {
 public:
  /// Refers to one element. An index is any integer expression. An index that comes from data is
  /// checked at run time. Any other index must be in bounds, unless the tensor is padded.
  template <class... Rest>
  Element operator()(const Operand& first, const Rest&... rest) const;
  Element operator()(const std::vector<Expr>& indices = {}, const Caller& caller = {}) const;

  /// Empty for a Func with no name.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] Type type(const Caller& caller = {}) const;
  [[nodiscard]] std::vector<Expr> shape(const Caller& caller = {}) const;

  /// Internal: the front end's record of this tensor.
  [[nodiscard]] const std::shared_ptr<front::Declaration>& declaration() const {
    return declaration_;
  }

 protected:
  explicit Tensor(std::shared_ptr<front::Declaration> declaration);

  std::shared_ptr<const front::ScatterOptions> scatter_;

 private:
  enum class Boundary : std::uint8_t { none, constant, edge, reflect };

  friend Element;
  friend Tensor pad(const Tensor& tensor, const Operand& value);
  friend Tensor pad_edge(const Tensor& tensor);
  friend Tensor pad_reflect(const Tensor& tensor);

  std::shared_ptr<front::Declaration> declaration_;
  Boundary boundary_ = Boundary::none;
  std::optional<Expr> fill_;
};

/// Boundary conditions, which extend a tensor infinitely on every side without shifting its
/// indices. For the tensor a b c:
///   pad: 0 0 a b c 0 0      pad_edge: a a a b c c c      pad_reflect: c b a b c b a
[[nodiscard]] Tensor pad(const Tensor& tensor, const Operand& value = 0);
[[nodiscard]] Tensor pad_edge(const Tensor& tensor);
[[nodiscard]] Tensor pad_reflect(const Tensor& tensor);

/// The result of `f(i, j)`. It converts to a value, or is assigned to in order to define f.
class Element {
 public:
  Element(Tensor tensor, std::vector<Expr> indices, Caller caller);
  Element(const Element&) = default;

  /// The first assignment defines the Func, and its indices must be distinct Axes. Each later one
  /// is a scatter: see Func.
  Element& operator=(const Operand& value);
  Element& operator=(const Element& value);
  Element& operator=(const std::vector<Expr>& tuple);
  Element& operator+=(const Operand& value);
  Element& operator-=(const Operand& value);
  Element& operator*=(const Operand& value);
  Element& operator&=(const Operand& value);
  Element& operator|=(const Operand& value);
  Element& operator^=(const Operand& value);

  operator Expr() const;
  /// Reads one component of a Func that holds a tuple.
  [[nodiscard]] Expr operator[](int component) const;
  [[nodiscard]] int components() const;

 private:
  Tensor tensor_;
  std::vector<Expr> indices_;
  Caller caller_;
};

template <class... Rest>
Element Tensor::operator()(const Operand& first, const Rest&... rest) const {
  return Element(*this, {Expr(first), Expr(rest)...}, first.where);
}

/// A tensor that is given with each call.
class Input : public Tensor {
 public:
  /// `storage_order` lists the dimensions from outermost to contiguous: {0, 2, 3, 1} is channels
  /// last. By default it is row-major.
  Input(const std::string& name, Type type, const std::vector<Expr>& shape,
        const std::vector<int>& storage_order = {}, const Caller& caller = {});
};

/// An input that is given once, so that the library may repack it.
class Weight : public Input {
 public:
  Weight(const std::string& name, Type type, const std::vector<Expr>& shape,
         const std::vector<int>& storage_order = {}, const Caller& caller = {});
};

/// A tensor that is defined by a formula: `y(i, j) = x(j, i)`. A schedule refers to it by name.
///
/// Until another Func reads it, a Func can take scatters, which send values to any positions:
///   y(i, j) = 0.0;
///   y(at(r), j) += rows(r, j);
/// With `=`, the last value for a position wins. The other combiners are -=, *=, &=, |=, ^=, and
/// `y(p) = maximum(y(p), v)` or its `minimum`.
class Func : public Tensor {
 public:
  explicit Func(const std::string& name = "", const std::vector<int>& storage_order = {},
                const Caller& caller = {});

  // These return a handle to this Func that qualifies the scatter made through it. They chain:
  //   y.where(keep(r)).distinct()(slot(r)) = x(r);

  /// Skips the values for which `condition` is false, and does not check their positions.
  [[nodiscard]] Func where(const Operand& condition) const;
  /// Lists the scatter's Axes, from slowest to fastest. By default they are the Axes that it uses,
  /// in the order in which they first appear.
  [[nodiscard]] Func over(const std::vector<Axis>& axes) const;
  /// Promises that no two values go to one position, which allows plain stores. If two do, the
  /// reference interpreter throws, and in a library that element's value is unpredictable.
  [[nodiscard]] Func distinct() const;
  /// Makes `=` merge each value into its element. `merge` must be associative and commutative, and
  /// the literal `identity` must be its neutral element.
  [[nodiscard]] Func merging(const Operand& identity,
                             const std::function<Expr(const Expr&, const Expr&)>& merge) const;

 private:
  [[nodiscard]] Func with(const std::function<void(front::ScatterOptions&)>& change) const;
};

/// An entry in a Pipeline's list of arguments: an Input, a Weight or a Scalar.
class Argument {
 public:
  Argument(const Input& input);
  Argument(const Scalar& scalar);

 private:
  friend class Pipeline;
  std::shared_ptr<const front::Declaration> declaration_;
};

/// An entry in a Pipeline's list of results: a Func or an in-place update.
class Result {
 public:
  Result(Func func);

 private:
  friend class Pipeline;
  friend Result update(const Input& input, const std::vector<Expr>& offsets, const Func& func);

  Func func_;
  std::optional<Input> updated_;
  std::vector<Expr> offsets_;
};

/// Writes `func` in place into the slice of `input` that starts at `offsets`, as when appending to
/// a KV cache. The rest of `input` is untouched. Offsets may come from Scalars and Inputs. Reads of
/// `input` in the same pipeline see the values from before the call.
[[nodiscard]] Result update(const Input& input, const std::vector<Expr>& offsets, const Func& func);
/// Writes `func` over all of `input`. If `func` starts as `input` and then takes scatters, only the
/// scattered elements are written.
[[nodiscard]] Result update(const Input& input, const Func& func);

}  // namespace tw
