#include "models/builtin_encoder.h"

#include <cmath>

#include "data/values.h"
#include "models/hub/hub_model.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace {

constexpr int64_t usual_length = 128;
constexpr double most_tokens = 1 << 21;

int64_t vocabulary_size(const Selection& data) {
  const TensorType& example = data.inputs[0]->example();
  if (example.shape.size() != 1)
    fail("bert takes text, or a row of token ids for each example, but each is {}", to_string(example));
  double largest = 1;
  for_each_block(*data.inputs[0], data.rows, [&](int64_t first, const Array& block) {
    for_each_value(block, [&](int64_t position, double id) {
      if (id < 0 || id >= most_tokens || id != std::floor(id)) {
        fail("bert takes text, or token ids from 0 to {}, but example {} holds {}", most_tokens - 1,
             first + (position / example.shape[0]), id);
      }
      largest = std::max(largest, id);
    });
  });
  return static_cast<int64_t>(largest) + 1;
}

}  // namespace

std::shared_ptr<const PreprocessorSpec> builtin_encoder_preprocessor() {
  return std::make_shared<PreprocessorSpec>(PreprocessorSpec{.longest_text = usual_length, .is_from_scratch = true});
}

Model builtin_encoder(const Selection& data, const Head& head, uint64_t seed) {
  const InputEncoding* text = data.encoding && data.encoding->input.text ? &data.encoding->input : nullptr;
  const TokenizerPtr tokenizer = text != nullptr ? text->text.value().tokenizer : nullptr;
  const int64_t tokens = tokenizer ? tokenizer->size() : vocabulary_size(data);
  const Json config{{"model_type", "bert"},
                    {"vocab_size", tokens},
                    {"max_position_embeddings", (text != nullptr ? text->example : data.inputs[0]->example()).shape[0]},
                    {"hidden_size", 256},
                    {"intermediate_size", 1024},
                    {"num_attention_heads", 4},
                    {"num_hidden_layers", 2},
                    {"type_vocab_size", text != nullptr && !text->text.value().pair_column.empty() ? 2 : 1}};
  const Head logits = of_logits(head);
  Model model = hub::make_model(config, tokenizer, logits.layer.units, {std::string(builtin_encoder_name), seed});
  model.contents().settings = {Optimizer{.schedule = Schedule{.decay = Decay::cosine, .warmup_share = 0.1}},
                               logits.loss, metrics_for(logits.loss)};
  model.contents().recipe = {.warmup_steps = 100, .averaging = 0.1, .patience_steps = 500, .tolerance = 5e-3};
  return model;
}

}  // namespace fulltilt
