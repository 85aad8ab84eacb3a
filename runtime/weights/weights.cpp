#include "runtime/weights/weights.h"

#include <algorithm>

#include "runtime/call/arguments.h"
#include "runtime/error.h"
#include "runtime/weights/checksum.h"
#include "runtime/weights/prefix.h"

namespace tw::runtime {
namespace {

// Lists the first keys for a message: "'a', 'b', 'c' and 4 more".
std::string some_of(const std::vector<std::string>& keys) {
  constexpr std::size_t kShown = 3;
  std::string list;
  for (std::size_t i = 0; i < std::min(keys.size(), kShown); ++i) {
    list += text(i == 0 ? "'" : ", '", printable(keys[i]), "'");
  }
  return keys.size() > kShown ? text(list, " and ", keys.size() - kShown, " more") : list;
}

// An 8-bit float goes with scales that a conversion knows nothing of.
bool is_convertible(Type from, Type to) {
  return from == to || (is_float(from) && is_float(to) && bytes_of(from) > 1 && bytes_of(to) > 1);
}

// Calls `read`, and puts the tensor's label in front of the message of a bad_argument.
Array naming_errors(const Held& held, const auto& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.status() != Status::bad_argument) throw;
    fail(error.status(), held.label(), " ", error.what());
  }
}

// Matches a checkpoint's keys to a module's tensors, and reads those tensors. The caller puts the
// pipeline's name in front of each error message.
class WeightsReader {
 public:
  WeightsReader(const Module& module, const Checkpoint& checkpoint, const Loading& loading)
      : module_(module), checkpoint_(checkpoint), loading_(loading) {
    keys_ = module.keys(loading.pipeline);
    // The library's own file holds the tensors of every pipeline, some under keys that no
    // state_dict has. Those keys still count after another program has dropped the metadata.
    const bool is_our_file = checkpoint.metadata.contains(marks::kVersion);
    for (std::size_t i = 0; i < module.held.size(); ++i) {
      const std::string& key = module.held[i].file_key;
      const bool is_the_models = std::ranges::count(module.held[i].tensor->keys, key) > 0;
      if (!key.empty() && (is_our_file || !is_the_models)) keys_.emplace(key, i);
    }
  }

  Weights read() && {
    const std::map<std::string, std::string> matches = match_keys(checkpoint_, keys_);
    for (const auto& [key, tensor] : checkpoint_.tensors) {
      if (const auto match = matches.find(key); match != matches.end()) {
        note(key, match->second);
      } else if (!key.starts_with(marks::kInitial)) {
        unexpected_.push_back(key);
      }
    }
    if (loading_.needs_all) check_none_is_missing();
    check_none_is_unexpected(matches.empty());
    for (const auto& [place, keys] : given_) read_tied(place, keys);
    for (std::size_t i = 0; i < module_.held.size(); ++i) {
      const std::string& key = module_.held[i].tensor->initial_key;
      if (module_.held[i].is_state && !key.empty() && checkpoint_.tensors.contains(key)) {
        weights_.starts[i] = read_one(module_.held[i], key);
      }
    }
    return std::move(weights_);
  }

 private:
  // Records that the checkpoint's `key` supplies the model's key `ours`. The keys of a tied weight
  // are kept in the model's order, so that the last wins as it does in PyTorch.
  void note(const std::string& key, const std::string& ours) {
    const std::size_t place = keys_.at(ours);
    if (place == kUnread) return;
    if (place == kAmbiguous) {
      fail(Status::bad_argument, "its pipelines mean different tensors by '", printable(ours),
           "'. Give each pipeline its own weights.");
    }
    if (!loading_.strict && is_unusable_extra(module_.held[place], key)) return;
    const std::vector<std::string>& tied = module_.held[place].tensor->keys;
    given_[place].emplace(std::ranges::find(tied, ours) - tied.begin(), key);
  }

  // PyTorch ignores a key whose tensor is in no state_dict. Old checkpoints have such keys in other
  // types: GPT-2's causal mask is f32 in its checkpoint, and bool in the model.
  [[nodiscard]] bool is_unusable_extra(const Held& held, const std::string& key) const {
    const bool is_optional = held.tensor->initial || !held.tensor->initial_key.empty();
    if (held.is_state || !is_optional) return false;
    return !is_convertible(naming_errors(held, checkpoint_.tensors.at(key)).type,
                           held.tensor->type);
  }

  [[nodiscard]] bool may_lack(std::size_t place) const {
    const Held& held = module_.held[place];
    if (held.is_state || held.tensor->initial) return true;
    return loading_.present.contains(place) &&
           (!loading_.strict || !held.tensor->initial_key.empty());
  }

  void check_none_is_missing() const {
    std::map<std::size_t, const Held*> missing;
    for (const auto& [pipeline, places] : module_.pipelines) {
      if (pipeline != loading_.pipeline.value_or(pipeline)) continue;
      for (const auto& [i, place] : places) {
        if (!given_.contains(place) && !may_lack(place)) missing[place] = &module_.held[place];
      }
    }
    if (missing.empty()) return;
    const Held& first = *missing.begin()->second;
    std::string message = first.label() + " is missing";
    message += missing.size() == 1 ? "." : text(", and so are ", missing.size() - 1, " more.");
    if (!first.tensor->initial_key.empty()) {
      message += text(" It is in no state_dict, and too large to be built in: load the library's ",
                      "own ", module_.name(), ".safetensors first.");
    } else if (checkpoint_.name.ends_with(".safetensors") &&
               checkpoint_.name.find("-of-0") != std::string::npos) {
      message += " This file is one shard: give its folder.";
    } else if (!unexpected_.empty()) {
      message += text(" The model has no ", some_of(unexpected_), ".");
    }
    fail(Status::bad_argument, message);
  }

  void check_none_is_unexpected(bool none_matches) const {
    if (unexpected_.empty()) return;
    const bool knows_all = module_.plan->pipelines[module_.pipelines.begin()->first].knows_all_keys;
    if (knows_all && none_matches) {
      fail(Status::bad_argument, "the model has none of the keys ", some_of(unexpected_), ".");
    }
    if (knows_all && loading_.strict) {
      fail(Status::bad_argument, "the model has no ", some_of(unexpected_),
           ", so this may be the checkpoint of another. To ignore such keys, pass strict=False, ",
           "or in C call load_checkpoint with strict 0.");
    }
  }

  void read_tied(std::size_t place, const std::multimap<std::ptrdiff_t, std::string>& keys) {
    const Held& held = module_.held[place];
    const std::string& last = keys.rbegin()->second;
    const Array& value = weights_.values[place] = read_one(held, last);
    check_not_frozen(held, value);
    for (const auto& [rank, key] : keys) {
      if (!loading_.strict || key == last || same_elements(read_one(held, key), value)) continue;
      fail(Status::bad_argument, "'", printable(key), "' and '", printable(last),
           "' differ, but are one tied weight in the model. Import a model that does not tie ",
           "them, or pass strict=False to take the second.");
    }
  }

  [[nodiscard]] Array read_one(const Held& held, const std::string& key) const {
    return naming_errors(held, [&] {
      const Array array = checkpoint_.tensors.at(key)();
      check_form(held, array);
      return snapshot(array, held.tensor->type, held.tensor->storage_order);
    });
  }

  static void check_form(const Held& held, const Array& array) {
    const Tensor& wanted = *held.tensor;
    const bool converts = is_convertible(array.type, wanted.type);
    if (held.is_state && !(converts && array.shape == held.shape)) {
      fail(Status::bad_argument, "is ", name_of(array.type), bracketed(array.shape),
           ", but expected ", name_of(wanted.type), bracketed(held.shape), ".");
    }
    if (!converts) {
      fail(Status::bad_argument, "has type ", name_of(array.type), ", but expected ",
           name_of(wanted.type), ". Convert it, or rebuild for that type.");
    }
    if (array.shape.size() != wanted.shape.size()) {
      fail(Status::bad_argument, "has shape ", bracketed(array.shape), ", but expected ",
           bracketed(wanted.shape_text), ".");
    }
  }

  const Module& module_;
  const Checkpoint& checkpoint_;
  const Loading& loading_;
  Keys keys_;
  std::map<std::size_t, std::multimap<std::ptrdiff_t, std::string>> given_;
  std::vector<std::string> unexpected_;
  Weights weights_;
};

bool is_as_it_starts(const Module& module, const Weights& all, std::size_t place) {
  const auto start = all.starts.find(place);
  const auto initial = start == all.starts.end() ? module.held[place].initial() : start->second;
  return initial && same_elements(*initial, all.values.at(place));
}

}  // namespace

void Weights::update(const Module& module, const Weights& newer) {
  std::erase_if(values, [&](const auto& entry) { return module.held[entry.first].is_state; });
  for (const auto& [place, value] : newer.values) values[place] = value;
  for (const auto& [place, start] : newer.starts) starts[place] = start;
}

Weights read_weights(const Module& module, const Checkpoint& checkpoint, const Loading& loading) {
  std::string subject =
      text(loading.pipeline ? module.plan->pipelines[*loading.pipeline].name : module.name(), ": ");
  try {
    Weights weights = WeightsReader(module, checkpoint, loading).read();
    subject.clear();  // The errors about shapes name their pipeline.
    Shapes shapes = loading.present;
    for (const auto& [place, value] : weights.values) shapes[place] = value.shape;
    for (const auto& entry : module.pipelines) (void)solve_weight_dims(module, entry.first, shapes);
    return weights;
  } catch (const Error& error) {
    if (error.status() != Status::bad_argument) throw;
    fail(error.status(), checkpoint.name.empty() ? "" : checkpoint.name + " does not suit ",
         subject, error.what());
  }
}

std::string checksum_of(const Array& value) { return checksum_text(value.elements()); }

void check_not_frozen(const Held& held, const Array& value) {
  const std::string& frozen = held.tensor->frozen_checksum;
  if (frozen.empty() || frozen == checksum_of(value)) return;
  fail(Status::bad_argument, held.label(),
       " differs from its value at the import, when the importer ",
       "computed from it an op that the library cannot compute again. Load the new weights into ",
       "the model, and import it again.");
}

std::map<std::string, Array> weights_to_store(const Module& module, const Weights& all) {
  std::map<std::string, Array> tensors;
  for (const auto& [place, value] : all.values) {
    const Held& held = module.held[place];
    const bool is_large_filler = value.is_uniform() && value.bytes() >= kFewestBytesLeftOut &&
                                 is_as_it_starts(module, all, place);
    if (!held.is_state && !held.file_key.empty() && !is_large_filler)
      tensors[held.file_key] = value;
  }
  for (const auto& [place, start] : all.starts)
    tensors[module.held[place].tensor->initial_key] = start;
  return tensors;
}

std::map<std::string, Array> state_to_store(const Module& module, const Weights& all) {
  std::map<std::string, Array> tensors;
  for (const auto& [place, value] : all.values) {
    const Held& held = module.held[place];
    if (held.is_state && !is_as_it_starts(module, all, place)) tensors[held.file_key] = value;
  }
  return tensors;
}

std::vector<std::int64_t> solve_weight_dims(const Module& module, std::size_t pipeline,
                                            const Shapes& shapes) {
  const TensorRoles roles(module.plan->pipelines[pipeline]);
  const Signature& signature = roles.pipeline.signature;
  std::vector<DLTensor> views;
  views.reserve(roles.weights.size());
  std::vector<const DLTensor*> tensors(signature.tensors.size());
  for (const std::uint32_t i : roles.weights) {
    const auto shape = shapes.find(module.pipelines.at(pipeline).at(i));
    if (shape == shapes.end()) continue;
    views.push_back({.device = {kDLCPU, 0},
                     .ndim = static_cast<int>(shape->second.size()),
                     .dtype = to_dlpack(signature.tensors[i].type),
                     .shape = const_cast<std::int64_t*>(shape->second.data())});
    tensors[i] = &views.back();
  }
  std::vector<std::int64_t> dims(count_weight_dims(signature));
  Arguments(roles, tensors, Arguments::Purpose::set_weights).solve(dims, 0);
  return dims;
}

}  // namespace tw::runtime
