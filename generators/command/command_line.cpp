#include "generators/command/command_line.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "autoscheduler/commentary.h"
#include "dsl/ir/text.h"
#include "dsl/ops/catalogue.h"
#include "generators/command/bench.h"
#include "generators/command/demo.h"
#include "generators/command/doctor.h"
#include "generators/command/profile.h"
#include "generators/command/tuned_schedule.h"
#include "generators/driver/build.h"
#include "generators/driver/explain.h"
#include "generators/driver/machine.h"
#include "generators/driver/passes.h"
#include "generators/driver/status_line.h"
#include "generators/host/files.h"
#include "generators/library/save.h"
#include "generators/tuner/serve.h"
#include "generators/tuner/tune.h"
#include "runtime/error.h"
#include "schedules/text/spelling.h"
#include "schedules/text/text.h"

namespace tw::command {
namespace {

constexpr const char* kWorker = "worker";

void print(const std::string& text) {
  fmt::print("{}", text);
  std::fflush(stdout);
}

// Overwrites the terminal's current line with `line`, cut to the width of the window.
void show_status(const std::string& line) {
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  print("\r\x1b[K" + line.substr(0, window.ws_col > 0 ? window.ws_col - 1 : line.size()));
}

void print_ops(const std::vector<std::string>& chosen) {
  for (const std::string& name : chosen.empty() ? ops::names() : chosen) {
    require_op(name);
    const ops::Description op = ops::describe(name);
    print(fmt::format("{:<22}{}\n", op.name, op.summary));
    if (chosen.empty()) continue;
    const auto text = [](const ops::Setting& it) { return it.name + "=" + it.default_value; };
    print(fmt::format("{:<22}{}\n\n{}\n", "", ir::join(op.settings, text, " "),
                      ops::make(name).to_string()));
  }
}

std::string is_a_time(const std::string& word) {
  char* end = nullptr;
  const double seconds = std::strtod(word.c_str(), &end);
  const bool fits = !word.empty() && *end == '\0' && seconds >= 0 && std::isfinite(seconds);
  return fits ? "" : fmt::format("'{}' is not a number of seconds.", word);
}

// Rejects an empty argument. An unset shell variable expands to one, which would otherwise silently
// select the option's default.
std::string is_not_empty(const std::string& word) { return word.empty() ? "it is empty." : ""; }

std::string flag_mistake(const CLI::App* /*app*/, const CLI::Error& error) {
  return fmt::format("error: {}\n--help shows what it takes.\n", error.what());
}

class CommandLine {
 public:
  explicit CommandLine(const Launcher& launcher) : launcher_(launcher) {
    app_.require_subcommand(1);
    app_.failure_message(flag_mistake);
    app_.set_version_flag("--version", TILEWRIGHT_VERSION);
    add_build();
    add_tune();
    add_explain();
    add_bench();
    add_profile();
    add_doctor();
    add_ops();
    add_demo();
    app_.add_subcommand(kWorker)->group("")->callback(
        [] { tuner::serve(tuner::channel_to_parent()); });
  }

  int run(std::vector<std::string> words) {
    if (words.empty()) words = {"--help"};
    try {
      if (!words[0].starts_with('-') && words[0] != kWorker) require_command(words[0]);
      std::ranges::reverse(words);  // CLI11 takes the arguments in reverse order.
      app_.parse(words);
      return status_;
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
  }

 private:
  void require_command(const std::string& word) const {
    std::vector<std::string> names;
    const auto is_shown = [](const CLI::App* command) { return !command->check_name(kWorker); };
    for (const CLI::App* it : app_.get_subcommands(is_shown)) names.push_back(it->get_name());
    if (std::ranges::count(names, word) > 0) return;
    throw CLI::ValidationError(
        fmt::format("there is no command '{}'. {}", word, sched::suggest(word, names, "commands")));
  }

  static CLI::Option* add_text(CLI::App& command, const char* flag, auto& value, const char* type,
                               const char* help) {
    return command.add_option(flag, value, help)->type_name(type)->check(is_not_empty);
  }

  // Adds a subcommand with the common options for pipelines, targets, schedules and records.
  CLI::App& add_command(const std::string& name, const std::string& summary) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    const auto list = [&](const char* flag, auto& words, const char* type, const char* help) {
      return add_text(command, flag, words, type, help)->allow_extra_args(false);
    };
    command
        .add_option(
            "SOURCE", sources_.sources,
            "An op from `tilewright ops`, file.py:name, a saved pipeline, or a .pt2 or .onnx file")
        ->type_name("");
    command.add_flag("--trust", sources_.trust, "Let a .pt2 file run the code that it holds");
    list("--target", targets_, "LIST",
         "cpu, sm_75 ... sm_120, compute_80, emulate:sm_86. Default: this machine's GPU, else cpu");
    list("--dim", sources_.dims, "NAME=SIZE", "K=768, M=1..8192, or M=1..8192@512 to tune for 512");
    list("--set", sources_.settings, "NAME=VALUE",
         "A setting of a catalogue op, or a parameter of your function: stride=2");
    add_text(command, "--dtype", sources_.dtype, "TYPE", "f32, f16, bf16, tf32, ...");
    command.add_flag("--gradient", sources_.gradient,
                     "Add the forward and the backward pass of each pipeline");
    list("--wrt", sources_.wrt, "LIST", "Like --gradient, but only for these inputs and weights")
        ->delimiter(',');
    list("--schedule", sources_.schedules, "FILE", "What it leaves open is autoscheduled");
    add_text(command, "--records", records_, "FILE", "Tuning records");
    command.add_option("-j,--jobs", jobs_, "At most so many compilations at once")
        ->check(CLI::Range(1, 1024));
    return command;
  }

  [[nodiscard]] std::vector<driver::Job> jobs() const {
    return load_jobs(sources_, launcher_.load_python);
  }

  [[nodiscard]] driver::Options options() const {
    return {.targets = driver::parse_targets(targets_),
            .records = records_,
            .require_records = require_records_,
            .jobs = jobs_,
            .worker = worker_command(launcher_),
            .note = [](const std::string& line) { print(line + "\n"); },
            .warn = [](const std::string& line) { fmt::print(stderr, "warning: {}\n", line); }};
  }

  void add_build() {
    CLI::App& command = add_command("build", "Build a library. Needs no GPU");
    add_text(command, "-o,--output", output_, "DIR", "Where to write it")->required();
    add_text(command, "--name", name_, "NAME", "NAME in libNAME.so. Default: the first pipeline's");
    command.add_flag("--require-records", require_records_,
                     "Fail if a kernel has no record, or a stale one");
    command.callback([this] {
      const std::vector<driver::Job> all = jobs();
      const std::string name = name_.empty() ? driver::name_of(all.front()) : name_;
      library::save(driver::build_with_progress(name, all, options()), output_);
      print(fmt::format("Wrote {} to {}\n", name, output_));
    });
  }

  void add_tune() {
    CLI::App& command = add_command("tune", "Find the fastest schedule on this machine");
    command.add_option("--budget", tuning_.budget, "Seconds in all")
        ->check(is_a_time)
        ->capture_default_str();
    add_text(command, "-o,--output", output_, "DIR", "Also save each PIPELINE.schedule there");
    add_text(command, "--report", report_, "FILE", "Write an HTML page of the results");
    command.add_flag("-v,--verbose", verbose_, "Show each trial");
    command.callback([this] { run_tuner(); });
  }

  void run_tuner() {
    const std::vector<driver::Job> all = jobs();
    const driver::Options common = options();
    const auto path_for = [&](const driver::Job& job) {
      return std::filesystem::path(output_) / (job.pipeline.name() + ".schedule");
    };
    if (!output_.empty()) {  // Report a bad output folder before spending time on tuning.
      host::make_folder(output_);
      for (const auto& job : all) require_replaceable_schedule(path_for(job), sources_.schedules);
    }
    tuning_.report = report_;
    if (verbose_) tuning_.trace = common.note;
    if (isatty(STDOUT_FILENO) != 0) tuning_.status = show_status;
    tuning_.finished = [&](const std::vector<Schedule>& schedules) {
      for (std::size_t n = 0; n < all.size(); ++n) {
        const std::string file = all[n].pipeline.name() + ".schedule";
        const std::string text =
            autoscheduler::with_comments(schedules[n].sections(), all[n].pipeline.program());
        print(fmt::format("\n# {}\n{}\n", file, text));
        if (!output_.empty()) write_tuned_schedule(path_for(all[n]), text);
      }
    };
    static_cast<void>(tuner::tune(all, common, tuning_));
  }

  void add_explain() {
    CLI::App& command = add_command("explain", "Show the kernels that a build would make");
    command.add_flag_callback(
        "--detail", [this] { shown_.detail = true; },
        "Show the schedule and each tile program. Default: for up to 4 kernels");
    command.add_flag_callback(
        "--no-detail", [this] { shown_.detail = false; }, "Show only the table of kernels");
    add_text(command, "--kernel", shown_.kernel, "NAME", "Show the detail of this kernel alone");
    add_text(command, "--after", shown_.after, "PASS",
             "Show tile programs after this pass, after `lower`, or after `all` passes in turn");
    command.add_flag("--source", shown_.source, "Show the generated source too");
    command.callback([this] { print(driver::explain(jobs(), options(), shown_)); });
  }

  void add_bench() {
    add_command("bench", "Check against the reference, and time").callback([this] {
      for (const driver::Job& job : jobs()) print(bench(job, options()));
    });
  }

  void add_profile() {
    CLI::App& command = add_command("profile", "Time each kernel of a SOURCE or a built library");
    command.add_option("--calls", profile_.calls, "Default: 20")->check(CLI::Range(1, 100'000));
    add_text(command, "--trace", profile_.trace, "FILE", "Also write a Chrome trace");
    command.add_flag("--by-kernel", profile_.by_kernel, "Give equal kernels one row");
    command.callback([this] {
      profile_.targets_are_given = !targets_.empty();
      print(profile(sources_, launcher_.load_python, options(), profile_));
    });
  }

  void add_doctor() {
    app_.add_subcommand("doctor", "Check the driver, the GPUs and the compilers")->callback([this] {
      status_ = doctor([](const std::string& line) { print(line + "\n"); }) ? 0 : 1;
    });
  }

  void add_ops() {
    CLI::App& command = *app_.add_subcommand("ops", "List the catalogue");
    command.add_option("NAME", sources_.sources, "Show these, with settings and algorithm");
    command.callback([this] { print_ops(sources_.sources); });
  }

  void add_demo() {
    CLI::App& command = *app_.add_subcommand("demo", "Build a library, run it and check it");
    add_text(command, "-o,--output", output_, "DIR", "Default: build/demo");
    command.callback([this] { demo(output_.empty() ? "build/demo" : output_, options()); });
  }

  const Launcher& launcher_;
  CLI::App app_{"Compiles neural-network ops into GPU and CPU kernel libraries.", "tilewright"};
  SourceOptions sources_;
  ProfileOptions profile_;
  driver::ExplainOptions shown_;
  std::vector<std::string> targets_;
  std::string records_;
  std::string output_;
  std::string name_;
  int jobs_ = 0;
  int status_ = 0;
  tuner::TuneOptions tuning_;
  std::string report_;
  bool require_records_ = false;
  bool verbose_ = false;
};

int fail(const std::exception& error, int status) {
  fmt::print(stderr, "error: {}\n", error.what());
  return status;
}

}  // namespace

std::vector<std::string> worker_command(const Launcher& launcher) {
  std::vector<std::string> command = launcher.command;
  command.emplace_back(kWorker);
  return command;
}

int run_command_line(std::vector<std::string> words, const Launcher& launcher) {
  try {
    return CommandLine(launcher).run(std::move(words));
  } catch (const Error& error) {
    return fail(error, 1);
  } catch (const runtime::Error& error) {
    return fail(error, 1);
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(error, 1);
  } catch (const std::bad_alloc&) {
    return fail(BuildError("there is not enough memory. Give smaller sizes, or a smaller -j."), 1);
  } catch (const ir::InternalError& error) {
    return fail(error, 70);
  }
}

}  // namespace tw::command
