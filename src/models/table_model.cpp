// The design takes piecewise-linear embeddings from Gorishniy et al., "On embeddings for numerical features in tabular
// deep learning" (2022), and a scale for each column that learns fast from Holzmüller et al., "Better by default"
// (2024). The numbers were chosen by `bench/tables.py --tuning`.
#include "models/table_model.h"

#include <algorithm>
#include <bit>

#include "data/records/embedded_features.h"
#include "models/builtin_bodies.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace {

constexpr int curves_per_place = 8;
constexpr int64_t embedding_width = 8;
constexpr int64_t hidden_width = 256;
/// From so many rows on, a third hidden layer pays.
constexpr int64_t many_rows = 20'000;

/// A layer that belongs to single columns. It starts small and learns faster than the dense layers, so the columns
/// that matter come to the fore before the others can be memorised.
struct ColumnLayer {
  const char* name;
  /// Without one, it starts as in Keras.
  std::optional<float> initial_value;
  double rate_factor;
};
constexpr ColumnLayer curve_layer{"curve", 0, 5};
// Were a table all categories and these 0, no unit would be active and nothing would be learnt.
constexpr ColumnLayer category_layer{"categories", std::nullopt, 10};
constexpr ColumnLayer scale_layer{"column_scales", 0.5, 20};

/// Each place becomes a row of ramps, one for each interval. A curve is a weighted sum of its own column's ramps, which
/// is what a depthwise convolution over all of them computes.
std::vector<Symbol> curves_of(const Symbol& places) {
  std::vector<double> offsets(most_intervals);
  for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = -static_cast<double>(i);
  const Symbol ramps =
      through(places, {RepeatVector{most_intervals}, Permute{{2, 1}}, Rescaling{{most_intervals}, offsets},
                       Permute{{2, 1}}, ReLU{.max_value = 1}, Rescaling{{1}, {-0.5}}});
  std::vector<Symbol> curves;
  // One layer with a depth multiplier would be a grouped convolution, which is far slower on a CPU.
  for (int i = 0; i < curves_per_place; ++i) {
    const Layer curve(DepthwiseConv1D{.kernel_size = most_intervals, .use_bias = false},
                      {fmt::format("{}_{}", curve_layer.name, i)});
    curves.push_back(through(ramps, {curve, Flatten{}}));
  }
  return curves;
}

/// Dropping whole embeddings trains the model on zeros, which the entry for unseen categories starts near. So that
/// entry has a meaning even if no category is rare.
Symbol embeddings_of(const Symbol& ids, const EmbeddedLayout& layout) {
  return through(ids, {Layer(Embedding{layout.entries, embedding_width}, {category_layer.name}),
                       Dropout{0.01, Shape{any_extent, layout.ids, 1}}, Flatten{}});
}

Symbol embedded_columns(const Symbol& row, const EmbeddedLayout& layout) {
  const Symbol column = Layer(Reshape{{layout.width(), 1}})(row);
  const auto block = [&](int64_t first, int64_t count) {
    return through(column, {Cropping1D{{first, layout.width() - first - count}}, Flatten{}});
  };
  std::vector<Symbol> parts;
  if (layout.places > 0) parts = curves_of(block(0, layout.places));
  if (layout.values > 0) {
    const Layer scales(DepthwiseConv1D{.kernel_size = 1, .use_bias = false}, {scale_layer.name});
    parts.push_back(through(block(layout.places, layout.values), {Reshape{{1, layout.values}}, scales, Flatten{}}));
  }
  if (layout.ids > 0) parts.push_back(embeddings_of(block(layout.places + layout.values, layout.ids), layout));
  return parts.size() == 1 ? parts[0] : Layer(Concatenate{})(parts);
}

/// Whether the targets were scaled and not centred, which shows that they are never negative.
bool are_amounts(const Selection& data) {
  const std::vector<Scaling>& scalings = data.encoding->target.scalings;
  return !scalings.empty() && std::ranges::min(data.targets[0].values<float>()) >= 0 &&
         std::ranges::all_of(scalings, [](const Scaling& scaling) { return scaling.mean == 0; });
}

/// Sets the first values of the columns' layers too.
Optimizer optimizer_for(Model& model, int64_t steps_per_epoch) {
  // Decay makes a weight forget. With more steps in an epoch, it must still remember as many epochs.
  const double weight_decay =
      0.3 * 64 / static_cast<double>(std::max<uint64_t>(std::bit_floor<uint64_t>(steps_per_epoch), 64));
  Optimizer optimizer = adamw(1e-3, weight_decay, {.beta_2 = 0.98});
  optimizer.schedule = Schedule{Decay::cosine};
  for (const WeightInfo& weight : model.weights()) {
    if (weight.name.ends_with("/bias")) optimizer.exclude_from_weight_decay.push_back(weight.name);
    for (const ColumnLayer& layer : {curve_layer, category_layer, scale_layer}) {
      if (!weight.name.starts_with(layer.name)) continue;
      optimizer.rate_factors[weight.name] = layer.rate_factor;
      if (!layer.initial_value) continue;
      Array values(TensorType{DType::float32, weight.shape});
      std::ranges::fill(values.mutable_values<float>(), *layer.initial_value);
      model.set_weight(weight.name, values);
    }
  }
  return optimizer;
}

}  // namespace

bool has_embedded_columns(const Selection& data) {
  return data.encoding && !data.encoding->input.features.empty() && data.encoding->input.features[0].embedded;
}

Model table_model(const Selection& data, Head head, const ModelOptions& options) {
  const EmbeddedLayout layout = layout_of(data.encoding->input.features);
  const int64_t rows = std::ssize(data.rows);
  if (are_amounts(data) && head.layer.activation == Activation::linear) head.layer.activation = Activation::softplus;
  const Symbol row = input({layout.width()});
  Symbol x = embedded_columns(row, layout);
  for (int i = 0; i < (rows < many_rows ? 2 : 3); ++i) {
    x = through(x, {Dense{hidden_width, Activation::relu}});
    // On the tuning tables, dropout made predicted quantities worse.
    if (data.encoding->target.task != TargetKind::numeric) x = through(x, {Dropout{0.1}});
  }
  Model model({row}, {Layer(head.layer)(x)}, options);

  // An epoch has 32 to 64 steps, unless the table is very small or very large.
  const auto batch_size = static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor<uint64_t>(rows / 32), 32, 512));
  model.contents().settings = {optimizer_for(model, rows / batch_size), head.loss, metrics_for(head.loss)};
  model.contents().recipe = {.batch_size = batch_size,
                             .usual_epochs = 30,
                             .averaging = 0.6,
                             .patience_steps = 1000,
                             .least_patience = 3,
                             .most_patience = 50,
                             .tolerance = 3e-3};
  return model;
}

}  // namespace fulltilt
