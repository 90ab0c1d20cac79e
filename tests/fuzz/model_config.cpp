// The JSON that describes a Keras model.
#include <algorithm>

#include "core/random.h"
#include "fulltilt/keras.h"
#include "fuzz/fuzz_target.h"
#include "models/keras/model_writer.h"
#include "models/model_contents.h"

namespace fulltilt::test {
namespace {

void collect(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& part : value) collect(part, values);
}

/// Replaces one value with an awkward one or with another from the same document, or takes a part from it.
void mutate(Json& root, Random& random) {
  static const Json awkward = Json::parse(R"([null, true, false, 0, 1, -1, 2, 3, -2, 7, 0.5, -0.5, 1e300, 2147483648,
      4611686018427387904, -9223372036854775808, "", "same", "channels_first", "int32", [], [0], [-1], [1, 1], [null],
      [2, 2, 2], [[1, 2], [3, 4]], {}])");
  std::vector<Json*> values;
  collect(root, values);
  Json& value = *values[random.below(std::ssize(values))];
  const int64_t choice = random.below(4);
  if (choice == 0 && value.is_structured() && !value.empty()) {
    value.erase(std::next(value.begin(), random.below(static_cast<int64_t>(value.size()))));
  } else {
    value = choice == 1 ? *values[random.below(std::ssize(values))]
                        : awkward[random.below(static_cast<int64_t>(awkward.size()))];
  }
}

Model branching_model() {
  const Symbol ids = input({5}, DType::int32);
  const Symbol words = Layer(Embedding{9, 4, true})(ids);
  const Symbol attended = Layer(MultiHeadAttention{2, 2})({words, words}, {.use_causal_mask = true});
  const Symbol sum = Layer(Add{})({words, attended});
  return {{ids}, {Layer(Concatenate{})({sum, words}), Layer(Dot{{1}})({sum, words})}};
}

}  // namespace

void read_input(std::string_view bytes) { model_from_keras(bytes, "3.0.0"); }

std::vector<std::string> seeds() {
  const Model compiled = sequential({3}, {Dense{2}, Dropout{0.1}, Activation::sigmoid});
  compiled.contents().settings = {
      .optimizer = adam(0.01), .loss = BinaryFocalCrossentropy{}, .metrics = {metric_named("auc")}};
  const std::vector<Model> models{
      compiled,
      branching_model(),
      sequential({6, 6, 2}, {ZeroPadding2D{{1, 0, 0, 2}}, Conv2D{2, 3}, BatchNormalization{}, MaxPooling2D{}}),
      sequential({4, 4, 2}, {Conv2DTranspose{2, 3}, UpSampling2D{}, Cropping2D{{0, 1, 2, 0}}, GroupNormalization{2}}),
      sequential({6, 6, 3}, {Resizing{4, 4}, RandomFlip{}, RandomCrop{3, 3}, Rescaling{{0.5}}, Normalization{}}),
      sequential({6, 2}, {SeparableConv1D{3, 2}, PReLU{}, Permute{{2, 1}}, LayerNormalization{}, Reshape{{5, 3}}})};
  std::vector<std::string> configs;
  for (const Model& model : models) configs.push_back(json_text(keras::write_model_config(model)));
  return configs;
}

}  // namespace fulltilt::test

// Weak, because only libFuzzer has it.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

/// Changing bytes mostly breaks the syntax, so most mutations change values instead.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned int seed) {
  fulltilt::Random random(seed, "mutation");
  fulltilt::Json root = fulltilt::Json::parse(data, data + size, nullptr, false);
  if (root.is_discarded() || random.below(8) == 0) return LLVMFuzzerMutate(data, size, room);
  fulltilt::test::mutate(root, random);
  const std::string text = root.dump();
  if (text.size() > room) return size;
  std::ranges::copy(text, data);
  return text.size();
}
