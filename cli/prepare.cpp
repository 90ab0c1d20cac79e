#include <fmt/format.h>
#include <unistd.h>

#include "commands.h"
#include "inputs.h"
#include "printing.h"
#include "signals.h"

namespace fulltilt::cli {

int prepare(const Arguments& arguments) {
  const DataFiles files = find_data(arguments.data, arguments, {});
  const Dataset data = training_split(files, arguments);
  const bool has_others = files.has(Split::validation) || files.has(Split::test);
  announce("data", fmt::format("{} from {}{}", counted(data.count(), "example"), data.name(),
                               has_others ? "; the other splits need no preparing" : ""));
  preview(arguments, data);
  if (arguments.out.empty()) return 0;

  stop_gently_on_signals(false);
  const bool is_live = isatty(STDERR_FILENO) != 0;
  const auto on_progress = [&](int64_t done) {
    if (is_live) fmt::print(stderr, "written  {}\r", grouped(done));
    return !is_asked_to_stop();
  };
  const std::optional<Prepared> prepared = fulltilt::prepare(
      data, arguments.out,
      {arguments.folds.value_or(automatic), arguments.copies, arguments.augmentation.value_or(Augmentation{}),
       arguments.trainer.seed, arguments.trainer.hardware, arguments.overwrite, on_progress});
  if (!prepared) {
    announce("stopped", "nothing was written");
    return status_after_signal();
  }
  warn_if_over_limit(arguments.data_options);
  announce("folds", fmt::format("{} originals, with {} cop{} of each", fmt::join(prepared->folds, ", "),
                                arguments.copies, arguments.copies == 1 ? "y" : "ies"));
  announce("done",
           fmt::format("{} in {} of {:.1f} MiB in all; train with --data {} --folds {}",
                       counted(prepared->records, "record"), counted(prepared->shards, "shard"),
                       static_cast<double>(prepared->bytes) / (1 << 20), arguments.out, prepared->folds.size()));
  if (arguments.json)
    print_json({{"folds", prepared->folds},
                {"records", prepared->records},
                {"shards", prepared->shards},
                {"bytes", prepared->bytes}});
  return 0;
}

}  // namespace fulltilt::cli
