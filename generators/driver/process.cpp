#include "generators/driver/process.h"

#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <utility>

#include "dsl/error.h"

namespace tw::driver {
namespace {

// Repeats `move(done)`, a send or a receive that does not block, until `size` bytes have moved.
template <class Move>
bool transfer(pollfd ready, std::size_t size, double seconds, const Move& move) {
  for (std::size_t done = 0; done < size;) {
    if (poll(&ready, 1, seconds < 0 ? -1 : static_cast<int>(seconds * 1e3)) == 0) return false;
    const ssize_t moved = move(done);
    if (moved == 0 || (moved < 0 && errno != EINTR && errno != EAGAIN)) return false;
    if (moved > 0) done += moved;
  }
  return true;
}

bool send_all(int socket, std::string_view bytes, double seconds) {
  return transfer({socket, POLLOUT}, bytes.size(), seconds, [&](std::size_t done) {
    return send(socket, bytes.data() + done, bytes.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
  });
}

bool receive_all(int socket, char* bytes, std::size_t size, double seconds) {
  return transfer({socket, POLLIN}, size, seconds, [&](std::size_t done) {
    return recv(socket, bytes + done, size - done, MSG_DONTWAIT);
  });
}

}  // namespace

bool Channel::send(std::string_view message, double seconds) const {
  const std::uint64_t size = message.size();
  return send_all(descriptor_, {reinterpret_cast<const char*>(&size), sizeof size}, seconds) &&
         send_all(descriptor_, message, seconds);
}

std::optional<std::string> Channel::receive(double seconds) const {
  std::uint64_t size = 0;
  if (!receive_all(descriptor_, reinterpret_cast<char*>(&size), sizeof size, seconds)) return {};
  std::string message(size, '\0');
  if (!receive_all(descriptor_, message.data(), size, seconds)) return {};
  return message;
}

ChildProcess::ChildProcess(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw BuildError(fmt::format("cannot make a socket for a worker: {}", std::strerror(errno)));
  }
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const int failure = posix_spawn(&id_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (failure != 0) {
    close(ends[0]);
    throw BuildError(fmt::format("cannot start {}: {}", command[0], std::strerror(failure)));
  }
  socket_ = ends[0];
}

ChildProcess::~ChildProcess() {
  if (id_ != 0) stop();
  close(socket_);
}

std::string ChildProcess::stop() {
  pollfd state{socket_, POLLRDHUP};
  const bool was_alive = poll(&state, 1, 0) == 0;
  const pid_t id = std::exchange(id_, 0);
  ir::expect(id != 0, "a process is stopped once");
  kill(id, SIGKILL);
  int status = 0;
  while (waitpid(id, &status, 0) < 0 && errno == EINTR) {
  }
  if (was_alive) return "did not finish";
  if (WIFSIGNALED(status)) return fmt::format("crashed ({})", strsignal(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

Channel channel_to_parent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return Channel(STDIN_FILENO);
}

}  // namespace tw::driver
