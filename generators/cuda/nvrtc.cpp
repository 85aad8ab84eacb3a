#include "generators/cuda/nvrtc.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>

#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>

#include "dsl/error.h"

namespace tw::cuda {
namespace {

namespace fs = std::filesystem;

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

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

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

fs::path file_holding(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

// The wheel lies in site-packages, so it is looked for from the folders above this very code,
// which may be installed there, built beside a virtual environment, or run inside one.
std::vector<fs::path> wheel_roots() {
  std::vector<fs::path> roots;
  if (const std::string active = environment("VIRTUAL_ENV"); !active.empty()) {
    roots.emplace_back(active);
  }
  std::error_code ignored;
  fs::path folder = fs::absolute(file_holding(kHowToInstall), ignored).parent_path();
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    roots.insert(roots.end(), {folder, folder / ".venv"});
  }
  return roots;
}

std::vector<std::string> candidates() {
  std::vector<std::string> paths;
  const auto add = [&](const fs::path& folder, const std::string& below) {
    for (std::string& path : matches(folder, below + "/libnvrtc.so.1[23]")) {
      paths.push_back(std::move(path));
    }
  };
  for (const fs::path& root : wheel_roots()) {
    for (const std::string packages : {"", "lib/python3*/site-packages/"}) {
      add(root, packages + "nvidia/cu13/lib");
      add(root, packages + "nvidia/cuda_nvrtc/lib");
    }
  }
  for (const std::string& toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) add(toolkit, "lib64");
  }
  paths.insert(paths.end(), {"libnvrtc.so.13", "libnvrtc.so.12"});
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
void bind(void* library, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name.c_str()));
  if (function == nullptr) {
    throw BuildError(fmt::format("The NVRTC library has no {}. {}", name, kHowToInstall));
  }
}

Nvrtc::Output bind_output(void* library, const std::string& what) {
  Nvrtc::Output output;
  bind(library, "nvrtcGet" + what + "Size", output.size);
  bind(library, "nvrtcGet" + what, output.get);
  return output;
}

Nvrtc load() {
  void* library = open_library();
  Nvrtc nvrtc;
  int (*version)(int*, int*) = nullptr;
  bind(library, "nvrtcVersion", version);
  NvrtcInfo& info = nvrtc.info;
  version(&info.major, &info.minor);
  info.path = file_holding(reinterpret_cast<const void*>(version)).string();
  if (info.major != 12 && info.major != 13) {
    throw BuildError(fmt::format("{} is NVRTC {}.{}, not 12 or 13. {}", info.path, info.major,
                                 info.minor, kHowToInstall));
  }
  // NVRTC opens its companion by name alone, which finds one in a wheel only if it is open already.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", info.major, info.minor);
  dlopen((fs::path(info.path).parent_path() / builtins).c_str(), RTLD_NOW);

  bind(library, "nvrtcCreateProgram", nvrtc.create);
  bind(library, "nvrtcCompileProgram", nvrtc.compile);
  bind(library, "nvrtcDestroyProgram", nvrtc.destroy);
  nvrtc.log = bind_output(library, "ProgramLog");
  nvrtc.ptx = bind_output(library, "PTX");
  nvrtc.cubin = bind_output(library, "CUBIN");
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

// The 24 of "24 bytes spill stores", or 0 if the line lacks that unit.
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

Binary compile_anew(std::string_view source, const sched::Target& target) {
  const Nvrtc& nvrtc = loaded_nvrtc();
  const NvrtcInfo& info = nvrtc.info;
  Nvrtc::Program program = nullptr;
  ir::expect(
      nvrtc.create(&program, std::string(source).c_str(), "kernel.cu", 0, nullptr, nullptr) == 0,
      "NVRTC creates a program");
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);

  const std::string architecture = "-arch=" + target.compiled_for;
  std::vector<const char*> options = {architecture.c_str(), "-std=c++17", "--ptxas-options=-v"};
  // From 12.9 NVRTC starts the driver to use its cache, and a hit there has no report.
  if (info.major > 12 || info.minor >= 9) options.push_back("--no-cache");
  const int status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());

  Binary binary;
  binary.log = fetch(nvrtc.log, program);
  if (binary.log.ends_with('\0')) binary.log.pop_back();
  if (status != 0) {
    throw ir::InternalError(
        fmt::format("NVRTC rejected a kernel for {}:\n{}", target.compiled_for, binary.log));
  }
  binary.is_ptx = target.compiled_for.starts_with("compute_");
  binary.image = fetch(binary.is_ptx ? nvrtc.ptx : nvrtc.cubin, program);
  binary.report = read_report(binary.log);
  // A cubin runs on any driver of its major version, but PTX needs one as new as its compiler.
  binary.driver_version = 1000 * info.major + (binary.is_ptx ? 10 * info.minor : 0);
  return binary;
}

}  // namespace

const NvrtcInfo& find_nvrtc() { return loaded_nvrtc().info; }

// A kernel is compiled once to see whether it spills, and is asked for again when it is packaged.
Binary compile(std::string_view source, const sched::Target& target) {
  constexpr std::size_t kMostRemembered = 256;
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, Binary> remembered;
  const std::pair key(target.compiled_for, std::string(source));
  std::unique_lock lock(mutex);
  if (const auto found = remembered.find(key); found != remembered.end()) return found->second;
  lock.unlock();
  Binary binary = compile_anew(source, target);
  lock.lock();
  if (remembered.size() == kMostRemembered) remembered.clear();
  return remembered[key] = std::move(binary);
}

}  // namespace tw::cuda
