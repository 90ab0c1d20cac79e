// Translating a run's state between two builds of one model, whose automatic names differ: "dense_1" and "dense_7".
#pragma once

#include "store/checkpoint.h"
#include "store/run_description.h"

namespace fulltilt {

class Renaming {
 public:
  /// Changes nothing.
  Renaming() = default;
  /// Pairs the names by their position. Throws if the lists differ in length.
  Renaming(const ModelNames& from, const ModelNames& to);

  bool renames_variables() const { return renames_variables_; }
  Checkpoint operator()(Checkpoint checkpoint) const;
  Logs operator()(Logs logs) const;

 private:
  std::string variable(const std::string& name) const;
  std::string log(const std::string& name) const;

  std::map<std::string, std::string> variables_;
  std::map<std::string, std::string> logged_;
  bool renames_variables_ = false;
};

}  // namespace fulltilt
