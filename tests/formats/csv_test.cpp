#include "core/random.h"
#include "formats/csv_reader.h"
#include "formats/refusal.h"
#include "formats/samples.h"

namespace fulltilt::test {
namespace {

using namespace std::string_literals;
using Table = std::vector<std::vector<std::string>>;

/// The header is the first row.
Table read(const std::string& bytes, const CsvOptions& options = {}, std::vector<int64_t>* lines = nullptr) {
  Table table;
  const auto on_row = [&](std::span<const std::string_view> fields, int64_t line) {
    table.emplace_back(fields.begin(), fields.end());
    if (lines != nullptr) lines->push_back(line);
  };
  read_csv(MemoryFile(bytes).path(), options, [&](const CsvHeader& header) { table.push_back(header.names); }, on_row);
  return table;
}

/// As in "a,b/1,2", or else the error.
std::string shown(const std::string& bytes, const CsvOptions& options = {}) {
  std::string text;
  const std::string error = refusal_of([&] {
    for (const std::vector<std::string>& row : read(bytes, options)) {
      for (const std::string& field : row) text += field + ",";
      text.back() = '/';
    }
  });
  return text.empty() ? error : text.substr(0, text.size() - 1);
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST(Csv, AsPeopleSaveItGivesTheCleanTable) {
  const std::string clean = "name,size,kind\nann,1,x\nbob,2,y\n";
  for (const std::string& bytes : {
           clean,
           gzip_bytes(clean),
           "\xef\xbb\xbf" + clean,
           "\xff\xfe" + utf16_bytes(clean, false),
           gzip_bytes("\xfe\xff" + utf16_bytes(clean, true)),
           "name;size;kind\r\nann;1;x\r\nbob;2;y"s,
           "name\tsize\tkind\rann\t1\tx\rbob\t2\ty\r"s,
           "name|size|kind\r\r\nann|1|x\r\r\nbob|2|y\r\r\n\x1a"s,
           "sep=:\nname:size:kind\nann:1:x\nbob:2:y\n"s,
           "\"name\" , \"size\",kind \n ann,\"1\",x\xc2\xa0\nbob,2,\"y\""s,
           "\n\nname,size,kind\n,,\nann,1,x\n \nbob,2,y\n,,\n\n"s,
           "name,size,kind,,\nann,1,x,,\nbob,2,y,,\n"s,
           "name,size,kind\nann,1,x,\nbob,2,y,\n"s,
           "name,size,kind\nann,1,x\n\xef\xbb\xbfname,size,kind\nbob,2,y\n"s,
           "Sizes\n" + clean,
           "Sizes,,\nSource:,a survey,\n,,\n" + clean,
           ",Sizes,\n" + clean,
           "Sizes, by name\n" + clean,
           "Sizes, by name, 2024\n\n" + clean,
           "Sizes, by name\nname;size;kind\nann;1;x\nbob;2;y\n"s,
           repeated("# made, with, care\n#\n", 40) + clean,
       }) {
    EXPECT_EQ(shown(bytes), "name,size,kind/ann,1,x/bob,2,y") << bytes;
  }
}

TEST(Csv, HeadersThatLookLikeOtherThingsAreKept) {
  EXPECT_EQ(shown("#,name\n1,a\n"), "#,name/1,a");
  EXPECT_EQ(shown("# a comment\n# x,y\n1,2\n"), "# x,y/1,2");
  EXPECT_EQ(shown(",value\n0,a\n1,b\n"), ",value/0,a/1,b");
  EXPECT_EQ(shown("name,\na,1\nb,2\n"), "name,/a,1/b,2");
  EXPECT_EQ(shown("a,,,b\n1,2,3,4\n"), "a,,,b/1,2,3,4");
  EXPECT_EQ(shown("land,1990,2000\nfr,1,2\nde,3,4\n"), "land,1990,2000/fr,1,2/de,3,4");
  EXPECT_EQ(shown(",0,1,2\n0,5,6,7\n"), ",0,1,2/0,5,6,7");
  EXPECT_EQ(shown("a,b,c\n1,,\n2,,\n"), "a,b,c/1,,/2,,");
  EXPECT_EQ(shown("a,b"), "a,b");
}

TEST(Csv, DecimalCommasAreNotTakenForDelimiters) {
  EXPECT_EQ(read("a;b\n1,5;2,5\n3,5;4,5\n"), (Table{{"a", "b"}, {"1,5", "2,5"}, {"3,5", "4,5"}}));
  EXPECT_EQ(read("a;size, mm\nx;2,5\ny;4,5\n"), (Table{{"a", "size, mm"}, {"x", "2,5"}, {"y", "4,5"}}));
  EXPECT_EQ(read("Sizes, mm\na;b\nx;2,5\ny;4,5\n"), (Table{{"a", "b"}, {"x", "2,5"}, {"y", "4,5"}}));
  EXPECT_THAT(shown("a;b\nx;1,5\ny;2,5;3\nz;3,5\nw;4,5\n"), HasSubstr("line 3: the row has 3 fields"));
}

TEST(Csv, RealAmbiguityNamesTheOptionThatSettlesIt) {
  EXPECT_THAT(shown("a,b|c\nd,e|f\n"),
              HasSubstr("both ',' and '|' split every row evenly; say which is the delimiter"));
  EXPECT_EQ(read("a,b|c\nd,e|f\n", {.delimiter = '|'}), (Table{{"a,b", "c"}, {"d,e", "f"}}));
  EXPECT_THAT(shown("size\n1,5\n2,5\n"), HasSubstr("pass --delimiter ';'"));
  EXPECT_EQ(read("size\n1,5\n2,5\n", {.delimiter = ';'}), (Table{{"size"}, {"1,5"}, {"2,5"}}));
}

TEST(Csv, QuotesHoldAnythingAndLinesAreCounted) {
  std::vector<int64_t> lines;
  EXPECT_EQ(read("a,b\r\n\"x,\r\n\r\n\"\"y\"\"\",\"\"\r\n\r\n5\" disk,\"Al\" Smith\r\n", {}, &lines),
            (Table{{"a", "b"}, {"x,\n\n\"y\"", ""}, {"5\" disk", "\"Al\" Smith"}}));
  EXPECT_THAT(lines, ElementsAre(2, 6));
}

TEST(Csv, OfOneColumnHasMissingValuesOnlyWhereTheyAreWritten) {
  EXPECT_EQ(read("# note\nx\n1\n\"\"\nNA\n1,5\n2\n3\n4\n\n\n"),
            (Table{{"x"}, {"1"}, {""}, {"NA"}, {"1,5"}, {"2"}, {"3"}, {"4"}}));
  EXPECT_THAT(shown("x\n1\n\n2\n"), HasSubstr("line 3: in a table of one column, a blank line may or may not be"));
}

TEST(Csv, OfOneColumnOfSentencesKeepsTheirCommas) {
  const std::vector<std::string> sentences{"My wallet was stolen", "Hello, how long does it take?",
                                           "I paid 1,000 pounds", "Yes, no, or perhaps not yet"};
  for (const std::string& first : sentences) {
    for (const std::string& rest : sentences) {
      EXPECT_EQ(read("text\n" + first + "\n" + repeated(rest + "\n", 2)), (Table{{"text"}, {first}, {rest}, {rest}}));
    }
  }
  EXPECT_EQ(shown("Survey\nage in years,town\n30,Aix\n"), "age in years,town/30,Aix");
}

TEST(Csv, FaultsNameTheLineAndTheWayOut) {
  const std::string rows = repeated("1,2\n", 100'000);
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "line 1: there is no header"},
           {"1,2\n3,4\n", "line 1: the first row holds values, not names, so there is no header; add a line"},
           {"5.1,setosa\n4.9,setosa\n", "line 1: the first row holds values"},
           {"\na,b,a\n1,2,3\n", "line 2: columns 1 and 3 are both named 'a'; rename one"},
           {"a,\"b\n1,2\n", "line 1: a quote opens and is never closed"},
           {"a,b\n1\n2\n", "line 2: the row has 1 field, and the header on line 1 has 2; complete the row"},
           {"a,b\nx,y,z\nu,v,w\n", "line 2: the row has 3 fields"},
           {"a,b\n" + rows + "1,5,\n", "line 100002: the row has 3 fields"},
           {"a,b\n1,\"x\n" + rows, "line 2: a quote opens and is never closed"},
           {"a,b\n1,\"x\n2,\"y\"\n", "line 2: a quoted field goes on after its closing quote on line 3"},
           {"a,b\nmm,kg\n" + rows, "line 2: the row has words above numbers"},
           {"a,b\nx,1\ny,2\nTotal,3\n", "line 4: the last row seems to be a total"},
           {"a,b\nx,1\ny,2\ntotal,3\n", "line 4: the last row seems to be a total"},
           {"a.png,cat\nb.png,dog\n", "line 1: the first row holds values, not names"},
           {"a.JPG\nb.JPG\n", "line 1: the first row holds values, not names"},
           {"a,b\n" + rows + "1,\0\n"s, "line 100002: it has a zero byte"},
           {"a,b\n\xc3\xa9,\xc3\xa9\n\xe9,1\n",
            "line 3: the byte 0xe9 is not valid here in UTF-8; name the file's encoding"},
           {"a,b\n" + rows + "caf\xe9,1\n", "line 100002: the byte 0xe9 is not valid here in UTF-8"},
           {utf16_bytes("a,b\n1,2\n", false), "line 1: it has a zero byte"},
           {gzip_bytes("a,b\n" + rows).substr(0, 200), "so the file is cut short"},
       }) {
    EXPECT_THAT(shown(bytes), HasSubstr(message));
  }
  EXPECT_EQ(shown("a,b\nTotal,1\nTotal,2\n"), "a,b/Total,1/Total,2");
}

TEST(Csv, CountsTheRowsOfEmptyFieldsThatItLeavesOutBetweenOthers) {
  std::string warnings;
  const WarningScope scope([&](const std::string& text) { warnings += text; });
  EXPECT_EQ(shown("a,b\n1,2\n\n3,4\n,\n"), "a,b/1,2/3,4");
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(shown("a,b\n1,2\n,\n3,4\n,\n5,6\n"), "a,b/1,2/3,4/5,6");
  EXPECT_THAT(warnings, HasSubstr("2 row(s) in which every field is empty"));
}

TEST(Csv, HasLimits) {
  EXPECT_THAT(shown("a" + std::string(most_csv_columns, ',')), HasSubstr("line 1: it has over 1000000 columns"));
  EXPECT_THAT(shown("a,b\n" + repeated("1,2\n", 20) + "1,\"" + std::string(largest_csv_row + 100'000, 'x')),
              HasSubstr("line 22: the row is over 64 MiB"));
}

TEST(Csv, BetweenTabsAQuoteIsTextUnlessASpreadsheetWroteIt) {
  for (const std::string text : {"\"No\" she said", "\"never closed", "\"", R"("a"")", "5\" disk"}) {
    const std::string rows = repeated("a\t" + text + "\tb\nc\tends\"\td\n", 20'000);
    const Table table = read("x\ty\tz\n" + rows);
    ASSERT_EQ(table.size(), 40'001) << text;
    for (size_t row = 1; row < table.size(); row += 2) ASSERT_THAT(table[row], ElementsAre("a", text, "b"));
  }
  EXPECT_EQ(read("x\ty\n1\t\"a\tb\"\n2\t\"two\nlines, \"\"quoted\"\"\"\n\"3\"\t\"\"\n"),
            (Table{{"x", "y"}, {"1", "a\tb"}, {"2", "two\nlines, \"quoted\""}, {"3", ""}}));
}

TEST(Csv, BetweenTabsAQuoteThatMayBeEitherIsAnError) {
  EXPECT_THAT(shown("x\ty\n1\t\"say \"\"hi\"\"\"\n2\t\"open\n3\ttv 12\"\n"), HasSubstr("line 3: a quote may be text"));
}

TEST(Csv, IsDecodedByItsMarkOrElseAsItIsTold) {
  const Table table = read("a,b\n" + repeated("1,2\n", 100'000) + "caf\xe9,\x80\n", {.encoding = "cp1252"});
  EXPECT_THAT(table.back(), ElementsAre("café", "€"));
  EXPECT_EQ(shown("\xef\xbb\xbfx,y\né,1\n", {.encoding = "cp1252"}), "x,y/é,1");
  EXPECT_EQ(shown(utf16_bytes("a,b\n1,2\n", true), {.encoding = "utf-16be"}), "a,b/1,2");
  EXPECT_EQ(shown("a,b\n\x93\xfa\x96\x7b,1\n", {.encoding = "shift_jis"}), "a,b/日本,1");
  EXPECT_THAT(shown("a,b\n", {.encoding = "klingon"}), HasSubstr("the encoding 'klingon' is not known"));
}

TEST(Csv, IsToldFromOtherFiles) {
  const auto is_text = [](const std::string& bytes) { return is_text_file(MemoryFile(bytes).path()); };
  for (const std::string& text : {"a,b\n"s, "caf\xe9"s, gzip_bytes("a,b\n"), utf16_bytes("a,b\n", true)}) {
    EXPECT_TRUE(is_text(text)) << text;
  }
  for (const std::string& other : {""s, "\x93NUMPY\x01\0v\0{'descr'"s, "\0\0\x08\x01\0\0\0\x02\x01\x02"s,
                                   repeated("\x01\0\x02\0"s, 50), bmp_bytes({1, 1, 24, "abc"})}) {
    EXPECT_FALSE(is_text(other)) << other;
  }
}

std::string random_field(Random& random) {
  static const std::vector<std::string> pieces{"a", "é", "日", "😀", ",", ";", "\t", "|", "\"", "\n", " ", "1"};
  std::string field = "<";
  for (int64_t i = random.below(12); i > 0; --i) field += pieces[random.below(std::ssize(pieces))];
  return field + ">";
}

std::string text_of(const Table& table, char delimiter, const std::string& ending) {
  std::string text;
  for (const std::vector<std::string>& row : table) {
    for (const std::string& field : row) {
      text += '"';
      for (const char c : field) text += c == '\n' ? ending : std::string(c == '"' ? 2 : 1, c);
      text += '"' + (&field == &row.back() ? ending : std::string(1, delimiter));
    }
  }
  return text;
}

/// Long enough that every kind of character falls across the ends of the pieces that are read.
TEST(Csv, OfRandomFieldsComesBackAsItWasWritten) {
  Random random(0, "csv");
  for (const char delimiter : {',', ';', '\t', '|'}) {
    for (const std::string ending : {"\n", "\r\n", "\r"}) {
      Table table{{"a", "b", "c"}};
      while (table.size() < 12'000) table.push_back({random_field(random), random_field(random), random_field(random)});
      EXPECT_TRUE(read(text_of(table, delimiter, ending)) == table) << delimiter << ending;
    }
  }
}

TEST(CsvNumbers, AreReadWithEitherDecimalMark) {
  for (const auto& [field, value] : std::vector<std::pair<std::string, double>>{{"0.1", 0.1},
                                                                                {"+12", 12},
                                                                                {"−.5", -0.5},
                                                                                {"5.", 5},
                                                                                {"-1.5E-3", -0.0015},
                                                                                {"1e-999", 0},
                                                                                {"1,234,567.5", 1'234'567.5},
                                                                                {"1 234", 1234},
                                                                                {"12\u202f345.5", 12'345.5},
                                                                                {"1'234", 1234},
                                                                                {"－１２", -12}}) {
    EXPECT_EQ(parse_number(field, '.'), value) << field;
    std::string swapped = field;
    for (char& c : swapped) c = c == '.' ? ',' : c == ',' ? '.' : c;
    EXPECT_EQ(parse_number(swapped, ','), value) << swapped;
  }
}

TEST(CsvNumbers, AreNothingElse) {
  for (const char* field :
       {"",   "-",     ".",   "+-1",    "--1",      "inf",   "-Infinity", "nan",       "0x10",    "1e999", "1e",
        "1f", "12 kg", "1,5", "1,2345", "1234,567", "0,123", ",123",      "1,234 567", "1.234,5", "1.2.3", "1,234e5"}) {
    EXPECT_EQ(parse_number(field, '.'), std::nullopt) << field;
  }
  for (const char* field : {"", "NA", "N/A", "NaN", "null", "#N/A", "?"}) EXPECT_TRUE(means_missing(field)) << field;
  for (const char* field : {"0", "None", "Na", "no"}) EXPECT_FALSE(means_missing(field)) << field;
}

}  // namespace
}  // namespace fulltilt::test
