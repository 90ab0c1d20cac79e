#include "formats/safetensors.h"

#include "core/bfloat16.h"
#include "core/files.h"
#include "core/integers.h"
#include "core/names.h"
#include "core/offload.h"
#include "formats/elements.h"
#include "formats/json.h"

namespace fulltilt {
namespace {

constexpr uint64_t longest_index = 100'000'000;
constexpr const char* metadata_key = "__metadata__";

const NameTable<DType> dtype_names{{"BOOL", DType::boolean},
                                   {"U8", DType::uint8},
                                   {"I32", DType::int32},
                                   {"U32", DType::uint32},
                                   {"F32", DType::float32}};

const NameTable<StoredType> converted_types{{"F16", {StoredType::Kind::floating, 2}},
                                            {"F64", {StoredType::Kind::floating, 8}},
                                            {"I64", {StoredType::Kind::signed_integer, 8}}};

uint64_t element_bytes(const std::string& dtype) {
  if (const StoredType* stored = find_named(converted_types, dtype)) return stored->bytes;
  return dtype == "BF16" ? 2 : byte_size(named(dtype_names, dtype, "element type"));
}

Array read_values(ByteSource& source, const std::string& dtype, const Shape& shape, const std::string& name) {
  if (const StoredType* stored = find_named(converted_types, dtype)) return read_elements(source, *stored, shape);
  if (dtype != "BF16") {
    Array array(TensorType{named(dtype_names, dtype, "element type"), shape});
    source.read(array.mutable_bytes(), name);
    return array;
  }
  std::vector<uint16_t> narrow(element_count(shape));
  source.read(std::as_writable_bytes(std::span(narrow)), name);
  Array array(TensorType{DType::float32, shape});
  std::ranges::transform(narrow, array.mutable_values<float>().begin(), from_bfloat16);
  return array;
}

struct Entry {
  std::string name;
  std::string dtype;
  Shape shape;
  std::array<uint64_t, 2> offsets;
};

std::string header_of(const Safetensors& contents) {
  Json index{{metadata_key, contents.metadata}};
  size_t total = 0;
  for (const auto& [name, array] : contents.arrays) {
    index[name] = {{"dtype", name_in(dtype_names, array.dtype())},
                   {"shape", array.shape()},
                   {"data_offsets", {total, total + array.bytes().size()}}};
    total += array.bytes().size();
  }
  std::string text = json_text(index);
  const uint64_t length = round_up(std::ssize(text), 8);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

std::vector<std::string_view> parts_of(const std::string& header, const Safetensors& contents) {
  std::vector<std::string_view> parts{header};
  for (const auto& entry : contents.arrays)
    parts.emplace_back(reinterpret_cast<const char*>(entry.second.bytes().data()), entry.second.bytes().size());
  return parts;
}

struct Index {
  std::map<std::string, std::string> metadata;
  /// In the order of the file.
  std::vector<Entry> entries;
  /// Where in the file the entries' offsets count from.
  uint64_t start = 0;
};

Index read_index(ByteSource& source) {
  uint64_t length = 0;
  source.read(std::as_writable_bytes(std::span(&length, 1)), "the header");
  if (length > longest_index) fail("it does not start as a safetensors file does");
  const Json json = parse_json(source.read_text(length, "the index"));
  Index index{.start = sizeof length + length};
  reading_json([&] {
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
      if (name == metadata_key) {
        value.get_to(index.metadata);
        continue;
      }
      index.entries.push_back({name, value.at("dtype"), value.at("shape"), value.at("data_offsets")});
    }
  });
  std::ranges::sort(index.entries, {}, &Entry::offsets);
  uint64_t position = 0;
  for (const auto& [name, dtype, shape, offsets] : index.entries) {
    if (offsets != std::array{position, position + (element_bytes(dtype) * element_count(shape))})
      fail("the index gives '{}' the wrong place", name);
    position = offsets[1];
  }
  return index;
}

class StoredArray final : public ArraySource {
 public:
  StoredArray(std::filesystem::path path, uint64_t position, TensorType type)
      : path_(std::move(path)), position_(position), type_(std::move(type)) {}

  Array fetch() const override {
    Array array(type_);
    const std::span<std::byte> bytes = array.mutable_bytes();
    read_file_part(path_, position_, {reinterpret_cast<char*>(bytes.data()), bytes.size()});
    return array;
  }

 private:
  std::filesystem::path path_;
  uint64_t position_;
  TensorType type_;
};

}  // namespace

Safetensors read_safetensors(ByteSource& source) {
  Index index = read_index(source);
  Safetensors contents{{}, std::move(index.metadata)};
  for (const auto& [name, dtype, shape, offsets] : index.entries) {
    source.require_room(offsets[1] - offsets[0], name);
    contents.arrays.emplace(name, offloaded(read_values(source, dtype, shape, name)));
  }
  source.require_end();
  return contents;
}

Safetensors defer_safetensors(const std::filesystem::path& path) {
  Index index = read_index(*open_bytes(path));
  const uint64_t size = index.start + (index.entries.empty() ? 0 : index.entries.back().offsets[1]);
  if (std::error_code ignored; std::filesystem::file_size(path, ignored) != size)
    fail("its index needs {} bytes, so it is cut short or damaged", size);
  Safetensors contents{{}, std::move(index.metadata)};
  for (const auto& [name, dtype, shape, offsets] : index.entries) {
    const TensorType type{named(dtype_names, dtype, "element type"), shape};
    contents.arrays.emplace(name,
                            Array::deferred(type, std::make_shared<StoredArray>(path, index.start + offsets[0], type)));
  }
  return contents;
}

std::string safetensors_bytes(const Safetensors& contents) {
  const std::string header = header_of(contents);
  std::string bytes;
  for (const std::string_view part : parts_of(header, contents)) bytes += part;
  return bytes;
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  write_file_of_parts(path, parts_of(header_of(contents), contents));
}

}  // namespace fulltilt
