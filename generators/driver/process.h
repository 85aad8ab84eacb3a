// A child process, and whole messages to and from it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tw::driver {

/// One end of a socket. It does not own the descriptor.
class Channel {
 public:
  explicit Channel(int descriptor) : descriptor_(descriptor) {}

  /// These fail if the other end has gone, or if `seconds` pass with no progress.
  [[nodiscard]] bool send(std::string_view message, double seconds = kForever) const;
  [[nodiscard]] std::optional<std::string> receive(double seconds = kForever) const;

 private:
  static constexpr double kForever = -1;
  int descriptor_;
};

/// Runs `command` with a channel as its standard input, and kills it on destruction.
class ChildProcess {
 public:
  /// Throws BuildError if the program cannot be started.
  explicit ChildProcess(std::vector<std::string> command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  [[nodiscard]] Channel channel() const { return Channel(socket_); }
  /// Ends the process, and says how it had ended or that it had not: "crashed (Aborted)".
  std::string stop();

 private:
  pid_t id_ = 0;
  int socket_ = -1;
};

/// In the child: its end of the channel. From here on it dies with its parent.
[[nodiscard]] Channel channel_to_parent();

}  // namespace tw::driver
