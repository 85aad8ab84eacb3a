#include "dsl/reference/scatter_interpreter.h"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "dsl/ir/text.h"

namespace tw::ir::reference {
namespace {

class ScatterSource : public Source {
 public:
  ScatterSource(const Definition& func, std::unique_ptr<Source> initial,
                const Environment& environment)
      : Source(initial->shape, initial->strides),
        func_(func),
        scatter_(*func.scatter),
        initial_(std::move(initial)),
        body_(environment),
        merge_(environment) {
    for (const Symbol& axis : scatter_.axes) {
      axes_.push_back(body_.parameter(axis.name()));
      extents_.push_back(evaluate(axis.extent(), environment.sizes));
    }
    for (const Index& position : scatter_.positions)
      positions_.push_back(body_.compile(make_index_value(position)));
    value_ = body_.compile(scatter_.value);
    if (scatter_.condition) condition_ = body_.compile(scatter_.condition);
    if (scatter_.combiner) merged_ = merge_.compile(scatter_.combiner->merged.front());
  }

  Constant at(std::int64_t offset, int component) override {
    if (!has_run_) {
      written_.clear();
      run_from(0);
      has_run_ = true;
    }
    const auto found = written_.find(offset);
    return found != written_.end() ? found->second : initial_->at(offset, component);
  }

 private:
  void run_from(std::size_t depth) {
    if (depth == axes_.size()) return store_one();
    for (std::int64_t n = 0; n < extents_[depth]; ++n) {
      body_[axes_[depth]].integer = n;
      run_from(depth + 1);
    }
  }

  void store_one() {
    body_.run();
    if (scatter_.condition && body_[condition_].integer == 0) return;
    const std::int64_t offset = checked_offset();
    const auto [element, is_first] = written_.try_emplace(offset);
    if (!is_first && scatter_.is_distinct) {
      const std::string position =
          join(positions_, [&](int slot) { return std::to_string(body_[slot].integer); });
      throw Error(fmt::format("two values go to {}({}), but its positions are declared distinct.",
                              func_.name, position),
                  func_.where);
    }
    if (!scatter_.combiner) {
      element->second = body_[value_];
      return;
    }
    merge_[so_far_] = is_first ? initial_->at(offset, 0) : element->second;
    merge_[next_] = body_[value_];
    merge_.run();
    element->second = merge_[merged_];
  }

  std::int64_t checked_offset() {
    std::int64_t offset = 0;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const std::int64_t index = body_[positions_[d]].integer;
      if (index < 0 || index >= shape[d]) {
        throw Error(fmt::format("index {} is out of range for dimension {} of {}, of size {}.",
                                index, d, func_.name, shape[d]),
                    func_.where);
      }
      offset += index * strides[d];
    }
    return offset;
  }

  const Definition& func_;
  const Scatter& scatter_;
  std::unique_ptr<Source> initial_;
  Tape body_;
  Tape merge_;
  Shape extents_;
  // Slots of the two tapes.
  std::vector<int> axes_;
  std::vector<int> positions_;
  int value_ = 0;
  int condition_ = 0;
  int so_far_ = merge_.parameter("a0");
  int next_ = merge_.parameter("b0");
  int merged_ = 0;
  std::unordered_map<std::int64_t, Constant> written_;
  bool has_run_ = false;
};

}  // namespace

std::unique_ptr<Source> scattered(const Definition& func, std::unique_ptr<Source> initial,
                                  const Environment& environment) {
  return std::make_unique<ScatterSource>(func, std::move(initial), environment);
}

}  // namespace tw::ir::reference
