#include "formats/tokenizers/tokenizer_files.h"

#include <protozero/pbf_reader.hpp>

#include "core/integers.h"
#include "formats/json.h"
#include "formats/unicode.h"

namespace fulltilt {
namespace {

const std::string whole_file = "tokenizer.json";
const std::string word_piece_file = "vocab.txt";
const std::string unigram_file = "sentencepiece.bpe.model";

std::string from_base64(std::string_view text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t held = 0;
  int bits = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = digits.find(digit);
    if (value == std::string_view::npos) fail("its map of characters is not in base 64");
    held = (held << 6) | static_cast<uint32_t>(value);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(held >> bits);
  }
  return bytes;
}

std::vector<std::string> lines_of(std::string_view text) {
  if (utf8_prefix(text) != text.size()) fail("it is not in UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = text.substr(0, end);
    lines.emplace_back(line.substr(0, line.find_last_not_of(" \t") + 1));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
  }
  return lines;
}

void add_piece(protozero::pbf_reader piece, Unigram& model) {
  model.pieces.emplace_back();
  model.scores.push_back(0);
  while (piece.next()) {
    if (piece.tag() == 1 && piece.has_wire_type(protozero::pbf_wire_type::length_delimited)) {
      model.pieces.back() = piece.get_string();
    } else if (piece.tag() == 2 && piece.has_wire_type(protozero::pbf_wire_type::fixed32)) {
      model.scores.back() = piece.get_float();
    } else {
      piece.skip();
    }
  }
}

/// Reads a SentencePiece model with XLM-RoBERTa's ids, in which four special tokens replace the model's first three.
Unigram read_sentencepiece(const std::string& bytes) try {
  constexpr auto nested = protozero::pbf_wire_type::length_delimited;
  Unigram model{{""}, {0}, 3};
  for (protozero::pbf_reader file(bytes); file.next();) {
    if (!file.has_wire_type(nested)) fail("it is not a SentencePiece model");
    const uint32_t field = file.tag();
    protozero::pbf_reader part = file.get_message();
    if (field == 1) add_piece(part, model);
    if (field == 2 && part.next(3, protozero::pbf_wire_type::varint) && part.get_enum() != 1)
      fail("it is not a unigram model, which is the only kind of SentencePiece that is supported");
    if (field == 3 && part.next(2, nested)) model.character_map = part.get_bytes();
  }
  if (model.pieces.size() < 4 || model.character_map.empty())
    fail("it is cut short, or not XLM-RoBERTa's; copy it again");
  std::ranges::copy(std::array{"<s>", "<pad>", "</s>", "<unk>"}, model.pieces.begin());
  model.pieces.emplace_back("<mask>");
  model.scores.push_back(0);
  return model;
} catch (const protozero::exception&) {
  fail("it is damaged, or not a SentencePiece model; copy it again");
}

/// The steps of a normaliser or a pre-tokenizer, which must be of the kinds that are `known`.
std::vector<Json> steps_of(const Json& stage, std::initializer_list<std::string_view> known) {
  if (stage.is_null()) return {};
  std::vector<Json> steps{stage};
  if (stage.at("type") == "Sequence")
    stage.at(stage.contains("normalizers") ? "normalizers" : "pretokenizers").get_to(steps);
  for (const Json& step : steps) {
    const std::string kind = step.at("type");
    if (!contains(known, kind))
      fail("its step {} is not supported; only the tokenizers of BERT and XLM-RoBERTa are", kind);
  }
  return steps;
}

class Reader {
 public:
  explicit Reader(const TokenizerFiles& files) : files_(files) {}

  TokenizerParts read() {
    for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"})
      with_json(name, [&](const Json& json) { settings_.update(json); });
    if (files_.contains(whole_file)) {
      with_json(whole_file, [&](const Json& json) { read_whole(json); });
    } else {
      read_vocabulary();
    }
    reading_json([&] {
      if (settings_.value("truncation_side", "right") != "right") fail("truncation on the left is not supported");
      require_usual(settings_, "do_basic_tokenize", true);
      require_usual(settings_, "split_special_tokens", false);
      require_usual(settings_, "never_split", Json::array());
      require_usual(settings_, "padding_side", "right");
      parts_.start = special("cls_token", "[CLS]", "<s>");
      parts_.end = special("sep_token", "[SEP]", "</s>");
      parts_.padding = special("pad_token", "[PAD]", "<pad>");
      special("unk_token", "[UNK]", "<unk>");
      if (parts_.segmenter->find(token_named("mask_token", is_unigram_ ? "<mask>" : "[MASK]")))
        special("mask_token", "[MASK]", "<mask>");
    });
    parts_.has_token_types = !is_unigram_;
    return std::move(parts_);
  }

 private:
  /// Marks the tokenizer as unsupported unless `setting` is absent or has the value `usual`, the only one implemented.
  void require_usual(const Json& owner, const char* setting, const Json& usual) {
    if (const Json given = owner.value(setting, Json()); !given.is_null() && given != usual)
      parts_.unsupported =
          fmt::format("its {} is {}, and only {} is supported", setting, json_text(given), json_text(usual));
  }

  /// Accepts only XLM-RoBERTa's own Replace steps. They just tidy up spaces, which splitting at spaces does anyway.
  void require_tidying(const Json& replace) {
    const Json& pattern = replace.at("pattern");
    const Json& content = replace.at("content");
    const bool is_of_spaces = pattern == Json{{"Regex", " {2,}"}} || pattern == Json{{"String", " "}};
    if (!is_of_spaces || (content != " " && content != "\u2581"))
      parts_.unsupported = fmt::format("its step Replace turns {} into {}, which is not supported", json_text(pattern),
                                       json_text(content));
  }

  void with_json(const std::string& name, const std::function<void(const Json&)>& use) const {
    if (files_.contains(name)) in_context(name, [&] { reading_json([&] { use(parse_json(files_.at(name))); }); });
  }

  std::string token_named(const std::string& key, const std::string& usual) const {
    const Json given = settings_.value(key, Json());
    return given.is_null()     ? usual
           : given.is_object() ? given.at("content").get<std::string>()
                               : given.get<std::string>();
  }

  int32_t special(const std::string& key, const std::string& in_word_piece, const std::string& in_unigram) {
    const std::string text = token_named(key, is_unigram_ ? in_unigram : in_word_piece);
    if (const auto added = std::ranges::find(parts_.added, text, &AddedToken::text); added != parts_.added.end())
      return added->id;
    const std::optional<int32_t> id = parts_.segmenter->find(text);
    if (!id) fail("the tokenizer's vocabulary has no '{}'", text);
    parts_.added.push_back({text, *id});
    return *id;
  }

  /// As in transformers, the settings overrule what tokenizer.json says.
  void make_word_piece_of(std::vector<std::string> pieces, const Json& normalizer) {
    const auto choice = [&](const std::string& setting, const std::string& own, bool usual) {
      const Json given = settings_.value(setting, normalizer.value(own, Json()));
      return given.is_null() ? usual : given.get<bool>();
    };
    const bool lowers_case = choice("do_lower_case", "lowercase", true);
    parts_.segmenter =
        make_word_piece(std::move(pieces), {lowers_case, choice("strip_accents", "strip_accents", lowers_case),
                                            choice("tokenize_chinese_chars", "handle_chinese_chars", true),
                                            token_named("unk_token", "[UNK]")});
  }

  void read_vocabulary() {
    is_unigram_ = !files_.contains(word_piece_file);
    const std::string& name = is_unigram_ ? unigram_file : word_piece_file;
    in_context(name, [&] {
      if (is_unigram_) parts_.segmenter = make_unigram(read_sentencepiece(files_.at(name)));
      if (!is_unigram_) reading_json([&] { make_word_piece_of(lines_of(files_.at(name)), Json::object()); });
    });
    with_json("added_tokens.json", [&](const Json& json) {
      for (const auto& [text, id] : json.items()) parts_.added.push_back({text, id, true});
    });
  }

  void read_whole(const Json& json) {
    for (const Json& token : json.at("added_tokens")) {
      if (token.value("single_word", false))
        fail("its added token {} is a single_word, which is not supported", json_text(token.at("content")));
      parts_.added.push_back({token.at("content"), token.at("id"), token.value("normalized", false)});
    }
    const Json& model = json.at("model");
    is_unigram_ = model.at("vocab").is_array();
    if (is_unigram_) {
      read_unigram(json);
      return;
    }
    steps_of(json.at("pre_tokenizer"), {"BertPreTokenizer"});
    const std::vector<Json> normalizers = steps_of(json.at("normalizer"), {"BertNormalizer"});
    if (model.value("type", "WordPiece") != "WordPiece" || normalizers.size() != 1 ||
        model.value("continuing_subword_prefix", word_piece_prefix) != word_piece_prefix)
      fail("it is neither BERT's WordPiece nor XLM-RoBERTa's SentencePiece, and no other is supported");
    require_usual(normalizers[0], "clean_text", true);
    require_usual(model, "max_input_chars_per_word", 100);
    std::vector<std::string> pieces;
    for (const auto& [piece, number] : model.at("vocab").items()) {
      const auto id = number.get<size_t>();
      // A vocabulary that had a token twice has a gap.
      if (id >= 2 * model.at("vocab").size()) fail("its token '{}' has the id {}, which is out of range", piece, id);
      pieces.resize(std::max(pieces.size(), id + 1));
      pieces[id] = piece;
    }
    make_word_piece_of(std::move(pieces), normalizers[0]);
  }

  void read_unigram(const Json& json) {
    Unigram model{{}, {}, json.at("model").at("unk_id")};
    if (json.at("model").value("byte_fallback", false)) fail("byte_fallback is not supported");
    for (const Json& entry : json.at("model").at("vocab")) {
      model.pieces.push_back(entry.at(0));
      model.scores.push_back(entry.at(1));
    }
    for (const Json& step : steps_of(json.at("pre_tokenizer"), {"WhitespaceSplit", "Metaspace"})) {
      require_usual(step, "replacement", "\u2581");
      require_usual(step, "add_prefix_space", true);
      require_usual(step, "prepend_scheme", "always");
      require_usual(step, "split", true);
    }
    for (const Json& step : steps_of(json.at("normalizer"), {"Precompiled", "Replace", "Strip"})) {
      if (step.at("type") == "Replace") require_tidying(step);
      if (step.at("type") == "Precompiled")
        model.character_map = from_base64(step.at("precompiled_charsmap").get<std::string>());
    }
    parts_.segmenter = make_unigram(std::move(model));
  }

  const TokenizerFiles& files_;
  Json settings_ = Json::object();
  bool is_unigram_ = false;
  TokenizerParts parts_;
};

}  // namespace

bool has_vocabulary(const TokenizerFiles& files) {
  return files.contains(whole_file) || files.contains(word_piece_file) || files.contains(unigram_file);
}

TokenizerParts parse_tokenizer_files(const TokenizerFiles& files) {
  ensure(has_vocabulary(files), "a tokenizer has no vocabulary");
  return Reader(files).read();
}

}  // namespace fulltilt
