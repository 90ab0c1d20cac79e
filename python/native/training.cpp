// The trainer and its callbacks. It runs without the interpreter's lock, and takes that only to call back.
#include <atomic>
#include <chrono>
#include <thread>

#include "bindings.h"

namespace fulltilt::python {
namespace {

using Writer = std::function<void(const std::string&)>;

/// Once the interpreter is ending, the one thread whose calls may go on.
std::atomic<std::thread::id> exiting_thread;

/// Throws whatever a signal's handler raises. It looks only now and then, as another thread may hold the lock.
class SignalCheck {
 public:
  void operator()() {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_ < std::chrono::milliseconds(40)) return;
    last_ = now;
    const nb::gil_scoped_acquire lock;
    const std::thread::id exiting = exiting_thread;
    if (exiting != std::thread::id() && exiting != std::this_thread::get_id()) PyErr_SetNone(PyExc_SystemExit);
    if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

/// A hook is handed a pointer, which Python neither copies nor keeps alive.
template <class Owner, class Subject>
void def_hook(nb::class_<Owner>& owner, const char* name, std::function<void(Subject&)> Owner::* hook) {
  owner.def(name, [hook](Owner& callback, const std::function<void(Subject*)>& function) {
    callback.*hook = [function](Subject& subject) { function(&subject); };
  });
}

Trainer open_trainer(const Model& model, const HardwareOptions& hardware, uint64_t seed, const nb::object& train_step,
                     const nb::object& test_step, const Writer& warn) {
  // With one more execution in flight, an interrupt then takes effect within a second.
  constexpr double longest_execution_seconds = 0.3;
  const TrainerOptions options{.train_step = step_function(train_step),
                               .test_step = step_function(test_step),
                               .seed = seed,
                               .hardware = hardware,
                               .longest_execution_seconds = longest_execution_seconds};
  const WarningScope scope(warn);
  const nb::gil_scoped_release unlocked;
  return Trainer(model, options);
}

History fit(Trainer& trainer, const Dataset& data, FitOptions options, const Writer& warn) {
  options.interrupted = [check = SignalCheck(), is_requested = options.interrupted]() mutable {
    check();
    return is_requested && is_requested();
  };
  const WarningScope scope(warn);
  const nb::gil_scoped_release unlocked;
  return trainer.fit(data, options);
}

template <class Result>
Result run_pass(Result (Trainer::*pass)(const Dataset&, const PassOptions&), Trainer& trainer, const Dataset& data,
                PassOptions options, const Writer& warn) {
  options.callbacks.push_back({.on_execution_end = [check = SignalCheck()](const Pass& /*pass*/) mutable { check(); }});
  const WarningScope scope(warn);
  const nb::gil_scoped_release unlocked;
  return (trainer.*pass)(data, options);
}

void bind_callbacks(nb::module_& module) {
  nb::class_<Progress>(module, "Progress")
      .def_ro("epoch", &Progress::epoch)
      .def_ro("steps_in_epoch", &Progress::steps_in_epoch)
      .def_ro("steps", &Progress::steps)
      .def_ro("executions", &Progress::executions)
      .def_ro("examples", &Progress::examples)
      .def_ro("seconds", &Progress::seconds)
      .def_ro("busy_seconds", &Progress::busy_seconds);
  nb::class_<Training>(module, "Training")
      .def("progress", [](const Training& training) { return training.progress(); })
      .def("logs", [](const Training& training) { return training.logs(); })
      .def("tallies", &Training::tallies)
      .def("learning_rate", &Training::learning_rate)
      .def("set_learning_rate", &Training::set_learning_rate)
      .def("set_kept_epoch", &Training::set_kept_epoch)
      .def("stop", &Training::stop);
  nb::class_<Pass>(module, "Pass")
      .def("steps", &Pass::steps)
      .def("examples", &Pass::examples)
      .def("logs", &Pass::logs)
      .def("tallies", &Pass::tallies)
      .def("outputs", [](const Pass& pass, int64_t first) { return to_numpy(pass.outputs(first)); })
      .def("stop", &Pass::stop);

  nb::class_<Callback> callback(module, "Callback");
  callback
      .def("__init__", [](Callback* self,
                          int64_t interval) { new (self) Callback{.interval = interval, .intervals_by_epoch = true}; })
      .def_static("progress_bar", [](const Writer& write, int64_t columns) { return progress_bar({write, columns}); });
  def_hook(callback, "on_train_begin", &Callback::on_train_begin);
  def_hook(callback, "before_checkpoint", &Callback::before_checkpoint);
  def_hook(callback, "on_train_end", &Callback::on_train_end);
  def_hook(callback, "on_epoch_begin", &Callback::on_epoch_begin);
  def_hook(callback, "before_step", &Callback::before_step);
  def_hook(callback, "on_step", &Callback::on_step);
  def_hook(callback, "on_epoch_end", &Callback::on_epoch_end);

  nb::class_<PassCallback> of_pass(module, "PassCallback");
  of_pass.def("__init__", [](PassCallback* self, int64_t interval) { new (self) PassCallback{.interval = interval}; })
      .def_static("progress_bar",
                  [](const Writer& write, int64_t columns) { return pass_progress_bar({write, columns}); });
  def_hook(of_pass, "on_begin", &PassCallback::on_begin);
  def_hook(of_pass, "before_step", &PassCallback::before_step);
  def_hook(of_pass, "on_step", &PassCallback::on_step);
  def_hook(of_pass, "on_end", &PassCallback::on_end);
}

void bind_options(nb::module_& module) {
  const auto or_none = nb::arg().none();
  nb::class_<HardwareOptions>(module, "HardwareOptions")
      .def(nb::init<>())
      .def_rw("device", &HardwareOptions::device)
      .def_rw("threads", &HardwareOptions::threads)
      .def_rw("steps_per_execution", &HardwareOptions::steps_per_execution)
      .def_rw("package_folders", &HardwareOptions::package_folders)
      .def_rw("replicas", &HardwareOptions::replicas)
      .def_rw("memory_limit", &HardwareOptions::memory_limit, or_none)
      .def_rw("scale_lr", &HardwareOptions::scale_lr)
      .def("precision",
           [](HardwareOptions& options, const std::string& name) { options.precision = precision_named(name); })
      .def("matmul_precision", [](HardwareOptions& options, const std::string& name) {
        options.matmul_precision = matmul_precision_named(name);
      });
  nb::class_<PassOptions>(module, "PassOptions")
      .def(nb::init<std::optional<int64_t>, std::optional<int64_t>, std::vector<PassCallback>>(), or_none, or_none,
           nb::arg())
      .def("on_compile", [](PassOptions& options, const Writer& function) { options.on_compile = function; });
  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<>())
      .def_rw("epochs", &FitOptions::epochs)
      .def_rw("initial_epoch", &FitOptions::initial_epoch)
      .def_rw("steps_per_epoch", &FitOptions::steps_per_epoch, or_none)
      .def_rw("batch_size", &FitOptions::batch_size, or_none)
      .def_rw("shuffle", &FitOptions::shuffle)
      .def_rw("class_weight", &FitOptions::class_weight)
      .def_rw("callbacks", &FitOptions::callbacks)
      .def_rw("validation", &FitOptions::validation)
      .def_rw("validation_options", &FitOptions::validation_options)
      .def_rw("validates_after", &FitOptions::validates_after)
      .def_rw("accumulate", &FitOptions::accumulate, or_none)
      .def_rw("profile", &FitOptions::profile)
      .def("on_plan",
           [](FitOptions& options, const std::function<void(Plan)>& function) { options.on_plan = function; })
      .def("on_compile", [](FitOptions& options, const Writer& function) { options.on_compile = function; })
      .def("clear", [](FitOptions& options) { options = {}; })
      .def("softens_targets", [](const FitOptions& options) { return softens_targets(options.augmentation); })
      .def("augment",
           [](FitOptions& options, const std::string& text) { options.augmentation = parse_augmentation(text); });
}

void bind_findings(nb::module_& module) {
  module.def("parse_size", &parse_size);
  nb::class_<Advice>(module, "Advice")
      .def_ro("code", &Advice::code)
      .def_ro("message", &Advice::message)
      .def_ro("gain", &Advice::gain);
  nb::class_<Plan>(module, "Plan")
      .def_ro("batch_size", &Plan::batch_size)
      .def_ro("batch_reason", &Plan::batch_reason)
      .def_ro("peak_bytes", &Plan::peak_bytes)
      .def_ro("remedies", &Plan::remedies);
  nb::class_<Profile>(module, "Profile")
      .def_ro("flops_per_second", &Profile::flops_per_second)
      .def_ro("peak_flops_per_second", &Profile::peak_flops_per_second)
      .def_ro("advice", &Profile::advice)
      .def("layer_seconds", [](const Profile& profile) {
        std::vector<std::pair<std::string, double>> seconds;
        seconds.reserve(profile.layers.size());
        for (const LayerTime& layer : profile.layers) seconds.emplace_back(layer.layer, layer.seconds());
        return seconds;
      });
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_findings(module);
  bind_callbacks(module);
  bind_options(module);
  module.def("end_calls", [] { exiting_thread = std::this_thread::get_id(); });
  nb::class_<History>(module, "History")
      .def_ro("progress", &History::progress)
      .def_ro("compile_seconds", &History::compile_seconds)
      .def_ro("interrupted", &History::interrupted)
      .def_ro("ran_out_of_time", &History::ran_out_of_time)
      .def_ro("plan", &History::plan)
      .def_ro("profile", &History::profile)
      .def("step_losses", [](const History& history) {
        return to_numpy(Array({std::ssize(history.step_losses)}, history.step_losses));
      });
  nb::class_<Trainer>(module, "Trainer")
      .def_static("open", &open_trainer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("device",
           [](const Trainer& trainer) {
             const DeviceInfo device = trainer.device();
             return nb::make_tuple(device.name, device.description, device.replicas, to_string(device.precision),
                                   to_string(device.matmul_precision));
           })
      .def("set_learning_rate", &Trainer::set_learning_rate)
      .def("fit", &fit)
      .def("hand_over",
           [](Trainer& trainer) {
             const auto values =
                 std::make_shared<std::map<std::string, Array>>(take_exported_variables(trainer.model()));
             trainer.restart();
             return nb::cpp_function(
                 [values](const std::string& name) { return variable_to_python(std::exchange(values->at(name), {})); });
           })
      .def("evaluate",
           [](Trainer& trainer, const Dataset& data, const PassOptions& options, const Writer& warn) {
             return run_pass(&Trainer::evaluate, trainer, data, options, warn).logs;
           })
      .def("predict", [](Trainer& trainer, const Dataset& data, const PassOptions& options, const Writer& warn) {
        return to_numpy(run_pass(&Trainer::predict, trainer, data, options, warn));
      });
}

}  // namespace fulltilt::python
