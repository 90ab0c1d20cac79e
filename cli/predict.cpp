#include <fmt/core.h>

#include "commands.h"
#include "inputs.h"
#include "report.h"

namespace fulltilt::cli {

int predict(const Arguments& arguments) {
  const Model model = open_model(arguments.model);
  Trainer trainer(model, arguments.trainer);
  const Dataset data = held_out_split(arguments.data, false);
  announce_device(trainer);
  announce("data", fmt::format("{} examples from {}", grouped(data.examples().count()), data.name()));
  const std::vector<Array> outputs = trainer.predict(data, {arguments.batch_size});
  if (outputs.size() != 1) throw Error(fmt::format("the model has {} outputs, and a file holds one", outputs.size()));
  save_predictions(model, outputs[0], arguments.out, {arguments.probabilities});
  announce("done", "the predictions are in " + arguments.out);
  if (arguments.json) print_json({{"device", trainer.device().name}, {"examples", outputs[0].shape()[0]}});
  return 0;
}

}  // namespace fulltilt::cli
