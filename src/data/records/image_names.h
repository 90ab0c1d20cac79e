// Adding a column of images to a table that names their files.
#pragma once

#include "data/records/table_files.h"

namespace fulltilt {

/// May add to a row, and says whether to keep it.
using RowFilter = std::function<bool(std::vector<Cell>&, TableBuilder&, const Place&)>;

/// `read_rows` reads all of `files`, with a filter unless that is empty. It is called again if a column names images.
TablePtr with_named_images(const std::function<TablePtr(const RowFilter&)>& read_rows, const TableFiles& files,
                           const DataOptions& options, const InputBudget& budget);

}  // namespace fulltilt
