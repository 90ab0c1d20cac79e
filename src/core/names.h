// Tables that give values their names.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/check.h"

namespace fulltilt {

template <class T>
using NameTable = std::vector<std::pair<std::string_view, T>>;

/// Null if there is no such name.
template <class T>
const T* find_named(const NameTable<T>& table, std::string_view name) {
  for (const auto& entry : table) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

/// `what` is the kind of thing, for the message that lists the choices.
template <class T>
const T& named(const NameTable<T>& table, std::string_view name, std::string_view what) {
  if (const T* value = find_named(table, name)) return *value;
  std::string choices;
  for (const auto& entry : table) choices.append(choices.empty() ? "" : ", ").append(entry.first);
  fail("there is no {} '{}'; choose from {}", what, name, choices);
}

/// The first name of `value`.
template <class T>
std::string_view name_in(const NameTable<T>& table, const T& value) {
  for (const auto& entry : table) {
    if (entry.second == value) return entry.first;
  }
  fault("a value has no name");
}

}  // namespace fulltilt
