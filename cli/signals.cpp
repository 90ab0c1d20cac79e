#include "signals.h"

#include <atomic>
#include <chrono>
#include <csignal>

namespace fulltilt::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// `timeout` and some schedulers signal the process and then its group, which is one request and not two.
constexpr std::chrono::milliseconds longest_echo{500};

std::atomic<int> signal_received = 0;
std::atomic<Clock::time_point> end_of_echo = Clock::time_point::max();

void ask_to_stop(int number) {
  // Ctrl-C also ends the reader of a pipe, and the two signals may be handled in either order.
  if (number != SIGPIPE || signal_received == 0) signal_received = number;
}

void ask_and_then_insist(int number) {
  ask_to_stop(number);
  const Clock::time_point now = Clock::now();
  Clock::time_point end = Clock::time_point::max();
  if (end_of_echo.compare_exchange_strong(end, now + longest_echo) || now < end) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void stop_gently_on_signals(bool is_rank) {
  struct sigaction action{};
  // A rank may get a scheduler's signal, and a good while later mpirun's.
  action.sa_handler = is_rank ? ask_to_stop : ask_and_then_insist;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) sigaction(number, &action, nullptr);
  // The terminal has closed, or the output's reader has gone. What nohup ignores stays ignored.
  action.sa_handler = ask_to_stop;
  for (const int number : {SIGHUP, SIGPIPE}) {
    if (struct sigaction old{}; sigaction(number, nullptr, &old) == 0 && old.sa_handler != SIG_IGN)
      sigaction(number, &action, nullptr);
  }
}

bool is_asked_to_stop() { return signal_received != 0; }

// The signal may have gone to another rank.
int status_after_signal() { return 128 + (is_asked_to_stop() ? signal_received.load() : SIGTERM); }

}  // namespace fulltilt::cli
