// What `fit` needs for a run folder and a time limit, and a history's HTML.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include <atomic>

#include "bindings.h"

namespace fulltilt::python {
namespace {

const std::string state_key = "python";

/// Python sets it, and the training loop reads it without the interpreter's lock.
struct StopRequest {
  std::shared_ptr<std::atomic<bool>> is_made = std::make_shared<std::atomic<bool>>(false);
};

/// The settings, the variables and the logged names of a `ModelIdentity`.
using IdentityTuple =
    std::tuple<std::map<std::string, std::string>, std::vector<std::string>, std::vector<std::string>>;

void keep_in_folder(FitOptions& options, const std::filesystem::path& folder, bool resume, bool overwrite,
                    std::optional<int64_t> checkpoint_every, const std::function<IdentityTuple()>& identify,
                    const std::function<void(const std::filesystem::path&)>& save_weights) {
  const auto identity = [identify] {
    auto [settings, variables, logged] = identify();
    return ModelIdentity{std::move(settings), std::move(variables), std::move(logged)};
  };
  options.run = RunOptions{.folder = folder,
                           .existing = resume      ? ExistingRun::resume
                                       : overwrite ? ExistingRun::overwrite
                                                   : ExistingRun::refuse,
                           .checkpoint_every = checkpoint_every,
                           .identify = identity,
                           .save_weights = save_weights};
}

nb::dict stored_state(Training& training) {
  nb::dict arrays;
  for (const auto& [name, array] : training.state(state_key).arrays) arrays[name.c_str()] = to_numpy(array);
  return arrays;
}

void store_state(Training& training, const std::map<std::string, NumpyArray>& arrays) {
  std::map<std::string, Array>& stored = training.state(state_key).arrays;
  stored.clear();
  for (const auto& [name, values] : arrays) stored.emplace(name, copy_of(values));
}

std::string html_of(const std::vector<EpochValues>& metrics, const NumpyArray& step_losses,
                    const std::vector<std::tuple<std::string, std::string, double>>& tuples,
                    const std::string& notice) {
  std::vector<Advice> advice;
  advice.reserve(tuples.size());
  for (const auto& [code, message, gain] : tuples) advice.push_back({code, message, gain});
  const Array losses = copy_of(step_losses);
  return history_html(metrics, losses.values<float>(), advice, notice);
}

}  // namespace

TimeLimit begun_earlier(double seconds, double seconds_used) {
  TimeLimit limit{seconds};
  limit.start -= std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds_used));
  return limit;
}

void bind_runs(nb::module_& module) {
  nb::class_<StopRequest>(module, "StopRequest")
      .def(nb::init<>())
      .def("make", [](const StopRequest& request) { *request.is_made = true; })
      .def("attach", [](const StopRequest& request, FitOptions& options) {
        options.interrupted = [is_made = request.is_made] { return is_made->load(); };
      });
  module.def("keep_in_folder", &keep_in_folder, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg());
  module.def("limit_time", [](FitOptions& options, double seconds, double seconds_used) {
    options.time_limit = begun_earlier(seconds, seconds_used);
  });
  module.def("parse_duration", &parse_duration);
  module.def("stored_state", &stored_state);
  module.def("store_state", &store_state);
  module.def("exported_variable", [](const Model& model, const std::string& name) {
    return variable_to_python(exported_variable(model, name));
  });
  module.def("history_html", &html_of);
}

}  // namespace fulltilt::python
