// Assigning a role to each column of a table, by its name and its contents, and never by its position.
#pragma once

#include <map>

#include "data/records/table.h"
#include "fulltilt/data_files.h"

namespace fulltilt {

struct Encoding;
struct TextEncoding;

struct Roles {
  /// One column of images or of lists, one or two of text, or any number of numeric and categorical columns.
  std::vector<size_t> inputs;
  /// Whether each input is categorical. Empty for images, lists and text, or if an encoding decides instead.
  std::vector<bool> are_categories;
  std::vector<size_t> labels;
  std::optional<size_t> id;
  std::optional<size_t> group;
  std::optional<size_t> fold;
  /// Marks the rows that are augmented copies of the row with the same id.
  std::optional<size_t> augmented;
  std::optional<size_t> weight;
  /// Puts the rows in order. It may have another role too.
  std::optional<size_t> time;
  std::vector<size_t> unused;
  /// Why each column got its role, or got none.
  std::map<size_t, std::string> reasons;
};

/// Whether the options name labels, or any column is named like one.
bool seems_labelled(const Table& table, const DataOptions& options);

/// Infers the roles. If several columns could have one role, throws an error that lists them.
Roles guess_roles(const Table& table, const DataOptions& options, bool needs_labels);

/// Finds by name the columns that `encoding` was fitted to. Missing inputs are an error that names them all. If any
/// label column is missing, the result has no labels.
Roles match_roles(const Table& table, const DataOptions& options, const Encoding& encoding);

/// For a language model, whose inputs are a text, or a prompt and its answer. `trained` is what it learnt before, if
/// known.
Roles language_roles(const Table& table, const DataOptions& options, const TextEncoding* trained);

/// The columns' names for a message: quoted, separated by commas, and cut short if there are many.
std::string column_names(const Table& table, const std::vector<size_t>& columns);

}  // namespace fulltilt
