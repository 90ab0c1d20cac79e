#include "data/spool.h"

#include <algorithm>

namespace fulltilt {
namespace {

constexpr size_t piece = size_t{256} << 10;

}  // namespace

uint64_t Spool::append(std::string_view bytes) {
  const uint64_t start = size();
  if (tail_.size() + bytes.size() > (file_ ? piece : most_in_memory_)) write_tail();
  tail_ += bytes;
  return start;
}

void Spool::write_tail() {
  const bool is_first = !file_;
  (is_first ? file_.emplace() : *file_).append(tail_);
  written_ += tail_.size();
  tail_.clear();
  if (is_first) tail_.shrink_to_fit();
}

void Spool::read(uint64_t position, std::span<char> into) const {
  if (file_ && position < written_) {
    const size_t count = std::min<uint64_t>(into.size(), written_ - position);
    file_->read(position, into.first(count));
    into = into.subspan(count);
    position += count;
  }
  if (!into.empty()) tail_.copy(into.data(), into.size(), position - written_);
}

std::string_view Spool::Window::at(uint64_t position, size_t size) {
  if (position >= spool_->written_) return std::string_view(spool_->tail_).substr(position - spool_->written_, size);
  const uint64_t end = start_ + bytes_.size();
  if (position < start_ || position + size > end) {
    const bool moves_on = position >= start_ && position <= end + (4 * size);
    bytes_.resize(std::max(size, moves_on ? std::min({piece, 2 * bytes_.size(), spool_->size() - position}) : 0));
    spool_->read(position, bytes_);
    start_ = position;
  }
  return std::string_view(bytes_).substr(position - start_, size);
}

}  // namespace fulltilt
