// Binds the Fourier transforms. A complex tensor is a pair (real, imag).
#include "dsl/ops/fft.h"

#include "python/bindings/dsl.h"

namespace tw::python {
namespace {

Tensor to_real_tensor(py::handle value) {
  if (!py::isinstance<Tensor>(value)) refuse(value, "an Input or a Func to transform");
  return value.cast<Tensor>();
}

ComplexTensor to_complex_tensor(py::handle value) {
  const std::vector<py::object> parts = items_of(value);
  if (parts.size() != 2) refuse(value, "a pair of tensors, (real, imag)");
  return {to_real_tensor(parts[0]), to_real_tensor(parts[1])};
}

FftNorm to_fft_norm(py::handle value) {
  if (value.equal(py::str("backward"))) return FftNorm::backward;
  if (value.equal(py::str("ortho"))) return FftNorm::ortho;
  if (value.equal(py::str("forward"))) return FftNorm::forward;
  refuse(value, "'backward', 'ortho' or 'forward' as the norm");
}

FftOptions to_fft_options(py::handle dims, py::handle norm, const std::string& name) {
  FftOptions options{.dims = {}, .norm = to_fft_norm(norm), .name = name};
  for (const py::object& dim : items_of(dims)) {
    const bool is_small = py::isinstance<py::int_>(dim) && dim.attr("bit_length")() < py::int_(31);
    if (!is_small) refuse(dim, "a dimension's number in dims");
    options.dims.push_back(dim.cast<int>());
  }
  return options;
}

py::tuple to_pair(const ComplexFunc& y) { return py::make_tuple(y.real, y.imag); }

}  // namespace

void bind_fft(py::module_& module) {
  using py::literals::operator""_a;
  const auto with_options = [&](const char* name, auto function, const char* doc, auto... leading) {
    module.def(name, function, leading..., py::kw_only(), "dims"_a = -1, "norm"_a = "backward",
               "name"_a = "", doc);
  };
  const auto on_pairs = [](auto transform) {
    return [transform](py::handle x, py::handle dims, py::handle norm, const std::string& name) {
      return to_pair(
          transform(to_complex_tensor(x), to_fft_options(dims, norm, name), user_line()));
    };
  };
  with_options("fft", on_pairs(&fft),
               "The Fourier transform of the pair of tensors (real, imag), as a pair of Funcs.",
               "x"_a);
  with_options("ifft", on_pairs(&ifft), "The inverse of fft.", "x"_a);
  with_options(
      "rfft",
      [](py::handle x, py::handle dims, py::handle norm, const std::string& name) {
        return to_pair(rfft(to_real_tensor(x), to_fft_options(dims, norm, name), user_line()));
      },
      "The first n // 2 + 1 bins of the Fourier transform of a real tensor, as a pair of Funcs.",
      "x"_a);
  with_options(
      "irfft",
      [](py::handle x, py::handle n, py::handle dims, py::handle norm, const std::string& name) {
        return irfft(to_complex_tensor(x), to_operand(n), to_fft_options(dims, norm, name),
                     user_line());
      },
      "The inverse of rfft: a real Func of length n, from the pair (real, imag).", "x"_a, "n"_a);
}

}  // namespace tw::python
