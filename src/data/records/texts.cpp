#include "data/records/texts.h"

#include <fmt/format.h>

#include <atomic>
#include <set>

#include "core/check.h"
#include "core/integers.h"
#include "data/length_buckets.h"
#include "data/records/readings.h"
#include "formats/fingerprint.h"

namespace fulltilt {
namespace {

constexpr int64_t fitted_vocabulary_size = 16'384;
constexpr int64_t longest_from_scratch = 8192;

struct TextLengths {
  /// See the functions of these names in `RowSource`.
  std::vector<int32_t> lengths;
  std::vector<int32_t> padded_lengths;
  int64_t cut = 0;
  /// Each text's ids, if the tokenizer is a library's.
  std::vector<std::vector<int32_t>> kept_ids{};
};

bool has_pairs(const Records& records) { return records.roles.inputs.size() == 2; }

std::vector<int32_t> token_ids(const Records& records, const Tokenizer& tokenizer, const std::vector<Cell>& cells,
                               int64_t most = INT64_MAX) {
  const std::vector<size_t>& columns = records.roles.inputs;
  for (const size_t column : columns) {
    if (cells[column].kind < Cell::Kind::floats) continue;
    fail("{}: the column '{}' holds a list, an object or an image, and the model reads plain text{}",
         records.table->name(), records.column(column).name,
         models_language(records.options) ? "; for conversations, give the columns 'prompt' and 'answer'" : "");
  }
  if (models_language(records.options)) {
    return tokenizer.lent()->encode_example(cells[columns[0]].bytes,
                                            has_pairs(records) ? std::optional(cells[columns[1]].bytes) : std::nullopt);
  }
  return has_pairs(records) ? tokenizer.encode_pair(cells[columns[0]].bytes, cells[columns[1]].bytes, most)
                            : tokenizer.encode(cells[columns[0]].bytes, most);
}

TextEncoding text_encoding(const Records& records, const TokenizerPtr& tokenizer, bool is_fitted) {
  const std::vector<size_t>& columns = records.roles.inputs;
  return {records.column(columns[0]).name,
          tokenizer,
          tokenizer->checksum(),
          is_fitted,
          has_pairs(records) ? records.column(columns[1]).name : "",
          false,
          models_language(records.options)};
}

/// Only the lengths are kept. A text is tokenised again whenever a batch needs it, which costs little beside the model.
/// A library's tokenizer is slower and needs Python's lock, so its ids are kept.
class TextRows final : public RowSource {
 public:
  TextRows(const RecordsPtr& records, const InputEncoding& encoding, TextLengths text_lengths)
      : RowSource({DType::int32, {std::ranges::max(text_lengths.padded_lengths)}}, records->table->rows()),
        records_(records),
        tokenizer_(encoding.text.value().tokenizer),
        limit_(encoding.example.shape[0]),
        text_lengths_(std::move(text_lengths)) {}

  void read(Rows rows, std::span<std::byte> into) const override {
    const std::span all(reinterpret_cast<int32_t*>(into.data()), into.size() / sizeof(int32_t));
    std::ranges::fill(all, tokenizer_->padding_id());
    for_each_row(*records_, rows, [&](size_t i, const std::vector<Cell>& cells) {
      const size_t width = example().shape[0];
      std::vector<int32_t> ids = tokenizer_->lent() != nullptr ? text_lengths_.kept_ids[rows[i]]
                                                               : token_ids(*records_, *tokenizer_, cells, limit_);
      ids.resize(std::min(std::ssize(ids), limit_));
      ensure(ids.size() <= width, "a text has grown");
      std::ranges::copy(ids, all.subspan(i * width).begin());
    });
  }

  std::span<const int32_t> lengths() const override { return text_lengths_.lengths; }
  std::span<const int32_t> padded_lengths() const override { return text_lengths_.padded_lengths; }
  uint64_t effort() const override { return 16 * records_->table->row_bytes(); }

  std::vector<uint64_t> fingerprints(Rows rows) const override {
    std::vector<uint64_t> prints(rows.size());
    for_each_row(*records_, rows, [&](size_t i, const std::vector<Cell>& cells) {
      const std::vector<size_t>& columns = records_->roles.inputs;
      prints[i] = fingerprint(cells[columns[0]].bytes);
      // Without the 1, the checksum would go on as if the two texts were one.
      if (has_pairs(*records_)) prints[i] = fingerprint(cells[columns[1]].bytes, prints[i] + 1);
    });
    return prints;
  }

  std::span<const int32_t> kept_ids(int32_t row) const { return text_lengths_.kept_ids.at(row); }

  void warn_of_cuts(const std::string& name) const {
    // A language model's long text goes on in the next row.
    if (text_lengths_.cut > 0 && (has_pairs(*records_) || !models_language(records_->options)))
      warn("{}: {} of {} {} were cut to {} tokens; see --max-length", name, text_lengths_.cut, count(), plural(),
           limit_);
  }

  std::string description() const {
    if (models_language(records_->options))
      return has_pairs(*records_) ? "prompts, and the answers to learn" : "the text to learn";
    return fmt::format("{} of at most {} tokens; {} of {} {} cut; padded to {}",
                       has_pairs(*records_) ? "a pair of texts" : "text", limit_, text_lengths_.cut, count(), plural(),
                       fmt::join(padded_lengths(), ", "));
  }

 private:
  std::string_view plural() const { return has_pairs(*records_) ? "pairs" : "texts"; }

  RecordsPtr records_;
  TokenizerPtr tokenizer_;
  int64_t limit_;
  TextLengths text_lengths_;
};

TextLengths measure_text_lengths(const Records& records, const Tokenizer& tokenizer, int64_t limit) {
  constexpr int64_t rows_per_task = 256;
  const int64_t count = records.table->rows();
  std::vector<int32_t> lengths(count);
  std::atomic<int64_t> cut = 0;
  const bool is_lent = tokenizer.lent() != nullptr;
  std::vector<std::vector<int32_t>> kept_ids(is_lent ? count : 0);
  parallel_for(ceil_div(count, rows_per_task), is_lent ? 1 : records.budget.threads, [&](int64_t task) {
    std::vector<int32_t> rows(std::min(rows_per_task, count - (task * rows_per_task)));
    std::iota(rows.begin(), rows.end(), task * rows_per_task);
    for_each_row(records, rows, [&](size_t i, const std::vector<Cell>& cells) {
      std::vector<int32_t> ids = token_ids(records, tokenizer, cells);
      const int64_t length = std::ssize(ids);
      if (is_lent) kept_ids[rows[i]] = length > limit ? token_ids(records, tokenizer, cells, limit) : std::move(ids);
      cut += length > limit ? 1 : 0;
      lengths[rows[i]] = static_cast<int32_t>(std::clamp<int64_t>(length, 1, limit));
    });
  });
  const std::vector<int32_t> padded = padded_lengths(lengths, limit);
  const std::set<int32_t> buckets(padded.begin(), padded.end());
  // A library's model is exported again for each length, and a run in format 1 keeps the order of its batches.
  return {is_lent || records.options.resumed ? padded : trimmed_lengths(lengths, padded),
          {buckets.begin(), buckets.end()},
          cut,
          std::move(kept_ids)};
}

}  // namespace

bool takes_text(const DataOptions& options) {
  return options.model.preprocessor && options.model.preprocessor->longest_text > 0;
}

bool models_language(const DataOptions& options) {
  return takes_text(options) && options.model.preprocessor->is_language;
}

TextEncoding fit_vocabulary(const Records& records, Rows rows, int64_t room) {
  const auto texts = [&](const std::function<void(std::string_view)>& visit) {
    for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
      for (const size_t column : records.roles.inputs) visit(cells[column].bytes);
    });
  };
  return text_encoding(records, fit_tokenizer(texts, fitted_vocabulary_size, room), true);
}

InputEncoding fit_text(const Records& records, Rows rows) {
  const PreprocessorSpec& own = *records.options.model.preprocessor;
  if (!own.is_from_scratch && !own.tokenizer) {
    fail(
        "{} holds text, but the model has no tokenizer.json, vocab.txt or sentencepiece.bpe.model; put its tokenizer's "
        "files in its folder",
        records.table->name());
  }
  if (own.tokenizer) own.tokenizer->require_support();
  const TextEncoding text = own.is_from_scratch ? fit_vocabulary(records, rows, fitted_vocabulary_size)
                                                : text_encoding(records, own.tokenizer, false);
  return with_asked_length({.example = {DType::int32, {own.usual_length()}}, .text = text}, records.options);
}

InputEncoding with_asked_length(InputEncoding encoding, const DataOptions& options) {
  if (!options.max_length) return encoding;
  const PreprocessorSpec* own = options.model.preprocessor.get();
  const int64_t limit = own == nullptr         ? encoding.example.shape[0]
                        : own->is_from_scratch ? longest_from_scratch
                                               : own->longest_text;
  if (*options.max_length < 3 || *options.max_length > limit)
    fail("--max-length must be from 3 to {}, which is the most tokens that the model takes, not {}", limit,
         *options.max_length);
  encoding.example.shape = {*options.max_length};
  return encoding;
}

RowSourcePtr text_source(const RecordsPtr& records, const InputEncoding& encoding) {
  const TokenizerPtr& tokenizer = encoding.text.value().tokenizer;
  if (!tokenizer) fail("the run has no trained model yet, and so no tokenizer; repeat its command with --resume");
  const int64_t limit = encoding.example.shape[0];
  if (const int64_t least = tokenizer->special_tokens_of_pair() + 2; has_pairs(*records) && limit < least)
    fail("--max-length must be at least {} to keep a token of each text of a pair, not {}", least, limit);
  return std::make_shared<TextRows>(records, encoding, measure_text_lengths(*records, *tokenizer, limit));
}

std::span<const int32_t> example_ids(const RowSource& source, int32_t row) {
  return dynamic_cast<const TextRows&>(source).kept_ids(row);
}

void warn_of_cut_texts(const RowSource& source, const std::string& name) {
  dynamic_cast<const TextRows&>(source).warn_of_cuts(name);
}

void warn_of_unread_text(const Records& records, const TextEncoding& text) {
  if (!text.may_take_pairs || text.is_language || has_pairs(records) || !records.options.text.empty()) return;
  for (const size_t position : records.roles.unused) {
    const Column& column = records.column(position);
    if (column.kind != Column::Kind::text || !column.seldom_repeats() || is_named_as_id(column) ||
        contains(records.options.ignore, column.name))
      continue;
    warn("{}: the model reads '{}' and not '{}'; if it takes pairs of texts, pass --text-pair", records.table->name(),
         records.column(records.roles.inputs[0]).name, column.name);
    return;
  }
}

std::string describe_texts(const RowSource& source) { return dynamic_cast<const TextRows&>(source).description(); }

}  // namespace fulltilt
