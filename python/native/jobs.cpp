// The command's jobs on files. They run without the interpreter's lock, and take that only to call back.
#include <nanobind/stl/tuple.h>

#include <chrono>
#include <exception>

#include "bindings.h"
#include "flags/error_message.h"
#include "flags/keywords.h"

namespace fulltilt::python {
namespace {

/// A keyword's name, its items, and its truth if it is a boolean. Bytes, since a path need not be UTF-8.
using KeywordTuple = std::tuple<std::string, std::vector<nb::bytes>, std::optional<bool>>;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// Messages quote users' files, so they need not be valid UTF-8.
nb::object lenient_str(const std::string& text) {
  nb::object decoded = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  if (!decoded.is_valid()) throw nb::python_error();
  return decoded;
}

/// Calls back into Python, where a signal's handler may raise KeyboardInterrupt at any time. During set-up an exception
/// ends the job at once. During training it is held back until the run has stopped and saved a checkpoint.
class Caller {
 public:
  explicit Caller(nb::handle listener) : listener_(listener) {}

  void write(const std::string& text) {
    call([&] { listener_.attr("write")(lenient_str(text)); });
  }
  void warn(const std::string& message) {
    call([&] { listener_.attr("warn")(lenient_str(message)); });
  }
  void begin_training() {
    poll();
    rethrow_held();
    is_training_ = true;
  }
  /// Polls only now and then, as another thread may hold the interpreter's lock.
  bool is_interrupted() {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_poll_ >= std::chrono::milliseconds(40)) {
      last_poll_ = now;
      poll();
    }
    return held_ != nullptr;
  }
  void rethrow_held() const {
    if (held_) std::rethrow_exception(held_);
  }

 private:
  void poll() {
    call([&] { listener_.attr("poll")(); });
  }

  void call(const std::function<void()>& body) {
    if (held_) return;
    const nb::gil_scoped_acquire lock;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      body();
    } catch (const nb::python_error&) {
      held_ = std::current_exception();
      if (!is_training_) throw;
    }
  }

  nb::handle listener_;
  bool is_training_ = false;
  std::exception_ptr held_;
  std::chrono::steady_clock::time_point last_poll_;
};

cli::Arguments arguments_of(const std::string& command, const nb::bytes& model,
                            const std::vector<KeywordTuple>& tuples) {
  std::vector<cli::Keyword> keywords;
  for (const auto& [name, items, truth] : tuples) {
    keywords.push_back({name, {}, truth});
    for (const nb::bytes& item : items) keywords.back().items.emplace_back(view_of(item));
  }
  return cli::parse_keywords(command, std::string(view_of(model)), keywords);
}

/// The source's one path becomes the name of the table.
void read_from_memory(DataSource& source, const std::optional<nb::bytes>& csv) {
  if (csv) source = {.csv = CsvText{source.paths.at(0).string(), view_of(*csv)}};
}

template <class Work>
auto without_lock(const Work& work) {
  const nb::gil_scoped_release unlocked;
  return work();
}

nb::object train_job(cli::Arguments& arguments, Caller& caller) {
  arguments.options.on_ready = [&] { caller.begin_training(); };
  arguments.options.interrupted = [&] { return caller.is_interrupted(); };
  return nb::cast(without_lock([&] { return to_json(train_on_files(arguments.options)); }));
}

nb::object evaluate_job(const cli::Arguments& arguments) {
  return nb::cast(without_lock([&] { return to_json(evaluate_on_files(cli::evaluate_options(arguments))); }));
}

/// What a `.npy` file would hold: the values, and the bytes of the same in float64 if there are such.
nb::object predict_job(const cli::Arguments& arguments) {
  Predictions predictions = without_lock([&] { return predict_on_files(cli::predict_options(arguments)).predictions; });
  if (arguments.prediction_file.probabilities) {
    if (predictions.meaning == Predictions::Meaning::values)
      throw Error("the model has no probabilities: its loss is not a cross-entropy, and it does not end in a softmax");
    predictions = without_logits(std::move(predictions));
  }
  const std::vector<double>& quantities = predictions.quantities;
  return nb::make_tuple(to_numpy(std::move(predictions.values)),
                        nb::bytes(quantities.data(), quantities.size() * sizeof(double)));
}

}  // namespace

void bind_jobs(nb::module_& module) {
  module.attr("default_batch_size") = default_batch_size;
  module.def("builtin_model_names", &builtin_model_names);
  module.def("pretrained_file_patterns", &pretrained_file_patterns);
  module.def("describe_device", [](const Trainer& trainer) { return to_string(trainer.device()); });

  const auto run_job = [error_type = nb::handle(module.attr("Error"))](
                           const std::string& command, const nb::bytes& model,
                           const std::vector<KeywordTuple>& keywords, const std::optional<nb::bytes>& data_csv,
                           const std::optional<nb::bytes>& validation_csv,
                           const std::vector<std::string>& package_folders, double seconds_used, nb::handle listener) {
    Caller caller(listener);
    nb::object result;
    try {
      cli::Arguments arguments = arguments_of(command, model, keywords);
      TrainOptions& options = arguments.options;
      read_from_memory(options.data, data_csv);
      read_from_memory(options.validation, validation_csv);
      options.trainer.hardware.package_folders = package_folders;
      options.output.write = [&](const std::string& text) { caller.write(text); };
      if (options.time_limit) options.time_limit = begun_earlier(options.time_limit->seconds, seconds_used);
      const WarningScope scope([&](const std::string& message) { caller.warn(message); });
      result = command == "train"      ? train_job(arguments, caller)
               : command == "evaluate" ? evaluate_job(arguments)
                                       : predict_job(arguments);
    } catch (const std::exception& error) {
      caller.rethrow_held();
      // Ctrl-C may also come while Python reads a file for the engine.
      if (const auto* raised = dynamic_cast<const nb::python_error*>(&error);
          raised != nullptr && !raised->matches(PyExc_Exception))
        throw;
      // Whatever the command would report as an error is a fulltilt.Error.
      PyErr_SetObject(error_type.ptr(), lenient_str(cli::message_of(error)).ptr());
      throw nb::python_error();
    }
    caller.rethrow_held();
    return result;
  };
  module.def("run_job", run_job, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg());
}

}  // namespace fulltilt::python
