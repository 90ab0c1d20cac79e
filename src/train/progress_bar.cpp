// The progress line.
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "core/stopwatch.h"
#include "fulltilt/callbacks.h"

namespace fulltilt {
namespace {

std::string duration(double seconds) {
  if (seconds < 9.95) return fmt::format("{:.1f} s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 100) return fmt::format("{} s", whole);
  return whole < 6000 ? fmt::format("{} min", (whole + 30) / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (int64_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

size_t width_of(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { leave(); }

  void begin(const Progress& progress) { epoch_start_ = progress; }

  void update(const Training& training) {
    constexpr double redraw_seconds = 0.08;
    const Progress& now = training.progress();
    const bool is_last = now.steps_in_epoch == now.steps_per_epoch;
    if (!is_live_ || (is_drawn_ && !is_last && since_drawn_.seconds() < redraw_seconds)) return;
    std::vector<std::string> parts = parts_of(training, true);
    if (now.total_steps) {
      const auto left = static_cast<double>(*now.total_steps - now.steps);
      const double pace = (now.seconds - epoch_start_.seconds) / static_cast<double>(now.steps - epoch_start_.steps);
      parts.push_back(duration(left * pace) + " left");
    }
    // A line that wraps cannot be drawn over, so figures are dropped until it fits, the time left last.
    winsize window{};
    const size_t columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
    while (parts.size() > 1 && width_of(joined(parts)) >= columns)
      parts.erase(parts.end() - (parts.size() > 2 ? 2 : 1));
    fmt::print(stderr, "\r{}\x1b[K", joined(parts));
    is_drawn_ = true;
    since_drawn_ = {};
  }

  void end_epoch(const Training& training) {
    std::vector<std::string> parts = parts_of(training, false);
    parts.push_back(duration(training.progress().seconds - epoch_start_.seconds));
    fmt::print(stderr, "{}{}\n", is_drawn_ ? "\r\x1b[K" : "", joined(parts));
    is_drawn_ = false;
  }

  /// Lets whatever is printed next start on a line of its own.
  void leave() {
    if (is_drawn_) std::fputc('\n', stderr);
    is_drawn_ = false;
  }

 private:
  static std::string joined(const std::vector<std::string>& parts) {
    std::string line;
    for (const std::string& part : parts) line.append(line.empty() ? "" : "  ").append(part);
    return line;
  }

  std::vector<std::string> parts_of(const Training& training, bool with_bar) const {
    const Progress& now = training.progress();
    const auto out_of = [](int64_t done, std::optional<int64_t> all) {
      return all ? fmt::format("{}/{}", done, *all) : std::to_string(done);
    };
    std::vector<std::string> parts{"epoch " + out_of(now.epoch + 1, now.epochs)};
    if (with_bar && now.steps_per_epoch) {
      constexpr int64_t cells = 10;
      std::string& bar = parts.emplace_back();
      for (int64_t cell = 1; cell <= cells; ++cell)
        bar += cell * *now.steps_per_epoch <= cells * now.steps_in_epoch ? "█" : "░";
    }
    parts.push_back(out_of(now.steps_in_epoch, now.steps_per_epoch));
    for (const std::string prefix : {"", "val_"}) {
      const auto first = std::ssize(parts);
      for (const auto& [name, value] : training.logs()) {
        if (name == "learning_rate" || name.starts_with("val_") == prefix.empty()) continue;
        parts.insert(name == prefix + "loss" ? parts.begin() + first : parts.end(),
                     fmt::format("{} {:#.4g}", name, value));
      }
    }
    if (now.examples == epoch_start_.examples) return parts;
    const double seconds = std::max(now.seconds - epoch_start_.seconds, 1e-9);
    parts.push_back(with_commas(std::llround(static_cast<double>(now.examples - epoch_start_.examples) / seconds)) +
                    " ex/s");
    parts.push_back(fmt::format("idle {:.1f}%",
                                100 * std::max(0.0, 1 - ((now.busy_seconds - epoch_start_.busy_seconds) / seconds))));
    return parts;
  }

  bool is_live_ = isatty(STDERR_FILENO) != 0;
  bool is_drawn_ = false;
  Stopwatch since_drawn_;
  Progress epoch_start_;
};

}  // namespace

Callback progress_bar() {
  const auto line = std::make_shared<ProgressLine>();
  const auto begin = [line](Training& training) { line->begin(training.progress()); };
  return {.on_train_begin = begin,
          .on_epoch_begin = begin,
          .on_execution_end = [line](const Training& training) { line->update(training); },
          .on_epoch_end = [line](Training& training) { line->end_epoch(training); },
          .on_train_end = [line](Training& /*training*/) { line->leave(); }};
}

}  // namespace fulltilt
