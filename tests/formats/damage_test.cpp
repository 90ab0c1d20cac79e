// No damage to a file may do worse than raise an Error.
#include <rapidcheck.h>
#include <zlib.h>

#include "core/files.h"
#include "formats/json.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/zip.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

struct Sample {
  std::string name;
  std::string bytes;
  std::function<void(const fs::path&)> read;
};

const std::string idx_bytes = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\x01\x02\x03\x04\x05\xff"s;

std::string gzipped(const std::string& bytes) {
  const fs::path path = scratch_folder() / "file.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return read_file(path);
}

std::vector<Sample> samples() {
  const fs::path model = scratch_folder() / "model.keras";
  sequential({3}, {Dense{2}}).save(model);
  const std::string npy = npy_bytes(random_floats({4, 3}, 1));
  const fs::path archive = scratch_folder() / "whole.npz";
  write_zip(archive, {{"x.npy", npy}, {"y.npy", npy}});
  return {{"x.npy", npy, open_data},
          {"data.npz", read_file(archive), open_data},
          {"images-idx2-ubyte", idx_bytes, open_data},
          {"images-idx2-ubyte.gz", gzipped(idx_bytes), open_data},
          {"model.keras", read_file(model), load_model},
          {"state.safetensors", safetensors_bytes({{{"a", random_floats({4}, 1)}, {"b", Array()}}, {}}),
           [](const fs::path& path) { read_safetensors(*open_bytes(path)); }}};
}

std::string error_reading(const Sample& sample, const std::string& bytes) {
  static const fs::path folder = scratch_folder();
  write_file(folder / sample.name, bytes, Durability::cached);
  return error_of([&] { sample.read(folder / sample.name); });
}

TEST(DamagedFiles, ThatAreCutShortAnywhereSaySo) {
  for (const Sample& sample : samples()) {
    EXPECT_EQ(error_reading(sample, sample.bytes), "(nothing was thrown)") << sample.name;
    for (size_t length = 6; length < sample.bytes.size(); length += 1 + (length / 50)) {
      ASSERT_THAT(error_reading(sample, sample.bytes.substr(0, length)), HasSubstr("cut short"))
          << sample.name << " at " << length;
    }
  }
}

TEST(DamagedFiles, WithAnyByteChangedAreReadOrRefused) {
  for (const Sample& sample : samples()) {
    int refused = 0;
    EXPECT_TRUE(rc::check(sample.name, [&] {
      std::string bytes = sample.bytes;
      bytes[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()))] =
          *rc::gen::resize(100, rc::gen::arbitrary<char>());
      refused += error_reading(sample, bytes).starts_with("(nothing") ? 0 : 1;
    }));
    EXPECT_GT(refused, 10) << sample.name;
  }
}

TEST(DamagedFiles, ThatClaimAHugeSizeAreRefusedBeforeAllocating) {
  const std::string huge = "\0\0\x08\x02\x7f\0\0\0\0\0\x10\0"s;
  for (const std::string& bytes : {huge, gzipped(huge)}) {
    EXPECT_THAT(error_reading({"images-idx2-ubyte", "", open_data}, bytes),
                HasSubstr("should take 8727373545472 bytes"));
  }
}

TEST(Json, RefusesToMakeAnIntegerOfANumberBeyondItsRange) {
  EXPECT_EQ(parse_json("[3.0]")[0].get<size_t>(), 3);
  EXPECT_THAT(error_of([] { parse_json("[1e300]").get<Shape>(); }), HasSubstr("where a whole number"));
  EXPECT_THAT(error_of([] { parse_json("-1.5").get<size_t>(); }), HasSubstr("where a whole number"));
}

TEST(Json, TakesPythonsInfinityAndGivesItBack) {
  const std::string text = R"({"a":[Infinity,-Infinity],"b":"Infinity \" Infinity"})";
  EXPECT_EQ(json_text(parse_json(text)), text);
  EXPECT_GT(parse_json(text)["a"][0].get<double>(), 1e308);
  EXPECT_THAT(error_of([] { parse_json(std::string(100'000, '[')); }), HasSubstr("nested over 200 levels"));
}

}  // namespace
}  // namespace fulltilt::test
