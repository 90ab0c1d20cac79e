#include "cost/precision.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

class PrecisionChoice : public ::testing::Test {
 protected:
  static Precision chosen(const DeviceInfo& device, std::optional<Precision> given, Policy policy = Policy::float32) {
    return choose_precision(given, policy, device, {});
  }

  std::string warnings;
  WarningScope scope{[this](const std::string& text) { warnings += text; }};
  DeviceInfo t4{.name = "gpu", .description = "", .has_float16 = true};
  DeviceInfo h100{.name = "gpu", .description = "", .has_bfloat16 = true, .has_float16 = true};
  DeviceInfo tpu{.name = "tpu", .description = "", .has_bfloat16 = true};
  DeviceInfo old_cpu{.name = "cpu", .description = ""};
};

TEST_F(PrecisionChoice, MixedIsTheDevicesFastestWhateverThePolicy) {
  EXPECT_EQ(chosen(t4, Precision::mixed, Policy::mixed_bfloat16), Precision::float16);
  EXPECT_EQ(chosen(h100, Precision::mixed, Policy::mixed_float16), Precision::bfloat16);
  EXPECT_EQ(chosen(tpu, Precision::mixed), Precision::bfloat16);
  EXPECT_EQ(chosen(old_cpu, Precision::mixed), Precision::float32);
  EXPECT_EQ(warnings, "");
}

TEST_F(PrecisionChoice, MixedFloat16IsHonouredOnAGpu) {
  for (const DeviceInfo& gpu : {t4, h100}) EXPECT_EQ(chosen(gpu, {}, Policy::mixed_float16), Precision::float16);
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(chosen(tpu, {}, Policy::mixed_float16), Precision::bfloat16);
  EXPECT_EQ(chosen(old_cpu, {}, Policy::mixed_float16), Precision::float32);
}

/// A device that has instructions for bfloat16, and measures them at some speed.
class MeasuredBackend final : public Backend {
 public:
  explicit MeasuredBackend(double speedup) : speedup_(speedup) {}

  DeviceInfo device() const override { return {.name = "cpu", .description = "", .has_bfloat16 = true}; }
  std::optional<double> bfloat16_speedup(ProductSize /*size*/) const override { return speedup_; }
  BufferPtr upload(const Array& /*array*/) override { return nullptr; }
  Array download(const Buffer& /*buffer*/) override { throw Error("nothing is run"); }
  std::unique_ptr<Executable> compile(const Program& /*program*/) override { return nullptr; }

 private:
  double speedup_;
};

TEST_F(PrecisionChoice, ASlowMeasurementWarnsAndChangesNoChoice) {
  EXPECT_EQ(choose_precision(Precision::mixed, Policy::float32, MeasuredBackend(1.9)), Precision::bfloat16);
  EXPECT_EQ(choose_precision(Precision::float32, Policy::mixed_bfloat16, MeasuredBackend(0.6)), Precision::float32);
  EXPECT_EQ(warnings, "");
  for (const std::optional<Precision> given : {std::optional<Precision>(), {Precision::mixed}, {Precision::bfloat16}}) {
    EXPECT_EQ(choose_precision(given, Policy::mixed_bfloat16, MeasuredBackend(0.6)), Precision::bfloat16);
    EXPECT_THAT(std::exchange(warnings, ""), HasSubstr("0.60 times the speed of float32"));
  }
}

TEST_F(PrecisionChoice, ASlowOneIsKeptWithANoteOfTheFastOne) {
  EXPECT_EQ(chosen(t4, Precision::bfloat16), Precision::bfloat16);
  EXPECT_THAT(warnings, HasSubstr("no instructions for bfloat16"));
  EXPECT_THAT(warnings, HasSubstr("--precision float16 is fast here"));
  EXPECT_EQ(chosen(tpu, Precision::float16), Precision::float16);
  EXPECT_THAT(warnings, HasSubstr("--precision bfloat16 is fast here"));
}

}  // namespace
}  // namespace fulltilt::test
