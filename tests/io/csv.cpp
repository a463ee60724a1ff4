#include "xgrad/csv.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "scratch_folder.hpp"
#include "support.hpp"

namespace xg {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

struct CsvFiles : ScratchFolder {
  const std::filesystem::path path = *this / "a.csv";

  Table load(const std::string& text, const CsvOptions& options = {}) const {
    return load_csv(written(path, text), options);
  }
  Numbers read(const std::string& text, const CsvOptions& options = {}) const {
    return numbers(load(text, options).values);
  }
  template <class T, class Bits>
  void check_exact(const std::filesystem::path& file) const {
    using Limits = std::numeric_limits<T>;
    std::vector<T> sent{1234567, T{1} / 3, -T{0}, Limits::max(), Limits::denorm_min(), -Limits::infinity()};
    for (std::mt19937_64 random(0); sent.size() < 6000;) {
      if (const T value = std::bit_cast<T>(static_cast<Bits>(random())); !std::isnan(value))
        sent.push_back(value);
    }
    save_csv(file, tensor(Array(sent.data(), dtype_of<T>, {2000, 3})));
    const std::vector<T> back = load_csv(file, {.dtype = dtype_of<T>}).values.template to_vector<T>();
    REQUIRE(back.size() == sent.size());
    CHECK(std::memcmp(back.data(), sent.data(), sizeof(T) * sent.size()) == 0);
  }
};

TEST_CASE_FIXTURE(CsvFiles, "R7: every number reads back exactly") {
  check_exact<float, std::uint32_t>(path);
  check_exact<double, std::uint64_t>(*this / "a.tsv");
  save_csv(path, tensor<Index>({INT64_MAX, INT64_MIN}));
  CHECK(load_csv(path, {.dtype = DType::i64}).values.to_vector<Index>() ==
        std::vector<Index>{INT64_MAX, INT64_MIN});
  save_csv(path, tensor({NAN}));
  CHECK(std::isnan(number(load_csv(path).values)));
}

TEST_CASE_FIXTURE(CsvFiles, "a table is written with its names") {
  const Names names{"a, \"b\"", "c"};
  save_csv(path, transpose(reshape(tensor({0.1F, 2.0F, 3.0F, 1e20F}), {2, 2})), names);
  CHECK(contents_of(path) == "\"a, \"\"b\"\"\",c\n0.1,3\n2,1e+20\n");
  CHECK(load_csv(path).names == names);
  save_csv(*this / "a.TSV", ones({1, 2}, DType::boolean), {"x", "y"});
  CHECK(contents_of(*this / "a.TSV") == "x\ty\n1\t1\n");
  CHECK_FAILS("1 names for the 2 columns", save_csv(path, ones({1, 2}), {"x"}));
  CHECK_FAILS("neither a vector nor a matrix", save_csv(path, ones({1, 2, 3})));
}

TEST_CASE_FIXTURE(CsvFiles, "R8: a header is not a row, and a bad cell is not a number") {
  CHECK(load("a,b\n1,2").values.shape() == Shape{1, 2});
  CHECK(read("a,b\r\n1,2\r\n\r\n") == Numbers{1, 2});
  CHECK_FAILS("line 2, column 2 (\"b\"): \"2x\" is not a number", load("a,b\r\n1,2x\r\n3,4\r\n"));
  CHECK_FAILS("line 1, column 2: \"2x\"", load("1,2x\n3,4\n"));
  CHECK_FAILS("line 1, column 1: \"2x\"", load("2x\n3\n"));
  for (const std::string cell :
       {"(2)", "2-", "5%", "$2", "1 2", "+-2", "0x10", "1e", "#DIV/0!", "\"1\"2", "1.2.3"}) {
    CHECK_FAILS("line 3, column 2", load("a,b\n1,2\n3," + cell + "\n5,6\n"));
  }
}

TEST_CASE_FIXTURE(CsvFiles, "the ordinary spellings of a table read alike") {
  for (const std::string text : {
           "a,b\n1.5,-2\n3,1234.5\n",
           "a,b\r1.5,-2\r3,1234.5",
           "\uFEFFa,b\r\n1.5,-2\n\n  \n3,1234.5\r\n,\r\n",
           "a\tb\n1.5\t-2\n3\t1234.5\n",
           "a|b\n1.5|-2\n3|1234.5\n",
           "a;b\n1.5;-2\n3;1234.5\n",
           "a;b\n1,5;-2\n3;1234,5\n",
           "a;b\n1,5;-2,0\n3,0;1.234,5\n",
           "a;b\n1,5;\u22122\n+3;1\u00A0234,5\n",
           "a,b\n\"1,5\",-2\n3,\"1234,5\"\n",
           "a,b\n1.5,-2\n3,\"1,234.5\"\n",
           "\"a\",\"b\"\n\"1.5\",\"-2\"\n\"\",\"\"\n\"3\",\"1234.5\"\n",
           " a , b \n 1.5 , \"-2\" \n3., 1.2345E+03\n",
           "a,b,,\n1.5,-2,,\n3,1234.5,,\n",
           "sep=;\na;b\n1.5;-2\n3;1234.5\n",
           "Results of 2020\n\na,b\n1.5,-2\n3,1234.5\n",
           "Results, final;\nRows:;2\n;\na;b\n1,5;-2\n3;1234,5\n",
           "group,\na,b\n1.5,-2\n3,1234.5\n",
           "# by savetxt\n# a b\n 1.5   -2\n3  1234.5 \n",
       }) {
    CAPTURE(text);
    const Table table = load(text);
    CHECK(table.names == Names{"a", "b"});
    CHECK(numbers(table.values) == Numbers{1.5, -2, 3, 1234.5});
    CHECK(read(text, {.columns = {"B", "a"}}) == Numbers{-2, 1.5, 1234.5, 3});
  }
}

TEST_CASE_FIXTURE(CsvFiles, "columns are found by name, among any text") {
  const Table table =
      load("name,x,X,note\n\"Lee, \"\"A\"\"\nB\",1,2,5\" nail\nb;c,3,4,\n", {.columns = {"x", "X"}});
  CHECK(numbers(table["X"]) == Numbers{2, 4});
  CHECK(numbers(table.select({"X", "x"})) == Numbers{2, 1, 4, 3});
  CHECK_FAILS("no column called \"y\"; it has \"x\", \"X\"", table["y"]);
  CHECK(read("HÖHE,ВЕС\n1,2\n", {.columns = {"вес", "höhe"}}) == Numbers{2, 1});
  CHECK(read("id,tags\n7,\"1;2;3;4\"\n", {.columns = {"id"}}) == Numbers{7});
  CHECK(read("id\ttags\n7\t1,2,3,4\n", {.columns = {"id"}}) == Numbers{7});
  CHECK_FAILS("several columns", load("a,a\n1,2\n", {.columns = {"a"}}));
  CHECK(read("land,2020,2021\nPeru,1,2\nChad,3,4\n", {.columns = {"2021"}}) == Numbers{2, 4});
  CHECK(load(",a\n0,5\n1,6\n").names == Names{"", "a"});
  CHECK(read("1,2\n3,4\n", {.columns = {"1"}}) == Numbers{2, 4});
  CHECK(read("1,2\n3,4\n", {.header = true}) == Numbers{3, 4});
  CHECK(read("Peru,1\nChad,3\n", {.columns = {"1"}}) == Numbers{1, 3});
  CHECK(load("a,b\n").values.shape() == Shape{0, 2});
}

TEST_CASE_FIXTURE(CsvFiles, "a doubtful table names the option that settles it") {
  CHECK_FAILS("line 2 has \"1.234\", which is ambiguous", load("a;b\n1.234;2\n"));
  CHECK(read("a;b\n1.234;2\n", {.decimal = ','}) == Numbers{1234, 2});
  CHECK_FAILS("ambiguous", load("a,b\n\"1,250\",2\n"));
  CHECK(read("a,b\n\"1,250\",2\n", {.decimal = '.'}) == Numbers{1250, 2});
  CHECK_FAILS("use one mark", load("a;b\n1,5;2.5\n"));
  CHECK_FAILS("{.decimal = ','}", load("a\n1,5\n2,5\n"));
  CHECK(read("a\n1,5\n2,5\n", {.decimal = ','}) == Numbers{1.5, 2.5});
  CHECK_FAILS(".skip_rows", load("a,b\n,kg\n1,2\n"));
  CHECK_FAILS(".skip_rows", load("a,b\nm,kg\n1,2\n"));
  CHECK(read("a,b\nm,kg\n1,2\n", {.skip_rows = 1}) == Numbers{1, 2});
  CHECK_FAILS(".skip_lines", load("By,Lee\na,b\n1,2\n"));
  CHECK(read("By,Lee\r\na,b\r\n1,2\r\n", {.skip_lines = 1}) == Numbers{1, 2});
  CHECK_FAILS("row of totals", load("a,b\nx,1\ny,2\nTotal,3\n", {.columns = {"b"}}));
  CHECK(read("a,b\nx,1\ny,2\nTotal,3\n,\n", {.columns = {"b"}, .skip_footer = 1}) == Numbers{1, 2});
  CHECK_FAILS(".delimiter", load("1  2\n3 \t4\n"));
  CHECK(read("1  2\n3 \t4\n", {.delimiter = ' '}) == Numbers{1, 2, 3, 4});
  CHECK_FAILS(".comment", load("1,2\n# later\n3,4\n"));
  CHECK(read("1,2\n# later\n3,4\n", {.comment = '#'}) == Numbers{1, 2, 3, 4});
  CHECK_FAILS("set .missing", load("a,b\n1,\nNA,4\n"));
  CHECK(read("a,b\n1,\nNA,4\n", {.missing = -1}) == Numbers{1, -1, -1, 4});
  const std::string wide = "\xFF\xFE\xE9\0\n\0007\0"s;
  CHECK_FAILS("UTF-16", load(wide));
  CHECK(number(load(wide, {.encoding = "UTF-16"})["é"]) == 7);
  CHECK_FAILS("set .encoding", load("\xE9\n7\n", {.columns = {"é"}}));
  CHECK(read("\xE9\n7\n", {.columns = {"é"}, .encoding = "WINDOWS-1252"}) == Numbers{7});
}

TEST_CASE_FIXTURE(CsvFiles, "no row is gained or lost in silence") {
  CHECK_FAILS("line 2 opens a quote", read("n\ttext\n1\t\"Great\n2\tfine\n3\t\"Awful\n", {.columns = {"n"}}));
  CHECK_FAILS("pandas", read("0,1\n0.5,1.5\n"));
  CHECK_FAILS("pandas", read(",0,1\n0,5,6\n", {.columns = {"1"}}));
  CHECK(read("0,1\n2,3\n") == Numbers{0, 1, 2, 3});
  CHECK_FAILS("{.skip_footer = 2}",
              read("k,v\nx,1\nTotal,1\nSource: us,\n", {.columns = {"v"}, .missing = 0}));
  CHECK(read("a,b\n#N/A,4\n# no\n", {.missing = 0, .comment = '#'}) == Numbers{0, 4});
  CHECK(read("Results,,\n1,2,3\n4,5,6\n", {.columns = {"1"}}) == Numbers{2, 5});
  CHECK_FAILS("looks like a title", read("Sales,\n2020,2021\n4,5\n", {.header = true}));
  CHECK_FAILS("ambiguous", read("n\tw\n1.234\t1,5\n", {.columns = {"n"}}));

  const Table unnamed = load("1.5,2.5\n3.5,4.5\n");
  save_csv(path, unnamed.values, unnamed.names);
  CHECK(numbers(load_csv(path).values) == Numbers{1.5, 2.5, 3.5, 4.5});
  save_csv(path, tensor({0.5}), Names{"p(y|x)"});
  CHECK(load_csv(path).names == Names{"p(y|x)"});
}

TEST_CASE_FIXTURE(CsvFiles, "saving through a link makes its target") {
  std::filesystem::create_symlink("b.csv", path);
  save_csv(path, tensor({0.5}));
  CHECK(std::filesystem::is_symlink(path));
  CHECK(numbers(load_csv(*this / "b.csv").values) == Numbers{0.5});
}

TEST_CASE_FIXTURE(CsvFiles, "a cell must fit the dtype") {
  CHECK(read("12.0,1e3,-0,TRUE\n", {.dtype = DType::i32}) == Numbers{12, 1000, 0, 1});
  CHECK(read("true,False\n0,1\n", {.dtype = DType::boolean}) == Numbers{1, 0, 0, 1});
  CHECK(read("1e-60\n") == Numbers{0});
  CHECK_FAILS("does not fit in float32", load("1e60\n"));
  CHECK_FAILS("does not fit in bool", load("2\n", {.dtype = DType::boolean}));
  for (const char* cell : {"1.5", "256", "-1", "nan"})
    CHECK_FAILS("does not fit", load(cell, {.dtype = DType::u8}));
  CHECK_FAILS("cannot hold", load("1\n", {.dtype = DType::i32, .missing = NAN}));
  CHECK_FAILS("cannot read into float16", load("1\n", {.dtype = DType::f16}));
}

TEST_CASE_FIXTURE(CsvFiles, "a broken table is refused by its line") {
  CHECK_FAILS("it is empty", load(""));
  CHECK_FAILS("line 3, which starts with \"3\", has 1 cell and the header has 2", load("a,b\n1,2\n3"));
  CHECK_FAILS("line 3, which starts with \"3\", has 3 cells", load("a,b\n1,2\n3,4,5\n6,7\n"));
  CHECK_FAILS("line 2 opens a quote", load("a,b\n1,\"x\n3,y\n", {.columns = {"a"}}));
  CHECK_FAILS("no encoding called", load("1\n", {.encoding = "nonsense"}));
  CHECK_FAILS("stops being UTF-16LE at byte 2", load("1\0\n"s, {.encoding = "UTF-16LE"}));
  std::string rows;
  for (int i = 0; i < 20'000; ++i) rows += "1,2\r\n";
  CHECK(load(rows).values.shape() == Shape{20'000, 2});
  CHECK_FAILS("line 20001, column 2", load(rows + "1,x\r\n1,2\r\n" + rows + "y,2\r\n"));
}

}  // namespace
}  // namespace xg
