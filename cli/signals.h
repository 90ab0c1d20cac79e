// Ctrl-C and SIGTERM.
#pragma once

namespace fulltilt::cli {

/// From now on, the first signal only asks the command to stop. A second one ends the process at once.
void stop_gently_on_signals();
bool is_asked_to_stop();
/// For a command that stopped when it was asked to.
int status_after_signal();

}  // namespace fulltilt::cli
