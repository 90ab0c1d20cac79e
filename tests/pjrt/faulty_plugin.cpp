// A plugin for provoking errors. It passes every call on to the real plugin for CPUs, but for the one fault that is
// named in the file beside it. It also counts what it hands out, and leaves marks when it is loaded and when it
// compiles.
#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace {

PJRT_Api real;
std::atomic<int64_t> live = 0;
std::atomic<PJRT_Event*> last_execution = nullptr;
std::atomic<void (*)()> during_execute = nullptr;
/// Of this copy of the plugin.
std::string own_path;

// Only one error of our own is ever in flight.
struct {
  PJRT_Error_Code code;
  const char* message;
} own_error;

PJRT_Error* own_error_handle() { return reinterpret_cast<PJRT_Error*>(&own_error); }

PJRT_Error* raise(PJRT_Error_Code code, const char* message) {
  own_error = {code, message};
  ++live;
  return own_error_handle();
}

void add_own_errors(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) {
    if (args->error == own_error_handle()) {
      --live;
    } else {
      real.PJRT_Error_Destroy(args);
    }
  };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    if (args->error == own_error_handle()) {
      args->message = own_error.message;
      args->message_size = std::strlen(own_error.message);
    } else {
      real.PJRT_Error_Message(args);
    }
  };
  api.PJRT_Error_GetCode = [](PJRT_Error_GetCode_Args* args) {
    args->code = own_error.code;
    return args->error == own_error_handle() ? nullptr : real.PJRT_Error_GetCode(args);
  };
}

template <auto function, int change, class Args>
PJRT_Error* counted(Args* args) {
  PJRT_Error* error = (real.*function)(args);
  if (error == nullptr) live += change;
  return error;
}

PJRT_Error* counted_execute(PJRT_LoadedExecutable_Execute_Args* args) {
  PJRT_LoadedExecutable_GetExecutable_Args get{sizeof get, nullptr, args->executable, nullptr};
  real.PJRT_LoadedExecutable_GetExecutable(&get);
  PJRT_Executable_NumOutputs_Args outputs{sizeof outputs, nullptr, get.executable, 0};
  real.PJRT_Executable_NumOutputs(&outputs);
  PJRT_Executable_Destroy_Args destroy{sizeof destroy, nullptr, get.executable};
  real.PJRT_Executable_Destroy(&destroy);
  PJRT_Error* error = real.PJRT_LoadedExecutable_Execute(args);
  if (error == nullptr) live += static_cast<int64_t>((outputs.num_outputs + 1) * args->num_devices);
  last_execution = args->device_complete_events[0];
  return error;
}

PJRT_Error* counted_compile(PJRT_Client_Compile_Args* args) {
  std::ofstream(own_path + ".compiled", std::ios::app) << "yes\n";
  return counted<&PJRT_Api::PJRT_Client_Compile, 1>(args);
}

void add_counting(PJRT_Api& api) {
  api.PJRT_Client_Create = counted<&PJRT_Api::PJRT_Client_Create, 1>;
  api.PJRT_Client_Compile = counted_compile;
  api.PJRT_Executable_DeserializeAndLoad = counted<&PJRT_Api::PJRT_Executable_DeserializeAndLoad, 1>;
  api.PJRT_Client_BufferFromHostBuffer = counted<&PJRT_Api::PJRT_Client_BufferFromHostBuffer, 2>;
  api.PJRT_Buffer_ToHostBuffer = counted<&PJRT_Api::PJRT_Buffer_ToHostBuffer, 1>;
  api.PJRT_LoadedExecutable_Execute = counted_execute;
  api.PJRT_Client_Destroy = counted<&PJRT_Api::PJRT_Client_Destroy, -1>;
  api.PJRT_LoadedExecutable_Destroy = counted<&PJRT_Api::PJRT_LoadedExecutable_Destroy, -1>;
  api.PJRT_LoadedExecutable_GetExecutable = counted<&PJRT_Api::PJRT_LoadedExecutable_GetExecutable, 1>;
  api.PJRT_Executable_Destroy = counted<&PJRT_Api::PJRT_Executable_Destroy, -1>;
  api.PJRT_Buffer_Destroy = counted<&PJRT_Api::PJRT_Buffer_Destroy, -1>;
  api.PJRT_Event_Destroy = counted<&PJRT_Api::PJRT_Event_Destroy, -1>;
}

/// As a later version does, whose struct has grown by a few fields.
PJRT_Error* execute_with_more_fields(PJRT_LoadedExecutable_Execute_Args* args) {
  constexpr size_t growth = 32;
  const std::string added(reinterpret_cast<const char*>(args->options + 1), growth);
  if (args->struct_size < sizeof *args + growth || args->options->struct_size < sizeof *args->options + growth ||
      added != std::string(growth, '\0')) {
    return raise(PJRT_Error_Code_INVALID_ARGUMENT, "Unexpected PJRT_ExecuteOptions size");
  }
  std::memset(reinterpret_cast<char*>(args + 1), 1, growth);
  return counted_execute(args);
}

/// It fails once the state has been donated, and so is gone.
PJRT_Error* execute_and_fail_the_third_time(PJRT_LoadedExecutable_Execute_Args* args) {
  static int count = 0;
  if (++count != 3) return counted_execute(args);
  PJRT_Buffer_Delete_Args erase{sizeof erase, nullptr, args->argument_lists[0][0]};
  real.PJRT_Buffer_Delete(&erase);
  return raise(PJRT_Error_Code_INTERNAL, "the core halted");
}

/// As XLA's GPU plugin may, it returns only when the execution has ended.
PJRT_Error* execute_and_wait(PJRT_LoadedExecutable_Execute_Args* args) {
  if (const auto call = during_execute.load()) call();
  PJRT_Error* error = counted_execute(args);
  for (size_t device = 0; error == nullptr && device < args->num_devices; ++device) {
    PJRT_Event_Await_Args await{sizeof await, nullptr, args->device_complete_events[device]};
    error = real.PJRT_Event_Await(&await);
  }
  return error;
}

/// So that it is given the StableHLO that such a device would get. A GPU is an H100.
void pose_as(PJRT_Api& api, const std::string& platform) {
  static const std::string name = platform;
  api.PJRT_Client_PlatformName = [](PJRT_Client_PlatformName_Args* args) -> PJRT_Error* {
    args->platform_name = name.data();
    args->platform_name_size = name.size();
    return nullptr;
  };
  api.PJRT_DeviceDescription_Attributes = [](PJRT_DeviceDescription_Attributes_Args* args) -> PJRT_Error* {
    static const PJRT_NamedValue capability{.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                                            .name = "compute_capability",
                                            .name_size = 18,
                                            .type = PJRT_NamedValue_kString,
                                            .string_value = "9.0",
                                            .value_size = 3};
    args->attributes = &capability;
    args->num_attributes = 1;
    return nullptr;
  };
}

bool asks_for(std::string_view word, const PJRT_Client_Compile_Args* args) {
  return std::string_view(args->compile_options, args->compile_options_size).find(word) != std::string_view::npos;
}

bool asks_for_graph_loops(const PJRT_Client_Compile_Args* args) { return asks_for("WHILE", args); }

void add_pose(PJRT_Api& api, const std::string& fault) {
  if (fault == "tpu") pose_as(api, "tpu");
  if (fault.starts_with("cuda")) pose_as(api, "cuda");
  if (fault.starts_with("cuda") && !fault.ends_with("-of-old")) api.pjrt_api_version.minor_version = 112;
  if (fault.ends_with("-of-late")) api.pjrt_api_version.minor_version = 115;
  if (fault == "cuda-of-late") {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
      // The real plugin is too old to know this kind of command, so it is given another name of the same length.
      std::string options(args->compile_options, args->compile_options_size);
      if (const size_t at = options.find("CONVOLUTION"); at != std::string::npos)
        options.replace(at, 11, "CUSTOM_CALL");
      args->compile_options = options.data();
      return counted_compile(args);
    };
  }
  if (fault.starts_with("cuda-without-concurrency")) {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
      return asks_for("CONCURRENT", args) ? raise(PJRT_Error_Code_INTERNAL, "no branches") : counted_compile(args);
    };
  }
  if (fault == "cuda-without-graphs") {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
      return asks_for_graph_loops(args) ? raise(PJRT_Error_Code_INTERNAL, "no conditional nodes")
                                        : counted_compile(args);
    };
  }
  if (fault == "cuda-with-wrong-graphs") {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
      const size_t at = std::string_view(args->program->code, args->program->code_size).find("direction LT");
      if (asks_for_graph_loops(args)) std::ranges::copy(std::string_view("direction LE"), args->program->code + at);
      return counted_compile(args);
    };
  }
  if (fault.starts_with("cuda-with-fatal-graphs")) {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
      if (asks_for_graph_loops(args)) std::_Exit(9);
      return counted_compile(args);
    };
  }
}

void add_memory_fault(PJRT_Api& api, const std::string& fault) {
  if (fault == "full") {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args*) {
      return raise(PJRT_Error_Code_RESOURCE_EXHAUSTED, "Used 8.29G of 7.48G hbm");
    };
  }
  if (fault == "full-unless-rematerialized") {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
      const std::string_view code(args->program->code, args->program->code_size);
      return code.find("optimization_barrier") == std::string_view::npos
                 ? raise(PJRT_Error_Code_RESOURCE_EXHAUSTED, "Used 8.29G of 7.48G hbm")
                 : counted_compile(args);
    };
  }
  if (fault == "no-memory-stats") {
    api.PJRT_Executable_GetCompiledMemoryStats = [](PJRT_Executable_GetCompiledMemoryStats_Args*) {
      return raise(PJRT_Error_Code_UNIMPLEMENTED, "there are no statistics");
    };
  }
  if (fault == "one-mebibyte") {
    api.PJRT_Device_MemoryStats = [](PJRT_Device_MemoryStats_Args* args) -> PJRT_Error* {
      args->bytes_limit = 1 << 20;
      args->bytes_limit_is_set = true;
      return nullptr;
    };
  }
}

void add_fault(PJRT_Api& api, const std::string& fault) {
  if (fault == "next-major") ++api.pjrt_api_version.major_version;
  if (fault == "ancient") api.pjrt_api_version.minor_version = 1;
  if (fault == "no-execute") api.struct_size = offsetof(PJRT_Api, PJRT_LoadedExecutable_Execute);
  if (fault == "older") {
    api.pjrt_api_version.minor_version = 57;
    api.struct_size = offsetof(PJRT_Api, PJRT_TopologyDescription_Create);
    std::memset(reinterpret_cast<char*>(&api) + api.struct_size, 0xFF, sizeof api - api.struct_size);
  }
  if (fault == "newer") {
    api.pjrt_api_version.minor_version = 999;
    api.PJRT_LoadedExecutable_Execute = execute_with_more_fields;
  }
  if (fault == "broken") {
    api.PJRT_Client_Create = [](PJRT_Client_Create_Args*) {
      return raise(PJRT_Error_Code_INTERNAL, "the driver is too old");
    };
  }
  if (fault == "held") {
    api.PJRT_Plugin_Initialize = [](PJRT_Plugin_Initialize_Args*) {
      return raise(PJRT_Error_Code_ABORTED, "The TPU is already in use by process with pid 42.");
    };
  }
  if (fault == "locked") {
    api.PJRT_Plugin_Initialize = [](PJRT_Plugin_Initialize_Args*) {
      return raise(PJRT_Error_Code_ABORTED, "Internal error when accessing libtpu multi-process lockfile.");
    };
  }
  if (fault == "cannot-compile") {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args*) {
      return raise(PJRT_Error_Code_UNIMPLEMENTED, "sm_60 is not supported");
    };
  }
  if (fault == "rounding-up") {
    api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
      const std::string_view code(args->program->code, args->program->code_size);
      const size_t at = code.find(R"(floor")");
      if (at != std::string_view::npos) std::ranges::copy(std::string_view(R"(ceil" )"), args->program->code + at);
      return real.PJRT_Client_Compile(args);
    };
  }
  if (fault == "blocking") api.PJRT_LoadedExecutable_Execute = execute_and_wait;
  if (fault == "losing-state") api.PJRT_LoadedExecutable_Execute = execute_and_fail_the_third_time;
  if (fault == "failing-late") {
    api.PJRT_Event_OnReady = [](PJRT_Event_OnReady_Args* args) -> PJRT_Error* {
      if (args->event != last_execution) return real.PJRT_Event_OnReady(args);
      PJRT_Event_Await_Args await{sizeof await, nullptr, last_execution.exchange(nullptr)};
      real.PJRT_Event_Await(&await);
      args->callback(raise(PJRT_Error_Code_INTERNAL, "an illegal address was met"), args->user_arg);
      return nullptr;
    };
  }
}

}  // namespace

extern "C" int64_t live_handles() { return live; }

extern "C" void call_during_execute(void (*function)()) { during_execute = function; }

extern "C" const PJRT_Api* GetPjrtApi() {
  Dl_info self{};
  dladdr(&real, &self);
  own_path = self.dli_fname;
  std::ofstream(own_path + ".loaded") << "yes";
  std::string fault;
  std::ifstream(own_path + ".fault") >> fault;

  real = *reinterpret_cast<const PJRT_Api* (*)()>(dlsym(dlopen(FULLTILT_REAL_PLUGIN, RTLD_NOW), "GetPjrtApi"))();
  static PJRT_Api api;
  api = real;
  add_own_errors(api);
  add_counting(api);
  add_fault(api, fault);
  add_memory_fault(api, fault);
  add_pose(api, fault);
  return &api;
}
