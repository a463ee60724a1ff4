#include "xgrad/npy.hpp"

#include <zip.h>

#include <cstring>

#include "scratch_folder.hpp"
#include "support.hpp"

namespace xg {
namespace {

using namespace std::string_literals;

std::string npy_with(const std::string& dict, const std::string& data = "") {
  return "\x93NUMPY\1\0"s + static_cast<char>(dict.size()) + static_cast<char>(dict.size() >> 8) + dict +
         data;
}

std::string npy_of(const std::string& descr, const std::string& shape, const std::string& data = "",
                   const std::string& order = "False") {
  return npy_with("{'descr': '" + descr + "', 'fortran_order': " + order + ", 'shape': (" + shape + "), }\n",
                  data);
}

struct NumpyFiles : ScratchFolder {
  const std::filesystem::path npy = *this / "a.npy", npz = *this / "a.npz";

  Tensor load(const std::string& bytes) const { return load_npy(written(npy, bytes)); }
  TensorFile unzip(const std::string& bytes) const { return load_npz(written(npz, bytes)); }
  Tensor round_trip(const Tensor& x) const {
    save_npy(npy, x);
    return load_npy(npy);
  }
  std::string zipped(const std::map<std::string, std::string>& members) const {
    zip_t* archive = zip_open(npz.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    for (const auto& [name, bytes] : members) {
      zip_file_add(archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    }
    REQUIRE(zip_close(archive) == 0);
    return contents_of(npz);
  }
};

/// Changes a field of the first member's entry in the central directory.
std::string with_field(std::string archive, std::size_t offset, std::uint32_t value) {
  std::memcpy(&archive[archive.find("PK\1\2") + offset], &value, sizeof value);
  return archive;
}

TEST_CASE_FIXTURE(NumpyFiles, "a .npy file has the bytes that NumPy writes") {
  save_npy(npy, tensor({1.5F}));
  const std::string dict = "{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }";
  CHECK(contents_of(npy) == npy_with(dict + std::string(117 - dict.size(), ' ') + '\n', "\0\0\xC0\x3F"s));
}

TEST_CASE_FIXTURE(NumpyFiles, "R1: column-major elements") {
  const Tensor x = load(npy_of("|u1", "2, 3", "\1\4\2\5\3\6", "True"));
  CHECK(x.shape() == Shape{2, 3});
  CHECK(numbers(x) == Numbers{1, 2, 3, 4, 5, 6});
  CHECK(numbers(load(npy_of("|u1", "2, 2, 2", "\1\2\3\4\5\6\7\10", "True"))) ==
        Numbers{1, 5, 3, 7, 2, 6, 4, 8});
}

TEST_CASE_FIXTURE(NumpyFiles, "R2: big-endian elements") {
  CHECK(number(load(npy_of(">f4", "", "\x3F\x80\0\0"s))) == 1);
  CHECK(numbers(load(npy_of(">i2", "2,", "\1\2\xFF\xFE"))) == Numbers{258, -2});
  CHECK(number(load(npy_of(">f8", "1,", "\x3F\xF8\0\0\0\0\0\0"s))) == 1.5);
}

TEST_CASE_FIXTURE(NumpyFiles, "R3: views are saved by their values") {
  CHECK(numbers(round_trip(broadcast_to(tensor({1, 2}), {2, 2}))) == Numbers{1, 2, 1, 2});
  const Tensor turned = round_trip(transpose(reshape(tensor({1, 2, 3, 4, 5, 6}), {2, 3})));
  CHECK(turned.shape() == Shape{3, 2});
  CHECK(numbers(turned) == Numbers{1, 4, 2, 5, 3, 6});
}

TEST_CASE_FIXTURE(NumpyFiles, "other writers' headers are read") {
  CHECK(numbers(load(npy_with(R"({"shape":(2L,1L),"fortran_order":False,"descr":"u1"})", "\1\2"))) ==
        Numbers{1, 2});
  std::string second = npy_of("|b1", "2,", "\0\7"s).insert(10, 2, '\0');
  second[6] = 2;
  CHECK(numbers(load(second)) == Numbers{0, 1});
}

TEST_CASE_FIXTURE(NumpyFiles, "archives keep every dtype, and 0-d, empty and large tensors") {
  NamedTensors tensors{{"0-d", scalar(2.5)}, {"é/empty", zeros({0, 3})}, {"large", ones({300, 300})}};
  for (int i = 0; i <= static_cast<int>(DType::bf16); ++i) {
    tensors[printed(static_cast<DType>(i))] = cast(tensor({0, 1, 100}), static_cast<DType>(i));
  }
  for (const bool compress : {false, true}) {
    save_npz(npz, tensors, {.compress = compress});
    CHECK((std::filesystem::file_size(npz) < 10'000) == compress);
    const TensorFile file = load_npz(npz);
    REQUIRE(file.tensors.size() == tensors.size());
    for (const auto& [name, x] : tensors) {
      for (const Tensor& loaded : {file[name], round_trip(x)}) {
        CHECK(loaded.dtype() == x.dtype());
        CHECK(loaded.shape() == x.shape());
        CHECK(numbers(loaded) == numbers(x));
      }
    }
  }
  save_npz(npz, {});
  CHECK(load_npz(npz).tensors.empty());
}

TEST_CASE_FIXTURE(NumpyFiles, "a failed save leaves the old archive") {
  save_npz(npz, {{"x", scalar(1)}});
  CHECK_FAILS("never assigned", save_npz(npz, {{"x", scalar(2)}, {"y", Tensor()}}));
  CHECK_FAILS("cannot be a name", save_npz(npz, {{"a\0b"s, scalar(2)}}));
  CHECK(number(load_npz(npz)["x"]) == 1);
  CHECK(file_count() == 1);
}

TEST_CASE_FIXTURE(NumpyFiles, "NumPy files cut at any byte are refused") {
  const std::string one = npy_of("<i2", "2,", "abcd"), archive = zipped({{"x.npy", one}});
  for (std::size_t n = 0; n < one.size(); ++n) CHECK_FAILS("cut short", load(one.substr(0, n)));
  for (std::size_t n = 0; n < archive.size(); ++n) CHECK_FAILS("[load_npz]", unzip(archive.substr(0, n)));
}

TEST_CASE_FIXTURE(NumpyFiles, "an inconsistent .npy file is refused by its cause") {
  CHECK_FAILS("takes 8000000000000 bytes, and has 1", load(npy_of("<f8", "1000000, 1000000", "x")));
  CHECK_FAILS("takes 1 bytes, and has 2", load(npy_of("|u1", "1,", "xy")));
  CHECK_FAILS("too large a shape", load(npy_of("<f8", "0, 4294967296, 4294967296")));
  CHECK_FAILS("expected a size", load(npy_of("<f8", "-1,")));
  CHECK_FAILS("expected a size", load(npy_of("<f8", "99999999999999999999,")));
  std::string axes;
  for (int i = 0; i < 33; ++i) axes += "1,";
  CHECK_FAILS("more than 32 axes", load(npy_of("|u1", axes, "x")));
  for (const char* descr : {"<c8", "|O", "<U3", "<M8[s]", ""})
    CHECK_FAILS("xgrad lacks", load(npy_of(descr, "")));
  CHECK_FAILS("structured", load(npy_with("{'descr': [('a', '<f4')]}")));
  CHECK_FAILS("has no \"fortran_order\"", load(npy_with("{'descr': '<f4', 'shape': ()}")));
  CHECK_FAILS("extra key \"shape\"", load(npy_with("{'shape': (), 'shape': ()}")));
  CHECK_FAILS("limit is 65535", load("\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s));
  CHECK_FAILS("version 4", load("\x93NUMPY\4\0\0\0"s));
  CHECK_FAILS("not a .npy file", load("a,b\n1,2\n3,4\n"));
  CHECK_FAILS("use load_npz", load(zipped({{"x.npy", ""}})));
}

TEST_CASE_FIXTURE(NumpyFiles, "an inconsistent archive is refused by its cause") {
  constexpr std::size_t checksum = 16, packed_size = 20, size = 24;
  const std::string one = npy_of("|u1", "200,", std::string(200, 'x')), archive = zipped({{"x.npy", one}});
  CHECK(unzip(archive)["x"].size() == 200);
  CHECK_FAILS("CRC", unzip(with_field(archive, checksum, 1)));
  CHECK_FAILS("claim more bytes", unzip(with_field(archive, packed_size, 1'000'000)));
  const std::string liar = npy_of("|u1", "4000000000,");
  CHECK_FAILS("cannot read \"x.npy\"",
              unzip(with_field(zipped({{"x.npy", liar}}), size, liar.size() + 4'000'000'000)));
  CHECK_FAILS("\"x\" twice", unzip(zipped({{"x", one}, {"x.npy", one}})));
  CHECK_FAILS("\"notes.txt\" is not a .npy file", unzip(zipped({{"notes.txt", "some notes"}})));
  CHECK_FAILS("use load_npy", unzip(one));
}

}  // namespace
}  // namespace xg
