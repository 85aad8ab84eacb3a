// The adjoint of a scan with a State is a scan that runs from the last step to the first. Its state
// is the gradient of the forward state, and its step is the adjoint of the forward step.
//
// That step is first written in the forward scan's time, like the adjoints of any other Funcs. At
// the end, the Funcs that form the new cycle are mirrored in time, and so is every read of them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dsl/gradient/adjoints.h"

namespace tw::ir::adjoint {

class ScanAdjoints {
 public:
  explicit ScanAdjoints(Adjoints& adjoints) : adjoints_(adjoints) {}

  /// `funcs` are those of one scan, producers first. `through` differentiates an ordinary Func.
  void differentiate(const std::vector<const Definition*>& funcs,
                     const std::function<void(const Definition&)>& through);
  /// Call this once, after all Funcs have been differentiated.
  void mirror_time();

 private:
  void note_cycle(std::size_t first_func, const Symbol& time);

  Adjoints& adjoints_;
  std::map<std::string, Symbol> mirrored_;  ///< The axis of time in each Func of a backward scan.
};

}  // namespace tw::ir::adjoint
