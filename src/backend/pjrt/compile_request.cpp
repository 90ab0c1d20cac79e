#include "backend/pjrt/compile_request.h"

#include <protozero/pbf_writer.hpp>

namespace fulltilt::pjrt {
namespace {

using Writer = protozero::pbf_writer;

constexpr std::string_view format = "mlir";

// The field numbers are those of XLA's compile_options.proto and xla_data.proto.
void write_build_options(Writer build, const std::vector<int64_t>& device_ids) {
  build.add_int64(/*device_ordinal*/ 1, -1);
  build.add_int64(/*num_replicas*/ 4, std::ssize(device_ids));
  build.add_int64(/*num_partitions*/ 5, 1);
  Writer assignment(build, /*device_assignment*/ 9);
  assignment.add_int32(/*replica_count*/ 1, static_cast<int32_t>(device_ids.size()));
  assignment.add_int32(/*computation_count*/ 2, 1);
  Writer(assignment, /*computation_devices*/ 3)
      .add_packed_int64(/*replica_device_ids*/ 1, device_ids.begin(), device_ids.end());
}

void write_flag(Writer entry, const std::string& name, const Setting& value) {
  entry.add_string(/*key*/ 1, name);
  Writer field(entry, /*value*/ 2);
  if (const auto* text = std::get_if<std::string>(&value)) field.add_string(/*string_field*/ 1, *text);
  if (const auto* truth = std::get_if<bool>(&value)) field.add_bool(/*bool_field*/ 2, *truth);
  if (const auto* number = std::get_if<int64_t>(&value)) field.add_int64(/*int_field*/ 3, *number);
}

}  // namespace

CompileRequest::CompileRequest(const Module& module, Platform platform, const std::vector<int64_t>& device_ids,
                               Settings xla_flags)
    : code_(module.text),
      program_(
          {.code = code_.data(), .code_size = code_.size(), .format = format.data(), .format_size = format.size()}) {
  xla_flags.insert(module.xla_flags.begin(), module.xla_flags.end());
  Writer options(options_);
  // The module and the calls stay as they are: the plugin makes the tuple.
  if (takes_tuple(module, platform)) options.add_bool(/*parameter_is_tupled_arguments*/ 2, true);
  write_build_options(Writer(options, /*executable_build_options*/ 3), device_ids);
  for (const auto& [name, value] : xla_flags) write_flag(Writer(options, /*env_option_overrides*/ 7), name, value);
}

}  // namespace fulltilt::pjrt
