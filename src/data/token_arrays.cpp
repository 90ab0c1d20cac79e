#include "data/token_arrays.h"

#include <algorithm>
#include <ranges>

#include "core/check.h"
#include "data/records/encoding.h"
#include "data/selection.h"

namespace fulltilt {
namespace {

/// The second text with its separator. It is empty if the row has one text, or has its token types already.
std::span<int32_t> second_text_in(std::span<int32_t> row, int32_t separator) {
  if (std::ranges::max(row) >= second_text_mark) return {};
  const auto first = std::ranges::find(row, separator);
  if (first == row.end()) return {};
  return {first + 1, std::ranges::find(std::views::reverse(row), separator).base()};
}

class MarkedPairs final : public RowSource {
 public:
  MarkedPairs(const RowSourcePtr& ids, int32_t separator)
      : RowSource(ids->example(), ids->count()), ids_(ids), separator_(separator) {}

  void read(Rows rows, std::span<std::byte> into) const override {
    ids_->read(rows, into);
    const size_t width = example().shape[0];
    const std::span all(reinterpret_cast<int32_t*>(into.data()), rows.size() * width);
    for (size_t i = 0; i < rows.size(); ++i) {
      for (int32_t& id : second_text_in(all.subspan(i * width, width), separator_)) id |= second_text_mark;
    }
  }

 private:
  RowSourcePtr ids_;
  int32_t separator_;
};

/// Whether each of the first few rows has a second text. A single text seldom holds the separator.
bool seem_pairs(const Selection& ids, int32_t separator) {
  constexpr size_t enough_to_tell = 16;
  for (size_t i = 0; i < std::min(ids.rows.size(), enough_to_tell); ++i) {
    Array row = ids.inputs[0]->gather(Rows(ids.rows).subspan(i, 1));
    if (second_text_in(row.mutable_values<int32_t>(), separator).empty()) return false;
  }
  return !ids.rows.empty();
}

}  // namespace

Dataset with_token_types(const Dataset& ids, const ModelNeeds& model, const Preprocessing& like) {
  const PreprocessorSpec* own = model.preprocessor.get();
  if (own == nullptr || !own->has_token_types || !own->tokenizer || !own->tokenizer->has_token_types()) return ids;
  Selection selection = *selection_of(ids);
  const TensorType example = selection.inputs[0]->example();
  const int32_t separator = own->tokenizer->separator_id();
  if (example.dtype != DType::int32 || example.shape.size() != 1 || example.shape[0] < 1 ||
      !seem_pairs(selection, separator))
    return ids;
  const std::optional<TextEncoding> text = like ? like.encoding()->input.text : std::nullopt;
  if (text && (text->may_take_pairs || !text->pair_column.empty())) {
    selection.inputs[0] = std::make_shared<MarkedPairs>(selection.inputs[0], separator);
    return dataset_of(std::move(selection), ids.name());
  }
  warn(
      "{} seems to hold pairs of texts, but all its tokens have the type 0; give the texts in a table, or save "
      "input_ids + token_type_ids * 2**30",
      ids.name());
  return ids;
}

}  // namespace fulltilt
