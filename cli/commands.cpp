#include "commands.h"

#include <fmt/core.h>

#include <cstdio>

#include "printing.h"
#include "signals.h"

namespace fulltilt::cli {

int train(const Arguments& arguments, const Rank& rank) {
  TrainOptions options = arguments.options;
  options.on_ready = [&] {
    if (rank.count > 1 && !arguments.options.out.empty()) {
      std::fputs("ranks    to save and stop, send SIGUSR1 to mpirun; after Ctrl-C it allows the ranks only a second\n",
                 stderr);
    }
    stop_gently_on_signals(rank.count > 1);
  };
  options.interrupted = is_asked_to_stop;
  const TrainResult result = train_on_files(options);
  if (arguments.json) print_json_text(to_json(result));
  return result.interrupted() && !result.ran_out_of_time() ? status_after_signal() : 0;
}

int evaluate(const Arguments& arguments) {
  const EvaluateResult result = evaluate_on_files(evaluate_options(arguments));
  if (arguments.json) {
    print_json_text(to_json(result));
  } else {
    fmt::print("{}\n", to_string(result));
  }
  return 0;
}

int predict(const Arguments& arguments) {
  const PredictResult result = predict_on_files(predict_options(arguments));
  if (arguments.json) print_json_text(to_json(result));
  return 0;
}

int plan(const Arguments& arguments) {
  const PlanResult result = plan_on_files(arguments.options, arguments.target);
  if (arguments.json) {
    print_json_text(to_json(result));
  } else {
    fmt::print("{}", to_string(result));
  }
  return 0;
}

int report(const Arguments& arguments) {
  const std::string path = write_report(arguments.options.out).string();
  if (arguments.json) {
    print_json({{"report", path}});
  } else {
    fmt::print("{}\n", path);
  }
  return 0;
}

int prepare(const Arguments& arguments) {
  const TrainOptions& shared = arguments.options;
  const PrepareOptions shards{.folds = shared.folds.value_or(automatic),
                              .copies = arguments.copies,
                              .augmentation = shared.augmentation.value_or(Augmentation{}),
                              .seed = shared.trainer.seed,
                              .hardware = shared.trainer.hardware,
                              .overwrite = shared.existing == ExistingRun::overwrite,
                              .on_progress = [](int64_t /*done*/) { return !is_asked_to_stop(); }};
  const std::optional<Prepared> prepared = prepare_files({.data = shared.data,
                                                          .data_options = shared.data_options,
                                                          .out = shared.out,
                                                          .shards = shards,
                                                          .preview = shared.preview,
                                                          .on_ready = [] { stop_gently_on_signals(false); }});
  if (!prepared) return shared.out.empty() ? 0 : status_after_signal();
  if (arguments.json) print_json_text(to_json(*prepared));
  return 0;
}

}  // namespace fulltilt::cli
