// Encoding a column of text, or a pair of them, as token ids.
#pragma once

#include "data/records/records.h"

namespace fulltilt {

bool takes_text(const DataOptions& options);
bool models_language(const DataOptions& options);

InputEncoding fit_text(const Records& records, Rows rows);
/// Fits a tokenizer of at most `room` tokens to the texts of `rows` alone.
TextEncoding fit_vocabulary(const Records& records, Rows rows, int64_t room);
/// Applies `DataOptions::max_length` to the encoding, if it is set.
InputEncoding with_asked_length(InputEncoding encoding, const DataOptions& options);

/// A source of the token ids of all the table's rows.
RowSourcePtr text_source(const RecordsPtr& records, const InputEncoding& encoding);
/// The whole of one row of a language model's source, as `LibraryTokenizer::encode_example` gives it.
std::span<const int32_t> example_ids(const RowSource& source, int32_t row);
void warn_of_cut_texts(const RowSource& source, const std::string& name);
/// Warns of a second column of free text, if it is not known whether the model takes pairs.
void warn_of_unread_text(const Records& records, const TextEncoding& text);
/// A summary such as "text of at most 128 tokens; 3 of 1000 texts cut; padded to 16, 128".
std::string describe_texts(const RowSource& source);

}  // namespace fulltilt
