#include "formats/tokenizer.h"

#include <algorithm>
#include <span>

#include "core/check.h"
#include "core/files.h"
#include "formats/fingerprint.h"
#include "formats/tokenizers/tokenizer_files.h"

namespace fulltilt {
namespace {

/// Appends the ids of the literals, the leftmost and then the longest first, and visits what lies between them.
template <class Literals, class Visit>
void split_at(const Literals& literals, std::string_view text, std::vector<int32_t>& ids, const Visit& visit) {
  size_t start = 0;
  for (size_t here = 0; here < text.size() && !literals.empty();) {
    const std::string_view rest = text.substr(here);
    auto longest = literals.end();
    for (auto each = literals.lower_bound(rest.substr(0, 1)); each != literals.end() && each->first[0] == rest[0];
         ++each) {
      if (rest.starts_with(each->first)) longest = each;
    }
    if (longest == literals.end()) {
      ++here;
      continue;
    }
    visit(text.substr(start, here - start));
    ids.push_back(longest->second);
    start = here += longest->first.size();
  }
  visit(text.substr(start));
}

TokenizerFiles files_in(const std::filesystem::path& folder, std::span<const char* const> names) {
  TokenizerFiles files;
  for (const char* name : names) {
    if (path_exists(folder / name)) files.emplace(name, read_file(folder / name));
  }
  return files;
}

}  // namespace

Tokenizer::Tokenizer(TokenizerFiles files) : files_(std::move(files)) {
  TokenizerParts parts = parse_tokenizer_files(files_);
  segmenter_ = std::move(parts.segmenter);
  start_ = parts.start;
  end_ = parts.end;
  padding_ = parts.padding;
  has_token_types_ = parts.has_token_types;
  unsupported_ = parts.unsupported;
  size_ = segmenter_->size();
  for (const auto& [text, id, is_normalized] : parts.added) {
    if (id < 0) fail("the token '{}' has the id {}", text, id);
    const std::string sought = is_normalized ? segmenter_->normalized(text) : text;
    if (!sought.empty()) literals_.at(is_normalized ? 1 : 0).emplace(sought, id);
    size_ = std::max(size_, int64_t{id} + 1);
  }
  for (const auto& entry : files_) checksum_ = fingerprint(entry.second, checksum_);
}

Tokenizer::Tokenizer(TokenizerFiles files, LibraryTokenizer lent)
    : files_(std::move(files)),
      end_(lent.separator_id),
      padding_(lent.padding_id),
      has_token_types_(lent.has_token_types),
      size_(lent.size),
      lent_(std::move(lent)) {
  for (const auto& entry : files_) checksum_ = fingerprint(entry.second, checksum_);
}

Tokenizer::~Tokenizer() = default;

void Tokenizer::require_support() const {
  if (!unsupported_.empty()) fail("the model's tokenizer cannot be used: {}", unsupported_);
}

std::vector<int32_t> Tokenizer::ids_of(std::string_view text) const {
  std::vector<int32_t> ids;
  split_at(literals_[0], text, ids, [&](std::string_view written) {
    split_at(literals_[1], segmenter_->normalized(written), ids,
             [&](std::string_view normalized) { segmenter_->append_ids(normalized, ids); });
  });
  return ids;
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, int64_t most) const {
  if (lent_) return lent_->encode(text, std::nullopt, most);
  std::vector<int32_t> ids = ids_of(text);
  ids.resize(std::min(std::ssize(ids), most - 2));
  ids.insert(ids.begin(), start_);
  ids.push_back(end_);
  return ids;
}

std::vector<int32_t> Tokenizer::encode_pair(std::string_view first, std::string_view second, int64_t most) const {
  if (lent_) return lent_->encode(first, second, most);
  std::vector<int32_t> ids = ids_of(first);
  std::vector<int32_t> rest = ids_of(second);
  const int64_t room = most - special_tokens_of_pair();
  // Of two equal texts the second counts as the longer, and so gets an odd token, as in Hugging Face's tokenizers.
  std::vector<int32_t>& shorter = ids.size() <= rest.size() ? ids : rest;
  std::vector<int32_t>& longer = &shorter == &ids ? rest : ids;
  shorter.resize(std::min(std::ssize(shorter), room / 2));
  longer.resize(std::min(std::ssize(longer), room - std::ssize(shorter)));
  ids.insert(ids.begin(), start_);
  ids.insert(ids.end(), has_token_types_ ? 1 : 2, end_);
  rest.push_back(end_);
  for (const int32_t id : rest) ids.push_back(has_token_types_ ? id | second_text_mark : id);
  return ids;
}

TokenizerPtr read_tokenizer(const std::filesystem::path& folder) {
  TokenizerFiles files = files_in(folder, tokenizer_file_names);
  if (!has_vocabulary(files)) return nullptr;
  return in_context(folder.string(), [&] { return std::make_shared<const Tokenizer>(std::move(files)); });
}

TokenizerPtr read_tokenizer(const std::filesystem::path& folder, const ModelLibrary& library) {
  TokenizerFiles files = files_in(folder, tokenizer_file_names);
  TokenizerFiles others = files_in(folder, library_tokenizer_file_names);
  // A tokenizer of bytes or characters has nothing but its settings.
  if (files.empty() && others.empty()) return nullptr;
  files.merge(others);
  return in_context(folder.string(), [&] {
    return std::make_shared<const Tokenizer>(std::move(files), library.open_tokenizer(folder));
  });
}

}  // namespace fulltilt
