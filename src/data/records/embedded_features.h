// A table's row, for a model that learns an embedding of each column. The row has three blocks, each in the order of
// the columns:
//
//   places   for each number and each cycle of a date: where the value lies in its range, from 0 to 1
//   values   each number, scaled robustly and bounded; its flag for missing; the sine and cosine of each cycle
//   ids      for each category, each number with levels, and twice for a date with a calendar: its entry in one table
//            of embeddings, which all columns share
#pragma once

#include "core/random.h"
#include "data/records/feature_encoding.h"
#include "data/records/records.h"

namespace fulltilt {

/// The most intervals that a number's knots divide it into.
inline constexpr int64_t most_intervals = 32;

/// A category with fewer training examples shares its column's entry for rare and unseen ones.
inline constexpr int64_t fewest_category_examples = 3;

struct EmbeddedLayout {
  int64_t places = 0;
  int64_t values = 0;
  int64_t ids = 0;
  /// The length of the table of embeddings.
  int64_t entries = 0;

  int64_t width() const { return places + values + ids; }
};

EmbeddedLayout layout_of(std::span<const FeatureEncoding> features);

/// What is kept of a numeric column in order to fit its encoding.
class NumberSample {
 public:
  explicit NumberSample(int64_t capacity) : capacity_(capacity) {}

  void add(double value, Random& random);
  /// Decides which parts the column has. It must not change once a model has been sized from it.
  EmbeddedFeature parts(const FeatureEncoding& feature, bool may_have_curve) const;
  /// Sets the scaling and the knots.
  void fit(FeatureEncoding& feature) const;

 private:
  std::vector<double> sorted() const;

  int64_t capacity_;
  int64_t count_ = 0;
  std::vector<double> sample_;
  double least_ = INFINITY;
  double greatest_ = -INFINITY;
  Moments moments_;
};

/// Writes one row, a column at a time and in order.
class EmbeddedRow {
 public:
  EmbeddedRow(std::span<const FeatureEncoding> features, std::span<float> row);

  void add_number(const FeatureEncoding& feature, std::optional<double> number);
  /// Without a `category`, the cell is missing if `is_missing`, and otherwise rare or unseen.
  void add_category(const FeatureEncoding& feature, std::optional<int32_t> category, bool is_missing);

 private:
  /// `entry` is one of the `entries` that the column has.
  void add_id(int64_t entry, int64_t entries);

  float* place_;
  float* value_;
  float* id_;
  int64_t first_entry_ = 0;
};

}  // namespace fulltilt
