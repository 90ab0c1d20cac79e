#include <cmath>
#include <map>
#include <numbers>

#include "check/agreement.h"
#include "core/integers.h"
#include "core/random.h"
#include "device/open_backend.h"
#include "graph/primitives.h"
#include "nn/augmentation/augment.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

constexpr double degree = std::numbers::pi / 180;

Array random_bytes(const Shape& shape) {
  Random random(1, "bytes");
  Array array(TensorType{DType::uint8, shape});
  for (uint8_t& value : array.mutable_values<uint8_t>()) value = static_cast<uint8_t>(random.below(256));
  return array;
}

/// Reads a batch of images, with or without an axis of channels.
struct Images {
  double operator()(int64_t i, int64_t y, int64_t x, int64_t c) const {
    return array.at((((((i * height()) + y) * width()) + x) * channels()) + c);
  }
  int64_t count() const { return array.shape()[0]; }
  int64_t height() const { return array.shape()[1]; }
  int64_t width() const { return array.shape()[2]; }
  int64_t channels() const { return array.shape().size() == 4 ? array.shape()[3] : 1; }

  Array array;
};

struct Outcome {
  double drawn(const std::string& name, int64_t i) const { return draws.at(name).at(i); }
  double either_way(const std::string& name, int64_t i, double limit) const {
    return ((2 * drawn(name, i)) - 1) * limit;
  }
  int64_t partner(int64_t i) const { return std::llround(partners.at(i)); }

  Images images;
  Array partners;
  Array own_shares;
  std::map<std::string, Array> draws;
};

void expect_pixels(const Images& got, double tolerance,
                   const std::function<double(int64_t, int64_t, int64_t, int64_t)>& expected) {
  Shape at(4, 0);
  for (bool more = true; more; more = next_index(at, {got.count(), got.height(), got.width(), got.channels()}))
    ASSERT_NEAR(got(at[0], at[1], at[2], at[3]), expected(at[0], at[1], at[2], at[3]), tolerance) << to_string(at);
}

/// The cell that stands for one which may be outside the image; -1 for black.
int64_t cell_for(int64_t cell, int64_t extent, FillMode fill) {
  while (cell < 0 || cell >= extent) {
    if (fill == FillMode::constant) return -1;
    if (fill == FillMode::nearest) return cell < 0 ? 0 : extent - 1;
    if (fill == FillMode::wrap) cell += cell < 0 ? extent : -extent;
    if (fill == FillMode::reflect) cell = cell < 0 ? -1 - cell : (2 * extent) - 1 - cell;
  }
  return cell;
}

double sample(const Images& images, int64_t i, double y, double x, int64_t c, FillMode fill) {
  double total = 0;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      const int64_t own_row = cell_for(std::llround(row), images.height(), fill);
      const int64_t own_column = cell_for(std::llround(column), images.width(), fill);
      if (own_row >= 0 && own_column >= 0)
        total += images(i, own_row, own_column, c) * (1 - std::abs(y - row)) * (1 - std::abs(x - column));
    }
  }
  return total;
}

/// The rows and the columns in which one image differs from another, and how many pixels do.
struct Difference {
  Difference(const Images& a, const Images& b, int64_t i) {
    for (int64_t y = 0; y < a.height(); ++y) {
      for (int64_t x = 0; x < a.width(); ++x) {
        if (a(i, y, x, 0) == b(i, y, x, 0)) continue;
        rows.insert(y);
        columns.insert(x);
        ++pixels;
      }
    }
  }

  std::set<int64_t> rows;
  std::set<int64_t> columns;
  size_t pixels = 0;
};

class Augmenting : public OnEachDevice {
 protected:
  Outcome run(const Augmentation& augmentation, const Array& images) {
    Graph graph{{parameter(images.type())}, {}};
    std::vector arguments{images};
    Outcome outcome;
    const auto draw = [&](const std::string& name, const Shape& shape) {
      Random random(0, name);
      Array values(TensorType{DType::float32, shape});
      for (float& value : values.mutable_values<float>()) value = static_cast<float>(random.below(1 << 24)) * 0x1p-24F;
      EXPECT_TRUE(outcome.draws.emplace(name, values).second) << name << " was drawn twice";
      arguments.push_back(values);
      return graph.parameters.emplace_back(parameter(values.type()));
    };
    const AugmentedImages result = augment(augmentation, Tensor(graph.parameters[0]), draw);
    graph.results = {result.images};
    if (result.partners.defined()) graph.results = {result.images, result.partners, result.own_shares};
    const std::vector<Array> arrays = run_once(*backend_, {optimize(graph)}, arguments);
    EXPECT_EQ(arrays[0].type(), (TensorType{DType::float32, images.shape()}));
    outcome.images = {arrays[0]};
    if (arrays.size() > 1) std::tie(outcome.partners, outcome.own_shares) = std::tie(arrays[1], arrays[2]);
    return outcome;
  }

 private:
  std::unique_ptr<Backend> backend_ = open_backend({.device = GetParam()});
};
INSTANTIATE_TEST_SUITE_P(, Augmenting, ::testing::ValuesIn(join(compiled_devices(), {"reference"})), device_label);

TEST_P(Augmenting, FlipsAloneAreExact) {
  for (const Images& x : {Images{random_floats({12, 5, 19, 3}, 1)}, Images{random_bytes({12, 3, 37})}}) {
    const Outcome got = run({.flip = true, .vflip = true}, x.array);
    expect_pixels(got.images, 0, [&](int64_t i, int64_t row, int64_t column, int64_t c) {
      return x(i, got.drawn("vflip", i) < 0.5 ? x.height() - 1 - row : row,
               got.drawn("flip", i) < 0.5 ? x.width() - 1 - column : column, c);
    });
  }
}

TEST_P(Augmenting, OneResamplingUndoesEachMoveInTurn) {
  for (const auto& [fill, shape] : {std::pair(FillMode::reflect, Shape{9, 7, 19, 3}),
                                    {FillMode::nearest, {9, 12, 5}},
                                    {FillMode::wrap, {9, 4, 11, 2}},
                                    {FillMode::constant, {9, 10, 9, 1}},
                                    {FillMode::reflect, {3, 1, 6, 4}},
                                    {FillMode::reflect, {1, 6, 1}}}) {
    SCOPED_TRACE(to_string(shape));
    const Images images{random_bytes(shape)};
    const Augmentation options{true, true, 120, 20, 0.5, 0.4, 0.6, fill};
    const Outcome got = run(options, images.array);
    const auto height = static_cast<double>(shape[1]);
    const auto width = static_cast<double>(shape[2]);
    expect_pixels(got.images, 5e-3, [&](int64_t i, int64_t row, int64_t column, int64_t c) {
      double x = static_cast<double>(column) - ((width - 1) / 2) - got.either_way("shift_x", i, 0.4 * width);
      double y = static_cast<double>(row) - ((height - 1) / 2) - got.either_way("shift_y", i, 0.4 * height);
      const double radius = std::hypot(x, y) / (1 + got.either_way("zoom", i, 0.5));
      const double angle = std::atan2(y, x) + got.either_way("rotate", i, 120 * degree);
      y = radius * std::sin(angle);
      x = (radius * std::cos(angle)) + (y * std::tan(got.either_way("shear", i, 20 * degree)));
      if (got.drawn("flip", i) < 0.5) x = -x;
      if (got.drawn("vflip", i) < 0.5) y = -y;
      const double side = 0.6 + (0.4 * got.drawn("crop", i));
      const double left = got.drawn("crop_x", i) * (1 - side) * width;
      const double top = got.drawn("crop_y", i) * (1 - side) * height;
      return sample(images, i, top + (side * (y + (height / 2))) - 0.5, left + (side * (x + (width / 2))) - 0.5, c,
                    options.fill);
    });
  }
}

TEST_P(Augmenting, ColoursAreClippedOnlyForBytes) {
  for (const Images& x :
       {Images{random_bytes({6, 4, 5, 3})}, Images{random_floats({6, 4, 5, 3}, 1)}, Images{random_bytes({6, 4, 5})}}) {
    const Outcome got = run({.brightness = 0.8, .contrast = 0.7, .saturation = 0.9}, x.array);
    const auto kept = [&](double value) {
      return x.array.dtype() == DType::uint8 ? std::clamp(value, 0.0, 255.0) : value;
    };
    expect_pixels(got.images, 2e-4, [&](int64_t i, int64_t row, int64_t column, int64_t channel) {
      const auto lit = [&](int64_t y, int64_t at, int64_t c) {
        return kept(x(i, y, at, c) * (1 + got.either_way("brightness", i, 0.8)));
      };
      const auto contrasted = [&](int64_t c) {
        double mean = 0;
        for (int64_t pixel = 0; pixel < 20; ++pixel) mean += lit(pixel / 5, pixel % 5, c) / 20;
        return kept(std::lerp(mean, lit(row, column, c), 1 + got.either_way("contrast", i, 0.7)));
      };
      if (x.channels() == 1) return contrasted(0);
      const double grey = (0.2989 * contrasted(0)) + (0.587 * contrasted(1)) + (0.114 * contrasted(2));
      return kept(std::lerp(grey, contrasted(channel), 1 + got.either_way("saturation", i, 0.9)));
    });
  }
}

TEST_P(Augmenting, CutoutBlanksOneWholeRectangleAnywhere) {
  const Images x{random_floats({150, 4, 8, 2}, 1)};
  const Outcome got = run({.cutout = 0.5}, x.array);
  std::set<std::pair<int64_t, int64_t>> corners;
  for (int64_t i = 0; i < x.count(); ++i) {
    const Difference blank(got.images, x, i);
    ASSERT_EQ(blank.pixels, 8);
    corners.emplace(*blank.rows.begin(), *blank.columns.begin());
    EXPECT_EQ(*blank.rows.rbegin() - *blank.rows.begin(), 1);
    EXPECT_EQ(*blank.columns.rbegin() - *blank.columns.begin(), 3);
    EXPECT_EQ(got.images(i, *blank.rows.begin(), *blank.columns.begin(), 1), 0);
  }
  EXPECT_EQ(corners.size(), 3 * 5);
}

TEST_P(Augmenting, MixUpBlendsEachExampleWithAnother) {
  const Images x{random_bytes({7, 3, 4, 3})};
  const Outcome got = run({.mixup = 2}, x.array);
  for (int64_t i = 0; i < x.count(); ++i) {
    ASSERT_NE(got.partner(i), i);
    ASSERT_THAT(got.partner(i), ::testing::AllOf(::testing::Ge(0), ::testing::Lt(7)));
  }
  expect_pixels(got.images, 1e-4, [&](int64_t i, int64_t y, int64_t at, int64_t c) {
    return std::lerp(x(got.partner(i), y, at, c), x(i, y, at, c), got.own_shares.at(i));
  });
}

TEST_P(Augmenting, CutMixReportsTheAreaThatItLeft) {
  const Images x{random_floats({60, 7, 10}, 1)};
  const Outcome got = run({.cutmix = 1}, x.array);
  double mean = 0;
  for (int64_t i = 0; i < x.count(); ++i) {
    const Difference patch(got.images, x, i);
    EXPECT_EQ(patch.pixels, patch.rows.size() * patch.columns.size());
    EXPECT_NEAR(got.own_shares.at(i), 1 - (static_cast<double>(patch.pixels) / 70), 1e-6);
    mean += got.own_shares.at(i) / 60;
  }
  EXPECT_NEAR(mean, 0.5, 0.1);
  expect_pixels(got.images, 0, [&](int64_t i, int64_t y, int64_t at, int64_t c) {
    return x(got.images(i, y, at, c) == x(i, y, at, c) ? i : got.partner(i), y, at, c);
  });
}

TEST_P(Augmenting, WithBothMixesEachExampleGetsOne) {
  const Array x = random_floats({20, 6, 5}, 1);
  const Outcome both = run({.mixup = 1, .cutmix = 1}, x);
  const std::array alone{run({.mixup = 1}, x), run({.cutmix = 1}, x)};
  const auto chosen = [&](int64_t i) -> const Outcome& {
    return alone.at(both.drawn("mixup_or_cutmix", i) < 0.5 ? 0 : 1);
  };
  for (int64_t i = 0; i < 20; ++i) EXPECT_NEAR(both.own_shares.at(i), chosen(i).own_shares.at(i), 1e-6);
  expect_pixels(both.images, 1e-5,
                [&](int64_t i, int64_t y, int64_t at, int64_t c) { return chosen(i).images(i, y, at, c); });
}

TEST_P(Augmenting, ALoneExampleMixesWithItself) {
  const Images x{random_floats({1, 4, 5, 3}, 1)};
  const Outcome got = run({.mixup = 1, .cutmix = 1}, x.array);
  EXPECT_EQ(got.partner(0), 0);
  expect_pixels(got.images, 0, x);
}

TEST_P(Augmenting, SharesFollowTheBetaDistribution) {
  constexpr int64_t count = 10'000;
  const std::map<double, std::function<double(double)>> distributions{
      {0.5, [](double x) { return 2 * std::asin(std::sqrt(x)) / std::numbers::pi; }},
      {1, [](double x) { return x; }},
      {2, [](double x) { return x * x * (3 - (2 * x)); }}};
  for (const double alpha : {0.01, 0.2, 0.5, 1.0, 2.0, 50.0}) {
    std::vector<double> shares = values_of(run({.mixup = alpha}, random_bytes({count, 1, 1})).own_shares);
    double variance = 0;
    for (const double share : shares) variance += std::pow(share - 0.5, 2) / count;
    EXPECT_NEAR(variance * 4 * ((2 * alpha) + 1), 1, 0.05) << alpha;
    if (!distributions.contains(alpha)) continue;
    std::ranges::sort(shares);
    for (int64_t i = 0; i < count; i += 100)
      EXPECT_NEAR(distributions.at(alpha)(shares[i]), static_cast<double>(i) / count, 0.02) << alpha;
  }
}

TEST(Augmentation, NeedsImages) {
  EXPECT_THAT(error_of([] { augment({.flip = true}, full({2, 5}, 0), {}); }), HasSubstr("each example is [5]"));
}

TEST(Augmentation, IsReadFromTextAndWrittenBack) {
  const Augmentation parsed = parse_augmentation("hflip, rotate = 7.5,cutmix,fill=wrap,smooth=0.05,zoom,");
  EXPECT_EQ(
      parsed,
      (Augmentation{
          .flip = true, .rotate = 7.5, .zoom = 0.1, .fill = FillMode::wrap, .cutmix = 1, .label_smoothing = 0.05}));
  EXPECT_EQ(to_string(parsed), "flip,rotate=7.5,zoom=0.1,cutmix=1,label_smoothing=0.05,fill=wrap");
  const Augmentation all{true, true, 1, 2, 0.3, 0.4, 0.5, FillMode::constant, 0.6, 0.7, 0.8, 0.9, 3, 4, 1.0 / 3};
  EXPECT_EQ(parse_augmentation(to_string(all)), all);
  EXPECT_EQ(geometric_part(all), (Augmentation{true, true, 1, 2, 0.3, 0.4, 0.5, FillMode::constant}));
  EXPECT_EQ(parse_augmentation("none"), Augmentation{});
  EXPECT_EQ(to_string(Augmentation{}), "none");
  EXPECT_FALSE(changes_images(parse_augmentation("label-smoothing,fill=nearest")));
  EXPECT_TRUE(changes_images(parse_augmentation("cutout")));
}

TEST(Augmentation, SaysWhatIsWrongWithItsText) {
  for (const auto& [text, message] :
       std::map<std::string, std::string>{{"flop", "there is no augmentation 'flop'; choose from flip, vflip, rotate"},
                                          {"flip=1", "'flip' takes no value"},
                                          {"rotate=15deg", "takes a number, as in rotate=15, not '15deg'"},
                                          {"rotate=", "takes a number"},
                                          {"rotate=200", "an angle in degrees, and must be from 0 to 180, not 200"},
                                          {"zoom=1", "from 0 to below 1, not 1"},
                                          {"shift=-0.1", "from 0 to 1, not -0.1"},
                                          {"mixup=nan", "not nan"},
                                          {"fill", "needs a mode"},
                                          {"fill=black", "choose from reflect, nearest, wrap, constant"},
                                          {"flip,hflip", "'flip' is given twice"},
                                          {"none,flip", "must stand alone"}}) {
    EXPECT_THAT(error_of([&] { parse_augmentation(text); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace fulltilt::test
