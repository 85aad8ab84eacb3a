// Checks that the stores of a launch at positions from data do not race.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>

namespace tw::emulator {

struct Thread;

class ScatteredStores {
 public:
  /// Notes a store of `bytes` bytes. It races if another store has put something else there.
  void add(const Thread& thread, const void* to, const void* from, int bytes);
  /// Describes the first race, or is empty.
  [[nodiscard]] const std::string& race() const { return race_; }

 private:
  struct Written {
    std::byte value{};
    std::uint32_t block = 0;
    std::uint32_t thread = 0;
  };

  std::unordered_map<const std::byte*, Written> bytes_;
  std::string race_;
};

}  // namespace tw::emulator
