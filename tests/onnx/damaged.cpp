// Files that are cut short or inconsistent, and external data.
#include "models.hpp"
#include "xgrad/runtime.hpp"

namespace xg {
namespace {

namespace fs = std::filesystem;

const std::string adds_w = "(float[2] x) => (float[2] y) { y = Add(x, w) }";
const std::string one_and_two("\0\0\x80\x3f\0\0\0\x40", 8);

std::string stored(const std::string& fields, const std::string& name = "w") {
  return "initializer { name: '" + name + "' data_type: 1 " + fields + " }";
}

std::string entry(const std::string& key, const std::string& value) {
  return " external_data { key: '" + key + "' value: '" + value + "' }";
}

std::string external(const std::string& location, const std::string& more = " dims: 2",
                     const std::string& name = "w") {
  return stored("data_location: EXTERNAL" + entry("location", location) + more, name);
}

TEST_CASE_FIXTURE(OnnxFiles, "a model that is cut short anywhere is refused") {
  const std::string whole = contents_of(model(17, adds_w, stored("dims: 2 float_data: [1, 2]")));
  for (std::size_t length = 0; length < whole.size(); ++length)
    CHECK_FAILS("cut.onnx", load_onnx(written(*this / "cut.onnx", whole.substr(0, length))));
  CHECK_FAILS("not an ONNX model", load_onnx(written(*this / "text.onnx", "version https://git-lfs")));
  CHECK_FAILS("cannot open", load_onnx(*this / "absent.onnx"));
}

TEST_CASE_FIXTURE(OnnxFiles, "a tensor that claims more than it has takes no memory") {
  written(*this / "w.bin", one_and_two);
  release_cached_memory();
  const auto before = memory_use().peak;
  CHECK_FAILS("takes 4000000000 bytes, but it has 8",
              load(17, adds_w, stored("dims: 1000000000 float_data: [1, 2]")));
  CHECK_FAILS("takes 4000000000 bytes, but it has 3",
              load(17, adds_w, stored("dims: 1000000000 raw_data: 'abc'")));
  CHECK_FAILS("it has 8 bytes", load(17, adds_w, external("w.bin", " dims: 1000000000")));
  CHECK(memory_use().peak == before);
  CHECK_FAILS("takes 4 bytes, but it has 8", load(17, adds_w, stored("float_data: [1, 2]")));
  CHECK_FAILS("impossible shape", load(17, adds_w, stored("dims: [4294967296, 4294967296]")));
  CHECK_FAILS("impossible shape", load(17, adds_w, stored("dims: [-1, -2] float_data: [1, 2]")));
  std::string axes;
  for (int i = 0; i < 33; ++i) axes += "dims: 1 ";
  CHECK_FAILS("33 axes", load(17, adds_w, stored(axes + "float_data: 1")));
}

TEST_CASE_FIXTURE(OnnxFiles, "an inconsistent graph is refused") {
  const auto graph = [&](const std::string& nodes) {
    return load(17, "(float[2] x) => (float[2] y) {" + nodes + '}');
  };
  CHECK_FAILS("\"w\" is used, but nothing", graph("y = Add(x, w)"));
  CHECK_FAILS("\"y\" is used, but nothing", graph("z = Relu(y)  y = Relu(z)"));
  CHECK_FAILS("\"y\" is used, but nothing", graph("z = Relu(x)"));
  CHECK_FAILS("two values are named \"y\"", graph("y = Relu(x)  y = Abs(x)"));
  CHECK_FAILS("lacks its input 1", graph("y = Add(x)"));
  CHECK_FAILS("its input 1", graph("y = Relu(x, x)"));
  CHECK_FAILS("two attributes", graph("y = Elu<alpha = 1.0, alpha = 2.0>(x)"));
  CHECK_FAILS("one value", graph("y = Constant()"));
  CHECK_FAILS("wrong type", graph("y = Elu<alpha = \"one\">(x)")(ones({2})));
  const std::string w = stored("dims: 2 float_data: [1, 2]");
  CHECK_FAILS("two values are named \"w\"", load(17, adds_w, w + w));

  std::string nested;
  for (int depth = 0; depth < 40; ++depth)
    nested = "node { op_type: 'If' attribute { name: 'then_branch' type: GRAPH g { " + nested + " } } }";
  CHECK_FAILS("too deeply", load(17, adds_w, w + nested));
}

TEST_CASE_FIXTURE(OnnxFiles, "external data is read from the model's folder, and saved within the model") {
  fs::create_directories(*this / "data");
  written(*this / "data/w.bin", "skip" + one_and_two);
  const std::string at_four = " dims: 2" + entry("offset", "4");
  const OnnxModel model = load(17, adds_w, external("data/w.bin", at_four + entry("length", "8")));
  CHECK(numbers(model(ones({2}))) == Numbers{2, 3});
  const ScratchFolder elsewhere;
  model.save(elsewhere / "model.onnx");
  CHECK(numbers(load_onnx(elsewhere / "model.onnx")(ones({2}))) == Numbers{2, 3});

  CHECK_FAILS("external data has 4",
              load(17, adds_w, external("data/w.bin", at_four + entry("length", "4"))));
  CHECK_FAILS("cut short", load(17, adds_w, external("data/w.bin", " dims: 2" + entry("offset", "5"))));
  CHECK_FAILS("not a number of bytes",
              load(17, adds_w, external("data/w.bin", " dims: 2" + entry("offset", "-4"))));
  CHECK_FAILS("claim more",
              load(17, adds_w, external("data/w.bin") + external("./data/w.bin", " dims: 2", "again")));
  CHECK_FAILS("\"absent.bin\", which cannot be opened", load(17, adds_w, external("absent.bin")));
  CHECK_FAILS("not a regular file", load(17, adds_w, external("data")));
  CHECK_FAILS("not the name of a file", load(17, adds_w, external("")));
}

TEST_CASE_FIXTURE(OnnxFiles, "external data is not read from anywhere else") {
  const ScratchFolder other;
  const fs::path outside = written(other / "w.bin", one_and_two);
  fs::create_symlink(outside, *this / "link.bin");
  fs::create_directory_symlink(outside.parent_path(), *this / "folder");
  for (const fs::path& location :
       {outside, ".." / outside.parent_path().filename() / "w.bin", {"link.bin"}, {"folder/w.bin"}})
    CHECK_FAILS("outside the model's folder", load(17, adds_w, external(location)));

  // A folder whose name merely starts as the model's does.
  fs::create_directories(*this / "a");
  fs::create_directories(*this / "ab");
  fs::create_symlink(written(*this / "ab/w.bin", one_and_two), *this / "a/w.bin");
  fs::rename(model(17, adds_w, external("w.bin")), *this / "a/model.onnx");
  CHECK_FAILS("outside the model's folder", load_onnx(*this / "a/model.onnx"));

  // As in a download cache, both are links into one folder.
  fs::rename(*this / "a/model.onnx", *this / "ab/blob");
  fs::create_symlink(*this / "ab/blob", *this / "a/model.onnx");
  CHECK(numbers(load_onnx(*this / "a/model.onnx")(ones({2}))) == Numbers{2, 3});
}

}  // namespace
}  // namespace xg
