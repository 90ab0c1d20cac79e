#include "recipes/assessment/example_inputs.h"

#include <fmt/format.h>

#include <cmath>

#include "data/records/records.h"
#include "data/values.h"
#include "formats/unicode.h"

namespace fulltilt::recipes {
namespace {

constexpr int64_t thumbnail_side = 192;
constexpr int thumbnail_quality = 80;
constexpr size_t most_columns = 24;
constexpr size_t longest_cell = 60;
constexpr size_t longest_text = 500;

std::string base64_of(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 3) {
    uint32_t group = 0;
    for (size_t at = i; at < i + 3; ++at)
      group = (group << 8) | (at < bytes.size() ? static_cast<uint8_t>(bytes[at]) : 0U);
    for (size_t k = 0; k < 4; ++k) text += i + k <= bytes.size() ? digits[(group >> (18 - (6 * k))) & 63] : '=';
  }
  return text;
}

/// `shape`, shrunk if need be to fit a thumbnail.
ImageShape within_thumbnail(const ImageShape& shape) {
  const int64_t longer = std::max({shape.height, shape.width, thumbnail_side});
  const auto shrunk = [&](int64_t side) { return std::max<int64_t>(side * thumbnail_side / longer, 1); };
  return {shrunk(shape.height), shrunk(shape.width), shape.channels};
}

/// A small image is enlarged by a whole factor, so that its pixels stay sharp.
std::string thumbnail(std::span<const uint8_t> pixels, const ImageShape& shape) {
  const auto [height, width, channels] = shape;
  const int64_t factor = thumbnail_side / std::max(height, width);
  std::vector<uint8_t> enlarged;
  for (int64_t y = 0; y < height * factor; ++y) {
    for (int64_t x = 0; x < width * factor; ++x) {
      const auto pixel = pixels.subspan((((y / factor) * width) + (x / factor)) * channels, channels);
      enlarged.insert(enlarged.end(), pixel.begin(), pixel.end());
    }
  }
  return base64_of(jpeg_bytes(enlarged, {height * factor, width * factor, channels}, thumbnail_quality));
}

/// The whole picture, and not the crop that the model saw.
void add_pictures_of_files(const Selection& selection, std::vector<WorstExample>& examples) {
  Table::Reader reader(*selection.records->table);
  for (size_t i = 0; i < examples.size(); ++i) {
    const Cell& cell = reader.row(selection.rows[i])[selection.records->roles.inputs[0]];
    const ImageShape shape = within_thumbnail(place_in(cell).shape);
    std::vector<uint8_t> pixels(shape.height * shape.width * shape.channels);
    decode_image(reader.image(cell), shape, pixels);
    examples[i].picture = thumbnail(pixels, shape);
  }
}

/// A matrix that is neither bytes nor square is more likely a series than a grey picture.
std::optional<ImageShape> as_picture(const TensorType& example) {
  const Shape& shape = example.shape;
  if (shape.size() == 3 && (shape[2] == 1 || shape[2] == 3)) return ImageShape{shape[0], shape[1], shape[2]};
  if (shape.size() == 2 && (example.dtype == DType::uint8 || shape[0] == shape[1]))
    return ImageShape{shape[0], shape[1], 1};
  return std::nullopt;
}

/// Bytes are shown as they are, and other numbers over the range that the picture has.
std::string picture_of_array(const Array& image, const ImageShape& from_shape) {
  double low = image.dtype() == DType::uint8 ? 0 : INFINITY;
  double high = image.dtype() == DType::uint8 ? 255 : -INFINITY;
  for_each_value(image, [&](int64_t /*position*/, double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  });
  std::vector<uint8_t> pixels(image.size());
  for_each_value(image, [&](int64_t position, double value) {
    pixels[position] =
        static_cast<uint8_t>(std::lround(255 * std::fmin(std::fmax((value - low) / (high - low), 0), 1)));
  });
  const ImageShape to_shape = within_thumbnail(from_shape);
  if (to_shape == from_shape) return thumbnail(pixels, from_shape);
  std::vector<uint8_t> shrunk(to_shape.height * to_shape.width * to_shape.channels);
  resize_image(pixels, from_shape, shrunk, to_shape);
  return thumbnail(shrunk, to_shape);
}

void add_arrays(const Selection& selection, Assessment& assessment) {
  const RowSource& source = *selection.inputs[0];
  const std::optional<ImageShape> shape = as_picture(source.example());
  if (!shape) {
    const int64_t size = element_count(source.example().shape);
    for (int64_t k = 0; k < std::min<int64_t>(size, most_columns); ++k)
      assessment.columns.push_back(fmt::format("x[{}]", k));
    assessment.omitted_columns = size - std::ssize(assessment.columns);
  }
  for (size_t i = 0; i < assessment.worst.size(); ++i) {
    const Array values = source.gather(Rows(selection.rows).subspan(i, 1));
    WorstExample& example = assessment.worst[i];
    if (shape) example.picture = picture_of_array(values, *shape);
    for (int64_t k = 0; k < std::ssize(assessment.columns); ++k)
      example.cells.push_back(fmt::format("{:g}", values.at(k)));
  }
}

std::string shortened(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  return std::string(text.substr(0, utf8_prefix(text.substr(0, most_bytes)))) + "…";
}

/// The cells as their file spells them, and not as the model gets them.
void add_cells(const Selection& selection, Assessment& assessment) {
  const Records& records = *selection.records;
  const std::vector<size_t>& inputs = records.roles.inputs;
  assessment.are_texts = selection.encoding->input.text.has_value();
  for (const size_t column : std::span(inputs).first(std::min(inputs.size(), most_columns))) {
    assessment.columns.push_back(records.column(column).name);
    const std::vector<std::string> texts = texts_of(selection, column);
    for (size_t i = 0; i < texts.size(); ++i)
      assessment.worst[i].cells.push_back(shortened(texts[i], assessment.are_texts ? longest_text : longest_cell));
  }
  assessment.omitted_columns = std::ssize(inputs) - std::ssize(assessment.columns);
}

}  // namespace

void add_inputs(const Dataset& examples, Assessment& assessment) {
  const std::vector<std::string> ids = ids_of(examples);
  for (size_t i = 0; i < ids.size(); ++i) assessment.worst[i].id = shortened(ids[i], longest_text);
  const SelectionPtr selection = selection_of(examples);
  const Records* records = selection->records.get();
  if (records == nullptr || records->column(records->roles.inputs[0]).kind == Column::Kind::list) {
    add_arrays(*selection, assessment);
  } else if (selection->encoding->input.is_image) {
    add_pictures_of_files(*selection, assessment.worst);
  } else {
    add_cells(*selection, assessment);
  }
}

}  // namespace fulltilt::recipes
