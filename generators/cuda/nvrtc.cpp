#include "generators/cuda/nvrtc.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>

#include "dsl/error.h"
#include "generators/host/cache.h"
#include "generators/host/system.h"

namespace tw::cuda {
namespace {

namespace fs = std::filesystem;
using host::environment;
using host::file_holding;

constexpr const char* kHowToInstall =
    "Install it with `pip install nvidia-cuda-nvrtc`, or set TILEWRIGHT_NVRTC to the path of "
    "libnvrtc.so.12 or libnvrtc.so.13.";

// The part of nvrtc.h that is used. Every function returns 0 on success.
struct Nvrtc {
  using Program = void*;
  struct Output {
    int (*size)(Program, std::size_t*) = nullptr;
    int (*get)(Program, char*) = nullptr;
  };
  NvrtcInfo info;
  int (*create)(Program*, const char*, const char*, int, const char**, const char**) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  Output log;
  Output ptx;
  Output cubin;
};

// The files in `folder` that match `pattern`, the newest version first.
std::vector<std::string> matches(const fs::path& folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder.string()) {
    if (letter != '/') escaped += '\\';
    escaped += letter;
  }
  glob_t found{};
  std::vector<std::string> paths;
  if (glob((escaped + "/" + pattern).c_str(), 0, nullptr, &found) == 0) {
    for (std::size_t i = found.gl_pathc; i-- > 0;) paths.emplace_back(found.gl_pathv[i]);
  }
  globfree(&found);
  return paths;
}

// The site-packages folders where pip may have put NVIDIA's wheel: that of the active virtual
// environment, the one that holds the tilewright package, and that of a build tree's Python.
std::vector<fs::path> site_packages() {
  std::vector<fs::path> folders;
  if (const std::string active = environment("VIRTUAL_ENV"); !active.empty()) {
    for (const std::string& folder : matches(active, "lib/python3*/site-packages")) {
      folders.emplace_back(folder);
    }
  }
  // This code is in tilewright/_compiler.so, or for C++ users in tilewright/lib/libtilewright.so.
  fs::path package = file_holding(kHowToInstall).lexically_normal().parent_path();
  if (package.filename() == "lib") package = package.parent_path();
  if (package.filename() == "tilewright") folders.push_back(package.parent_path());
  folders.emplace_back(TILEWRIGHT_SITE_PACKAGES);
  return folders;
}

std::vector<std::string> candidates() {
  std::vector<std::string> paths;
  const auto add = [&](const fs::path& folder, const std::string& below) {
    if (folder.empty()) return;
    for (std::string& path : matches(folder, below + "/libnvrtc.so.1[23]")) {
      paths.push_back(std::move(path));
    }
  };
  for (const fs::path& folder : site_packages()) {
    add(folder, "nvidia/cu13/lib");
    add(folder, "nvidia/cuda_nvrtc/lib");
  }
  for (const std::string& toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    add(toolkit, "lib64");
  }
  paths.insert(paths.end(), {"libnvrtc.so.13", "libnvrtc.so.12"});
  if (const auto driver = host::find_gpu_driver(); driver && driver->version < 13000) {
    std::ranges::stable_partition(paths, [](const std::string& it) { return it.ends_with("12"); });
  }
  return paths;
}

void* open_library() {
  if (const std::string chosen = environment("TILEWRIGHT_NVRTC"); !chosen.empty()) {
    if (void* library = dlopen(chosen.c_str(), RTLD_NOW)) return library;
    throw BuildError(fmt::format("TILEWRIGHT_NVRTC: cannot open {}. {}", dlerror(), kHowToInstall));
  }
  for (const std::string& path : candidates()) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW)) return library;
  }
  throw BuildError(fmt::format("Building for a GPU needs NVRTC 12 or 13, and none was found. {}",
                               kHowToInstall));
}

template <class Function>
void look_up(void* library, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name.c_str()));
  if (function == nullptr) {
    throw BuildError(fmt::format("The NVRTC library has no {}. {}", name, kHowToInstall));
  }
}

Nvrtc::Output look_up_output(void* library, const std::string& what) {
  Nvrtc::Output output;
  look_up(library, "nvrtcGet" + what + "Size", output.size);
  look_up(library, "nvrtcGet" + what, output.get);
  return output;
}

Nvrtc load() {
  void* library = open_library();
  Nvrtc nvrtc;
  int (*version)(int*, int*) = nullptr;
  look_up(library, "nvrtcVersion", version);
  NvrtcInfo& info = nvrtc.info;
  version(&info.major, &info.minor);
  info.path = file_holding(reinterpret_cast<const void*>(version)).string();
  if (info.major != 12 && info.major != 13) {
    throw BuildError(fmt::format("{} is NVRTC {}.{}, not 12 or 13. {}", info.path, info.major,
                                 info.minor, kHowToInstall));
  }
  // NVRTC opens its builtins library by bare name, which finds a wheel's copy only if it is loaded.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", info.major, info.minor);
  dlopen((fs::path(info.path).parent_path() / builtins).c_str(), RTLD_NOW);

  look_up(library, "nvrtcCreateProgram", nvrtc.create);
  look_up(library, "nvrtcCompileProgram", nvrtc.compile);
  look_up(library, "nvrtcDestroyProgram", nvrtc.destroy);
  nvrtc.log = look_up_output(library, "ProgramLog");
  nvrtc.ptx = look_up_output(library, "PTX");
  nvrtc.cubin = look_up_output(library, "CUBIN");
  return nvrtc;
}

const Nvrtc& loaded_nvrtc() {
  static const Nvrtc nvrtc = load();
  return nvrtc;
}

std::string fetch(const Nvrtc::Output& output, Nvrtc::Program program) {
  std::size_t size = 0;
  ir::expect(output.size(program, &size) == 0, "NVRTC gives the size of its output");
  std::string bytes(size, '\0');
  ir::expect(output.get(program, bytes.data()) == 0, "NVRTC gives its output");
  return bytes;
}

// The number before `unit`, such as 24 in "24 bytes spill stores". 0 if `line` lacks `unit`.
int number_before(std::string_view line, std::string_view unit) {
  const std::size_t end = line.find(unit);
  if (end == std::string_view::npos) return 0;
  const std::size_t start = line.find_last_not_of("0123456789", end - 1) + 1;
  int number = 0;
  std::from_chars(line.data() + start, line.data() + end, number);
  return number;
}

AssemblerReport read_report(const std::string& log) {
  AssemblerReport report;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("Used ") != std::string::npos) {
      report.registers = number_before(line, " registers");
    }
    report.stack_bytes += number_before(line, " bytes stack frame");
    report.spill_bytes +=
        number_before(line, " bytes spill stores") + number_before(line, " bytes spill loads");
    if (const std::size_t at = line.find("(C75"); at != std::string::npos) {
      report.performance_warnings.push_back(line.substr(at));
    }
  }
  return report;
}

bool is_ptx(const sched::Target& target) { return target.compiled_for.starts_with("compute_"); }

std::vector<std::string> options_for(const sched::Target& target, const NvrtcInfo& info) {
  const bool is_before_12_9 = info.major == 12 && info.minor < 9;
  if (is_before_12_9 && target.compiled_for.starts_with("sm_1")) {
    throw BuildError(fmt::format("the target {} needs NVRTC 12.9 or newer, but {} is {}.{}. {}",
                                 target.name, info.path, info.major, info.minor, kHowToInstall));
  }
  std::vector<std::string> options = {"-arch=" + target.compiled_for, "-std=c++17",
                                      "--ptxas-options=-v"};
  // From 12.9 on, NVRTC starts the driver to use its cache, and a hit there has no ptxas report.
  if (!is_before_12_9) options.emplace_back("--no-cache");
  return options;
}

// Returns the cubin or PTX, and the compiler's log.
host::Blobs run_nvrtc(const std::string& source, const sched::Target& target) {
  const Nvrtc& nvrtc = loaded_nvrtc();
  Nvrtc::Program program = nullptr;
  ir::expect(nvrtc.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) == 0,
             "NVRTC creates a program");
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);

  const std::vector<std::string> options = options_for(target, nvrtc.info);
  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  const int status = nvrtc.compile(program, static_cast<int>(words.size()), words.data());

  std::string log = fetch(nvrtc.log, program);
  if (log.ends_with('\0')) log.pop_back();
  if (status != 0) {
    throw ir::InternalError(
        fmt::format("NVRTC rejected a kernel for {}:\n{}", target.compiled_for, log));
  }
  return {fetch(is_ptx(target) ? nvrtc.ptx : nvrtc.cubin, program), log};
}

Binary compile_or_read(const std::string& source, const sched::Target& target) {
  const NvrtcInfo& info = loaded_nvrtc().info;
  host::Blobs key = options_for(target, info);
  key.insert(key.end(), {fmt::format("NVRTC {}.{}", info.major, info.minor),
                         host::stamp_of(info.path), source});
  const host::Blobs output = host::cached(key, [&] { return run_nvrtc(source, target); });
  // A cubin runs on any driver of its major version, but PTX needs one as new as its compiler.
  return {.image = output.front(),
          .is_ptx = is_ptx(target),
          .report = read_report(output.back()),
          .driver_version = 1000 * info.major + (is_ptx(target) ? 10 * info.minor : 0),
          .log = output.back()};
}

}  // namespace

const NvrtcInfo& find_nvrtc() { return loaded_nvrtc().info; }

// Recent results stay in memory: a kernel is compiled once to check for spills, and is requested
// again when the library is packaged.
Binary compile(std::string_view source, const sched::Target& target) {
  constexpr std::size_t kMostRemembered = 256;
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, Binary> remembered;
  const std::pair key(target.compiled_for, std::string(source));
  std::unique_lock lock(mutex);
  if (const auto found = remembered.find(key); found != remembered.end()) return found->second;
  lock.unlock();
  Binary binary = compile_or_read(key.second, target);
  lock.lock();
  if (remembered.size() == kMostRemembered) remembered.clear();
  return remembered[key] = std::move(binary);
}

}  // namespace tw::cuda
