#include "backend/pjrt/module_builder.h"

#include <fmt/format.h>

#include <bit>
#include <cctype>

#include "core/check.h"
#include "core/integers.h"

namespace fulltilt::pjrt {
namespace {

std::string_view element_text(DType dtype) {
  switch (dtype) {
    case DType::boolean: return "i1";
    case DType::uint8: return "ui8";
    case DType::int32: return "i32";
    case DType::uint32: return "ui32";
    case DType::float32: return "f32";
    case DType::bfloat16: return "bf16";
    case DType::float16: return "f16";
  }
  fault("unknown element type");
}

template <class Describe>
std::string listed(const Values& values, const Describe& describe) {
  std::string text;
  for (size_t i = 0; i < values.size(); ++i) text.append(i == 0 ? "" : ", ").append(describe(values[i], i));
  return text;
}

std::string names_of(const Values& values) {
  return listed(values, [](const Value& value, size_t /*position*/) { return value.name; });
}

std::string type_list(const Values& values) {
  return listed(values, [](const Value& value, size_t /*position*/) { return type_text(value.type); });
}

std::string declarations_of(const Values& values, size_t donated = 0) {
  return listed(values, [&](const Value& value, size_t i) {
    const std::string donation = i < donated ? fmt::format(" {{tf.aliasing_output = {} : i32}}", i) : "";
    return fmt::format("{}: {}{}", value.name, type_text(value.type), donation);
  });
}

/// Floats are written as their bits, which is exact, and covers infinities and NaN.
std::string literal(double value, DType dtype) {
  if (dtype == DType::float32) return fmt::format("0x{:08X}", std::bit_cast<uint32_t>(static_cast<float>(value)));
  if (dtype == DType::boolean) return value != 0 ? "true" : "false";
  return std::to_string(static_cast<int64_t>(value));
}

std::string precision_attribute(bool is_exact) {
  return fmt::format("precision_config = [#stablehlo<precision {0}>, #stablehlo<precision {0}>]",
                     is_exact ? "HIGHEST" : "DEFAULT");
}

}  // namespace

std::string type_text(const TensorType& type) {
  std::string text = "tensor<";
  for (const int64_t extent : type.shape) text += fmt::format("{}x", extent);
  return text.append(element_text(type.dtype)) + ">";
}

std::string ModuleBuilder::precision_text(DType operands) const {
  return precision_attribute(operands == DType::float32 && target_.matmul_precision == MatmulPrecision::highest);
}

std::string array_text(const Shape& numbers) {
  return numbers.empty() ? "array<i64>" : fmt::format("array<i64: {}>", fmt::join(numbers, ", "));
}

std::string ModuleBuilder::module(const Region& main, size_t donated) {
  const Values arguments = new_values(main.arguments);
  const Values results = main.body(arguments);
  return fmt::format("module @fulltilt {{\nfunc.func public @main({}) -> ({}) {{\n{}  return {} : {}\n}}\n}}\n",
                     declarations_of(arguments, donated), type_list(results), text_, names_of(results),
                     type_list(results));
}

void ModuleBuilder::set_layer(std::string_view layer) {
  std::string escaped;
  for (const unsigned char c : layer) {
    escaped += std::isalnum(c) != 0 || c == '_' ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:02X}", c);
  }
  location_ = layer.empty() ? "" : fmt::format(" loc(\"{}\")", escaped);
}

Values ModuleBuilder::emit_all(std::string_view op, const Values& operands, const std::vector<TensorType>& results,
                               std::string_view attributes, const std::vector<Region>& regions) {
  Values values = new_values(results);
  text_ += fmt::format("  {}{}\"{}{}\"({})", names_of(values), values.empty() ? "" : " = ",
                       op.find('.') == std::string_view::npos ? "stablehlo." : "", op, names_of(operands));
  for (size_t i = 0; i < regions.size(); ++i) {
    text_ += i == 0 ? " (" : ", ";
    write_region(regions[i]);
  }
  if (!regions.empty()) text_ += ")";
  if (!attributes.empty()) text_ += fmt::format(" {{{}}}", attributes);
  text_ += fmt::format(" : ({}) -> ({}){}\n", type_list(operands), type_list(values), location_);
  return values;
}

Value ModuleBuilder::emit(std::string_view op, const Values& operands, const TensorType& result,
                          std::string_view attributes, const std::vector<Region>& regions) {
  return emit_all(op, operands, {result}, attributes, regions)[0];
}

Value ModuleBuilder::constant(const Array& array) {
  // Versions of MLIR differ in how they pack booleans, so these are written as bytes and converted.
  const TensorType stored{array.dtype() == DType::boolean ? DType::uint8 : array.dtype(), array.shape()};
  const std::span bytes(reinterpret_cast<const uint8_t*>(array.bytes().data()), array.bytes().size());
  const Value value = emit("constant", {}, stored,
                           fmt::format("value = dense<\"0x{:02X}\"> : {}", fmt::join(bytes, ""), type_text(stored)));
  return stored == array.type() ? value : emit("convert", {value}, array.type());
}

Value ModuleBuilder::filled(const TensorType& type, double value) {
  const TensorType one{type.dtype, {}};
  const Value scalar = is_half(type.dtype)
                           ? emit("convert", {filled({}, value)}, one)
                           : emit("constant", {}, one,
                                  fmt::format("value = dense<{}> : {}", literal(value, type.dtype), type_text(one)));
  return type == one ? scalar : emit("broadcast_in_dim", {scalar}, type, "broadcast_dimensions = array<i64>");
}

Value ModuleBuilder::reshape(const Value& x, const Shape& shape) { return emit("reshape", {x}, {x.type.dtype, shape}); }

Value ModuleBuilder::transpose(const Value& x, const Axes& permutation) {
  return emit("transpose", {x}, {x.type.dtype, pick(x.type.shape, permutation)},
              "permutation = " + array_text(permutation));
}

Value ModuleBuilder::reverse(const Value& x, const Axes& axes) {
  return emit("reverse", {x}, x.type, "dimensions = " + array_text(axes));
}

Value ModuleBuilder::slice(const Value& x, const Shape& start, const Shape& shape, Shape strides) {
  strides.resize(shape.size(), 1);
  Shape limit = start;
  for (size_t axis = 0; axis < limit.size(); ++axis) limit[axis] += ((shape[axis] - 1) * strides[axis]) + 1;
  return emit("slice", {x}, {x.type.dtype, shape},
              fmt::format("start_indices = {}, limit_indices = {}, strides = {}", array_text(start), array_text(limit),
                          array_text(strides)));
}

Value ModuleBuilder::dot(const Value& lhs, const Value& rhs, const DotSpec& spec, const Shape& result) {
  return emit(
      "dot_general", {lhs, rhs}, {spec.is_rounded ? lhs.type.dtype : DType::float32, result},
      fmt::format("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {}, rhs_batching_dimensions = {}, "
                  "lhs_contracting_dimensions = {}, rhs_contracting_dimensions = {}>, {}",
                  to_string(spec.lhs_batch), to_string(spec.rhs_batch), to_string(spec.lhs_contracting),
                  to_string(spec.rhs_contracting),
                  spec.is_exact ? precision_attribute(true) : precision_text(lhs.type.dtype)));
}

Value ModuleBuilder::pad(const Value& x, double value, const Shape& before, const Shape& after, const Shape& between) {
  TensorType type = x.type;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    type.shape[axis] += before[axis] + after[axis] + ((x.type.shape[axis] - 1) * between[axis]);
  }
  return emit("pad", {x, filled({type.dtype, {}}, value)}, type,
              fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}", array_text(before),
                          array_text(after), array_text(between)));
}

Value ModuleBuilder::compare(std::string_view direction, const Value& a, const Value& b) {
  // Without this, XLA folds a comparison of two constants as if they had no sign.
  const char* sign = a.type.dtype == DType::int32 ? ", compare_type = #stablehlo<comparison_type SIGNED>" : "";
  return emit("compare", {a, b}, {DType::boolean, a.type.shape},
              fmt::format("comparison_direction = #stablehlo<comparison_direction {}>{}", direction, sign));
}

ModuleBuilder::Region ModuleBuilder::combining(std::string_view op, DType dtype) {
  const TensorType one{dtype, {}};
  return {{one, one}, [this, op, one](const Values& pair) { return Values{emit(op, pair, one)}; }};
}

Values ModuleBuilder::new_values(const std::vector<TensorType>& types) {
  Values values;
  values.reserve(types.size());
  for (const TensorType& type : types) values.push_back({fmt::format("%v{}", count_++), type});
  return values;
}

void ModuleBuilder::write_region(const Region& region) {
  const Values arguments = new_values(region.arguments);
  text_ += fmt::format("{{\n^block({}):\n", declarations_of(arguments));
  emit_all("return", region.body(arguments), {});
  text_ += "}";
}

}  // namespace fulltilt::pjrt
