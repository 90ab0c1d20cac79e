// Saving and loading a model in the memory of one weight, as a host must that holds only its shards.
#include <gmock/gmock.h>

#include <fstream>

#include "core/offload.h"
#include "fulltilt/fulltilt.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

namespace fs = std::filesystem;

struct Fetches {
  fs::path folder;
  uint64_t bytes = 0;
  std::weak_ptr<const void> latest{};
};

/// Checks at each fetch that the earlier values have left memory, and have reached the disk.
class WatchedSource final : public ArraySource {
 public:
  WatchedSource(Array values, Fetches& fetches) : values_(std::move(values)), fetches_(fetches) {}

  Array fetch() const override {
    EXPECT_TRUE(fetches_.latest.expired());
    uint64_t on_disk = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(fetches_.folder)) on_disk += file.file_size();
    EXPECT_GE(on_disk, fetches_.bytes);
    const auto copy = std::make_shared<Array>(values_);
    fetches_.bytes += copy->bytes().size();
    fetches_.latest = copy;
    return Array::borrow(copy->type(), {copy, copy->bytes().data()});
  }

 private:
  Array values_;
  Fetches& fetches_;
};

Model three_layers() { return sequential({200}, {Dense{200}, Dense{200}, Dense{200}}); }

TEST(LargeFiles, AModelIsSavedOneWeightAtATime) {
  const Model original = three_layers();
  Model model = three_layers();
  Fetches fetches{scratch_folder() / "saved"};
  fs::create_directory(fetches.folder);
  for (size_t i = 0; i < model.weights().size(); ++i) {
    const Array values = original.weight(original.weights()[i].name);
    model.set_weight(model.weights()[i].name,
                     Array::deferred(values.type(), std::make_shared<WatchedSource>(values, fetches)));
  }
  model.save(fetches.folder / "model.keras");
  EXPECT_EQ(fetches.bytes, sizeof(float) * model.parameter_count());
  EXPECT_EQ(std::distance(fs::directory_iterator(fetches.folder), {}), 1);
  const Model loaded = load_model(fetches.folder / "model.keras");
  for (size_t i = 0; i < model.weights().size(); ++i)
    EXPECT_EQ(loaded.weight(loaded.weights()[i].name), original.weight(original.weights()[i].name));
}

class Offloading : public testing::Test {
 protected:
  void TearDown() override { set_offloading(false); }

  /// Whether the kernel says that the array's memory is a mapping of a temporary file.
  static bool is_on_disk(const Array& array) {
    const auto start = reinterpret_cast<uintptr_t>(array.bytes().data());
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (std::stoull(line, nullptr, 16) == start) return line.ends_with("(deleted)");
    }
    return false;
  }

  static void expect_same_on_disk(const Model& offloaded, const Model& expected) {
    for (size_t i = 0; i < expected.weights().size(); ++i) {
      const Array value = offloaded.weight(offloaded.weights()[i].name);
      EXPECT_EQ(is_on_disk(value), value.shape().size() > 1) << i;
      EXPECT_EQ(value, expected.weight(expected.weights()[i].name)) << i;
    }
  }
};

TEST_F(Offloading, InitialWeightsAreOnTheDisk) {
  const Model expected = three_layers();
  for (const WeightInfo& weight : expected.weights()) expected.weight(weight.name);
  set_offloading(true);
  expect_same_on_disk(three_layers(), expected);
}

TEST_F(Offloading, LoadedWeightsAreOnTheDiskAndOutliveTheirFile) {
  const Model model = three_layers();
  const fs::path path = scratch_folder() / "model.keras";
  model.save(path);
  set_offloading(true);
  const Model loaded = load_model(path);
  fs::resize_file(path, 0);
  expect_same_on_disk(loaded, model);
}

TEST_F(Offloading, AnArrayIsCopiedBeforeItIsWrittenTo) {
  set_offloading(true);
  const Array zeros = offloaded(Array(TensorType{DType::float32, {100, 100}}));
  Array changed = zeros;
  changed.mutable_values<float>()[0] = 1;
  EXPECT_EQ(zeros.at(0), 0);
  EXPECT_EQ(changed.at(0), 1);
}

}  // namespace
}  // namespace fulltilt::test
