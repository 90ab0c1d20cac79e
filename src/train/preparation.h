// Getting examples ready on the host, where a bad label can still be named by its row.
#pragma once

#include "train/engine.h"

namespace fulltilt {

/// Checks the labels against the loss and ids against their embedding, turns class weights into sample weights, and
/// drops what a task will not use.
class Preparation {
 public:
  Preparation(const Engine& engine, Task task, std::map<int64_t, double> class_weight);

  /// As `FeedOptions::prepare`.
  void operator()(Examples& examples, const std::vector<TensorType>& inputs);

 private:
  const std::vector<Shape>& output_shapes(const std::vector<TensorType>& types);
  void check_ids(const std::vector<Array>& inputs) const;
  void check_targets(const Examples& examples, const std::vector<TensorType>& inputs);
  void weigh_classes(Examples& examples, const std::vector<TensorType>& inputs);

  const Engine& engine_;
  Task task_;
  std::map<int64_t, double> class_weight_;
  std::vector<TensorType> input_types_;
  std::vector<Shape> output_shapes_;
};

}  // namespace fulltilt
