#include "data/records/text_pairs.h"

#include <fmt/format.h>

#include <map>

namespace fulltilt {
namespace {

/// A name is compared by its words run together, so "text_a" and "TextA" are both "texta".
constexpr auto usual_names = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"text", "textpair"},
    {"text1", "text2"},
    {"texta", "textb"},
    {"sentence1", "sentence2"},
    {"sentencea", "sentenceb"},
    {"sent1", "sent2"},
    {"question1", "question2"},
    {"premise", "hypothesis"},
    {"question", "answer"},
    {"question", "sentence"},
    {"question", "passage"},
    {"question", "context"},
    {"query", "passage"},
    {"query", "document"},
    {"prompt", "response"},
    {"claim", "evidence"},
});

bool may_be_label(const Column& column) {
  return column.distinct <= few_values && 2 * column.distinct <= column.present;
}

}  // namespace

std::vector<TextPair> named_text_pairs(const Table& table, const std::vector<size_t>& columns, bool lacks_label) {
  std::map<std::string, size_t, std::less<>> by_name;
  for (const size_t position : columns) {
    const Column& column = table.columns()[position];
    const std::string name = fmt::format("{}", fmt::join(column.words, ""));
    const bool is_label = lacks_label && (name == "answer" || name == "response") && may_be_label(column);
    if (column.kind == Column::Kind::text && !is_label) by_name.emplace(name, position);
  }
  std::vector<TextPair> pairs;
  for (const auto& [first_name, second_name] : usual_names) {
    const auto first = by_name.find(first_name);
    const auto second = by_name.find(second_name);
    if (first != by_name.end() && second != by_name.end()) pairs.emplace_back(first->second, second->second);
  }
  return pairs;
}

}  // namespace fulltilt
