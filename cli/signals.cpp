#include "signals.h"

#include <atomic>
#include <csignal>

namespace fulltilt::cli {
namespace {

std::atomic<int> signal_received = 0;

}  // namespace

void stop_gently_on_signals(bool is_rank) {
  struct sigaction action{};
  action.sa_handler = [](int number) { signal_received = number; };
  // A rank may get a scheduler's signal, and then mpirun's.
  action.sa_flags = static_cast<int>(is_rank ? SA_RESTART : SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) sigaction(number, &action, nullptr);
}

bool is_asked_to_stop() { return signal_received != 0; }

// The signal may have gone to another rank.
int status_after_signal() { return 128 + (is_asked_to_stop() ? signal_received.load() : SIGTERM); }

}  // namespace fulltilt::cli
