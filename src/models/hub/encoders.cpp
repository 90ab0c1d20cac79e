// BERT, DistilBERT and XLM-RoBERTa, which differ in little but their names and their heads.
#include <fmt/format.h>

#include <cmath>

#include "core/names.h"
#include "models/hub/network.h"

namespace fulltilt::hub {
namespace {

using Tensors = std::vector<Tensor>;

/// The names in transformers of the modules within one encoder block.
struct BlockNames {
  std::string_view stem;
  std::array<std::string_view, 4> projections;
  std::string_view attention_norm;
  std::string_view expansion;
  std::string_view contraction;
  std::string_view norm;
};

constexpr BlockNames bert_names{
    "encoder.layer",
    {"attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"},
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm"};
constexpr BlockNames distilled_names{
    "transformer.layer", {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"},
    "sa_layer_norm",     "ffn.lin1",
    "ffn.lin2",          "output_layer_norm"};

enum class Family : uint8_t { bert, distilbert, roberta };

const NameTable<Family> families{
    {"bert", Family::bert}, {"distilbert", Family::distilbert}, {"xlm-roberta", Family::roberta}};
const NameTable<Activation> activations{
    {"gelu", Activation::gelu}, {"relu", Activation::relu}, {"silu", Activation::silu}};

/// An encoder's settings from its config.json, with the defaults of transformers.
struct Settings {
  explicit Settings(const Json& config)
      : family(named(families, config.at("model_type").get<std::string>(), "supported model_type")) {
    const bool is_distilled = family == Family::distilbert;
    const auto read = [&](auto& setting, const char* key, const char* distilled_key) {
      if (const Json given = config.value(is_distilled ? distilled_key : key, Json()); !given.is_null())
        given.get_to(setting);
    };
    std::string activation_name = "gelu";
    if (is_distilled) blocks = 6;
    if (family == Family::roberta) padding = 1;
    read(tokens, "vocab_size", "vocab_size");
    read(positions, "max_position_embeddings", "max_position_embeddings");
    read(padding, "pad_token_id", "pad_token_id");
    read(width, "hidden_size", "dim");
    read(inner_width, "intermediate_size", "hidden_dim");
    read(heads, "num_attention_heads", "n_heads");
    read(blocks, "num_hidden_layers", "n_layers");
    read(activation_name, "hidden_act", "activation");
    read(dropout, "hidden_dropout_prob", "dropout");
    read(attention_dropout, "attention_probs_dropout_prob", "attention_dropout");
    head_dropout = is_distilled ? 0.2 : dropout;
    read(head_dropout, "classifier_dropout", "seq_classif_dropout");
    if (!is_distilled) epsilon = config.value("layer_norm_eps", epsilon);
    token_types = is_distilled ? 0 : config.value("type_vocab_size", token_types);
    activation = named(activations, activation_name, "supported activation");
    // RoBERTa counts positions from the id after padding's.
    if (family == Family::roberta) first_position = int64_t{padding} + 1;

    if (config.value("position_embedding_type", "absolute") != "absolute" || config.value("is_decoder", false) ||
        !config.value("pruned_heads", Json::object()).empty())
      fail("relative positions, decoders and pruned heads are not supported");
    if (heads < 1 || width % heads != 0) fail("its width, {}, is no multiple of its {} heads", width, heads);
    if (blocks < 1 || blocks > 1000) fail("it must have from 1 to 1000 layers, not {}", blocks);
    if (padding < 0 || positions <= first_position) fail("it has no positions for a text");
  }

  Family family;
  int64_t tokens = 30'522;
  int64_t positions = 512;
  int64_t first_position = 0;
  int64_t token_types = 2;
  int32_t padding = 0;
  int64_t width = 768;
  int64_t inner_width = 3072;
  int64_t heads = 12;
  int64_t blocks = 12;
  Activation activation = Activation::gelu;
  double dropout = 0.1;
  double attention_dropout = 0.1;
  double head_dropout = 0;
  double epsilon = 1e-12;
};

Tensor is_of_second_text(const Tensor& marked_ids) { return greater_equal(marked_ids, second_text_mark); }

/// The sum of a token's embeddings. `types` has those of one or two types. Choosing between them, in place of a lookup
/// for each token, spares the gradient a scatter of the whole batch into two rows.
Tensor with_token_types(const Tensor& words, const Tensor& places, const Tensor& types, const Tensor& marked_ids) {
  const auto type = [&](int64_t number) { return slice(types, {0, number, 0}, {1, 1, types.extent(2)}); };
  if (types.extent(1) == 1) return words + (places + types);
  const Tensor is_second = expand_dims(is_of_second_text(marked_ids), -1);
  return words + (places + type(0)) + where(is_second, type(1) - type(0), 0);
}

/// Our layers have the names of the modules in transformers.
class EncoderWiring {
 public:
  explicit EncoderWiring(const Settings& settings) : s_(settings) {
    const bool is_distilled = s_.family == Family::distilbert;
    layout.prefix = is_distilled ? "distilbert." : s_.family == Family::bert ? "bert." : "roberta.";
    layout.classifier = std::string(is_distilled                ? "DistilBert"
                                    : s_.family == Family::bert ? "Bert"
                                                                : "XLMRoberta") +
                        "ForSequenceClassification";
  }

  Symbol wire(const Symbol& marked_ids, int32_t padding, int64_t outputs) {
    layout.blocks.emplace_back();
    const Symbol ids = function("token_ids", [](const Tensors& x) {
      return where(is_of_second_text(x[0]), x[0] - second_text_mark, x[0]);
    })(marked_ids);
    const Symbol is_token = function("mask", [=](const Tensors& x) { return not_equal(x[0], padding); })(ids);
    Symbol x = embeddings(ids, marked_ids);
    for (int64_t number = 0; number < s_.blocks; ++number) x = block(x, is_token, number);
    layout.blocks.emplace_back();
    return head(Layer(Flatten{}, {"features"})(x), outputs);
  }

  Layout layout;

 private:
  static Layer function(const std::string& name, std::function<Tensor(const Tensors&)> compute) {
    return {Lambda{std::move(compute)}, {name}};
  }

  Layer weighted(LayerConfig config, const std::string& name) {
    if (part_ != Link::Part::head) layout.blocks.back().push_back(name);
    return {std::move(config), {name}};
  }

  void link(const std::string& ours, const std::string& theirs, int64_t input_axes = 0, bool keeps_axes = false) {
    layout.links.push_back(
        {ours, (part_ == Link::Part::head ? "" : layout.prefix) + theirs, input_axes, keeps_axes, part_});
  }

  void link_projection(const std::string& ours, const std::string& theirs, int64_t input_axes) {
    link(ours + "/kernel", theirs + ".weight", input_axes);
    link(ours + "/bias", theirs + ".bias");
  }

  Layer dense(const std::string& name, int64_t units, Activation activation = Activation::linear) {
    link_projection(name, name, 1);
    return weighted(Dense{units, activation, true, Initializer::random_uniform}, name);
  }

  Layer norm(const std::string& name) {
    link(name + "/gamma", name + ".weight");
    link(name + "/beta", name + ".bias");
    return weighted(LayerNormalization{.epsilon = s_.epsilon}, name);
  }

  Layer table(const std::string& name, int64_t rows) {
    link(name + "/embeddings", name + ".weight", 0, true);
    return weighted(Embedding{rows, s_.width}, name);
  }

  static Layer dropout(const std::string& after, double rate) { return {Dropout{rate}, {after + ".dropout"}}; }

  Symbol embeddings(const Symbol& ids, const Symbol& marked_ids) {
    const Layer places = function("embeddings.positions", [first = s_.first_position](const Tensors& x) {
      return reshape(arange(x[0].extent(1)) + first, {1, -1});
    });
    std::vector parts{table("embeddings.word_embeddings", s_.tokens)(ids),
                      table("embeddings.position_embeddings", s_.positions)(places(ids))};
    if (s_.token_types > 0) {
      const Layer types = function("embeddings.token_types", [count = s_.token_types](const Tensors& /*x*/) {
        return reshape(arange(std::min<int64_t>(count, 2)), {1, -1});
      });
      parts.push_back(table("embeddings.token_type_embeddings", s_.token_types)(types(ids)));
      parts.push_back(marked_ids);
    }
    const Layer total = function("embeddings", [](const Tensors& x) {
      return x.size() > 2 ? with_token_types(x[0], x[1], x[2], x[3]) : x[0] + x[1];
    });
    return dropout("embeddings", s_.dropout)(norm("embeddings.LayerNorm")(total(parts)));
  }

  Symbol block(const Symbol& x, const Symbol& is_token, int64_t number) {
    const BlockNames& names = s_.family == Family::distilbert ? distilled_names : bert_names;
    const auto own = [&](std::string_view name) { return fmt::format("{}.{}.{}", names.stem, number, name); };
    layout.blocks.emplace_back();
    // The head looks at the first token alone, so the last block computes no other.
    const Symbol query = number + 1 < s_.blocks ? x : function("first_token", [](const Tensors& all) {
      return slice(all[0], {0, 0, 0}, {all[0].extent(0), 1, all[0].extent(2)});
    })(x);
    const std::array ours{"/query", "/key", "/value", "/attention_output"};
    for (size_t i = 0; i < ours.size(); ++i)
      link_projection(own("attention") + ours.at(i), own(names.projections.at(i)), i + 1 < ours.size() ? 1 : 2);
    const Layer attention = weighted(
        MultiHeadAttention{.num_heads = s_.heads, .key_dim = s_.width / s_.heads, .dropout = s_.attention_dropout},
        own("attention"));
    Symbol attended = attention({query, x}, {.masks = {{"value_mask", is_token}}});
    if (s_.family != Family::distilbert) attended = dropout(own("attention"), s_.dropout)(attended);
    const Symbol middle = norm(own(names.attention_norm))(Layer(Add{}, {own("attention.sum")})({attended, query}));
    const Symbol wide = dense(own(names.expansion), s_.inner_width, s_.activation)(middle);
    const Symbol narrow = dropout(own("output"), s_.dropout)(dense(own(names.contraction), s_.width)(wide));
    return norm(own(names.norm))(Layer(Add{}, {own("output.sum")})({narrow, middle}));
  }

  Symbol head(Symbol x, int64_t outputs) {
    part_ = Link::Part::pooler;
    if (s_.family == Family::bert) x = dense("pooler.dense", s_.width, Activation::tanh)(x);
    if (outputs == 0) return x;
    part_ = Link::Part::head;
    if (s_.family == Family::distilbert) x = dense("pre_classifier", s_.width, Activation::relu)(x);
    if (s_.family == Family::roberta)
      x = dense("classifier.dense", s_.width, Activation::tanh)(dropout("features", s_.head_dropout)(x));
    layout.last_layer = s_.family == Family::roberta ? "classifier.out_proj" : "classifier";
    return dense(layout.last_layer, outputs)(dropout("head", s_.head_dropout)(x));
  }

  const Settings& s_;
  Link::Part part_ = Link::Part::backbone;
};

}  // namespace

Network wire_encoder(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs) {
  const Settings settings(config);
  EncoderWiring wiring(settings);
  const Symbol ids = input({any_extent}, DType::int32, "input_ids");
  const Symbol output = wiring.wire(ids, tokenizer ? tokenizer->padding_id() : settings.padding, outputs);
  wiring.layout.preprocessor = {settings.positions - settings.first_position, tokenizer};
  wiring.layout.preprocessor.has_token_types = settings.token_types > 1;
  // BERT-base's usual rate. Narrower models need more, and wider ones diverge at it.
  const double narrowness = 768 / static_cast<double>(settings.width);
  wiring.layout.learning_rate = std::min(std::ceil(3 * narrowness * narrowness), 50.0) / 1e5;
  return {ids, output, std::move(wiring.layout)};
}

}  // namespace fulltilt::hub
