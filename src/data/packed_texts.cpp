#include "data/packed_texts.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/check.h"
#include "core/integers.h"
#include "core/random.h"
#include "data/records/texts.h"

namespace fulltilt {
namespace {

using Piece = std::span<const int32_t>;

bool is_learnt(int32_t id) { return id >= second_text_mark; }

/// Nothing comes before a piece's first token to predict it from.
int64_t learnt_in(Piece piece) { return std::ranges::count_if(piece.subspan(1), is_learnt); }

/// Each further piece of a text repeats the last token of the one before, so that every token is learnt once.
std::vector<Piece> pieces_of(const Selection& texts, int64_t limit) {
  const bool are_prompts = texts.records->roles.inputs.size() == 2;
  std::vector<Piece> pieces;
  for (const int32_t row : texts.rows) {
    const Piece ids = example_ids(*texts.inputs[0], row);
    for (int64_t first = 0; first + 1 < std::ssize(ids) && (first == 0 || !are_prompts); first += limit - 1) {
      const Piece piece = ids.subspan(first, std::min(limit, std::ssize(ids) - first));
      if (learnt_in(piece) > 0) pieces.push_back(piece);
    }
  }
  return pieces;
}

/// Best fit: each piece goes into the fullest row that has room for it. Returns the pieces of each row.
std::vector<std::vector<Piece>> packed(const std::vector<Piece>& pieces, int64_t width, bool shares_rows) {
  std::vector<std::vector<Piece>> rows;
  std::multimap<int64_t, size_t> by_room;
  for (const Piece piece : pieces) {
    const auto fullest = shares_rows ? by_room.lower_bound(std::ssize(piece)) : by_room.end();
    const auto [room, row] = fullest == by_room.end() ? std::pair<const int64_t, size_t>(width, rows.size()) : *fullest;
    if (fullest == by_room.end()) {
      rows.emplace_back();
    } else {
      by_room.erase(fullest);
    }
    rows[row].push_back(piece);
    by_room.emplace(room - std::ssize(piece), row);
  }
  return rows;
}

}  // namespace

PackedTexts pack_texts(const Dataset& texts) {
  const SelectionPtr selection = selection_of(texts);
  const int64_t limit = selection->encoding->input.example.shape[0];
  const bool shares_rows = selection->records->options.model.preprocessor->keeps_texts_apart;
  std::vector<Piece> pieces = pieces_of(*selection, limit);
  if (pieces.empty()) fail("{} has no token to learn within its first {}; see --max-length", texts.name(), limit);
  // Neighbours in a file are often alike, and would share a row in every epoch.
  Random(0, "packing").shuffle(pieces);
  // Attention multiplies every token of a row with every other, so rows are no longer than they need to be.
  constexpr int64_t shortest_shared_row = 128;
  const auto longest = static_cast<int64_t>(std::ranges::max(pieces, {}, &Piece::size).size());
  const int64_t width = std::min(limit, round_up(longest, shares_rows ? shortest_shared_row : 8));
  const std::vector<std::vector<Piece>> rows = packed(pieces, width, shares_rows);

  Array ids(TensorType{DType::int32, {std::ssize(rows), width}});
  int64_t tokens = 0;
  int64_t learnt = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    auto next = ids.mutable_values<int32_t>().subspan(row * width).begin();
    for (const Piece piece : rows[row]) {
      *next++ = (piece[0] % second_text_mark) + first_token_mark;
      next = std::ranges::copy(piece.subspan(1), next).out;
      tokens += std::ssize(piece);
      learnt += learnt_in(piece);
    }
  }
  const auto per_row = static_cast<float>(static_cast<double>(learnt) / static_cast<double>(rows.size()));
  Selection result = *selection_of(Dataset(ids, Array({std::ssize(rows), 1}, std::vector(rows.size(), per_row))));
  result.budget = selection->budget;
  result.encoding = selection->encoding;
  return {dataset_of(std::move(result), texts.name()), learnt,
          1 - (static_cast<double>(tokens) / static_cast<double>(ids.size()))};
}

}  // namespace fulltilt
