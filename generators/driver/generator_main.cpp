// The program that tilewright_add_library makes of the user's sources.
#include <filesystem>

#include "generators/driver/command_line.h"

int main(int count, char** words) {
  return tw::driver::run_command_line({words + 1, words + count},
                                      {.command = {std::filesystem::canonical("/proc/self/exe")}});
}
