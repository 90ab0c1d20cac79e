// Saving and loading a model in the memory of one weight, as a host must that holds only its shards.
#include <gmock/gmock.h>

#include "fulltilt/fulltilt.h"
#include "models/keras/keras_file.h"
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

TEST(LargeFiles, DeferredWeightsOutliveTheirFile) {
  const Model model = three_layers();
  const fs::path path = scratch_folder() / "model.keras";
  model.save(path);
  const Model loaded = keras::read_keras_file(path, keras::WeightReading::deferred);
  fs::resize_file(path, 0);
  for (const WeightInfo& weight : model.weights()) {
    EXPECT_NE(loaded.weight(weight.name).source(), nullptr);
    EXPECT_EQ(loaded.weight(weight.name).fetched(), model.weight(weight.name));
  }
}

}  // namespace
}  // namespace fulltilt::test
