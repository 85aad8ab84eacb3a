#include "generators/host/subprocess.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

namespace tw::host {
namespace {

/// Turns a child of vfork into the program `words`, by system calls alone. Returns only an errno.
int become(char* const* words, const SubprocessOptions& options, sigset_t blocked) {
  if (!options.folder.empty() && chdir(options.folder.c_str()) != 0) return errno;
  // The input may be descriptor 0 already, which dup2 would leave to be closed by exec.
  if (options.input &&
      (dup2(*options.input, STDIN_FILENO) < 0 || fcntl(STDIN_FILENO, F_SETFD, 0) < 0))
    return errno;
  if (!options.log.empty()) {
    const int log = creat(options.log.c_str(), 0600);
    if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0) return errno;
  }
  if (options.has_own_group) {
    setpgid(0, 0);
    sigemptyset(&blocked);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  execvp(words[0], words);
  return errno;
}

}  // namespace

std::string Exit::description() const {
  if (signal == SIGKILL) return "was killed";
  if (signal != 0) return fmt::format("crashed ({})", strsignal(signal));
  return fmt::format("exited with status {}", status);
}

Subprocess::Subprocess(std::vector<std::string> command, const SubprocessOptions& options)
    : has_own_group_(options.has_own_group) {
  std::vector<char*> words(command.size() + 1);  // The last stays null.
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });

  // This uses vfork, since posix_spawn can set a child's folder only from glibc 2.29 on. Until exec
  // the child shares our memory, so signals are blocked to keep our handlers from running in it.
  sigset_t all;
  sigset_t blocked;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &blocked);
  volatile int error = 0;
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    error = become(words.data(), options, blocked);
    _exit(1);
  }
  if (child < 0) error = errno;
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  id_ = child;
  if (error == 0) return;
  if (child > 0) wait();
  throw std::system_error(error, std::generic_category());
}

Subprocess::~Subprocess() {
  signal(SIGKILL);
  wait();
}

void Subprocess::signal(int number) const {
  if (!exit_) kill(has_own_group_ ? -id_ : id_, number);
}

Exit Subprocess::wait() {
  if (exit_) return *exit_;
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  exit_ = WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{WEXITSTATUS(status)};
  return *exit_;
}

}  // namespace tw::host
