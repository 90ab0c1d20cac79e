// Getting examples ready on the host, where a bad label can still be named by its row.
#pragma once

#include "train/engine.h"

namespace fulltilt {

/// Checks the labels against the loss and ids against their embedding, turns class weights into sample weights, and
/// drops what a task will not use.
class Preparation {
 public:
  Preparation(const Engine& engine, Task task, std::map<int64_t, double> class_weight);

  void operator()(Examples& examples);

 private:
  const std::vector<Shape>& output_shapes(const std::vector<Array>& inputs);
  void check_ids(const std::vector<Array>& inputs) const;
  void check_targets(const Examples& examples);
  void weigh_classes(Examples& examples);

  const Engine& engine_;
  Task task_;
  std::map<int64_t, double> class_weight_;
  std::vector<TensorType> input_types_;
  std::vector<Shape> output_shapes_;
};

}  // namespace fulltilt
