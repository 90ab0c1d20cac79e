#include "arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

namespace fulltilt::cli {
namespace {

template <class Number>
std::optional<Number> parsed(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

int64_t whole_number(const std::string& text, int64_t least) {
  const std::optional<int64_t> number = parsed<int64_t>(text);
  if (!number || *number < least) throw Error(fmt::format("'{}' is not a whole number from {}", text, least));
  return *number;
}

/// An option whose text goes through `read`. If that throws, it is a mistake of usage.
CLI::Option* add(CLI::App& app, const std::string& name, const std::string& value, const std::string& help,
                 const std::function<void(const std::string&)>& read) {
  const auto checked_read = [name, read](const std::string& text) {
    try {
      read(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return app.add_option_function<std::string>(name, checked_read, help)->type_name(value);
}

template <class Target>
CLI::Option* add_count(CLI::App& app, const std::string& name, Target& target, const std::string& help,
                       int64_t least = 1) {
  return add(app, name, "N", help, [&target, least](const std::string& text) { target = whole_number(text, least); });
}

void read_class_weights(const std::string& text, Arguments& arguments) {
  arguments.balance_classes = text == "balanced";
  if (arguments.balance_classes) return;
  for (const std::string& item : CLI::detail::split(text, ',')) {
    const size_t sign = item.find_first_of("=:");
    const std::optional<double> weight = number_in(sign == std::string::npos ? item : item.substr(sign + 1));
    if (!weight) throw Error(fmt::format("'{}' is not 'balanced', or a list such as 0=1,1=2.5", text));
    const int64_t label =
        sign == std::string::npos ? std::ssize(arguments.class_weight) : whole_number(item.substr(0, sign), 0);
    if (!arguments.class_weight.emplace(label, *weight).second)
      throw Error(fmt::format("class {} has two weights", label));
  }
}

CLI::App& add_command(CLI::App& app, Command command, const std::string& name, const std::string& help,
                      Arguments& arguments) {
  CLI::App& sub = *app.add_subcommand(name, help);
  sub.callback([&arguments, command] { arguments.command = command; });
  sub.add_flag("--json", arguments.json, "Print the result as one JSON object");
  if (command == Command::devices) return sub;

  const std::string builtins =
      command == Command::train ? fmt::format("{}, ", fmt::join(builtin_model_names(), ", ")) : "";
  sub.add_option("MODEL", arguments.model, builtins + "a .keras file, or a run folder")->required()->type_name("");
  sub.add_option("--data", arguments.data, "A .npz or .npy file, or a folder of IDX files")
      ->required()
      ->type_name("DATA");
  add_count(sub, "--batch-size", arguments.batch_size,
            fmt::format("Examples in a step (default {})", default_batch_size));
  HardwareOptions& hardware = arguments.trainer.hardware;
  sub.add_option("--device", hardware.device, "auto (the default), tpu, gpu, cpu, reference, pjrt or pjrt:PATH")
      ->type_name("NAME");
  add_count(sub, "--threads", hardware.threads, "CPU threads (default: one for each core)");
  add(sub, "--steps-per-execution", "N|auto", "Steps in each launch on the device; it never changes the result",
      [&hardware](const std::string& text) {
        hardware.steps_per_execution = text == "auto" ? automatic : whole_number(text, 1);
      });
  if (command == Command::predict) return sub;

  TrainerOptions& trainer = arguments.trainer;
  add(sub, "--loss", "NAME",
      "sparse_categorical_crossentropy, categorical_crossentropy, binary_crossentropy, mse or mae",
      [&trainer](const std::string& text) { trainer.loss = loss_named(text); });
  add(sub, "--metrics", "LIST", "Such as accuracy,mae; or none", [&trainer](const std::string& text) {
    std::vector<Metric>& metrics = trainer.metrics.emplace();
    if (text == "none") return;
    for (const std::string& item : CLI::detail::split(text, ','))
      metrics.push_back(metric_named(CLI::detail::trim_copy(item)));
  });
  return sub;
}

void add_training_options(CLI::App& train, Arguments& arguments) {
  train
      .add_option("--validation", arguments.validation,
                  "Other data, a fraction to hold out, or none (default: the data's own split)")
      ->type_name("DATA|FRACTION");
  CLI::Option* out = train.add_option("--out", arguments.out, "The folder for checkpoints, logs and the trained model")
                         ->type_name("RUN");
  add_count(train, "--epochs", arguments.epochs, "Passes over the data (default 1)");
  add_count(train, "--steps", arguments.steps, "Stop after so many steps");
  add(train, "--optimizer", "NAME[,KEY=VALUE]", "sgd, adam, adamw or rmsprop, as in sgd,momentum=0.9,clipnorm=1",
      [&arguments](const std::string& text) { arguments.trainer.optimizer = parse_optimizer(text); });
  add(train, "--lr", "RATE", "The learning rate, or a schedule's peak", [&arguments](const std::string& text) {
    arguments.learning_rate = number_in(text);
    if (arguments.learning_rate.value_or(-1) < 0) throw Error(fmt::format("'{}' is not a number from 0", text));
  });
  add(train, "--schedule", "NAME[,KEY=VALUE]", "constant, cosine or exponential, as in cosine,warmup_steps=100",
      [&arguments](const std::string& text) { arguments.schedule = parse_schedule(text); });
  add(train, "--class-weight", "LIST|balanced", "Weights in the loss, as in 0=1,1=2.5",
      [&arguments](const std::string& text) { read_class_weights(text, arguments); });
  add_count(train, "--early-stop", arguments.early_stop,
            "Stop after N epochs without improvement, and keep the best weights", 0);
  add_count(train, "--reduce-lr", arguments.reduce_lr,
            "Divide the learning rate by 10 after N epochs without improvement", 0);
  train.add_option("--monitor", arguments.monitor, "The figure that those two watch (default val_loss, else loss)")
      ->type_name("NAME");
  add_count(train, "--seed", arguments.trainer.seed,
            "For initial weights, shuffling, dropout and held-out data (default 0)", 0);
  train.add_flag("--no-shuffle", arguments.no_shuffle, "Take the examples in the order of the file");
  add_count(train, "--checkpoint-every", arguments.checkpoint_every,
            "Also save every N steps, not only after each epoch")
      ->needs(out);
  CLI::Option* resume =
      train.add_flag("--resume", arguments.resume, "Go on with the run in the folder, if there is one")->needs(out);
  train.add_flag("--overwrite", arguments.overwrite, "Replace the run in the folder")->needs(out)->excludes(resume);
}

}  // namespace

std::optional<double> number_in(std::string_view text) {
  const std::optional<double> number = parsed<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<int> parse_arguments(int argc, const char* const* argv, Arguments& arguments) {
  CLI::App app("Trains neural networks with the device kept busy.", "fulltilt");
  app.set_version_flag("--version", "fulltilt " FULLTILT_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  add_training_options(add_command(app, Command::train, "train", "Train a model", arguments), arguments);
  add_command(app, Command::evaluate, "evaluate", "Measure a model's loss and metrics", arguments);
  CLI::App& predict = add_command(app, Command::predict, "predict", "Write a model's outputs to a file", arguments);
  add(predict, "--out", "FILE", "A .npy file for the outputs, or a .csv file for the labels",
      [&](const std::string& text) {
        if (!text.ends_with(".npy") && !text.ends_with(".csv"))
          throw Error(fmt::format("'{}' must end in .npy or .csv", text));
        arguments.out = text;
      })
      ->required();
  predict.add_flag("--probabilities", arguments.probabilities, "Write the probability of each class");
  CLI::App& devices =
      add_command(app, Command::devices, "devices", "List the devices, and why any cannot be used", arguments);
  CLI::Option* check =
      devices.add_flag("--check", arguments.check, "Compare each usable device with the reference, and time it");
  devices.add_option("--device", arguments.trainer.hardware.device, "Check this one alone")
      ->type_name("NAME")
      ->needs(check);

  try {
    app.parse(argc, argv);
    if (!arguments.monitor.empty() && !arguments.early_stop && !arguments.reduce_lr) {
      throw CLI::RequiresError("--monitor", "--early-stop or --reduce-lr");
    }
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    fmt::print(stderr, "error: {}\n       See 'fulltilt {}--help'.\n", error.what(), command);
    return exit_usage;
  }
  if (!app.get_subcommands().empty()) return std::nullopt;
  fmt::print(stderr, "{}", app.help());
  return exit_usage;
}

}  // namespace fulltilt::cli
