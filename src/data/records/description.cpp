// Describing to the user how a data set's columns were interpreted.
#include <fmt/format.h>

#include <map>

#include "data/records/features.h"
#include "data/records/texts.h"

namespace fulltilt {
namespace {

std::string_view describe_framing(const std::optional<Framing>& framing) {
  if (!framing) return "";
  switch (framing->mode) {
    case ResizeMode::crop: return ", cropped to their middles";
    case ResizeMode::pad: return ", whole and padded";
    case ResizeMode::stretch: return ", stretched";
  }
  return {};
}

std::string describe_input(const Selection& selection) {
  const Records& records = *selection.records;
  const InputEncoding& input = selection.encoding->input;
  const std::vector<size_t>& columns = records.roles.inputs;
  const Shape& shape = input.example.shape;
  if (input.text)
    return fmt::format("{} as {}", column_names(*records.table, columns), describe_texts(*selection.inputs[0]));
  if (input.is_image)
    return fmt::format("{} as {} images of {} by {}{}", column_names(*records.table, columns),
                       shape[2] == 1 ? "grey" : "colour", shape[0], shape[1], describe_framing(input.framing));
  if (input.features.empty())
    return fmt::format("{} as {}", column_names(*records.table, columns), to_string(input.example));
  return describe_features(records, input);
}

std::string describe_task(const TargetEncoding& target) {
  const std::vector<std::string>& names = target.names.names();
  const std::string listed = names.size() <= 5 ? fmt::format("{}", fmt::join(names, ", "))
                                               : fmt::format("{}, {}, ..., {}", names[0], names[1], names.back());
  switch (target.task) {
    case TargetKind::classes: return fmt::format("{} classes ({})", names.size(), listed);
    case TargetKind::multi_label: return fmt::format("any of {} labels", names.size());
    case TargetKind::soft:
      return names.size() == 1 ? "a probability" : fmt::format("shares of {} classes", names.size());
    case TargetKind::numeric: return target.scalings.empty() ? "numeric" : "numeric, standardised for the loss";
  }
  return {};
}

}  // namespace

Preprocessing preprocessing_of(const Dataset& data) {
  return data.selection() ? Preprocessing(data.selection()->encoding) : Preprocessing();
}

std::vector<std::pair<std::string, std::string>> describe_columns(const Dataset& data) {
  const SelectionPtr& selection = data.selection();
  if (!selection || !selection->records) return {};
  const Records& records = *selection->records;
  const Roles& roles = records.roles;
  const Table& table = *records.table;
  std::vector<std::pair<std::string, std::string>> lines{{"input", describe_input(*selection)}};
  if (!selection->encoding->input.pixel_range.empty())
    lines.emplace_back("pixels", selection->encoding->input.pixel_range);
  const auto reason_for = [&](size_t column) { return roles.reasons.contains(column) ? roles.reasons.at(column) : ""; };
  const auto with_reason = [](const std::string& text, const std::string& reason) {
    return reason.empty() ? text : fmt::format("{} ({})", text, reason);
  };
  const auto by_reason = [&](const std::vector<size_t>& columns) {
    std::map<std::string, std::vector<size_t>> groups;
    for (const size_t column : columns) groups[reason_for(column)].push_back(column);
    return groups;
  };
  for (const auto& [reason, columns] : by_reason(roles.inputs)) {
    if (!reason.empty()) lines.emplace_back("", column_names(table, columns) + ": " + reason);
  }
  if (const TargetEncoding& target = selection->encoding->target;
      !selection->targets.empty() && !roles.labels.empty()) {
    lines.emplace_back("label", fmt::format("{}: {}{}", column_names(table, roles.labels), describe_task(target),
                                            target.reason.empty() ? "" : ", as " + target.reason + "; see --task"));
  }
  for (const auto& [topic, column] : {std::pair("id", roles.id),
                                      {"group", roles.group},
                                      {"fold", roles.fold},
                                      {"copy", roles.augmented},
                                      {"weight", roles.weight}}) {
    if (!column) continue;
    const bool is_input = std::ranges::count(roles.inputs, *column) > 0;
    lines.emplace_back(topic, with_reason(column_names(table, {*column}), is_input ? "" : reason_for(*column)));
  }
  if (roles.time) {
    const bool is_group_free = roles.group && records.options.group.empty();
    lines.emplace_back("time", column_names(table, {*roles.time}) + " puts the examples in order" +
                                   (is_group_free ? "; a group may span a split, unless --group names it" : ""));
  }
  for (const auto& [reason, columns] : by_reason(roles.unused))
    lines.emplace_back("unused", with_reason(column_names(table, columns), reason));
  return lines;
}

std::vector<std::string> ids_of(const Dataset& data) {
  const SelectionPtr selection = selection_of(data);
  if (selection->records && selection->records->roles.id) return texts_of(*selection, *selection->records->roles.id);
  std::vector<std::string> numbers;
  numbers.reserve(selection->rows.size());
  for (const int32_t row : selection->rows) numbers.push_back(std::to_string(row));
  return numbers;
}

}  // namespace fulltilt
