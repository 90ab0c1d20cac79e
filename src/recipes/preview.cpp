// A sheet of augmented examples.
#include <cmath>
#include <numeric>

#include "core/files.h"
#include "core/random.h"
#include "data/values.h"
#include "fulltilt/ops.h"
#include "fulltilt/prepare.h"
#include "recipes/pictures.h"

namespace fulltilt {
namespace {

constexpr int64_t most_rows = 8;
constexpr int64_t columns = 8;
constexpr int64_t gap = 4;
/// Smaller images are enlarged by a whole factor, so that their pixels stay sharp.
constexpr int64_t shortest_side = 96;

/// Bytes are shown as they are, and other numbers over the range that they have.
std::pair<double, double> range_of(const Array& images) {
  if (images.dtype() == DType::uint8) return {0, 255};
  std::pair<double, double> range{INFINITY, -INFINITY};
  for_each_value(images, [&](int64_t /*position*/, double value) {
    range = {std::min(range.first, value), std::max(range.second, value)};
  });
  return range;
}

}  // namespace

void save_preview(const Dataset& data, const Augmentation& augmentation, const std::filesystem::path& path,
                  uint64_t seed, const HardwareOptions& hardware) {
  const auto [height, width, channels] = picture_shape(data, "a preview");
  std::vector<int32_t> positions(data.count());
  std::iota(positions.begin(), positions.end(), 0);
  Random(seed, "preview").shuffle(positions);
  positions.resize(std::min(data.count(), most_rows));
  const Array originals = data.read(positions).inputs[0];
  const auto [low, high] = range_of(originals);

  const int64_t factor = std::max<int64_t>(shortest_side / std::max(height, width), 1);
  const Size2 pitch((height * factor) + gap, (width * factor) + gap);
  const ImageShape sheet{(std::ssize(positions) * pitch.height) + gap, (columns * pitch.width) + (3 * gap), channels};
  std::vector<uint8_t> pixels(sheet.height * sheet.width * channels, 255);
  Augmenter augmenter(augmentation, seed, hardware);
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t left = (column * pitch.width) + (column == 0 ? gap : 3 * gap);
    for_each_value(column == 0 ? originals : augmenter(originals, column - 1), [&](int64_t position, double value) {
      const int64_t line = position / (width * channels);
      const int64_t y = (line / height * pitch.height) + gap + (line % height * factor);
      const int64_t x = left + (position / channels % width * factor);
      const double share = (value - low) / (high - low);
      const auto level = static_cast<uint8_t>(std::isnan(share) ? 0 : std::lround(255 * std::clamp(share, 0.0, 1.0)));
      for (int64_t cell = 0; cell < factor * factor; ++cell)
        pixels[((((y + (cell / factor)) * sheet.width) + x + (cell % factor)) * channels) + (position % channels)] =
            level;
    });
  }
  write_file(path, png_bytes(pixels, sheet));
}

}  // namespace fulltilt
