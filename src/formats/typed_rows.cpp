#include "formats/typed_rows.h"

#include <cmath>
#include <limits>

namespace fulltilt {
namespace {

template <class Element>
std::string packed_as(const std::vector<double>& numbers) {
  const std::vector<Element> elements(numbers.begin(), numbers.end());
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

}  // namespace

TypedValue boolean_value(bool truth) { return {TypedValue::Kind::boolean, truth ? "True" : "False"}; }

void NumberList::add(double number, bool is_integer) {
  if (std::isnan(number)) add_null();
  if (is_integer ? number < INT32_MIN || number > INT32_MAX : std::abs(number) > std::numeric_limits<float>::max())
    spoil("has a number that does not fit in 32 bits");
  are_integers_ = are_integers_ && is_integer;
  numbers_.push_back(number);
}

void NumberList::spoil(std::string_view why) {
  if (flaw_.empty()) flaw_ = why;
}

TypedValue NumberList::value() const {
  if (!flaw_.empty()) return {TypedValue::Kind::other, std::string(flaw_)};
  if (numbers_.empty()) return {};
  if (are_integers_) return {TypedValue::Kind::integers, packed_as<int32_t>(numbers_)};
  return {TypedValue::Kind::floats, packed_as<float>(numbers_)};
}

}  // namespace fulltilt
