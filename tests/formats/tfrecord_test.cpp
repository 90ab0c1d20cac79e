#include "formats/tfrecord.h"

#include <bit>

#include "core/random.h"
#include "formats/byte_order.h"
#include "formats/refusal.h"
#include "formats/samples.h"

namespace fulltilt::test {
namespace {

using namespace std::string_literals;
using Texts = std::vector<std::string>;

/// CRC32C by its definition, a bit at a time, and masked.
std::string checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78U);
  }
  return little_endian_bytes(std::rotr(~crc, 15) + 0xa282ead8U, 4);
}

std::string header_claiming(uint64_t length) {
  return little_endian_bytes(length, 8) + checksum(little_endian_bytes(length, 8));
}

std::string file_of(const Texts& records) {
  std::string file;
  for (const std::string& record : records) file += framed_record(record);
  return file;
}

struct Reading {
  Texts records;
  /// Without the file's name.
  Texts damage;
};

Reading reading_of(const std::string& bytes) {
  const MemoryFile file(bytes);
  Reading reading;
  read_records(
      file.path(), [&](const Record& record) { reading.records.emplace_back(record.bytes); },
      [&](const std::string& damage) { reading.damage.push_back(damage.substr(file.path().string().size() + 2)); });
  return reading;
}

bool is_recognised(const std::string& bytes) { return is_tfrecord_file(MemoryFile(bytes).path()); }

std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>((number << 3) | 2), static_cast<char>(bytes.size())} + bytes;
}

std::string entry(const std::string& name, const std::string& feature) {
  return field(1, field(1, name) + field(2, feature));
}

TEST(Records, AreFramedAsTheFormatSays) {
  for (const std::string& bytes : {""s, "123456789"s, std::string(5000, '\xfe')}) {
    EXPECT_EQ(framed_record(bytes), header_claiming(bytes.size()) + bytes + checksum(bytes));
  }
}

TEST(Records, OfAnySizeComeBackHoweverTheyAreCompressed) {
  Random random(0, "records");
  // The first length has the bytes that gzip starts with.
  Texts records{std::string(0x088b1f, 'x'), ""};
  for (int i = 0; i < 100; ++i)
    records.emplace_back(random.below(int64_t{1} << random.below(18)), static_cast<char>(i));
  const std::string file = file_of(records);
  const std::string members = gzip_bytes(file.substr(0, 5)) + gzip_bytes("") + gzip_bytes(file.substr(5)) + "\0\0\0"s;
  for (const std::string& bytes : {file, gzip_bytes(file), zlib_bytes(file), members}) {
    EXPECT_TRUE(is_recognised(bytes));
    const Reading reading = reading_of(bytes);
    EXPECT_TRUE(reading.records == records);
    EXPECT_EQ(reading.damage, Texts{});
  }
}

TEST(Records, SayWhereTheyAre) {
  const std::string file = file_of({"one", "three"});
  for (const bool is_compressed : {false, true}) {
    std::vector<uint64_t> places;
    const auto visit = [&](const Record& record) {
      places.insert(places.end(), {static_cast<uint64_t>(record.number), record.position, record.bytes_position});
      EXPECT_EQ(record.is_compressed, is_compressed);
    };
    read_records(MemoryFile(is_compressed ? gzip_bytes(file) : file).path(), visit, {});
    EXPECT_THAT(places, ElementsAre(0, 0, 12, 1, 19, 31));
  }
}

TEST(Records, AreNotFoundInEmptyOrOtherFiles) {
  for (const std::string& empty : {""s, gzip_bytes(""), zlib_bytes("")}) {
    EXPECT_FALSE(is_recognised(empty));
    EXPECT_EQ(reading_of(empty).records, Texts{});
    EXPECT_EQ(reading_of(empty).damage, Texts{});
  }
  for (const std::string& other : {"x^2,y\n1,2\n4,5\n"s, gzip_bytes("name,size\na,1\n")}) {
    EXPECT_FALSE(is_recognised(other));
    EXPECT_THAT(reading_of(other).damage, ElementsAre(HasSubstr("this may not be a TFRecord file")));
  }
}

TEST(Records, AroundADamagedOneAreStillRead) {
  const std::string file = file_of({"first", "the second", "third"});
  for (size_t i = 21; i < 47; ++i) {
    std::string changed = file;
    changed[i] ^= 1;
    for (const std::string& damaged : {changed, gzip_bytes(changed), std::string(file).erase(i, 1)}) {
      const Reading reading = reading_of(damaged);
      EXPECT_THAT(reading.records, ElementsAre("first", "third")) << i;
      EXPECT_THAT(reading.damage, ElementsAre(HasSubstr("record 1 (byte 21): checksum mismatch"))) << i;
    }
  }
}

TEST(Records, ThatAreCutShortSaySoOnce) {
  const std::string file = file_of({"first", "the second"});
  for (size_t length = 22; length < file.size(); ++length) {
    const Reading reading = reading_of(file.substr(0, length));
    EXPECT_THAT(reading.records, ElementsAre("first"));
    EXPECT_THAT(reading.damage, ElementsAre(HasSubstr("cut short"))) << length;
  }
  for (const std::string& packed : {gzip_bytes(file), zlib_bytes(file)}) {
    for (size_t length = 3; length < packed.size(); ++length) {
      EXPECT_THAT(reading_of(packed.substr(0, length)).damage, ElementsAre(HasSubstr("cut short"))) << length;
    }
  }
}

TEST(Records, InADamagedStreamAreReported) {
  std::string packed = gzip_bytes(file_of({"first"}));
  packed[packed.size() - 6] ^= 1;
  EXPECT_THAT(reading_of(packed).damage, ElementsAre(HasSubstr("the compressed stream is damaged")));
}

TEST(Records, ThatClaimAHugeLengthArePassedOver) {
  for (const uint64_t length : {largest_record, largest_record + 1, ~uint64_t{0}}) {
    const std::string file = header_claiming(length) + framed_record("whole");
    for (const std::string& bytes : {file, gzip_bytes(file)}) {
      EXPECT_THAT(reading_of(bytes).records, ElementsAre("whole"));
      EXPECT_THAT(reading_of(bytes).damage, ElementsAre(HasSubstr(std::to_string(length) + " bytes")));
    }
  }
}

TEST(Example, HasTheBytesThatTheFormatSays) {
  const std::vector<Feature> features{{"a", std::vector<std::string_view>{"x", ""}},
                                      {"b", std::vector<float>{1}},
                                      {"c", std::vector<int64_t>{300, -1}},
                                      {"d", std::vector<float>{}},
                                      {"e", {}}};
  const std::string bytes =
      field(1, entry("a", field(1, field(1, "x") + field(1, ""))) + entry("b", field(2, field(1, "\0\0\x80\x3f"s))) +
                   entry("c", field(3, field(1, "\xac\x02" + std::string(9, '\xff') + "\x01"))) +
                   entry("d", field(2, "")) + entry("e", ""));
  EXPECT_EQ(example_bytes(features), bytes);
  const std::vector<Feature> parsed = parse_example(bytes);
  ASSERT_EQ(parsed.size(), features.size());
  for (size_t i = 0; i < parsed.size(); ++i) {
    EXPECT_EQ(parsed[i].name, features[i].name);
    EXPECT_TRUE(parsed[i].values == features[i].values) << i;
  }
  EXPECT_TRUE(parse_example("").empty());
}

TEST(Example, MayHaveUnpackedListsUnknownFieldsAndRepeatedNames) {
  const std::string unknown = field(9, "?") + "\x50\x01";
  const std::string bytes =
      unknown + field(1, entry("z", field(3, "\x08\x09")) + unknown + entry("y", field(2, "\x0d\0\0\0\x40"s))) +
      field(1, entry("z", field(1, "") + field(3, "\x08\x01" + unknown) + unknown + field(3, field(1, "\x02\x03"))));
  const std::vector<Feature> features = parse_example(bytes);
  ASSERT_EQ(features.size(), 2);
  EXPECT_THAT(std::get<std::vector<float>>(features[0].values), ElementsAre(2));
  EXPECT_THAT(std::get<std::vector<int64_t>>(features[1].values), ElementsAre(1, 2, 3));
}

TEST(Example, IsToldFromOtherMessages) {
  const auto refusal = [](const std::string& bytes) { return refusal_of([&] { parse_example(bytes); }); };
  EXPECT_THAT(refusal(field(1, "") + field(2, "")), HasSubstr("tf.train.SequenceExample"));
  for (const std::string& other :
       {"\x08\x01"s, field(4, "tensor"), "plain text"s, field(1, entry("\xff", "")), "\x0a\x05\x0a"s,
        field(1, entry("a", field(2, field(1, "123")))), field(1, entry("a", field(3, field(1, "\x80"))))}) {
    EXPECT_THAT(refusal(other), HasSubstr("it is not a tf.train.Example"));
  }
}

}  // namespace
}  // namespace fulltilt::test
