// Encoding a table's cells as a model's input.
#pragma once

#include "data/records/records.h"

namespace fulltilt {

InputEncoding fit_input(const Records& records, Rows rows);
/// Applies `DataOptions::resize` to the encoding of a model that was trained elsewhere or gets a new head. Throws if it
/// contradicts that of any other.
std::shared_ptr<const Encoding> with_asked_resizing(const Records& records, std::shared_ptr<const Encoding> like);

/// A source of the encoded inputs of all the table's rows.
RowSourcePtr input_source(const RecordsPtr& records, const InputEncoding& encoding);

/// Throws for the first of `rows` that cannot be encoded, and warns of categories that the encoding does not know.
void check_inputs(const Records& records, Rows rows, const InputEncoding& encoding, const std::string& name);

}  // namespace fulltilt
