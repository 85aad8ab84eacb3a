// How an op of the catalogue reads its settings. Reading a setting also declares it and its
// default, so an op needs no separate list of settings.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "dsl/dsl.h"
#include "dsl/ops/catalogue.h"

namespace tw::ops {

using Integers = std::vector<std::int64_t>;

/// The meaning of the setting "dtype": the storage type, and whether matmuls may use TF32.
struct Precision {
  Type storage = f32;
  bool allows_tf32 = false;

  /// Wraps an operand of a matmul, so that it may be rounded to TF32 if the dtype allows that.
  [[nodiscard]] Expr operand(const Operand& x) const {
    return allows_tf32 ? narrow(tf32, x) : Expr(x);
  }
  [[nodiscard]] Expr result(const Operand& x) const { return narrow(storage, x); }
};

/// The settings that the user gave to one op. Each reader throws BuildError on a bad value.
class Choices {
 public:
  Choices(std::string op, Settings given);

  [[nodiscard]] const std::string& op() const { return op_; }
  [[nodiscard]] const std::vector<Setting>& asked() const { return asked_; }

  /// Reads "dtype", which is f32 by default, and may be f16, bf16, tf32 or one of `others`.
  Precision precision(const std::vector<std::string>& others = {});
  /// Reads a size. A fixed size gives an integer, and a range gives a Dim.
  Expr size(const std::string& name, std::int64_t fallback, std::int64_t multiple_of = 1);
  std::int64_t integer(const std::string& name, std::int64_t fallback, std::int64_t least);
  /// Reads a list of integers. If `count` is not 0 the list must have that length, and a single
  /// number is repeated to fill it: stride=2 means 2,2.
  Integers integers(const std::string& name, const Integers& fallback, std::int64_t least,
                    std::size_t count = 0);
  double real(const std::string& name, double fallback);
  bool flag(const std::string& name, bool fallback);
  /// Reads a setting that must be one of `words`. The first word is the default.
  std::string one_of(const std::string& name, const std::vector<std::string>& words);
  /// Whether a setting that usually holds numbers is `word` instead, as in padding=same.
  bool is(const std::string& name, const std::string& word);

  [[noreturn]] void refuse(const std::string& name, const std::string& wanted) const;

 private:
  std::string text(const std::string& name, const std::string& fallback);

  std::string op_;
  Settings given_;
  std::vector<Setting> asked_;
};

struct Entry {
  std::string name;
  std::string summary;
  std::function<Pipeline(Choices&)> define;
};

[[nodiscard]] std::vector<Entry> activation_entries();
[[nodiscard]] std::vector<Entry> matrix_entries();
[[nodiscard]] std::vector<Entry> quantised_entries();
[[nodiscard]] std::vector<Entry> convolution_entries();
[[nodiscard]] std::vector<Entry> pooling_entries();
[[nodiscard]] std::vector<Entry> norm_entries();
[[nodiscard]] std::vector<Entry> softmax_entries();
[[nodiscard]] std::vector<Entry> attention_entries();
[[nodiscard]] std::vector<Entry> reduction_entries();
[[nodiscard]] std::vector<Entry> ordering_entries();
[[nodiscard]] std::vector<Entry> movement_entries();
[[nodiscard]] std::vector<Entry> signal_entries();
[[nodiscard]] std::vector<Entry> scan_entries();
[[nodiscard]] std::vector<Entry> segment_entries();

}  // namespace tw::ops
