#include "backend/cpu/lowering/tile_transform.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// Where the Toom-Cook method evaluates its polynomials, beside infinity. These round much less than the usual 0, 1 and
/// 2, and their powers are exact in float32.
constexpr std::array<double, spectrum_side - 1> points{0, 0.625, -0.625, 1.5, -1.5};

/// A row for each point, which evaluates a polynomial of so many coefficients there.
Matrix evaluation(int64_t coefficients) {
  Matrix rows(spectrum_side, std::vector<double>(coefficients));
  for (size_t i = 0; i < points.size(); ++i) {
    for (int64_t power = 0; power < coefficients; ++power) rows[i][power] = std::pow(points.at(i), power);
  }
  rows.back().back() = 1;
  return rows;
}

/// Bt. Row i is the polynomial whose roots are all the other points.
Matrix input_matrix() {
  Matrix rows(spectrum_side, std::vector<double>(spectrum_side));
  for (size_t i = 0; i < rows.size(); ++i) {
    std::vector<double>& row = rows[i];
    row[0] = 1;
    for (size_t other = 0; other < points.size(); ++other) {
      for (size_t power = row.size(); other != i && power-- > 0;)
        row[power] = (power > 0 ? row[power - 1] : 0) - (points.at(other) * row[power]);
    }
  }
  return rows;
}

/// G, which also holds the denominators of Lagrange's interpolation.
Matrix filter_matrix() {
  Matrix rows = evaluation(filter_side);
  for (size_t i = 0; i < points.size(); ++i) {
    for (const double other : points) {
      for (double& entry : rows[i]) entry /= other == points.at(i) ? 1 : points.at(i) - other;
    }
  }
  return rows;
}

Matrix transposed(const Matrix& rows) {
  Matrix columns(rows[0].size());
  for (const auto& row : rows) {
    for (size_t j = 0; j < row.size(); ++j) columns[j].push_back(row[j]);
  }
  return columns;
}

Matrix flipped(Matrix rows) {
  for (auto& row : rows) std::ranges::reverse(row);
  return rows;
}

}  // namespace

Matrix TileTransform::matrix() const {
  switch (kind) {
    case Kind::input: return input_matrix();
    case Kind::gradient: return evaluation(tile_side);
    case Kind::filters: return filter_matrix();
    case Kind::flipped_filters: return flipped(filter_matrix());
    case Kind::result: return transposed(evaluation(tile_side));
    case Kind::filter_gradient: return transposed(filter_matrix());
  }
  fault("unknown transform");
}

int64_t TileTransform::chunks() const { return ceil_div(tiles(), chunk_tiles); }

int64_t TileTransform::panels() const { return std::max<int64_t>(group_channels / panel_channels, 1); }

int64_t TileTransform::group_tasks() const { return ceil_div(group_tiles, chunk_tiles) * panels(); }

// The last group of a forward transform is filled up with zeros, so that it adds nothing to a filter's gradient.
int64_t TileTransform::tasks() const {
  const int64_t covered = is_inverse() ? tiles() : round_up(tiles(), group_tiles);
  return channels / group_channels * ceil_div(covered, chunk_tiles) * panels();
}

std::string to_string(const TileTransform& transform) {
  constexpr std::array names{"input", "gradient", "filters", "flipped filters", "result", "filter gradient"};
  const auto& [rows, columns] = transform.axes;
  return fmt::format("transform of the {}, {}, in {}x{} tiles from [{}, {}], in groups of {}x{}",
                     names.at(static_cast<size_t>(transform.kind)),
                     fulltilt::to_string(TensorType{
                         transform.dtype, {transform.images, rows.extent, columns.extent, transform.channels}}),
                     rows.tiles, columns.tiles, -rows.padding, -columns.padding, transform.group_tiles,
                     transform.group_channels);
}

}  // namespace fulltilt::cpu
