// Record files and Examples. A mutation would seldom get past a checksum, so the input is also read as one Example.
#include "formats/tfrecord.h"

#include "core/check.h"
#include "formats/samples.h"
#include "fuzz/fuzz_target.h"

namespace fulltilt::test {

void read_input(std::string_view bytes) {
  const MemoryFile file(bytes);
  uint64_t end = 0;
  const auto visit = [&](const Record& record) {
    ensure(record.position >= end, "records overlap");
    end = record.bytes_position + record.bytes.size();
    parse_example(record.bytes);
  };
  read_records(file.path(), visit, [](const std::string&) {});
  if (is_tfrecord_file(file.path())) return;
  const std::string rewritten = example_bytes(parse_example(bytes));
  ensure(example_bytes(parse_example(rewritten)) == rewritten, "an Example changed when it was written again");
}

std::vector<std::string> seeds() {
  const std::string example = example_bytes({{"image", std::vector<std::string_view>{"pixels", ""}},
                                             {"label", std::vector<int64_t>{3, -1}},
                                             {"none", {}},
                                             {"weights", std::vector<float>{0.5, 2}}});
  const std::string file = framed_record(example) + framed_record("") + framed_record(example);
  return {example, file, gzip_bytes(file) + gzip_bytes(file), zlib_bytes(file)};
}

}  // namespace fulltilt::test
