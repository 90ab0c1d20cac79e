// Arrays and data sets.
#include <mutex>

#include "python_calls.h"

namespace fulltilt::python {
namespace {

using Arrays = std::vector<NumpyArray>;

nb::dlpack::dtype numpy_type(DType dtype) {
  switch (dtype) {
    case DType::boolean: return nb::dtype<bool>();
    case DType::uint8: return nb::dtype<uint8_t>();
    case DType::int32: return nb::dtype<int32_t>();
    case DType::uint32: return nb::dtype<uint32_t>();
    case DType::float16: return {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
    // NumPy has no bfloat16, so its bits cross as uint16, which means nothing else here.
    case DType::bfloat16: return nb::dtype<uint16_t>();
    case DType::float32: break;
  }
  return nb::dtype<float>();
}

TensorType type_of(const NumpyArray& values) {
  for (const DType dtype :
       {DType::float32, DType::int32, DType::uint8, DType::uint32, DType::boolean, DType::bfloat16, DType::float16}) {
    if (numpy_type(dtype) == values.dtype()) return {dtype, {values.shape_ptr(), values.shape_ptr() + values.ndim()}};
  }
  throw Error("an array must hold float32, int32, uint32, uint8 or bool");
}

/// A device's own thread may be the last to let go of an object. It must not wait for the interpreter's lock, whose
/// holder may be waiting for the device, so it leaves the object here.
struct Returned {
  std::mutex mutex;
  std::vector<std::shared_ptr<void>> objects;
};

Returned& returned() {
  static Returned& instance = *new Returned();
  return instance;
}

template <class Object>
std::shared_ptr<Object> returned_later(Object object) {
  return {new Object(std::move(object)), [](Object* own) {
            const std::scoped_lock lock(returned().mutex);
            returned().objects.emplace_back(std::shared_ptr<Object>(own));
          }};
}

Examples examples_of(const std::vector<Arrays>& roles) {
  std::array<std::vector<Array>, 3> arrays;
  for (size_t role = 0; role < arrays.size(); ++role) {
    for (const NumpyArray& values : roles.at(role)) arrays.at(role).push_back(borrow(values));
  }
  return {arrays[0], arrays[1], arrays[2]};
}

/// Each input is one array; or a sparse matrix's values, columns and starts, and then its width is given too.
Dataset with_sparse_inputs(const std::vector<Arrays>& inputs, const std::vector<int64_t>& widths, const Arrays& targets,
                           const Arrays& weights, const std::string& name) {
  std::vector<std::variant<Array, SparseMatrix>> own;
  for (const Arrays& parts : inputs) {
    if (parts.size() == 1) {
      own.emplace_back(borrow(parts[0]));
    } else {
      own.emplace_back(
          SparseMatrix{borrow(parts.at(0)), borrow(parts.at(1)), borrow(parts.at(2)), widths.at(own.size())});
    }
  }
  const Examples labels = examples_of({{}, targets, weights});
  return {own, labels.targets, labels.sample_weights, name};
}

/// Gives the inputs, the targets and the sample weights of the next batch, or None.
using PythonReader = std::function<nb::object()>;

Dataset stream(const std::function<PythonReader()>& open, const std::string& name, std::optional<int64_t> batches) {
  const auto open_pass = [open]() -> BatchReader {
    return [read = open()]() -> std::optional<Examples> {
      const nb::gil_scoped_acquire lock;
      return_borrowed();
      const nb::object batch = read();
      return batch.is_none() ? std::nullopt : std::optional(examples_of(nb::cast<std::vector<Arrays>>(batch)));
    };
  };
  return Dataset(open_pass, name, batches);
}

}  // namespace

Held hold(nb::object object) { return returned_later(std::move(object)); }

Array borrow(const NumpyArray& values) {
  const TensorType type = type_of(values);
  if (values.size() == 0) return Array(type);
  return Array::borrow(type, {returned_later(values), values.data()});
}

Array copy_of(const NumpyArray& values) {
  Array array(type_of(values));
  std::copy_n(static_cast<const std::byte*>(values.data()), values.nbytes(), array.mutable_bytes().data());
  return array;
}

nb::object to_numpy(Array array) {
  void* const data = array.mutable_bytes().data();
  const std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  const nb::dlpack::dtype dtype = numpy_type(array.dtype());
  const nb::capsule owner(new Array(std::move(array)), [](void* held) noexcept { delete static_cast<Array*>(held); });
  return nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, dtype).cast();
}

nb::object numpy_view(const Array& array) {
  const std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  const nb::capsule owner(new Array(array), [](void* held) noexcept { delete static_cast<Array*>(held); });
  return nb::ndarray<nb::numpy, nb::ro>(array.bytes().data(), shape.size(), shape.data(), owner, nullptr,
                                        numpy_type(array.dtype()))
      .cast();
}

nb::list to_numpy(std::vector<Array> arrays) {
  nb::list list;
  for (Array& array : arrays) list.append(to_numpy(std::move(array)));
  return list;
}

void return_borrowed() {
  // Freeing one may run any Python code, so the lock is not held then.
  std::vector<std::shared_ptr<void>> objects;
  const std::scoped_lock lock(returned().mutex);
  objects.swap(returned().objects);
}

void bind_data(nb::module_& module) {
  module.def("return_borrowed", &return_borrowed);
  nb::class_<Dataset>(module, "Dataset")
      .def_static("of_arrays", [](const std::vector<Arrays>& roles,
                                  const std::string& name) { return Dataset(examples_of(roles), name); })
      .def_static("of_sparse", &with_sparse_inputs)
      .def_static("of_stream", &stream, nb::arg("open"), nb::arg("name"), nb::arg("batches").none())
      .def("hold_out_tail",
           [](const Dataset& data, double fraction, const std::function<void(const std::string&)>& warn) {
             const WarningScope scope(warn);
             const Splits splits = hold_out_tail(data, fraction);
             return std::pair(splits.train.value(), splits.validation.value());
           });
}

}  // namespace fulltilt::python
