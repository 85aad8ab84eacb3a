#include "dsl/pipeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "dsl/front/normalise.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/check.h"
#include "dsl/ir/files.h"
#include "dsl/ir/serialise.h"
#include "dsl/ir/sizes.h"
#include "dsl/ir/text.h"
#include "dsl/tensor.h"

namespace tw {
namespace {

// The program was simplified and checked for the dim's old range, so the range may only shrink.
ir::DimChoice narrowed(const ir::Program& program, const std::string& name,
                       const std::string& text) {
  const auto dim = std::ranges::find(program.dims, name, &ir::Symbol::name);
  if (dim == program.dims.end()) {
    const std::string known = ir::join(program.dims, [](const ir::Symbol& d) { return d.name(); });
    throw BuildError(
        fmt::format("{} has no dim {}. {}", program.name, name,
                    known.empty() ? "All its sizes are fixed." : "Its dims are " + known + "."));
  }
  const ir::DimChoice choice =
      ir::parse_dim(name, text, program.typical_sizes.at(name), dim->multiple_of());
  const ir::Range range = ir::range_of(choice.size);
  if (range.min < dim->range().min || range.max > dim->range().max) {
    throw BuildError(fmt::format("{}={} is outside {}..{}, the range that {} was written for.",
                                 name, text, dim->range().min, dim->range().max, program.name));
  }
  return choice;
}

}  // namespace

Pipeline::Pipeline(const std::string& name, const std::vector<Argument>& arguments,
                   const std::vector<Result>& results, const Caller& caller) {
  std::vector<std::shared_ptr<const front::Declaration>> declared;
  declared.reserve(arguments.size());
  for (const Argument& argument : arguments) declared.push_back(argument.declaration_);
  std::vector<front::Wanted> wanted;
  wanted.reserve(results.size());
  for (const Result& result : results) {
    wanted.push_back({result.func_.declaration(),
                      result.updated_ ? result.updated_->declaration() : nullptr, result.offsets_});
  }
  *this = Pipeline(ir::checked(front::normalise(name, declared, wanted, caller), caller));
}

Pipeline::Pipeline(ir::Program program)
    : annotated_(std::make_shared<const ir::Program>(std::move(program))),
      program_(ir::has_gradient_rules(*annotated_)
                   ? std::make_shared<const ir::Program>(ir::without_gradient_rules(*annotated_))
                   : annotated_) {}

Pipeline Pipeline::load(const std::string& path) {
  const auto [text, error] = ir::read_text(path);
  if (error != 0) throw BuildError(fmt::format("cannot read {}: {}.", path, std::strerror(error)));
  return Pipeline(ir::deserialise(text, path));
}

void Pipeline::save(const std::string& path) const {
  ir::refuse_a_users_file(path, "a pipeline", [](std::string_view start) {
    return start.starts_with(R"({"checksum":")") &&
           start.find(R"(","definitions":[)") != std::string_view::npos;
  });
  const int error = ir::write_file(path, ir::serialise(*annotated_));
  if (error != 0) throw BuildError(fmt::format("cannot write {}: {}.", path, std::strerror(error)));
}

Pipeline Pipeline::with_dims(const std::map<std::string, std::string>& sizes) const {
  ir::Program program = *annotated_;
  ir::Substitution dims;
  for (const auto& [name, text] : sizes) {
    const ir::DimChoice choice = narrowed(program, name, text);
    dims[name] = choice.size;
    program.typical_sizes[name] = choice.typical;
  }
  program = ir::with_dims(program, dims);
  ir::settle_requirements(program);
  return Pipeline(std::move(program));
}

const std::string& Pipeline::name() const { return program_->name; }

std::string Pipeline::to_string() const { return ir::to_string(*program_); }

}  // namespace tw
