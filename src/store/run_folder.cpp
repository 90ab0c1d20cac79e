#include "store/run_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/check.h"
#include "core/integers.h"
#include "core/memory.h"
#include "core/stopwatch.h"
#include "models/hub/hub_folder.h"
#include "models/model_contents.h"
#include "store/run_architecture.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view steps_header = "step,loss\n";

fs::path created(const fs::path& folder) {
  create_folder(folder);
  return folder;
}

/// The header of steps.csv, and as many of the first `steps` rows as are still whole.
std::string steps_until(const fs::path& path, int64_t steps) {
  const std::string text = steps > 0 && path_exists(path) ? read_file(path) : "";
  if (!text.starts_with(steps_header)) return std::string(steps_header);
  size_t end = steps_header.size();
  for (size_t next = 0;
       (next = text.find('\n', end)) != std::string::npos && std::strtoll(&text[end], nullptr, 10) <= steps;) {
    end = next + 1;
  }
  return text.substr(0, end);
}

}  // namespace

RunFolder::RunFolder(RunOptions options, RunSettings settings)
    : options_(std::move(options)), settings_(std::move(settings)), lock_(created(options_.folder)) {
  check_run_folder(options_);
  if (options_.existing == ExistingRun::resume && holds_run(options_.folder)) find_resume_point();
}

std::vector<fs::path> RunFolder::checkpoints() const { return checkpoints_in(options_.folder); }

void RunFolder::find_resume_point() {
  const std::vector<fs::path> files = checkpoints();
  const RunDescription description = read_run_description(options_.folder);
  if (description.folds != 0)
    fail("{} holds a run of folds; pass --folds {} to go on with it", options_.folder.string(), description.folds);
  const bool has_model = description.has_model || path_exists(options_.folder / model_file) ||
                         hub::holds_model(options_.folder / model_folder);
  if (files.empty() && has_model) {
    fail("the run in {} has no checkpoints left to resume from; train from its model into another folder",
         options_.folder.string());
  }
  if (files.empty()) return;
  require_same_settings(options_.folder, settings_);
  if (settings_.names) {
    const ModelNames present = std::exchange(settings_.names.value(), description.settings.names.value());
    to_stored_ = Renaming(present, settings_.names.value());
    to_present_ = Renaming(settings_.names.value(), present);
  }
  earlier_ = description;
  resume_point_ = newest_checkpoint();
  RunState& run = resume_point_.value().run;
  std::vector<Logs> earlier = read_history(options_.folder / history_file, std::exchange(run.omitted_epochs, 0));
  std::ranges::transform(earlier, earlier.begin(), to_present_);
  run.epochs = join(std::move(earlier), run.epochs);
}

std::map<int64_t, float> RunFolder::step_losses(int64_t last_step) const {
  const std::string text = steps_until(options_.folder / steps_file, last_step);
  std::map<int64_t, float> losses;
  for (size_t row = steps_header.size(); row < text.size(); row = text.find('\n', row) + 1) {
    char* comma = nullptr;
    const int64_t step = std::strtoll(&text[row], &comma, 10);
    if (*comma == ',') losses[step] = std::strtof(comma + 1, nullptr);
  }
  return losses;
}

std::vector<int64_t> RunFolder::checkpoint_steps() const {
  std::vector<int64_t> steps;
  for (const fs::path& file : checkpoints()) {
    const std::string name = file.filename().string();
    steps.push_back(std::strtoll(&name[name.find('-') + 1], nullptr, 10));
  }
  return steps;
}

std::optional<Checkpoint> RunFolder::checkpoint_at(int64_t step) {
  wait_for_writer();
  try {
    return to_present_(defer_checkpoint(options_.folder / checkpoint_folder / checkpoint_name(step)));
  } catch (const Error& error) {
    warn("{}", error.what());
    return std::nullopt;
  }
}

std::optional<Checkpoint> RunFolder::newest_checkpoint() const {
  std::vector<fs::path> files = checkpoints();
  std::ranges::reverse(files);
  for (const fs::path& file : files) {
    try {
      return to_present_(defer_checkpoint(file));
    } catch (const Error& error) {
      if (file == files.back()) fail("{}. No checkpoint opens; pass --overwrite to start again.", error.what());
      warn("{}; trying the checkpoint before it", error.what());
    }
  }
  return std::nullopt;
}

void RunFolder::begin(const Model& model, const CompileSettings& compiled, const RunState& run,
                      const std::optional<ExecutionConfig>& config) {
  const fs::path& folder = options_.folder;
  std::error_code ignored;
  // The old checkpoints go first, so that no kill can leave them under the new settings.
  if (!resume_point_) remove_results(folder);
  // A newer checkpoint that did not open is kept: it may be whole, and the fault may lie with the disk or permissions.
  for (const fs::path& file : checkpoints()) {
    if (file.filename() > checkpoint_name(run.progress.steps)) fs::rename(file, file.string() + ".unread", ignored);
  }
  remove_partial_files(folder);
  settings_.config = config;
  write_run_description(folder, {settings_});
  // A run that resumes may have a new length, and with it a new schedule. But the names must stay the checkpoints'.
  if (!model.contents().is_python_code() && !to_stored_.renames_variables())
    write_architecture(folder, model, compiled, settings_.preprocessing);
  resume_point_.reset();
  create_folder(folder / checkpoint_folder);
  write_file(folder / steps_file, steps_until(folder / steps_file, run.progress.steps));
  steps_.emplace(folder / steps_file);
  std::ranges::transform(run.epochs, std::back_inserter(stored_epochs_), to_stored_);
  history_.emplace(folder / history_file, stored_epochs_);
}

void RunFolder::record_epoch(const Logs& logs) {
  stored_epochs_.push_back(to_stored_(logs));
  history_.value().add_last(stored_epochs_);
}

void RunFolder::record_steps(int64_t first_step, std::span<const float> losses) {
  if (writer_.valid() && writer_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) writer_.get();
  std::string rows;
  for (const float loss : losses) fmt::format_to(std::back_inserter(rows), "{},{}\n", first_step++, loss);
  steps_.value().append(rows);
}

void RunFolder::save(Checkpoint checkpoint, std::vector<std::optional<int64_t>> spared_steps) {
  wait_for_writer();
  // The arrays are let go of at once: while they are shared, a step on the cpu has to copy them.
  writer_ =
      std::async(std::launch::async, [this, own = std::move(checkpoint), spared = std::move(spared_steps)]() mutable {
        const Stopwatch stopwatch;
        write(to_stored_(std::exchange(own, {})), spared);
        longest_write_seconds_ = std::max(longest_write_seconds_.load(), stopwatch.seconds());
      });
}

void RunFolder::write(const Checkpoint& checkpoint, const std::vector<std::optional<int64_t>>& spared_steps) {
  steps_.value().sync();
  if (checkpoint.run.omitted_epochs > 0) AppendedFile(options_.folder / history_file).sync();
  write_checkpoint(options_.folder / checkpoint_folder / checkpoint_name(checkpoint.run.progress.steps), checkpoint);
  const std::vector<fs::path> files = checkpoints();
  std::error_code ignored;
  for (int64_t i = 0; i + options_.checkpoints_kept < std::ssize(files); ++i) {
    const auto is_its_step = [&](std::optional<int64_t> step) {
      return step && files[i].filename() == checkpoint_name(*step);
    };
    if (std::ranges::none_of(spared_steps, is_its_step)) fs::remove(files[i], ignored);
  }
}

void RunFolder::wait_for_writer() {
  if (writer_.valid()) writer_.get();
}

std::optional<double> RunFolder::longest_write_seconds() const {
  const double seconds = longest_write_seconds_;
  return seconds > 0 ? std::optional(seconds) : std::nullopt;
}

void RunFolder::save_model(const Model& model) const {
  if (model.contents().is_python_code()) {
    make_file(options_.folder / weights_file_for(model), options_.save_weights);
  } else if (is_hugging_face(model)) {
    save_pretrained(model, options_.folder / model_folder, settings_.preprocessing);
    std::error_code ignored;
    fs::remove(options_.folder / model_file, ignored);
  } else {
    model.save(options_.folder / model_file);
    hub::remove_folder(options_.folder / model_folder);
  }
}

void RunFolder::finish(const Model& model, std::optional<int64_t> best_step, std::optional<int64_t> kept_epoch,
                       std::optional<int64_t> last_sound_step) {
  wait_for_writer();
  // Saving may then use the memory that older copies of the state have left.
  release_freed_memory();
  save_model(model);
  RunDescription description{
      .settings = settings_, .has_model = true, .kept_epoch = kept_epoch, .last_sound_step = last_sound_step};
  if (best_step) {
    const fs::path best = fs::path(checkpoint_folder) / checkpoint_name(*best_step);
    if (path_exists(options_.folder / best)) description.best_checkpoint = best.string();
  }
  write_run_description(options_.folder, description);
}

void RunFolder::finish_without_checkpoint() {
  wait_for_writer();
  const bool has_model = earlier_.has_model;
  write_run_description(options_.folder, {.settings = settings_,
                                          .has_model = has_model,
                                          .kept_epoch = earlier_.kept_epoch,
                                          .is_ruined = !has_model,
                                          .last_sound_step = 0});
}

}  // namespace fulltilt
