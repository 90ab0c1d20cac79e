#include "models/hub/weight_files.h"

#include <set>

#include "core/files.h"
#include "core/integers.h"
#include "core/offload.h"
#include "data/values.h"
#include "formats/safetensors.h"
#include "models/hub/hub_model.h"
#include "models/model_contents.h"

namespace fulltilt::hub {
namespace {

namespace fs = std::filesystem;

/// Transposes each of `batch` consecutive matrices of `rows` rows.
Array transposed(const Array& from, int64_t batch, int64_t rows) {
  constexpr int64_t block = 32;
  const int64_t columns = from.size() / batch / rows;
  Array to(from.type());
  const std::span<const float> source = from.values<float>();
  const std::span<float> target = to.mutable_values<float>();
  for (int64_t start = 0; start < from.size(); start += rows * columns) {
    for (int64_t top = 0; top < rows; top += block) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = top; row < std::min(top + block, rows); ++row)
          target[start + (column * rows) + row] = source[start + (row * columns) + column];
      }
    }
  }
  return to;
}

/// Converts one weight between Keras's layout and PyTorch's.
class Conversion {
 public:
  Conversion(const Link& link, const Shape& ours)
      : ours_(ours),
        inputs_(element_count({ours.begin(), ours.begin() + link.input_axes})),
        outputs_(element_count(ours) / inputs_),
        is_kernel_(link.keeps_axes && link.input_axes > 0),
        theirs_(is_kernel_            ? Shape{ours[3], ours[2], ours[0], ours[1]}
                : link.keeps_axes     ? ours
                : link.input_axes > 0 ? Shape{outputs_, inputs_}
                                      : Shape{outputs_}) {}

  const Shape& theirs() const { return theirs_; }

  Array to_ours(Array value) const {
    if (is_kernel_) value = transposed(value, outputs_, ours_[2]);
    return (inputs_ > 1 ? transposed(value, 1, outputs_) : value).reshaped(ours_);
  }

  Array to_theirs(Array value) const {
    if (inputs_ > 1) value = transposed(value, 1, inputs_);
    return (is_kernel_ ? transposed(value, outputs_, ours_[0] * ours_[1]) : value).reshaped(theirs_);
  }

 private:
  Shape ours_;
  int64_t inputs_;
  int64_t outputs_;
  bool is_kernel_;
  Shape theirs_;
};

Conversion conversion_for(const Link& link, const Model& model) {
  return {link, std::ranges::find(model.weights(), link.ours, &WeightInfo::name)->shape};
}

std::set<std::string> file_names(const fs::path& folder) {
  const fs::path index = folder / "model.safetensors.index.json";
  if (path_exists(folder / weights_file)) return {weights_file};
  if (!path_exists(index)) {
    fail(
        "{} has no {}; {}", folder.string(), weights_file,
        path_exists(folder / "pytorch_model.bin")
            ? "pytorch_model.bin is a pickle, which can run code, so load it in Python and save it again as safetensors"
            : "download that too");
  }
  const std::string text = read_file(index);
  return in_context(index.string(), [&] {
    std::set<std::string> names;
    const Json json = parse_json(text);
    reading_json([&] {
      for (const Json& name : json.at("weight_map")) names.insert(name.get<std::string>());
    });
    for (const std::string& name : names) {
      if (name.find('/') != std::string::npos) fail("it names '{}', which is not in its folder", name);
    }
    return names;
  });
}

/// A weight's name without the backbone's prefix, and with the legacy gamma and beta renamed to weight and bias.
std::string plain_name(std::string name, const std::string& prefix) {
  if (name.starts_with(prefix)) name.erase(0, prefix.size());
  if (name.ends_with(".gamma")) return name.substr(0, name.rfind('.')) + ".weight";
  return name.ends_with(".beta") ? name.substr(0, name.rfind('.')) + ".bias" : name;
}

}  // namespace

void read_weights(const fs::path& folder, Model& model) {
  const Layout& layout = model.contents().hub->layout;
  if (layout.library) {
    in_context(folder.string(), [&] {
      layout.library->read_weights(folder,
                                   [&](const std::string& name, const Array& value) { model.set_weight(name, value); });
    });
    return;
  }
  std::map<std::string, Array> stored;
  for (const std::string& file : file_names(folder)) {
    const std::unique_ptr<ByteSource> source = open_bytes(folder / file);
    for (auto& [name, array] : in_context((folder / file).string(), [&] { return read_safetensors(*source); }).arrays)
      stored[plain_name(name, layout.prefix)] = std::move(array);
  }
  for (const Link& link : layout.links) {
    const auto entry = stored.extract(plain_name(link.theirs, layout.prefix));
    if (!entry && link.part == Link::Part::pooler) continue;
    if (!entry) fail("{}: its weights have no '{}', which config.json calls for", folder.string(), link.theirs);
    const Conversion conversion = conversion_for(link, model);
    if (const TensorType wanted{DType::float32, conversion.theirs()}; entry.mapped().type() != wanted) {
      fail("{}: its weight '{}' is {}, but config.json calls for {}", folder.string(), link.theirs,
           to_string(entry.mapped().type()), to_string(wanted));
    }
    if (first_non_finite(entry.mapped()))
      fail("{}: its weight '{}' holds a NaN or an infinity", folder.string(), link.theirs);
    model.set_weight(link.ours, conversion.to_ours(entry.mapped()));
  }
}

void write_weights(const fs::path& folder, const Model& model, const std::map<std::string, Array>& replacements) {
  const Layout& layout = model.contents().hub->layout;
  const auto value_of = [&](const std::string& name) {
    return (replacements.contains(name) ? replacements.at(name) : model.weight(name)).fetched();
  };
  if (layout.library) {
    in_context(folder.string(), [&] { layout.library->write_weights(folder, value_of); });
    return;
  }
  Safetensors contents{{}, {{"format", "pt"}}};
  for (const Link& link : layout.links)
    contents.arrays.emplace(link.theirs, offloaded(conversion_for(link, model).to_theirs(value_of(link.ours))));
  write_safetensors(folder / weights_file, contents);
}

}  // namespace fulltilt::hub
