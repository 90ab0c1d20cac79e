// The runtime and the hosts that Python lends, and the values that stay with that runtime.
#include <nanobind/stl/variant.h>

#include "command_line.h"
#include "python_calls.h"

namespace fulltilt::python {
namespace {

const nb::object& object_of(const Runtime::Handle& handle) { return *static_cast<const nb::object*>(handle.get()); }

nb::list list_of(std::span<const Runtime::Handle> handles) {
  nb::list objects;
  for (const Runtime::Handle& handle : handles) objects.append(object_of(handle));
  return objects;
}

std::vector<Runtime::Handle> hold_each(const nb::object& objects) {
  std::vector<Runtime::Handle> handles;
  for (const nb::handle object : objects) handles.push_back(hold(nb::borrow(object)));
  return handles;
}

std::vector<Array> copies_of_each(const nb::object& values) {
  std::vector<Array> arrays;
  for (const nb::handle each : values) arrays.push_back(copy_of(nb::cast<NumpyArray>(each)));
  return arrays;
}

/// Calls a `JaxRuntime` of `_jax/runtime.py`.
class PythonRuntime final : public Runtime {
 public:
  explicit PythonRuntime(nb::object runtime) : runtime_(hold(std::move(runtime))) {}
  PythonRuntime(const PythonRuntime&) = delete;
  PythonRuntime& operator=(const PythonRuntime&) = delete;
  /// A trainer's buffers are freed when it ends, and not at some later call.
  ~PythonRuntime() override {
    runtime_.reset();
    const nb::gil_scoped_acquire lock;
    return_borrowed();
  }

  RuntimeDevices devices() override {
    return with_python([&] { return nb::cast<RuntimeDevices>(runtime_->attr("devices")()); });
  }

  Handle upload(std::span<const Array> arrays) override {
    return with_python_uninterrupted([&] {
      nb::list views;
      for (const Array& array : arrays) views.append(numpy_view(array));
      return hold(runtime_->attr("upload")(views));
    });
  }
  std::vector<Array> download(std::span<const Handle> buffers) override {
    return with_python_uninterrupted([&] { return copies_of_each(runtime_->attr("download")(list_of(buffers))); });
  }
  std::vector<Array> download_each(const Handle& buffer) override {
    return with_python_uninterrupted(
        [&] { return copies_of_each(runtime_->attr("download_each")(object_of(buffer))); });
  }

  Handle compile(const RuntimeProgram& program) override {
    return with_python([&] { return load(nb::cast(program.stablehlo), program); });
  }
  std::string serialize(const Handle& executable) override {
    return with_python([&] {
      const nb::bytes bytes(runtime_->attr("serialize")(object_of(executable)));
      return std::string(bytes.c_str(), bytes.size());
    });
  }
  Handle deserialize(const RuntimeProgram& program, const std::string& bytes) override {
    return with_python([&] { return load(nb::bytes(bytes.data(), bytes.size()), program); });
  }
  std::optional<uint64_t> device_bytes(const Handle& executable) override {
    return with_python(
        [&] { return nb::cast<std::optional<uint64_t>>(runtime_->attr("device_bytes")(object_of(executable))); });
  }
  std::vector<Handle> execute(const Handle& executable, std::span<const Handle> arguments) override {
    return with_python([&] { return hold_each(runtime_->attr("execute")(object_of(executable), list_of(arguments))); });
  }
  void wait(const Handle& buffer) override {
    with_python([&] { runtime_->attr("wait")(object_of(buffer)); });
  }
  void while_blocked(const std::function<void()>& wait) override {
    // The caller may or may not have the lock.
    const nb::gil_scoped_acquire lock;
    const nb::gil_scoped_release unlocked;
    wait();
  }

  Source share(const Handle& buffer, const TensorType& whole, bool is_sharded) override {
    return with_python_uninterrupted([&] {
      return std::make_shared<const ResidentSource>(
          runtime_->attr("share")(object_of(buffer), whole.shape, is_sharded));
    });
  }
  Handle place(const ArraySource& source, bool is_sharded) override {
    const nb::object* resident = ResidentSource::resident_of(&source);
    if (resident == nullptr) return nullptr;
    return with_python_uninterrupted([&] { return hold(runtime_->attr("place")(*resident, is_sharded)); });
  }
  std::vector<Handle> unshare(std::span<const Handle> buffers, std::span<const Source> sources,
                              bool may_copy) override {
    return with_python(
        [&] { return hold_each(runtime_->attr("unshare")(list_of(buffers), residents_among(sources), may_copy)); });
  }
  std::vector<std::optional<bool>> are_finite(std::span<const Source> sources) override {
    const auto known = with_python_uninterrupted(
        [&] { return nb::cast<std::vector<bool>>(runtime_->attr("are_finite")(residents_among(sources))); });
    std::vector<std::optional<bool>> outcomes(sources.size());
    for (size_t i = 0, next = 0; i < sources.size(); ++i) {
      if (ResidentSource::resident_of(sources[i].get()) != nullptr) outcomes[i] = known.at(next++);
    }
    return outcomes;
  }

 private:
  static nb::list residents_among(std::span<const Source> sources) {
    nb::list residents;
    for (const Source& source : sources) {
      if (const nb::object* resident = ResidentSource::resident_of(source.get())) residents.append(*resident);
    }
    return residents;
  }

  Handle load(const nb::object& code, const RuntimeProgram& program) const {
    nb::list results;
    for (const auto& [dtype, shape] : program.results) results.append(nb::make_tuple(to_string(dtype), shape));
    return hold(
        runtime_->attr("load")(code, program.xla_flags, results, program.takes_tuple, program.is_on_one_device));
  }

  Held runtime_;
};

/// Calls a `JaxHosts` of `_jax/hosts.py`.
class PythonHosts final : public Hosts {
 public:
  explicit PythonHosts(const nb::object& hosts)
      : hosts_(hold(hosts)), rank_{nb::cast<int64_t>(hosts.attr("index")), nb::cast<int64_t>(hosts.attr("count"))} {}

  Rank rank() override { return rank_; }
  std::vector<std::string> all_gather(const std::string& own) override {
    return with_python([&] {
      std::vector<std::string> all;
      for (const nb::handle each : hosts_->attr("all_gather")(nb::bytes(own.data(), own.size())))
        all.emplace_back(nb::bytes(each).c_str(), nb::len(each));
      return all;
    });
  }
  void broadcast(std::span<std::byte> bytes) override {
    if (bytes.empty()) return;
    with_python([&] {
      const nb::ndarray<nb::numpy, uint8_t> values(bytes.data(), {bytes.size()}, nb::handle());
      hosts_->attr("broadcast")(nb::cast(values, nb::rv_policy::reference));
    });
  }

 private:
  Held hosts_;
  Rank rank_;
};

}  // namespace

const nb::object* ResidentSource::resident_of(const ArraySource* source) {
  const auto* own = dynamic_cast<const ResidentSource*>(source);
  return own != nullptr ? own->resident_.get() : nullptr;
}

Array ResidentSource::fetch() const {
  return with_python_uninterrupted([&] { return borrow(nb::cast<NumpyArray>(resident_->attr("fetch")())); });
}

bool ResidentSource::is_spread() const {
  return with_python([&] { return nb::cast<bool>(resident_->attr("is_spread")()); });
}

void ResidentSource::gather(const std::string& folder) const {
  with_python([&] { resident_->attr("gather")(nb::bytes(folder.data(), folder.size())); });
}

Array variable_from(const nb::handle& value) {
  if (!nb::hasattr(value, "fetch")) return copy_of(nb::cast<NumpyArray>(value));
  const auto name = nb::cast<std::string>(value.attr("dtype").attr("name"));
  for (const DType dtype : {DType::float32, DType::int32, DType::uint8, DType::uint32, DType::boolean}) {
    if (to_string(dtype) != name) continue;
    return Array::deferred({dtype, nb::cast<Shape>(value.attr("shape"))},
                           std::make_shared<const ResidentSource>(nb::borrow(value)));
  }
  throw Error("a variable cannot hold " + name);
}

nb::object variable_to_python(Array value) {
  const nb::object* resident = ResidentSource::resident_of(value.source().get());
  return resident != nullptr ? *resident : to_numpy(std::move(value));
}

std::vector<std::string> words_of(const std::vector<nb::bytes>& given) {
  std::vector<std::string> words;
  words.reserve(given.size());
  for (const nb::bytes& word : given) words.emplace_back(word.c_str(), word.size());
  return words;
}

void bind_runtime(nb::module_& module) {
  nb::class_<RuntimeDevices>(module, "RuntimeDevices")
      .def(nb::init<>())
      .def_rw("platform", &RuntimeDevices::platform)
      .def_rw("kind", &RuntimeDevices::kind)
      .def_rw("description", &RuntimeDevices::description)
      .def_rw("cache_key", &RuntimeDevices::cache_key)
      .def_rw("compute_capability", &RuntimeDevices::compute_capability)
      .def_rw("has_graph_loops", &RuntimeDevices::has_graph_loops)
      .def_rw("has_concurrent_kernels", &RuntimeDevices::has_concurrent_kernels)
      .def_rw("replicas", &RuntimeDevices::replicas)
      .def_rw("first", &RuntimeDevices::first)
      .def_rw("local", &RuntimeDevices::local)
      .def_rw("spare", &RuntimeDevices::spare)
      .def_rw("memory_bytes", &RuntimeDevices::memory_bytes, nb::arg().none());
  module.def("set_runtime_lender", [](nb::object function) {
    set_runtime_lender([lend = hold(std::move(function))](const HardwareOptions& options) {
      return with_python([&]() -> std::shared_ptr<Runtime> {
        nb::object runtime = (*lend)(options.device, options.replicas);
        return runtime.is_none() ? nullptr : std::make_shared<PythonRuntime>(std::move(runtime));
      });
    });
  });
  module.def("join_hosts", [](const nb::object& hosts) { join_hosts(std::make_shared<PythonHosts>(hosts)); });
  module.def("run_command_line", [](const std::vector<nb::bytes>& given) {
    const std::vector<std::string> words = words_of(given);
    const nb::gil_scoped_release unlocked;
    return cli::run_command_line(words);
  });
}

}  // namespace fulltilt::python
