#include "generators/library/held_tensors.h"

#include <fmt/core.h>

#include <algorithm>

#include "generators/library/sharing.h"
#include "runtime/call/arguments.h"
#include "runtime/weights/checksum.h"

namespace tw::library {
namespace {

using runtime::TensorPlace;

Sharing sharing_of(const std::vector<PipelineSource>& sources) {
  std::vector<Sharing::Member> members;
  for (const PipelineSource& source : sources)
    members.push_back({&source.program, source.model.get()});
  return Sharing(members);
}

// Returns the key of a large initial value in the weights file. The key is a hash of the value, so
// another build's file cannot supply a different value under it.
std::string key_for(const runtime::Tensor& tensor, const runtime::Array& value) {
  std::string form = runtime::safetensors_form(runtime::name_of(value.type), value.shape);
  for (const std::uint32_t axis : tensor.storage_order) form += fmt::format(" {}", axis);
  return fmt::format("{}{}", runtime::marks::kInitial,
                     runtime::Checksum(1).add(form).add(value.elements()).text());
}

class HeldTensors {
 public:
  HeldTensors(const std::vector<PipelineSource>& sources, runtime::Plan& plan)
      : sources_(sources), plan_(plan), sharing_(sharing_of(sources)) {}

  std::vector<runtime::Weights> attach() && {
    for (std::uint32_t n = 0; n < sources_.size(); ++n) {
      if (sources_[n].model) add_pipeline(n, *sources_[n].model);
    }
    for (std::uint32_t n = 0; n < sources_.size(); ++n) {
      if (sources_[n].model) add_other_keys(n, *sources_[n].model);
    }
    place_initial_values();
    return weights();
  }

 private:
  // What is known about a weight or a buffer from the first pipeline that uses it.
  struct First {
    runtime::Array value;
    bool is_state = false;
    bool needs_initial = false;
  };
  // A module's first pipeline, and a name in that module.
  using Name = std::pair<std::size_t, std::string>;

  runtime::Tensor& at(TensorPlace place) {
    return plan_.pipelines[place.pipeline].signature.tensors[place.tensor];
  }

  void add_pipeline(std::uint32_t n, const Model& model) {
    runtime::Pipeline& pipeline = plan_.pipelines[n];
    pipeline.convention = model.convention;
    if (sharing_.first_of(n) != n) pipeline.shares_with = sharing_.first_of(n);
    for (std::uint32_t i = 0; i < pipeline.signature.tensors.size(); ++i) {
      const auto given = model.tensors.find(pipeline.signature.tensors[i].name);
      if (given == model.tensors.end()) continue;
      add_tensor({n, i}, model, given->second);
      if (given->second.is_frozen) freeze({n, i});
    }
  }

  // Marks the tensor that the module holds, which may be that of an earlier pipeline.
  void freeze(TensorPlace place) {
    runtime::Tensor& held = at(at(place).same_as.value_or(place));
    const First& first = firsts_.at(&held);
    if (first.is_state) {
      throw BuildError(
          fmt::format("{} has a constant that the importer computed from '{}', but another "
                      "pipeline updates that "
                      "tensor. Compute the value outside the model, and pass it in.",
                      plan_.pipelines[place.pipeline].name, runtime::title_of(at(place))));
    }
    held.frozen_checksum = runtime::checksum_of(first.value);
  }

  void add_tensor(TensorPlace place, const Model& model, const Model::Tensor& given) {
    runtime::Tensor& tensor = at(place);
    tensor.keys = given.keys;
    const std::size_t module = sharing_.first_of(place.pipeline);
    const std::string identity = sharing_.identity(given);
    const auto [known, is_new] = by_identity_.emplace(Name{module, identity}, place);
    if (is_new) {
      First first{model.snapshot_of(tensor), sharing_.is_state(identity)};
      first.needs_initial = first.is_state || given.is_optional || given.keys.empty();
      const std::optional<TensorPlace> equal = find_equal(place, model, first);
      if (!equal) {
        firsts_[&tensor] = std::move(first);
        return;
      }
      known->second = *equal;
    }
    tensor.same_as = known->second;
  }

  // Finds an earlier tensor that this one can share: an equal constant, or the same weight of a
  // module if it has moved to other memory between two imports and kept its value.
  std::optional<TensorPlace> find_equal(TensorPlace place, const Model& model, const First& first) {
    const runtime::Tensor& tensor = at(place);
    if (first.is_state || (!tensor.keys.empty() && model.owner.empty())) return std::nullopt;
    const std::string name =
        tensor.keys.empty() ? key_for(tensor, first.value) : model.owner + tensor.keys.front();
    const auto [other, is_new] =
        by_name_.emplace(Name{sharing_.first_of(place.pipeline), name}, place);
    if (is_new || at(other->second).storage_order != tensor.storage_order) return std::nullopt;
    const bool is_equal = same_elements(firsts_.at(&at(other->second)).value, first.value);
    return is_equal ? std::optional(other->second) : std::nullopt;
  }

  void add_other_keys(std::uint32_t n, const Model& model) {
    for (const Model::Tensor& unused : model.unused) {
      const auto reader = by_identity_.find({sharing_.first_of(n), sharing_.identity(unused)});
      for (const std::string& key : unused.keys) {
        auto& other = plan_.pipelines[n].other_keys.emplace_back(runtime::OtherKey{key});
        other.read_by = reader == by_identity_.end() ? sibling_with(model, key) : reader->second;
      }
    }
  }

  // Finds the tensor that another pipeline of the module reads under `key`. This covers a tensor
  // that the module replaced between two imports.
  std::optional<TensorPlace> sibling_with(const Model& model, const std::string& key) {
    for (std::uint32_t n = 0; n < sources_.size() && !model.owner.empty(); ++n) {
      const Model* other = sources_[n].model.get();
      if (other == nullptr || other == &model || other->owner != model.owner) continue;
      const std::vector<runtime::Tensor>& tensors = plan_.pipelines[n].signature.tensors;
      for (std::uint32_t i = 0; i < tensors.size(); ++i) {
        if (std::ranges::count(tensors[i].keys, key) > 0) return TensorPlace{n, i};
      }
    }
    return std::nullopt;
  }

  void place_initial_values() {
    std::vector<runtime::Tensor*> tensors;  // In the plan's order, so that builds are reproducible.
    for (runtime::Pipeline& pipeline : plan_.pipelines) {
      for (runtime::Tensor& tensor : pipeline.signature.tensors) {
        const auto first = firsts_.find(&tensor);
        if (first != firsts_.end() && first->second.needs_initial) tensors.push_back(&tensor);
      }
    }
    const auto bytes = [&](auto* tensor) { return firsts_.at(tensor).value.elements().size(); };
    std::ranges::stable_sort(tensors, {}, bytes);
    // State has its own allowance, so that it never pushes out a constant. A C program that passes
    // its own state then needs nothing but a checkpoint.
    std::size_t state_bytes = 0;
    std::size_t constant_bytes = 0;
    for (runtime::Tensor* tensor : tensors) {
      const First& first = firsts_.at(tensor);
      std::size_t& total = first.is_state ? state_bytes : constant_bytes;
      total += bytes(tensor);
      if (total <= kMostBytesBuiltIn) {
        tensor->initial = first.value.elements();
      } else if (first.is_state || tensor->keys.empty()) {
        tensor->initial_key = key_for(*tensor, first.value);
      } else {
        tensor->initial_key = tensor->keys.front();
      }
    }
  }

  [[nodiscard]] std::vector<runtime::Weights> weights() const {
    std::vector<runtime::Weights> all;
    for (const runtime::Module& module : runtime::modules_of(plan_)) {
      runtime::Weights& weights = all.emplace_back();
      for (std::size_t place = 0; place < module.held.size(); ++place) {
        const runtime::Held& held = module.held[place];
        const auto first = firsts_.find(held.tensor);
        if (first == firsts_.end() || held.file_key.empty()) continue;
        if (held.is_state && held.tensor->initial) continue;
        (held.is_state ? weights.starts : weights.values)[place] = first->second.value;
      }
    }
    return all;
  }

  const std::vector<PipelineSource>& sources_;
  runtime::Plan& plan_;
  Sharing sharing_;
  std::map<const runtime::Tensor*, First> firsts_;
  std::map<Name, TensorPlace> by_identity_;
  std::map<Name, TensorPlace> by_name_;
};

}  // namespace

std::vector<runtime::Weights> attach_models(const std::vector<PipelineSource>& sources,
                                            runtime::Plan& plan) {
  return HeldTensors(sources, plan).attach();
}

}  // namespace tw::library
