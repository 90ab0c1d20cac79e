// From a column of text to token ids.
#pragma once

#include "data/records/records.h"

namespace fulltilt {

bool takes_text(const DataOptions& options);

InputEncoding fit_text(const Records& records, Rows rows);
/// With any other length that the options ask for.
InputEncoding with_asked_length(InputEncoding encoding, const DataOptions& options);

/// It has every row of the table. Warns of the texts that are cut.
RowSourcePtr text_source(const RecordsPtr& records, const InputEncoding& encoding);
/// Such as "text of at most 128 tokens; 3 of 1000 texts cut; padded to 16, 128".
std::string describe_texts(const RowSource& source);

}  // namespace fulltilt
