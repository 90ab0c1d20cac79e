// A layer whose code PyTorch has.
#include <nanobind/stl/tuple.h>

#include "python_calls.h"

namespace fulltilt::python {
namespace {

using Spec = std::pair<std::string, Shape>;
using Optionals = std::vector<std::optional<Tensor>>;

TensorType type_of_spec(const Spec& spec) {
  for (const DType dtype :
       {DType::float32, DType::int32, DType::uint8, DType::boolean, DType::bfloat16, DType::float16}) {
    if (to_string(dtype) == spec.first) return {dtype, spec.second};
  }
  throw Error("a layer cannot have values of " + spec.first);
}

Optionals as_optionals(const std::vector<Tensor>& tensors) {
  Optionals optionals(tensors.size());
  std::ranges::transform(tensors, optionals.begin(),
                         [](const Tensor& x) { return x.defined() ? std::optional(x) : std::nullopt; });
  return optionals;
}

std::vector<Tensor> tensors_of(const nb::handle& given) {
  std::vector<Tensor> tensors;
  for (const nb::handle item : given) tensors.push_back(item.is_none() ? Tensor{} : nb::cast<Tensor>(item));
  return tensors;
}

ImportedWeight weight_of(const nb::handle& given) {
  using enum ImportedWeight::Role;
  const auto text = [&](const char* name) { return nb::cast<std::string>(given.attr(name)); };
  const std::string role = text("role");
  const std::string start = text("start");
  return {text("layer"), text("name"), type_of_spec({text("dtype"), nb::cast<Shape>(given.attr("shape"))}),
          role == "trained"     ? trained
          : role == "statistic" ? statistic
                                : fixed,
          start == "random" ? Initializer::lecun_normal
          : start == "ones" ? Initializer::ones
                            : Initializer::zeros};
}

}  // namespace

Imported imported_layer(const nb::object& code) {
  Imported layer{.results = nb::cast<size_t>(code.attr("results"))};
  for (const nb::handle weight : code.attr("weights")) layer.weights.push_back(weight_of(weight));
  layer.result_types = [held = hold(code)](const std::vector<TensorType>& inputs) {
    std::vector<Spec> specs(inputs.size());
    std::ranges::transform(inputs, specs.begin(),
                           [](const TensorType& type) { return Spec{to_string(type.dtype), type.shape}; });
    specs = with_python([&] { return nb::cast<std::vector<Spec>>(held->attr("result_types")(specs)); });
    std::vector<TensorType> types(specs.size());
    std::ranges::transform(specs, types.begin(), type_of_spec);
    return types;
  };
  layer.build = [held = hold(code)](StepBuilder& builder, const ImportedCall& call) {
    return with_python([&] {
      const nb::object results =
          held->attr("build")(nb::cast(&builder, nb::rv_policy::reference), call.inputs, as_optionals(call.masks),
                              call.weights, call.are_frozen, call.mode == Mode::training, call.keeps_statistics);
      return ImportedResults{tensors_of(results[0]), tensors_of(results[1]), tensors_of(results[2]),
                             tensors_of(results[3])};
    });
  };
  return layer;
}

}  // namespace fulltilt::python
