#include "flags/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>

#include "flags/option_values.h"
#include "flags/usage_errors.h"
#include "fulltilt/pretrained.h"

namespace fulltilt::cli {
namespace {

/// Adds a flag whose text is passed to `read`. An Error from `read` becomes a usage error that names the flag.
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

/// Adds a flag that names columns. The flag may be repeated, and each value may be a list.
CLI::Option* add_names(CLI::App& app, const std::string& name, std::vector<std::string>& target,
                       const std::string& help) {
  const auto read = [&target](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) std::ranges::copy(items_in(text), std::back_inserter(target));
  };
  return app.add_option_function<std::vector<std::string>>(name, read, help)
      ->type_name("COLUMN")
      ->allow_extra_args(false);
}

CLI::Option* add_path(CLI::App& app, const std::string& name, std::filesystem::path& target, const std::string& help) {
  return app.add_option_function<std::string>(name, [&target](const std::string& text) { target = text; }, help);
}

CLI::Option* add_data(CLI::App& app, const std::string& name, DataSource& target, const std::string& help) {
  const auto read = [&target](const std::vector<std::string>& paths) { target.paths = {paths.begin(), paths.end()}; };
  return app.add_option_function<std::vector<std::string>>(name, read, help);
}

/// Adds a flag without a value, which sets `target` to `value`.
template <class Value>
CLI::Option* add_switch(CLI::App& app, const std::string& name, Value& target, Value value, const std::string& help) {
  return app.add_flag_callback(name, [&target, value] { target = value; }, help);
}

void read_validation(const std::vector<std::string>& words, TrainOptions& options) {
  const std::string word = words.size() == 1 ? words[0] : "";
  options.validation_fraction = number_in(word);
  options.no_validation = word == "none";
  if (!options.validation_fraction && !options.no_validation) options.validation.paths = {words.begin(), words.end()};
}

void add_data_options(CLI::App& app, DataOptions& data, bool splits) {
  const std::string usual_group = app.option_defaults()->get_group();
  app.option_defaults()->group("Data");
  add_names(app, "--label", data.labels, "What to predict; repeat it for several (default: by its name)");
  app.add_option("--text", data.text, "What a model of text reads (default: by its name)")->type_name("COLUMN");
  app.add_option("--text-pair", data.text_pair,
                 "The second text of a pair, or a language model's answer (default: by its name)")
      ->type_name("COLUMN");
  add_count(app, "--max-length", data.max_length, "Cut each text to so many tokens (default: the model's most)", 3);
  app.add_option("--id", data.id, "What names each example (default: by its name)")->type_name("COLUMN");
  app.add_option("--group", data.group, "Examples that share it stay on one side of a split")->type_name("COLUMN");
  if (splits) {
    app.add_option("--time", data.time, "Hold out the latest examples by it, and make folds in its order")
        ->type_name("COLUMN");
  }
  add_names(app, "--ignore", data.ignore, "Leave out");
  add_names(app, "--categorical", data.categorical, "Take as categories, whatever it looks like");
  add_names(app, "--numeric", data.numeric, "Take as a quantity, though it looks like a code");
  app.add_option("--weight", data.weight, "Each example's weight in the loss (default: sample_weight)")
      ->type_name("COLUMN");
  add(app, "--case", "sensitive|insensitive", "Whether 'a' and 'A' are two labels or categories",
      [&data](const std::string& text) {
        if (text != "sensitive" && text != "insensitive")
          throw Error(fmt::format("'{}' is not sensitive or insensitive", text));
        data.is_case_sensitive = text == "sensitive";
      });
  add(app, "--task", "NAME", "classes, multi-label, soft or numeric (default: by the labels)",
      [&data](const std::string& text) { data.task = task_named(text); });
  add(app, "--image-size", "N|HxW", "Resize images to this",
      [&data](const std::string& text) { data.image_size = image_size_in(text); });
  add(app, "--resize", "crop|pad|stretch", "How images get that shape (default: the model's own way, else stretch)",
      [&data](const std::string& text) { data.resize = resize_mode_named(text); });
  add(app, "--pixel-range", "LOW,HIGH", "What a Keras model takes pixels as: 0,255 or 0,1 or -1,1; or caffe or torch",
      [&data](const std::string& text) { data.pixel_range = text; });
  add(app, "--images", "DIR", "The folder of the images that a CSV file names",
      [&data](const std::string& text) { data.images = text; });
  app.add_flag("--skip-corrupt", data.skip_corrupt, "Leave out damaged records and images");
  add(app, "--delimiter", "CHAR", "Of a CSV file (default: detected)",
      [&data](const std::string& text) { data.delimiter = delimiter_in(text); });
  add(app, "--decimal", ".|,", "Its decimal mark (default: detected)", [&data](const std::string& text) {
    if (text != "." && text != ",") throw Error(fmt::format("'{}' is not . or ,", text));
    data.decimal_mark = text[0];
  });
  app.add_option("--encoding", data.encoding, "Its encoding, such as cp1252 (default: by its mark, else utf-8)")
      ->type_name("NAME");
  add(app, "--dates", "dmy|mdy|ymd", "The order in its dates (default: the one that they show)",
      [&data](const std::string& text) { data.date_order = date_order_named(text); });
  add(app, "--missing", "LIST", "What it writes for no value (default: NA, null and the like)",
      [&data](const std::string& text) { data.missing = items_in(text); });
  add_count(app, "--input-threads", data.threads, "For reading and decoding (default: one for each core)");
  app.option_defaults()->group(usual_group);
}

CLI::Option* add_augment(CLI::App& app, TrainOptions& options, const std::string& help) {
  return add(app, "--augment", "LIST", help,
             [&options](const std::string& text) { options.augmentation = parse_augmentation(text); });
}

void add_preview(CLI::App& app, TrainOptions& options, CLI::Option* augment) {
  add(app, "--preview", "FILE.png", "Draw a sheet of augmented examples", [&options](const std::string& text) {
    if (!text.ends_with(".png")) throw Error(fmt::format("'{}' must end in .png", text));
    options.preview = text;
  })->needs(augment);
}

CLI::App& add_command(CLI::App& app, Command command, const std::string& name, const std::string& help,
                      Arguments& arguments) {
  TrainOptions& options = arguments.options;
  CLI::App& sub = *app.add_subcommand(name, help);
  sub.callback([&arguments, command] { arguments.command = command; });
  sub.add_flag("--json", arguments.json, "Print the result as one JSON object");
  if (command == Command::devices || command == Command::report) return sub;

  const bool trains = command == Command::train || command == Command::plan;
  const std::string formats = "Images in folders, TFRecords, CSV, .npz, .npy or IDX: files, a folder or a pattern";
  if (command == Command::prepare) {
    add_data(sub, "DATA", options.data, formats)->required()->type_name("");
  } else {
    const std::string builtins = trains ? fmt::format("{}, ", fmt::join(builtin_model_names(), ", ")) : "";
    sub.add_option("MODEL", options.model, builtins + "a .keras file, a Hugging Face folder or name, or a run folder")
        ->required()
        ->type_name("");
    add_data(sub, "--data", options.data, formats)->required(command != Command::plan)->type_name("DATA");
    CLI::Option* global = add(sub, "--batch-size", trains ? "N|auto" : "N",
                              fmt::format("Examples in a step, over all replicas (default {})", default_batch_size),
                              [&options, trains](const std::string& text) {
                                options.batch_size = trains && text == "auto" ? automatic : whole_number(text, 1);
                              });
    add_count(sub, "--batch-size-per-replica", options.trainer.hardware.batch_size_per_replica, "Or on each replica")
        ->excludes(global);
  }
  HardwareOptions& hardware = options.trainer.hardware;
  sub.add_option("--device", hardware.device, "auto (the default), tpu, gpu, cpu, jax, reference, pjrt or pjrt:PATH")
      ->type_name("NAME");
  // Python's `__main__.py` takes this flag out before the words come here.
  add(sub, "--hosts", "HOSTS",
      "Train on several hosts: auto on a TPU pod slice or under Slurm, else INDEX/COUNT@HOST:PORT",
      [](const std::string& /*text*/) {
        throw Error("it needs the Python package's command, which starts JAX: pip install fulltilt jax");
      });
  add_count(sub, "--threads", hardware.threads, "CPU threads (default: one for each core)");
  add(sub, "--memory-limit", "SIZE",
      trains ? "For each device, such as 2GiB; remedies keep a run within it, and data beyond it stays on disk"
             : "Such as 2GiB; data beyond it stays on disk",
      [&options](const std::string& text) {
        options.trainer.hardware.memory_limit = options.data_options.memory_limit = parse_size(text);
      });
  add_data_options(sub, options.data_options, trains || command == Command::prepare);
  if (command == Command::prepare) return sub;
  add(sub, "--steps-per-execution", "N|auto", "Steps in each launch on the device; it never changes the result",
      [&hardware](const std::string& text) {
        hardware.steps_per_execution = text == "auto" ? automatic : whole_number(text, 1);
      });
  add(sub, "--replicas", "N|auto", "Split each batch over so many (default: every device, or mpirun's ranks)",
      [&hardware](const std::string& text) { hardware.replicas = text == "auto" ? automatic : whole_number(text, 1); });
  add(sub, "--precision", "NAME",
      "float32, bfloat16, float16, or mixed for the device's fastest (default: the model's policy)",
      [&hardware](const std::string& text) { hardware.precision = precision_named(text); });
  add(sub, "--matmul-precision", "NAME",
      "For float32 on a GPU or a TPU: default, as in Keras, or highest for every digit",
      [&hardware](const std::string& text) { hardware.matmul_precision = matmul_precision_named(text); });
  if (command == Command::predict) return sub;

  TrainerOptions& trainer = options.trainer;
  add(sub, "--loss", "NAME", "Such as sparse_categorical_crossentropy, binary_crossentropy, mse or huber",
      [&trainer](const std::string& text) { trainer.loss = loss_named(text); });
  add(sub, "--metrics", "LIST", "Such as accuracy,auc,macro_f1,mae; or none", [&trainer](const std::string& text) {
    std::vector<Metric>& metrics = trainer.metrics.emplace();
    if (text == "none") return;
    for (const std::string& item : items_in(text)) metrics.push_back(metric_named(item));
  });
  return sub;
}

/// The flags of `train` that bear on its memory, which `plan` takes too.
void add_planning_options(CLI::App& app, TrainOptions& options) {
  app.add_option_function<std::vector<std::string>>(
         "--validation", [&options](const std::vector<std::string>& words) { read_validation(words, options); },
         "Other data, a fraction to hold out, or none (default: the data's own split)")
      ->type_name("DATA|FRACTION")
      ->needs("--data");
  add_count(app, "--epochs", options.epochs,
            "Passes over the data (default: until it stops improving; 1 for a Keras model)");
  add_count(app, "--steps", options.steps, "Stop after so many steps");
  add_augment(app, options, "Change training images on the device, as in flip,rotate=15,cutmix");
  add(app, "--optimizer", "NAME[,KEY=VALUE]",
      "One of Keras's, such as adamw or lion, as in sgd,momentum=0.9,clipnorm=1", [&options](const std::string& text) {
        // The library takes the text. Parsing it here makes a mistake in it a usage error.
        parse_optimizer(text);
        options.optimizer = text;
      });
  app.add_flag("--new-head", options.new_head, "Give a pretrained model a last layer that is sized from the data");
  add(app, "--freeze", "[N]", "Train the head alone, or all but the first N blocks",
      [&options](const std::string& text) {
        options.frozen_blocks = text.empty() || text == "all" ? all_blocks : whole_number(text, 0);
      })
      ->expected(0, 1);
  add_count(app, "--lora", options.lora_rank,
            "Train adapters of this rank in a Hugging Face model, and keep its weights fixed")
      ->type_name("RANK");
  add_count(app, "--accumulate", options.accumulate,
            "Work through each batch in at least N parts; batch normalisation then sees one at a time");
}

void add_training_options(CLI::App& train, TrainOptions& options) {
  add_planning_options(train, options);
  CLI::Option* validation = train.get_option("--validation");
  CLI::Option* out =
      add_path(train, "--out", options.out, "The folder for checkpoints, logs and the trained model")->type_name("RUN");
  add_count(train, "--folds", options.folds, "Cross-validate: train N models, each without one fold", 2)
      ->excludes(validation);
  add_count(train, "--fold", options.fold, "Train only this one, from 0", 0)->excludes(validation);
  add_preview(train, options, train.get_option("--augment"));
  add(train, "--time-limit", "TIME", "Save and stop within so long, as in 8h30m; --resume goes on",
      [&options](const std::string& text) { options.time_limit = TimeLimit{parse_duration(text)}; });
  add(train, "--lr", "RATE", "The learning rate, or a schedule's peak", [&options](const std::string& text) {
    options.learning_rate = number_in(text);
    if (options.learning_rate.value_or(-1) < 0) throw Error(fmt::format("'{}' is not a number from 0", text));
  });
  train.add_flag("--scale-lr", options.trainer.hardware.scale_lr, "Multiply it by the number of replicas");
  add(train, "--schedule", "NAME[,KEY=VALUE]", "Such as constant, exponential or cosine,warmup_steps=100",
      [&options](const std::string& text) { options.schedule = parse_schedule(text); });
  add(train, "--class-weight", "LIST|balanced", "Weights in the loss, as in 0=1,1=2.5 or cat=1,dog=2.5",
      [&options](const std::string& text) {
        options.balance_classes = text == "balanced";
        if (!options.balance_classes) options.class_weight = class_weights_in(text);
      });
  add_count(train, "--early-stop", options.early_stop,
            "Stop after N epochs without improvement, and keep the best weights", 0);
  add_count(train, "--reduce-lr", options.reduce_lr,
            "Divide the learning rate by 10 after N epochs without improvement", 0);
  train
      .add_option(
          "--monitor", options.monitor,
          "The metric for --early-stop, for --reduce-lr and for the best checkpoint (default val_loss, else loss)")
      ->type_name("NAME");
  add_count(train, "--seed", options.trainer.seed,
            "For initial weights, shuffling, dropout, augmentation and held-out data (default 0)", 0);
  add_switch(train, "--no-shuffle", options.shuffle, false, "Take the examples in the order of the file");
  add_count(train, "--checkpoint-every", options.checkpoint_every, "Also save every N steps, not only after each epoch")
      ->needs(out);
  CLI::Option* resume = add_switch(train, "--resume", options.existing, ExistingRun::resume,
                                   "Go on with the run in the folder, if there is one")
                            ->needs(out);
  add_switch(train, "--overwrite", options.existing, ExistingRun::overwrite, "Replace the run in the folder")
      ->needs(out)
      ->excludes(resume);
  train.add_flag("--merge", options.merges_lora, "Save the whole model with the adapters added in, and not them alone")
      ->needs("--lora");
  train.add_flag("--profile", options.profile, "Time each layer");
}

void add_prediction_options(CLI::App& predict, Arguments& arguments) {
  TrainOptions& options = arguments.options;
  add(predict, "--out", "FILE", "A .npy file for the outputs, or a .csv file for the labels",
      [&](const std::string& text) {
        if (!text.ends_with(".npy") && !text.ends_with(".csv"))
          throw Error(fmt::format("'{}' must end in .npy or .csv", text));
        options.out = text;
      })
      ->required();
  CLI::Option* probabilities = predict.add_flag("--probabilities", arguments.prediction_file.probabilities,
                                                "Write the probability of each class");
  CLI::Option* like = add_path(predict, "--like", arguments.prediction_file.like,
                               "Take the headers and the order of rows from a sample submission")
                          ->type_name("SAMPLE.csv");
  predict.add_flag("--classes", arguments.prediction_file.classes, "Submit labels, though the run was scored by AUC")
      ->excludes(probabilities);
  predict
      .add_flag("--allow-formulas", arguments.prediction_file.allow_formulas,
                "Submit ids and labels that a spreadsheet would run")
      ->needs(like);
  predict.add_flag("--features", arguments.features, "Write each example's embedding: what the last layer sees");
  CLI::Option* views =
      add_count(predict, "--tta", arguments.views, "Average N views: the original, and geometric augmentations");
  add_augment(predict, options, "For those views (default: the run's own)")->needs(views);
  add_count(predict, "--seed", options.trainer.seed, "For those views (default 0)", 0)->needs(views);
}

void add_preparation_options(CLI::App& prepare, Arguments& arguments) {
  TrainOptions& options = arguments.options;
  add_path(prepare, "--out", options.out, "The folder for the shards")->type_name("DIR");
  add_count(prepare, "--folds", options.folds, "The number of folds (default: the data's own, else 5)", 2);
  add_count(prepare, "--copies", arguments.copies, "Augmented copies of each image (default 0)", 0);
  add_preview(prepare, options, add_augment(prepare, options, "For the copies, as in flip,rotate=15"));
  add_count(prepare, "--seed", options.trainer.seed, "For the folds and the copies (default 0)", 0);
  add_switch(prepare, "--overwrite", options.existing, ExistingRun::overwrite,
             "Replace what was prepared in the folder");
}

void check_together(const Arguments& arguments) {
  const TrainOptions& options = arguments.options;
  const bool has_length = options.epochs || options.steps;
  if (!options.monitor.empty() && has_length && !options.early_stop && !options.reduce_lr && options.out.empty())
    throw CLI::RequiresError("--monitor", "--early-stop, --reduce-lr or --out");
  if (!arguments.prediction_file.like.empty() && !options.out.string().ends_with(".csv"))
    throw CLI::RequiresError("--like", "--out FILE.csv");
  if (arguments.command != Command::prepare) return;
  if (options.out.empty() && options.preview.empty()) throw CLI::RequiredError("--out");
  if (arguments.copies > 0 && !options.augmentation) throw CLI::RequiresError("--copies", "--augment");
  if (arguments.copies == 0 && options.augmentation && !options.out.empty())
    throw CLI::RequiresError("--augment", "--copies");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", "fulltilt " FULLTILT_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  add_training_options(add_command(app, Command::train, "train", "Train a model", arguments), arguments.options);
  add_command(app, Command::evaluate, "evaluate", "Measure a model's loss and metrics", arguments);
  add_prediction_options(add_command(app, Command::predict, "predict", "Write a model's outputs to a file", arguments),
                         arguments);
  CLI::App& plan =
      add_command(app, Command::plan, "plan", "Say what memory training takes, without running it", arguments);
  add_planning_options(plan, arguments.options);
  plan.add_option("--target", arguments.target, "Estimate for a device that is not here, such as tpu-v5e-8 or h100")
      ->type_name("NAME")
      ->excludes("--device");
  CLI::App& report = add_command(app, Command::report, "report", "Write a run's report.html anew", arguments);
  add_path(report, "RUN", arguments.options.out, "The run's folder")->required()->type_name("");
  add_preparation_options(add_command(app, Command::prepare, "prepare",
                                      "Write images, with folds and augmented copies, as TFRecords", arguments),
                          arguments);
  CLI::App& devices =
      add_command(app, Command::devices, "devices", "List the devices, and why any cannot be used", arguments);
  CLI::Option* check =
      devices.add_flag("--check", arguments.check, "Compare each usable device with the reference, and time it");
  devices.add_option("--device", arguments.options.trainer.hardware.device, "Check this one alone")
      ->type_name("NAME")
      ->needs(check);
}

}  // namespace

Arguments parse_arguments(std::vector<std::string> words) {
  Arguments arguments;
  CLI::App app("Trains neural networks with the device kept busy.", "fulltilt");
  add_commands(app, arguments);
  try {
    // CLI11 takes the words from the back.
    std::ranges::reverse(words);
    app.parse(words);
    check_together(arguments);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) {
      const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
      throw UsageError(fmt::format("{}\n       See 'fulltilt {}--help'.", explain(error, app), command));
    }
    std::ostringstream help;
    app.exit(error, help);
    return {.command = Command::help, .help = help.str()};
  }
  if (arguments.command == Command::none) arguments.help = app.help();
  return arguments;
}

EvaluateOptions evaluate_options(const Arguments& arguments) {
  const TrainOptions& shared = arguments.options;
  return {.model = shared.model,
          .data = shared.data,
          .data_options = shared.data_options,
          .trainer = shared.trainer,
          .batch_size = shared.batch_size,
          .output = shared.output};
}

PredictOptions predict_options(const Arguments& arguments) {
  const TrainOptions& shared = arguments.options;
  return {.model = shared.model,
          .data = shared.data,
          .data_options = shared.data_options,
          .trainer = shared.trainer,
          .batch_size = shared.batch_size,
          .out = shared.out,
          .file = arguments.prediction_file,
          .views = arguments.views,
          .augmentation = shared.augmentation,
          .output = shared.output,
          .features = arguments.features};
}

FlagKind kind_of_flag(const std::string& command, const std::string& flag) {
  Arguments unused;
  CLI::App app;
  add_commands(app, unused);
  const CLI::Option* option = app.get_subcommand(command)->get_option_no_throw(flag);
  if (option == nullptr) return FlagKind::value;
  if (option->get_expected_min() == 0) return FlagKind::on_or_off;
  if (option->get_type_name().starts_with("DATA")) return FlagKind::paths;
  const bool lists_columns = option->get_type_name() == "COLUMN" && option->get_expected_max() > 1;
  return lists_columns || flag == "--missing" ? FlagKind::names : FlagKind::value;
}

}  // namespace fulltilt::cli
