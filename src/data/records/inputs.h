// Encoding a table's cells as a model's input.
#pragma once

#include "data/records/records.h"

namespace fulltilt {

InputEncoding fit_input(const Records& records, Rows rows);

/// A source of the encoded inputs of all the table's rows.
RowSourcePtr input_source(const RecordsPtr& records, const InputEncoding& encoding);

/// Throws for the first of `rows` that cannot be encoded, and warns of categories that the encoding does not know.
void check_inputs(const Records& records, Rows rows, const InputEncoding& encoding, const std::string& name);

}  // namespace fulltilt
