#include "generators/library/link.h"

#include <fmt/core.h>

#include "generators/host/scratch_dir.h"
#include "generators/library/c_source.h"
#include "generators/library/embedded.h"
#include "runtime/plan/blob.h"

namespace tw::library {
namespace {

using host::ScratchDir;

constexpr const char* kRemedy =
    "Install a C compiler and binutils, or name the compiler in TILEWRIGHT_CC.";

std::string c_compiler() { return host::chosen_tool("TILEWRIGHT_CC", "cc"); }

using Words = std::vector<std::string>;

Words operator+(Words a, const Words& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Words put_objects(const ScratchDir& shop, const std::vector<std::string>& objects) {
  Words names;
  for (const std::string& object : objects) {
    names.push_back(fmt::format("cpu_{}.o", names.size()));
    shop.put(names.back(), object);
  }
  return names;
}

// A C library links its CPU code directly and has no emulator, so it needs only the GPU's images.
runtime::Plan without_host_images(runtime::Plan plan) {
  const auto drop = [&](const std::vector<runtime::Step>& steps, bool emulated) {
    for (const runtime::Step& step : steps) {
      if (const auto* call = std::get_if<runtime::CpuCall>(&step)) plan.images[call->image].clear();
      const auto* launch = std::get_if<runtime::KernelLaunch>(&step);
      if (launch != nullptr && emulated) plan.images[launch->image].clear();
    }
  };
  for (const runtime::Pipeline& pipeline : plan.pipelines) {
    for (const runtime::Variant& variant : pipeline.variants) {
      const bool emulated = plan.targets[variant.target].kind == runtime::Target::Kind::emulated;
      drop(variant.prepare, emulated);
      drop(variant.steps, emulated);
    }
  }
  return plan;
}

std::string link_shared(const ScratchDir& shop, const runtime::Plan& plan) {
  const std::string file = fmt::format("lib{}.so", plan.name);
  shop.put("stubs.a", embedded::glibc_stubs());
  shop.run({"ar", "x", "stubs.a"});
  // The threads of the CPU's pool outlive every handle, so their code must stay mapped.
  const Words output{"-shared", "-o", file, "-Wl,-z,nodelete,-z,noexecstack,-soname," + file};
  // The C++ library refers to libpthread only weakly, which --as-needed would not count.
  const Words glibc{"-Wl,--no-as-needed", "libpthread.so.0",      "libdl.so.2",         "libm.so.6",
                    "libc.so.6",          "ld-linux-x86-64.so.2", "-l:libc_nonshared.a"};
  const Words cxx = embedded::needs_cxx_library() ? Words{"-lstdc++"} : Words{};
  shop.run(Words{c_compiler(), "-nodefaultlibs", "library.o"} + output + glibc + cxx +
           Words{"-lgcc_s", "-lgcc"});
  return shop.get(file);
}

}  // namespace

std::string link_cpu_image(const std::vector<std::string>& objects) {
  const ScratchDir shop("link CPU code", kRemedy);
  shop.run(Words{c_compiler(), "-shared", "-o", "cpu.so", "-Wl,-z,noexecstack"} +
           put_objects(shop, objects) + Words{"-lm"});
  return shop.get("cpu.so");
}

CLibraries link_c_libraries(const runtime::Plan& plan,
                            const std::vector<std::string>& cpu_objects) {
  const ScratchDir shop(fmt::format("link lib{0}.so and lib{0}.a", plan.name), kRemedy);
  shop.put("plan", runtime::write_plan(without_host_images(plan)));
  shop.put("api.c", c_definitions(plan, "plan"));
  shop.put("runtime.o", embedded::runtime_object());
  // This dissolves COMDAT groups. Otherwise the user's link could drop a section as a duplicate,
  // although its symbols are local here.
  shop.run(Words{c_compiler(), "-O1", "-fPIC", "-r", "-nostdlib", "-o", "library.o",
                 "-Wl,--force-group-allocation", "api.c", "runtime.o"} +
           put_objects(shop, cpu_objects));
  Words hide = {"objcopy", "library.o"};
  for (const std::string& name : c_exports(plan)) hide.push_back("--keep-global-symbol=" + name);
  shop.run(hide);
  shop.run({"ar", "rcsD", "library.a", "library.o"});
  return {link_shared(shop, plan), shop.get("library.a")};
}

}  // namespace tw::library
