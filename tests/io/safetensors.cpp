#include "xgrad/safetensors.hpp"

#include <cmath>
#include <random>
#include <thread>

#include "scratch_folder.hpp"
#include "support.hpp"
#include "xgrad/runtime.hpp"

namespace xg {
namespace {

using namespace std::string_literals;

std::string file_of(const std::string& header, const std::string& data = "") {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::string entry(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return R"({"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
}

struct Files : ScratchFolder {
  const std::filesystem::path path = *this / "a.safetensors";

  TensorFile load(const std::string& bytes) const { return load_safetensors(written(path, bytes)); }
  TensorFile round_trip(const NamedTensors& tensors, const Metadata& metadata = {}) const {
    save_safetensors(path, tensors, metadata);
    return load_safetensors(path);
  }
};

TEST_CASE_FIXTURE(Files, "a saved file has the bytes that the format lays down") {
  save_safetensors(path, {{"a", tensor<std::uint8_t>({7})}, {"b", scalar(1.5F)}}, {{"k", "v"}});
  const std::string header = R"({"__metadata__":{"k":"v"},"b":)" + entry("F32", "", "0,4") + R"(,"a":)" +
                             entry("U8", "1", "4,5") + '}';
  CHECK(contents_of(path) == file_of(header + std::string(-header.size() % 8, ' '), "\0\0\xC0\x3F\7"s));
}

TEST_CASE_FIXTURE(Files, "every dtype is kept") {
  NamedTensors tensors;
  for (int i = 0; i <= static_cast<int>(DType::bf16); ++i) {
    tensors[printed(static_cast<DType>(i))] = cast(tensor({0, 1, 100}), static_cast<DType>(i));
  }
  const TensorFile file = round_trip(tensors);
  REQUIRE(file.tensors.size() == 13);
  for (const auto& [name, loaded] : file.tensors) {
    CHECK(printed(loaded.dtype()) == name);
    CHECK(numbers(loaded) == Numbers{0, 1, name == "bool" ? 1.0 : 100.0});
  }
}

TEST_CASE_FIXTURE(Files, "R3: views are saved by their logical order") {
  const TensorFile file =
      round_trip({{"broadcast", broadcast_to(tensor({1, 2}), {2, 2})},
                  {"transposed", transpose(reshape(tensor({1, 2, 3, 4, 5, 6}), {2, 3}))}});
  CHECK(numbers(file["broadcast"]) == Numbers{1, 2, 1, 2});
  CHECK(numbers(file["transposed"]) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(file["transposed"].shape() == Shape{3, 2});
  CHECK_FAILS(R"(no tensor called "x"; it has "broadcast", "transposed")", file["x"]);
}

TEST_CASE_FIXTURE(Files, "R4 and R5: empty and 0-d tensors, at any alignment") {
  const std::string header =
      R"({"one":)" + entry("F32", "", "0,4") + R"(,"none":)" + entry("F32", "0,3", "0,0") + '}';
  for (const char* padding : {"", " ", "  ", "   "}) {
    const TensorFile file = round_trip(load(file_of(header + padding, "\0\0\xC0\x3F"s)).tensors);
    CHECK(file["none"].shape() == Shape{0, 3});
    CHECK(file["one"].rank() == 0);
    CHECK(number(file["one"]) == 1.5);
  }
  CHECK(round_trip({}).tensors.empty());
}

TEST_CASE_FIXTURE(Files, "R6: bfloat16 rounds to even and is not float16") {
  const Tensor x = tensor({3.14F, 1 + 0x1p-8F, 1 + 0x3p-8F, std::bit_cast<float>(0x7F800001)});
  const Numbers loaded = numbers(round_trip({{"x", cast(x, DType::bf16)}})["x"]);
  CHECK(Numbers(loaded.begin(), loaded.end() - 1) == Numbers{3.140625, 1, 1.015625});
  CHECK(std::isnan(loaded.back()));
  const auto bits_3f80_as = [&](const std::string& dtype) {
    return number(load(file_of(R"({"x":)" + entry(dtype, "", "0,2") + '}', "\x80\x3F"))["x"]);
  };
  CHECK(bits_3f80_as("BF16") == 1);
  CHECK(bits_3f80_as("F16") == 1.875);
}

TEST_CASE_FIXTURE(Files, "any byte but zero is true") {
  CHECK(number(sum(load(file_of(R"({"x":)" + entry("BOOL", "3", "0,3") + '}', "\0\2\xFF"s))["x"])) == 2);
}

TEST_CASE_FIXTURE(Files, "names and metadata may hold any UTF-8") {
  const std::string odd = "\"{}\\ \n\0 é😀{"s;
  const TensorFile file = round_trip({{odd, scalar(1)}, {"", scalar(2)}}, {{odd, odd}, {"shape", "{"}});
  CHECK(number(file[odd]) == 1);
  CHECK(number(file[""]) == 2);
  CHECK(file.metadata == Metadata{{odd, odd}, {"shape", "{"}});
  CHECK_FAILS("not UTF-8", round_trip({{"\xFF", scalar(1)}}));
  CHECK_FAILS("reserves the name", round_trip({{"__metadata__", scalar(1)}}));
  CHECK_FAILS("never assigned", round_trip({{"x", Tensor()}}));
  CHECK(load_safetensors(path).metadata == file.metadata);
}

TEST_CASE_FIXTURE(Files, "threads share the reading of large tensors") {
  const NamedTensors tensors{
      {"a", arange(300'001)}, {"b", cast(arange(77), DType::u8)}, {"c", arange(100'003)}};
  const int usual = threads();
  set_threads(3);
  const TensorFile file = round_trip(tensors);
  set_threads(usual);
  for (const auto& [name, saved] : tensors) CHECK(numbers(file[name]) == numbers(saved));
}

TEST_CASE_FIXTURE(Files, "an inconsistent header is refused before anything large is allocated") {
  const auto x_is = [](const std::string& value) { return R"({"x":)" + value + '}'; };
  const std::string four = entry("F32", "1", "0,4");
  std::string many_axes = "1";
  for (int i = 0; i < max_rank; ++i) many_axes += ",1";
  const std::pair<const char*, std::string> cases[] = {
      {"describes 4000000000 bytes of data and it has 4", x_is(entry("F32", "1000000000", "0,4000000000"))},
      {"describes 2 bytes of data and it has 4", x_is(entry("F16", "", "0,2"))},
      {"takes 8 bytes", x_is(entry("F32", "2", "0,4"))},
      {"takes 4 bytes", x_is(entry("F32", "1", "4,0"))},
      {"too large a shape", x_is(entry("F32", "4294967296,4294967296,0", "0,0"))},
      {"too large", x_is(entry("F32", "18446744073709551615", "0,4"))},
      {"negative", x_is(entry("F32", "-1", "0,4"))},
      {"1.5", x_is(entry("F32", "1.5", "0,4"))},
      {"more than 32", x_is(entry("F32", many_axes, "0,4"))},
      {"F8_E4M3", x_is(entry("F8_E4M3", "4", "0,4"))},
      {"two data_offsets", x_is(entry("F32", "1", "0"))},
      {"needs a dtype", x_is("{}")},
      {"leave gaps", x_is(entry("F16", "1", "2,4"))},
      {"overlap", x_is(four + R"(,"y":)" + four)},
      {"twice", x_is(four + R"(,"x":)" + four)},
      {"cannot have a list", x_is(R"({"shape":)" + std::string(100'000, '['))},
      {"cannot have a number", R"({"__metadata__":{"a":1}})"},
      {"not an object", "[]"},
      {"stops being JSON", x_is(four) + '}'},
      {"stops being JSON", ""},
  };
  release_cached_memory();
  const std::size_t before = memory_use().peak;
  for (const auto& fault : cases) CHECK_FAILS(fault.first, load(file_of(fault.second, "1234")));
  CHECK(memory_use().peak == before);
  CHECK_FAILS("not a safetensors file", load("PK\3\4 a zip file, as torch.save writes"));
  CHECK_FAILS("No such file", load_safetensors(*this / "absent"));
  CHECK_FAILS("not a regular file", load_safetensors(*this / "."));
}

TEST_CASE_FIXTURE(
    Files, "every truncation is an Error, and changed bytes give an Error or the same amount of data") {
  save_safetensors(path, {{"a", ones({2, 3})}, {"b", tensor({true, false})}}, {{"k", "v"}});
  const std::string whole = contents_of(path);
  for (std::size_t size = 0; size < whole.size(); ++size)
    CHECK_FAILS("cut short", load(whole.substr(0, size)));
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string changed = whole;
    const std::string_view likely = "0123456789,:[]{}\"-e\xFF";
    changed[random() % whole.size()] = likely[random() % likely.size()];
    try {
      Index bytes = 0;
      for (const auto& entry : load(changed).tensors) bytes += entry.second.array().bytes();
      CHECK(bytes == 26);
    } catch (const Error& error) {
      CHECK(std::string_view(error.what()).starts_with("[load_safetensors] " + path.string()));
    }
  }
}

TEST_CASE_FIXTURE(Files, "saving keeps a link and the file's permissions") {
  using std::filesystem::perms;
  save_safetensors(path, {});
  permissions(path, perms::owner_read | perms::owner_write);
  create_symlink(path, *this / "latest");
  save_safetensors(*this / "latest", {{"x", scalar(3)}});
  CHECK(is_symlink(*this / "latest"));
  CHECK(number(load_safetensors(path)["x"]) == 3);
  CHECK(status(path).permissions() == (perms::owner_read | perms::owner_write));
}

TEST_CASE_FIXTURE(Files, "two threads that save to one path never mix their files") {
  const auto save_often = [&](int mark) {
    for (int i = 0; i < 10; ++i) {
      const Tensor x = round_trip({{"x", full({20'000 * mark}, mark)}})["x"];
      CHECK(numbers(x) == Numbers(x.size(), static_cast<double>(x.size()) / 20'000));
    }
  };
  std::thread other(save_often, 1);
  save_often(2);
  other.join();
  CHECK(file_count() == 1);
}

}  // namespace
}  // namespace xg
