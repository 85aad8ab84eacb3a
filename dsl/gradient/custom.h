// The adjoint of Funcs that have a user's own gradient. The Funcs of that gradient read
// placeholders. They are copied, with the results' real gradients in their place. The originals
// stay, so that the rule also applies in a second derivative.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "dsl/gradient/adjoints.h"

namespace tw::ir::adjoint {

class CustomAdjoints {
 public:
  explicit CustomAdjoints(Adjoints& adjoints);

  /// The custom gradient that has `func` as a result, or null.
  [[nodiscard]] const CustomGradient* rule_of(const std::string& func) const;

  /// Takes the gradient of one result. Once all results of its rule have come, sends the arguments'
  /// gradients. Throws AlgorithmError if `result` depends on a varied tensor that is no argument.
  void through(const Definition& result, const std::optional<Gradient>& gradient);

 private:
  void check_arguments(const Definition& result, const CustomGradient& rule) const;
  /// The Funcs that the rule's gradients need and that read placeholders, producers first.
  [[nodiscard]] std::vector<const Definition*> funcs_of(const CustomGradient& rule) const;
  void instantiate(const CustomGradient& rule);

  Adjoints& adjoints_;
  const Program& primal_;
  std::map<std::string, const CustomGradient*> rules_;
  std::set<std::string> after_placeholders_;
  std::map<std::string, std::optional<Gradient>> given_;  ///< By the name of the placeholder.
};

}  // namespace tw::ir::adjoint
