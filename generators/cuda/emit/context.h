// The state that all parts of the CUDA emitter share while they print one kernel.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "generators/cuda/emit/identifiers.h"
#include "generators/cuda/emit/writer.h"
#include "generators/cuda/kernel.h"
#include "schedules/tile/ir/program.h"
#include "schedules/tile/resources/precision.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::cuda {

/// A kernel's parameters. Each method adds a parameter the first time that the code needs it, and
/// returns the parameter's identifier.
class Parameters {
 public:
  Parameters(const tile::Kernel& kernel, Identifiers& ids) : kernel_(kernel), ids_(ids) {}

  std::string pointer(const std::string& buffer);
  std::string size(const ir::Symbol& dim);
  std::string scalar(const std::string& name, Type type);
  std::string tensor_map(const std::string& key, const tile::TensorMapArgument& map);
  /// Returns the error flag's identifier, and the number that the kernel stores there for
  /// `message`.
  std::pair<std::string, int> error_flag(const std::string& message);

  struct Parameter {
    std::string id;
    std::string declaration;
    Argument argument;
  };
  [[nodiscard]] const std::vector<Parameter>& all() const { return all_; }

 private:
  Parameter& add(const std::string& name, const std::string& type, const Argument& argument);

  const tile::Kernel& kernel_;
  Identifiers& ids_;
  std::vector<Parameter> all_;
};

struct Context {
  explicit Context(const tile::Kernel& program);

  const tile::Kernel& kernel;
  tile::SharedMemory shared;
  Writer out;
  Identifiers ids;
  Parameters parameters;
  tile::Precision precision;

  // The state at the current point of the printed code.
  bool in_producer = false;
  std::set<std::string> locals;  ///< The Lets, Counts and register tiles that are in scope.
  std::map<std::string, ir::Index> slots;
  tile::Sync filling;             ///< The latest acquire, whose slot the TMA loads now fill.
  ir::Substitution coordinates;   ///< The current element's coordinates, from thread and register.
  ir::Substitution in_registers;  ///< The part of `coordinates` that the register contributes.
  int temporaries = 0;
  int temporaries_of_lets = 0;

  [[nodiscard]] int team() const { return in_producer ? tile::kWarpgroupSize : kernel.team; }
  [[nodiscard]] static ir::Symbol lane() { return ir::Symbol::axis("$lane", tile::kWarpSize); }
  [[nodiscard]] ir::Symbol warp() const { return tile::warp_symbol(team()); }
  [[nodiscard]] ir::Index thread() const { return ir::Index(warp()) * tile::kWarpSize + lane(); }
};

/// The C++ type of `type` in memory, and its type in a register: f16 and float, for example.
[[nodiscard]] std::string storage_name(Type type);
[[nodiscard]] std::string value_name(Type type);
/// i32 if every value fits, else i64.
[[nodiscard]] Type index_type(const ir::Index& index);

}  // namespace tw::cuda
