#include <fmt/core.h>

#include "commands.h"
#include "inputs.h"
#include "report.h"

namespace fulltilt::cli {

int evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments.model);
  Trainer trainer(model, trainer_options(arguments, model));
  const Dataset data = held_out_split(arguments.data, true);
  announce_device(trainer);
  announce("data", fmt::format("{} examples from {}", grouped(data.examples().count()), data.name()));
  const Evaluation evaluation = trainer.evaluate(data, {arguments.batch_size});
  if (arguments.json) {
    Json result{{"device", trainer.device().name}, {"examples", evaluation.examples}};
    add_figures(result, evaluation.logs);
    print_json(result);
  } else {
    fmt::print("{}\n", figures_text(evaluation.logs));
  }
  return 0;
}

}  // namespace fulltilt::cli
