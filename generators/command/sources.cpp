#include "generators/command/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "dsl/ir/text.h"
#include "dsl/ops/catalogue.h"
#include "generators/command/export.h"
#include "generators/driver/passes.h"
#include "generators/driver/requests.h"
#include "schedules/text/spelling.h"

namespace tw::command {
namespace {

using Assignments = std::map<std::string, std::string>;

void parse_assignments(const std::vector<std::string>& words, Assignments& into) {
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == word.size()) {
      throw BuildError(fmt::format("'{}' is not NAME=VALUE, as in K=768 or M=1..8192.", word));
    }
    if (!into.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
      throw BuildError(fmt::format("{} is given twice.", word.substr(0, equals)));
    }
  }
}

bool is_onnx(const std::string& file) { return file.ends_with(".onnx") || file.ends_with(".ONNX"); }

// Loads pipelines, and applies to each the --dim and --set values whose names it has. The Loader
// remembers those names, so that it can reject a value that no pipeline uses.
class Loader {
 public:
  Loader(const SourceOptions& options, const PythonLoader& python)
      : python_(python), trust_(options.trust), trains_(options.gradient || !options.wrt.empty()) {
    parse_assignments(options.dims, assignments_);
    parse_assignments(options.settings, assignments_);
    parse_assignments(options.settings, settings_);
    if (!options.dtype.empty()) dtype_ = ir::parse_type(options.dtype);
    dtype_text_ = options.dtype;
  }

  driver::Job load(const std::string& source) {
    for (const Export& exported : exports()) {
      if (exported.name == source) return {sized(make(exported))};
    }
    if (source.ends_with(".py") || source.ends_with(".py:")) {
      throw BuildError(fmt::format("{0}: say which of its pipelines to use, as in {0}:my_op.",
                                   source.substr(0, source.rfind(".py") + 3)));
    }
    if (const std::size_t split = source.rfind(".py:"); split != std::string::npos) {
      return from_python(source.substr(0, split + 3), source.substr(split + 4));
    }
    if (std::error_code ignored; is_built(source) && std::filesystem::exists(source, ignored)) {
      throw BuildError(fmt::format(
          "{} is no pipeline. Only `profile` takes a library that is built already.", source));
    }
    if (source.find_first_of("./") == std::string::npos) return {from_catalogue(source)};
    if (dtype_) {
      throw BuildError(fmt::format("the types in {} are fixed: leave out --dtype.", source));
    }
    if (!source.ends_with(".pt2") && !is_onnx(source)) return {sized(Pipeline::load(source))};
    return from_python(source, "");
  }

  void refuse_leftovers() const {
    for (const auto& [name, value] : assignments_) {
      if (known_.contains(name)) continue;
      const std::string choices =
          known_.empty() ? "Every size is fixed."
                         : fmt::format("There are {}.", ir::join({known_.begin(), known_.end()}));
      throw BuildError(
          fmt::format("{0}={1}: there is no dim or setting {0}. {2}", name, value, choices));
    }
    if (dtype_ && !exports().empty() && !is_dtype_used_) {
      throw BuildError("a dtype is given, but no exported function takes a tw::Type.");
    }
  }

 private:
  void offer(const std::string& name, Assignments& chosen) {
    known_.insert(name);
    if (const auto found = assignments_.find(name); found != assignments_.end()) {
      chosen.insert(*found);
    }
  }

  Pipeline sized(const Pipeline& pipeline) {
    Assignments sizes;
    for (const ir::Symbol& dim : pipeline.program().dims) offer(dim.name(), sizes);
    return sizes.empty() ? pipeline : pipeline.with_dims(sizes);
  }

  std::optional<std::string> value_of(const std::string& name, const Assignments& given) {
    known_.insert(name);
    const auto found = given.find(name);
    return found == given.end() ? std::nullopt : std::optional(found->second);
  }

  // The value of a parameter of the user's function. A --dim is left to the pipeline's own dim.
  std::optional<std::string> setting(const std::string& name) { return value_of(name, settings_); }

  driver::Job from_python(const std::string& file, const std::string& name) {
    if (!python_) throw BuildError(fmt::format("{} needs the `tilewright` command.", file));
    // An ONNX model has no parameters, but its shape arithmetic needs the dims at import.
    const Assignments& given = is_onnx(file) ? assignments_ : settings_;
    const auto lookup = [this, &given](const std::string& key) { return value_of(key, given); };
    driver::Job job = python_({file, name, dtype_, trust_, trains_, lookup});
    job.pipeline = sized(job.pipeline);
    return job;
  }

  Pipeline from_catalogue(const std::string& name) {
    require_op(name);
    ops::Settings settings;
    for (const ops::Setting& setting : ops::describe(name).settings) offer(setting.name, settings);
    if (dtype_) settings["dtype"] = dtype_text_;
    is_dtype_used_ = true;
    return ops::make(name, settings);
  }

  // Calls an exported function. Tilewright's own errors already name the user's line. Any other
  // exception is reported at the line of the TILEWRIGHT_EXPORT.
  Pipeline make(const Export& exported) {
    const Parameters parameters([&](const std::string& name) {
      if (name != "dtype" || !dtype_) return setting(name);
      is_dtype_used_ = true;
      return std::optional(dtype_text_);
    });
    try {
      return exported.make(parameters);
    } catch (const AlgorithmError&) {
      throw;
    } catch (const ScheduleError&) {
      throw;
    } catch (const ir::InternalError&) {
      throw;
    } catch (const std::exception& error) {
      throw BuildError(fmt::format("in {}: {}", exported.name, error.what()), exported.where);
    }
  }

  const PythonLoader& python_;
  bool trust_;
  bool trains_;
  Assignments assignments_;  // Those of --dim and --set.
  Assignments settings_;     // Those of --set alone.
  std::set<std::string> known_;
  std::optional<Type> dtype_;
  std::string dtype_text_;
  bool is_dtype_used_ = false;
};

// Gives each file to the pipeline or the pass that it is named after. If there is only one
// pipeline, a file of any other name is for that pipeline.
void attach_schedules(const std::vector<std::string>& files, std::vector<driver::Job>& jobs) {
  using Slot = driver::ScheduleSlot;
  std::vector<Slot> slots;
  for (driver::Job& job : jobs) {
    std::ranges::move(driver::schedule_slots(job), std::back_inserter(slots));
  }
  std::set<const Schedule*> served;
  for (const std::string& file : files) {
    auto slot = std::ranges::find(slots, std::filesystem::path(file).stem().string(), &Slot::first);
    if (slot == slots.end() && jobs.size() == 1) slot = slots.begin();
    if (slot == slots.end()) {
      const auto file_of = [](const Slot& it) { return it.first + ".schedule"; };
      throw BuildError(fmt::format("{}: with several pipelines, name a schedule after its own: {}.",
                                   file, ir::join(slots, file_of)));
    }
    if (!served.insert(slot->second).second) {
      throw BuildError(fmt::format("{} is a second schedule for {}. Put its sections in the first.",
                                   file, slot->first));
    }
    *slot->second = Schedule::load(file);
  }
}

}  // namespace

// A bare name such as `softmax` means the catalogue's op even if a folder has that name. The folder
// must then be written as ./softmax.
bool is_built(const std::string& source) {
  std::error_code ignored;
  return source.ends_with(".plan") || (std::filesystem::is_directory(source, ignored) &&
                                       std::ranges::count(ops::names(), source) == 0);
}

void require_op(const std::string& name) {
  std::vector<std::string> names = ops::names();
  if (std::ranges::count(names, name) > 0) return;
  for (const Export& exported : exports()) names.push_back(exported.name);
  std::string advice = sched::suggest(name, names, "ops");
  if (!advice.ends_with('?')) {
    advice = exports().empty()
                 ? "`tilewright ops` lists them."
                 : fmt::format("This program exports {}.",
                               ir::join(exports(), [](const Export& it) { return it.name; }));
  }
  if (std::error_code ignored; std::filesystem::is_regular_file(name, ignored)) {
    advice = fmt::format("For the file, write ./{}.", name);
  }
  throw BuildError(fmt::format("there is no op '{}'. {}", name, advice));
}

std::vector<driver::Job> load_jobs(const SourceOptions& options, const PythonLoader& python) {
  std::vector<std::string> sources = options.sources;
  if (sources.empty()) {
    for (const Export& exported : exports()) sources.emplace_back(exported.name);
    std::ranges::sort(sources);  // Registration order depends on the link order.
  }
  if (sources.empty()) {
    throw BuildError(python ? "name a SOURCE: an op from `tilewright ops`, file.py:name, or a file."
                            : "there is no pipeline. Name each with TILEWRIGHT_EXPORT(function).");
  }
  Loader loader(options, python);
  std::vector<driver::Job> jobs;
  jobs.reserve(sources.size());
  for (const std::string& source : sources) jobs.push_back(loader.load(source));
  loader.refuse_leftovers();
  if (options.gradient || !options.wrt.empty()) driver::request_gradients(options.wrt, jobs);
  attach_schedules(options.schedules, jobs);
  std::vector<driver::Job> all;
  for (const driver::Job& job : jobs) {
    std::ranges::move(driver::with_passes(job), std::back_inserter(all));
  }
  return all;
}

}  // namespace tw::command
