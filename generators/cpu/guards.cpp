#include "generators/cpu/guards.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "generators/cpu/indices.h"

namespace tw::cpu {
namespace {

class Guard {
 public:
  Guard(Nest& nest, const ir::Program& program, const Buffers& buffers,
        const std::map<std::string, Region>& regions)
      : nest_(nest), program_(program), buffers_(buffers), regions_(regions) {}

  void apply(Sweep& sweep) {
    // The mask's own reads happen before it is evaluated, so they cannot rely on it.
    // The values reuse those reads as they are, so that a condition on data proves their bounds.
    known_ = {};
    done_.clear();
    for (ir::Less& less : sweep.mask) less = {guarded(less.left), guarded(less.right)};
    known_ = sweep.mask;
    for (ir::Index& index : sweep.indices) index = guarded(index);
    for (ir::Expr& value : sweep.values) value = guarded(value);
  }

 private:
  ir::Index guarded(const ir::Index& index) {
    return ir::map_opaque(index, [this](const ir::Expr& value) { return guarded(value); });
  }

  ir::Expr guarded(const ir::Expr& expr) {
    return ir::rewrite(expr, [this](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr || !is_tensor(program_, read->tensor)) return node;
      ir::Expr& safe = done_[node];
      if (!safe) safe = guarded_read(node, *read);
      return safe;
    });
  }

  ir::Expr guarded_read(const ir::Expr& node, const ir::Read& read) {
    const std::vector<ir::Index> shape = ir::shape_of(program_, read.tensor);
    const auto region = regions_.find(read.tensor);
    ir::Conditions inside;
    ir::Conditions reported;
    std::vector<ir::Index> indices;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const ir::Index& index = read.indices[d];
      const ir::Conditions doubts = unproved({{-1, index}, {index, shape[d]}});
      inside.insert(inside.end(), doubts.begin(), doubts.end());
      const Span span = region != regions_.end() ? region->second[d] : Span{0, shape[d]};
      indices.push_back(index - span.start);
      if (span.covers_reads || doubts.empty()) continue;
      indices.back() = clamp(indices.back(), span.extent);
      if (!read.fill && ir::is_data_dependent(index)) {
        const std::string message = fmt::format(
            "an index into dimension {} of {} is out of range: it must be at least 0 "
            "and below {}",
            d, read.tensor, ir::to_string(shape[d]));
        const ir::Index report = check(nest_, doubts, message, node->where);
        // Halide drops the subscript of a dimension of extent 1, which would drop the report too.
        if (span.extent.constant() == 1) reported.push_back({report, 1});
        if (ir::is_float(node->type)) reported.insert(reported.end(), doubts.begin(), doubts.end());
        indices.back() = indices.back() + report;
      }
    }
    const ir::Read safe =
        region != regions_.end() ? from_array(read, indices) : from_buffer(read, indices);
    ir::Expr value = ir::make_read(node->type, safe, node->where);
    if (read.fill) return ir::make_masked(inside, value, read.fill);
    if (reported.empty()) return value;
    // A bad index gives NaN, so that it cannot pass for an answer if the error is raised later.
    const double stand_in = ir::is_float(node->type) ? std::numeric_limits<double>::quiet_NaN() : 0;
    return ir::make_masked(reported, value, ir::make_constant(node->type, stand_in));
  }

  ir::Conditions unproved(ir::Conditions conditions) const {
    std::erase_if(conditions, [this](const ir::Less& less) { return ir::proves(less, known_); });
    return conditions;
  }

  ir::Index clamp(const ir::Index& index, const ir::Index& extent) const {
    ir::Index result = index;
    if (!ir::proves({index, extent}, known_)) result = ir::min(result, ir::max(extent - 1, 0));
    if (!ir::proves({-1, index}, known_)) result = ir::max(result, 0);
    return result;
  }

  ir::Read from_array(const ir::Read& read, const std::vector<ir::Index>& indices) const {
    ir::Read result{read.tensor, read.component};
    for (const int d : ir::find_definition(program_, read.tensor)->storage_order) {
      result.indices.push_back(indices[d]);
    }
    return result;
  }

  /// A buffer that 32 bits can address is read by one flat offset. The divisions and remainders of
  /// a reshape cancel in that offset.
  ir::Read from_buffer(const ir::Read& read, const std::vector<ir::Index>& indices) {
    const std::string name = sched::buffer_name(read.tensor, read.component);
    const auto found = buffers_.find(name);
    ir::expect(found != buffers_.end(), "a tensor that a CPU kernel reads has a buffer");
    sched::Buffer& input = nest_.inputs[name] = found->second;
    if (!fits_32_bits(input.elements) || ir::range_of(input.elements).min == 0) {
      return {name, 0, indices};
    }
    ir::Index offset = 0;
    for (std::size_t d = 0; d < indices.size(); ++d)
      offset = offset + indices[d] * input.strides[d];
    input.shape = {input.elements};
    input.strides = {1};
    return {name, 0, {offset}};
  }

  Nest& nest_;
  const ir::Program& program_;
  const Buffers& buffers_;
  const std::map<std::string, Region>& regions_;
  ir::Conditions known_;
  std::unordered_map<ir::Expr, ir::Expr, ir::ExprHash, ir::ExprSame> done_;
};

}  // namespace

void guard_reads(Nest& nest, const ir::Program& program, const Buffers& buffers,
                 const std::map<std::string, Region>& regions) {
  Guard guard(nest, program, buffers, regions);
  for (auto& [name, array] : nest.arrays) {
    for (Sweep& sweep : array.sweeps) guard.apply(sweep);
  }
}

ir::Index check(Nest& nest, const ir::Conditions& expected, const std::string& message,
                const SourceLocation& where) {
  const std::string text = Error(message, where).what();
  const auto position = std::ranges::find(nest.failures, text) - nest.failures.begin();
  if (position == std::ssize(nest.failures)) nest.failures.push_back(text);
  const ir::Expr flag = ir::make_masked(expected, ir::make_integer(Type::i32, 0),
                                        ir::make_integer(Type::i32, position + 1));
  return ir::Index::opaque(
      ir::make_read(Type::i32, {kReportFailure, 0, {ir::Index::opaque(flag)}}));
}

}  // namespace tw::cpu
