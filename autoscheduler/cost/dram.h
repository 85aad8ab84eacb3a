// Works out how much of a kernel's global traffic reaches DRAM. Each byte does so once, and again
// whenever its readers are too far apart for the L2 cache to keep it.
#pragma once

#include <map>
#include <string>

#include "autoscheduler/cost/accesses.h"
#include "autoscheduler/cost/scope.h"
#include "autoscheduler/cost/usage.h"

namespace tw::autoscheduler {

class DramTraffic {
 public:
  DramTraffic(const tile::Kernel& kernel, const std::map<std::string, std::int64_t>& sizes);

  /// Evaluates a Let for the tiles of the first wave, which run at the same time.
  void define(const tile::Let& let);
  /// `touched` is for one of `visits` executions in each tile. Loads with different values of
  /// `pass` run one after the other, as the loops over a long row do.
  void read(const Transfer& load, const Transfer::Touched& touched, double visits,
            const tile::Op* pass);
  void write(const Transfer& store, const Transfer::Touched& touched, double visits);
  void add_to(Usage& usage) const;

 private:
  struct Buffer {
    std::map<const tile::Op*, double> read;  ///< The bytes for each tile, in each pass.
    double sweeps = 1;                       ///< How many waves of tiles read the same element.
    double share = 0;                        ///< The part of the buffer that the reads can reach.
    double written = 0;
    double skipped = 0;
    double runs_read = 0;
    double runs_written = 0;
    double split_runs = 0;
  };

  [[nodiscard]] double sweeps_of(const ir::Index& offset) const;
  [[nodiscard]] double bytes_in(const std::string& buffer) const;
  [[nodiscard]] double share_within(const tile::Access& access) const;

  const tile::Kernel& kernel_;
  const std::map<std::string, std::int64_t>& sizes_;
  std::int64_t tiles_;
  Scope wave_;  ///< Has a point for each tile of the first wave.
  std::map<std::string, Buffer> buffers_;
};

}  // namespace tw::autoscheduler
