#include "formats/tokenizers/segmenter.h"

#include "core/check.h"

namespace fulltilt {

Segmenter::Segmenter(std::vector<std::string> pieces) : pieces_(std::move(pieces)) {
  constexpr size_t longest_allowed = 1024;
  ids_.reserve(pieces_.size());
  for (int32_t id = 0; id < size(); ++id) {
    ids_[pieces_[id]] = id;
    longest_ = std::max(longest_, pieces_[id].size());
  }
  if (longest_ > longest_allowed) fail("it has a token of over {} bytes, so it is no vocabulary", longest_allowed);
}

std::optional<int32_t> Segmenter::find(std::string_view piece) const {
  const auto found = ids_.find(piece);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace fulltilt
