// Getting examples ready on the host, where a bad label can still be named by its row.
#pragma once

#include "train/engine.h"

namespace fulltilt {

/// Checks the labels against the loss, turns class weights into sample weights, and drops what a task will not use.
class Preparation {
 public:
  Preparation(const Engine& engine, Task task, std::map<int64_t, double> class_weight);

  void operator()(Examples& examples);

 private:
  const Shape& output_shape(const std::vector<Array>& inputs);
  void check_labels(const Examples& examples);
  void weigh_classes(Examples& examples);

  const Engine& engine_;
  Task task_;
  std::map<int64_t, double> class_weight_;
  std::vector<TensorType> input_types_;
  Shape output_shape_;
};

}  // namespace fulltilt
