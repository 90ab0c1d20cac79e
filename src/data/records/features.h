// Encoding a table's numbers, dates and categories as one row of a model's input.
#pragma once

#include "data/records/records.h"

namespace fulltilt {

InputEncoding fit_features(const Records& records, Rows rows);
/// Refits the statistics and the categories to `rows`. Whether a column is numeric or categorical stays as it was.
InputEncoding refit_features(const Records& records, Rows rows, InputEncoding encoding);

void encode_features(const Records& records, const InputEncoding& encoding, const std::vector<Cell>& cells,
                     std::span<float> values);

/// Throws for the first of `rows` that cannot be encoded, and warns of categories that the encoding does not know.
void check_features(const Records& records, Rows rows, const InputEncoding& encoding, const std::string& name);

/// A hash of the values that each column has in an encoded row.
std::vector<uint64_t> column_fingerprints(std::span<const FeatureEncoding> features, std::span<const double> row);

/// The columns' names, by how they are encoded.
std::string describe_features(const Records& records, const InputEncoding& input);

}  // namespace fulltilt
