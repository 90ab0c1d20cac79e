#include "store/renaming.h"

#include "core/check.h"
#include "nn/traced_state.h"

namespace fulltilt {
namespace {

std::map<std::string, std::string> paired(const std::vector<std::string>& from, const std::vector<std::string>& to) {
  if (from.size() != to.size()) fail("the model does not have as many variables and metrics as the run's");
  std::map<std::string, std::string> pairs;
  for (size_t i = 0; i < from.size(); ++i) pairs.emplace(from[i], to[i]);
  return pairs;
}

template <class Value, class Rename>
void rename_keys(std::map<std::string, Value>& values, const Rename& rename) {
  std::map<std::string, Value> renamed;
  for (auto& [name, value] : values) renamed.emplace(rename(name), std::move(value));
  values = std::move(renamed);
}

}  // namespace

Renaming::Renaming(const ModelNames& from, const ModelNames& to)
    : variables_(paired(from.variables, to.variables)),
      logged_(paired(from.logged, to.logged)),
      renames_variables_(from.variables != to.variables) {}

/// An exported model lists whole names. Native layers list their weights, as in "weights/W" and "optimizer/SLOT/W".
std::string Renaming::variable(const std::string& name) const {
  if (variables_.contains(name)) return variables_.at(name);
  const size_t slash = name.find('/', name.starts_with(optimizer_prefix) ? optimizer_prefix.size() : 0);
  const auto weight = slash == std::string::npos ? variables_.end() : variables_.find(name.substr(slash + 1));
  return weight == variables_.end() ? name : name.substr(0, slash + 1) + weight->second;
}

/// A log's name is made of others, as in "val_dense_3_auc_1" and "f1_score_1[2]". The longest match wins at each word.
std::string Renaming::log(const std::string& name) const {
  const auto end_of_word = [&](size_t from) { return std::min(name.find_first_of("_[", from), name.size()); };
  std::string renamed;
  for (size_t start = 0; start < name.size();) {
    size_t end = end_of_word(start);
    std::string part = name.substr(start, end - start);
    for (size_t longer = end; longer <= name.size();
         longer = longer == name.size() ? SIZE_MAX : end_of_word(longer + 1)) {
      if (const auto known = logged_.find(name.substr(start, longer - start)); known != logged_.end())
        std::tie(end, part) = std::pair(longer, known->second);
    }
    renamed += part + name.substr(end, 1);
    start = end + 1;
  }
  return renamed;
}

Logs Renaming::operator()(Logs logs) const {
  rename_keys(logs, [this](const std::string& name) { return log(name); });
  return logs;
}

Checkpoint Renaming::operator()(Checkpoint checkpoint) const {
  const auto rename_logs = [this](auto& logs) {
    rename_keys(logs, [this](const std::string& name) { return log(name); });
  };
  rename_keys(checkpoint.variables, [this](const std::string& name) { return variable(name); });
  RunState& run = checkpoint.run;
  LogSums& sums = run.epoch_sums;
  for (Logs* logs : {&sums.totals, &sums.latest_running, &sums.latest_final}) rename_logs(*logs);
  rename_logs(sums.tallies);
  rename_logs(sums.rows);
  for (Logs& logs : run.epochs) rename_logs(logs);
  if (run.validation) rename_logs(run.validation->logs);
  return checkpoint;
}

}  // namespace fulltilt
