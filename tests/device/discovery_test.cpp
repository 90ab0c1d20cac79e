// Made-up machines: a folder stands for the root, and stand-ins for the plugins pass their work to the one for CPUs.
#include <fstream>

#include "device/accelerators.h"
#include "device/cuda_runtime.h"
#include "device/open_backend.h"
#include "device/tpu_slice.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

namespace fs = std::filesystem;

const fs::path libtpu = "libtpu/libtpu.so";
const fs::path cuda12 = "jax_plugins/xla_cuda12/xla_cuda_plugin.so";
const fs::path cuda13 = "jax_plugins/xla_cuda13/xla_cuda_plugin.so";

class Discovery : public ::testing::Test {
 protected:
  fs::path add_file(const fs::path& path, const std::string& text = "") const {
    fs::create_directories((host.root / path).parent_path());
    std::ofstream(host.root / path) << text << "\n";
    return host.root / path;
  }
  void add_card(const std::string& vendor, const std::string& device, const std::string& kind) const {
    const fs::path slot = "sys/bus/pci/devices/" + device;
    add_file(slot / "vendor", vendor);
    add_file(slot / "device", device);
    add_file(slot / "class", kind);
  }
  void add_tpu() const { add_card("0x1ae0", "0x0063", "0xff0000"); }
  void add_gpu() const { add_file("dev/nvidiactl"); }
  fs::path add_plugin(const fs::path& file, const std::string& fault = "none") const {
    return install_faulty_plugin(host.root / "usr/local/lib/python3.12/dist-packages" / file, fault);
  }

  /// The name of the device that is opened, or the error; and then any warnings.
  std::string outcome(const std::string& device = "auto") const {
    ::testing::internal::CaptureStderr();
    std::string name;
    const std::string error = error_of([&] { name = open_backend({.device = device}, host)->device().name; });
    return (name.empty() ? "error: " + error : name) + "\n" + ::testing::internal::GetCapturedStderr();
  }

  Host host{.root = fs::canonical(scratch_folder()), .cuda_driver = "no driver"};
};

MATCHER_P2(Opens, start, remark, "") { return arg.starts_with(start) && arg.find(remark) != std::string::npos; }

TEST_F(Discovery, AutoTakesTheBestDevice) {
  add_plugin(libtpu);
  add_plugin(cuda12);
  EXPECT_EQ(outcome(), "cpu\n");
  add_gpu();
  EXPECT_EQ(outcome(), "gpu\n");
  add_tpu();
  EXPECT_EQ(outcome(), "tpu\n");
}

TEST_F(Discovery, WithoutATpuLibtpuIsNeverLoaded) {
  const fs::path plugin = add_plugin(libtpu);
  host.environment["TPU_LIBRARY_PATH"] = plugin;
  host.environment["FULLTILT_PJRT_PLUGIN"] = plugin;
  // Google's network adapter, another maker's processor, and VFIO alone are no TPU.
  add_card("0x1ae0", "0x0042", "0x020000");
  add_file("dev/accel/accel0");
  add_file("dev/vfio/vfio");
  fs::create_symlink(plugin, host.root / "alias.so");
  EXPECT_EQ(outcome(), "cpu\n");
  for (const std::string& device : {std::string("tpu"), std::string("pjrt"), "pjrt:" + plugin.string(),
                                    "pjrt:" + (host.root / "alias.so").string()}) {
    EXPECT_THAT(outcome(device), Opens("error", "there is no TPU on this machine"));
  }
  EXPECT_FALSE(fs::exists(plugin.string() + ".loaded"));
  add_file("dev/accel0");
  EXPECT_EQ(outcome(), "tpu\n");
  EXPECT_TRUE(fs::exists(plugin.string() + ".loaded"));
}

TEST_F(Discovery, HardwareWithoutAPluginIsAWarningWithTheRemedy) {
  add_tpu();
  EXPECT_THAT(outcome(), Opens("cpu\nwarning: this machine's tpu goes unused", "pip install -U libtpu"));
  EXPECT_THAT(outcome("cpu"), Opens("cpu\nwarning: this machine's tpu goes unused", "pip install -U libtpu"));
  EXPECT_THAT(outcome("tpu"), Opens("error", "pip install -U libtpu"));
  add_card("0x10de", "0x2330", "0x030200");
  EXPECT_THAT(outcome(), Opens("cpu", "gpu goes unused: NVIDIA's driver is not loaded"));
  add_gpu();
  EXPECT_THAT(outcome(), Opens("cpu", "jax[cuda13]"));
  add_plugin(cuda13);
  EXPECT_THAT(outcome(), Opens("gpu", "tpu goes unused"));
  EXPECT_THAT(outcome("pjrt:" + real_plugin().string()), Opens("pjrt", "gpu goes unused"));
  host.environment["CUDA_VISIBLE_DEVICES"] = "";
  EXPECT_THAT(outcome(), Opens("cpu", "CUDA_VISIBLE_DEVICES hides it"));
}

TEST_F(Discovery, APluginThatFailsToLoadGivesItsReason) {
  add_gpu();
  add_plugin(cuda13, "broken");
  EXPECT_THAT(outcome(),
              Opens("cpu\nwarning", "xla_cuda13/xla_cuda_plugin.so: the device's plugin says: the driver is too old"));
  EXPECT_THAT(outcome("gpu"), Opens("error", "the driver is too old"));
  add_plugin(cuda12);
  EXPECT_EQ(outcome(), "gpu\n");
  host.environment["FULLTILT_CUDA_PLUGIN"] = add_file("notes.so", "not a library");
  EXPECT_THAT(outcome("gpu"), Opens("error", "notes.so: it cannot be loaded"));
  host.environment["FULLTILT_CUDA_PLUGIN"] = host.root / "absent.so";
  EXPECT_THAT(outcome(), Opens("cpu\nwarning", "No such file"));
}

TEST_F(Discovery, ADeviceThatIsHeldIsAnErrorEvenForAuto) {
  add_tpu();
  add_plugin(libtpu, "held");
  EXPECT_THAT(outcome(), Opens("error", "in use by process with pid 42. Another process holds the device"));
}

TEST_F(Discovery, ALockfileOfLibtpusMeansThatItIsHeld) {
  add_tpu();
  add_plugin(libtpu, "locked");
  EXPECT_THAT(outcome(), Opens("error", "Another process holds the device"));
}

TEST_F(Discovery, APluginThatCannotCompileForTheCardGivesWayToTheNext) {
  add_gpu();
  add_plugin(cuda13, "cannot-compile");
  EXPECT_THAT(outcome("gpu"), Opens("error", "sm_60 is not supported"));
  add_plugin(cuda12);
  EXPECT_EQ(outcome(), "gpu\n");
}

TEST_F(Discovery, ARemoteTpuNodeIsAnError) {
  EXPECT_THAT(outcome("grpc://node.invalid:8470"), Opens("error", "retired"));
  host.environment["TPU_NAME"] = "grpc://node.invalid:8470";
  for (const char* device : {"auto", "tpu"}) EXPECT_THAT(outcome(device), Opens("error", "Run Fulltilt on a TPU VM"));
  EXPECT_EQ(outcome("cpu"), "cpu\n");
}

TEST_F(Discovery, APodSliceIsRefusedBeforeItsPluginIsLoaded) {
  add_tpu();
  host.environment["TPU_WORKER_HOSTNAMES"] = "first.invalid,second.invalid";
  for (const char* device : {"auto", "tpu"})
    EXPECT_THAT(outcome(device), Opens("error", "pod slice, need JAX's distributed runtime"));
}

TEST_F(Discovery, APodSliceIsKnownByItsBoundsAndNotByASentence) {
  host.environment["TPU_WORKER_HOSTNAMES"] = "WARNING: could not determine the workers, please set them";
  EXPECT_FALSE(is_pod_slice(host));
  add_file("home/tpu-runtime/tpu-env", "CHIPS_PER_HOST_BOUNDS: '2,2,1'\nHOST_BOUNDS: '1,1,2'");
  EXPECT_TRUE(is_pod_slice(host));
  host.environment["TPU_PROCESS_BOUNDS"] = "1,1,1";
  host.environment["LIBTPU_INIT_ARGS"] = "--own";
  EXPECT_FALSE(is_pod_slice(host));
  EXPECT_EQ(libtpu_environment(host), (std::map<std::string, std::string>{
                                          {"LIBTPU_INIT_ARGS", "--own --xla_tpu_use_enhanced_launch_barrier=true"},
                                          {"TPU_CHIPS_PER_PROCESS_BOUNDS", "2,2,1"},
                                          {"TPU_VISIBLE_CHIPS", "0,1,2,3"}}));
}

TEST_F(Discovery, AGpusPoolIsReservedFromTheMemoryThatIsFree) {
  // In MiB, of GPUs with 16,000.
  const auto pool = [&](const std::string& memories, const pjrt::PluginOptions& plugin = {}) {
    host.cuda_driver = install_mock_cuda(scratch_folder() / "libcuda.so", memories);
    const pjrt::Settings settings = cuda_allocator_settings(host, plugin);
    EXPECT_EQ(settings.at("preallocate"), pjrt::Setting(true));
    return 16'000 * std::get<float>(settings.at("memory_fraction"));
  };
  EXPECT_NEAR(pool("15500 16000"), 15'500 - 1024, 1);
  EXPECT_NEAR(pool("6000 16000"), 6000 - 1024, 1);
  EXPECT_NEAR(pool("15500 16000 6000 16000"), 6000 - 1536, 1);
  EXPECT_NEAR(pool("15500 16000 6000 16000", {.replicas = 1}), 15'500 - 1024, 1);
  EXPECT_NEAR(pool("15500 16000", {.memory_limit = uint64_t{2} << 30}), 2048 + 512, 1);
  EXPECT_THAT(error_of([&] { pool("100 16000"); }), HasSubstr("100 MiB of its 16000 MiB are free"));
  host.environment["XLA_PYTHON_CLIENT_MEM_FRACTION"] = ".25";
  EXPECT_NEAR(pool("15500 16000"), 4000, 1);
  host.environment["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "half";
  EXPECT_THAT(error_of([&] { pool("15500 16000"); }), HasSubstr("must be a number above 0"));
}

TEST_F(Discovery, LibrariesThatMultiplyWronglyOnSeveralGpusAreRefused) {
  const auto error_with = [](const std::string& cudnn, const std::string& cublas, int64_t replicas) {
    const pjrt::PluginOptions plugin{.libraries = {install_mock_cuda(scratch_folder() / "libcudnn.so.9", cudnn),
                                                   install_mock_cuda(scratch_folder() / "libcublasLt.so.12", cublas)}};
    return error_of([&] { require_sound_cuda_libraries(plugin, replicas); });
  };
  EXPECT_THAT(error_with("90800", "120901", 2), HasSubstr("cuDNN 9.8.0 with cuBLAS 12.9"));
  for (const std::string& fine :
       {error_with("90800", "120901", 1), error_with("91001", "120901", 2), error_with("90800", "120804", 2)})
    EXPECT_EQ(fine, "(nothing was thrown)");
}

TEST_F(Discovery, LooksInTheActiveEnvironmentFirst) {
  add_file("tools/bin/python3");
  host.environment = {{"PYTHONPATH", "relative:" + (host.root / "extra").string()},
                      {"VIRTUAL_ENV", host.root / "venv"},
                      {"CONDA_PREFIX", host.root / "conda"},
                      {"PATH", (host.root / "tools/bin/").string() + ":" + (host.root / "venv/bin").string()},
                      {"HOME", host.root / "home"}};
  std::vector<fs::path> expected;
  for (const fs::path folder : {"extra", "venv/lib/python3.11/site-packages", "conda/lib/python3.10/site-packages",
                                "tools/lib/python3.13/site-packages", "home/.local/lib/python3.10/site-packages",
                                "home/.local/lib/python3.9/site-packages", "home/.local/lib64/python3.9/site-packages",
                                "usr/local/lib/python3.12/dist-packages", "opt/conda/lib/python3.10/site-packages"}) {
    expected.push_back(add_file(folder / libtpu));
  }
  EXPECT_EQ(host.installed({libtpu}), expected);
}

TEST_F(Discovery, AGpuFindsPipsToolkit) {
  add_gpu();
  const fs::path packages = "usr/lib/python3/dist-packages";
  add_file(packages / cuda12);
  add_file(packages / "nvidia/cuda_nvcc/nvvm/libdevice");
  const pjrt::PluginOptions options = find_gpu(host).plugins.at(0);
  EXPECT_THAT(options.libraries, ::testing::Contains(host.root / packages / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"));
  EXPECT_EQ(options.xla_flags,
            (pjrt::Settings{{"xla_gpu_cuda_data_dir", (host.root / packages / "nvidia/cuda_nvcc").string()}}));
}

}  // namespace
}  // namespace fulltilt::test
