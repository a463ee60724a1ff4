#include <filesystem>
#include <fstream>
#include <set>

#include "checks.hpp"
#include "source_directory.hpp"

namespace xg::table {
namespace {

const std::filesystem::path root = get_source_directory();

std::string text_of(const std::filesystem::path& path) {
  const std::ifstream file(path);
  REQUIRE_MESSAGE(file.is_open(), path.string());
  return (std::ostringstream() << file.rdbuf()).str();
}

/// The functions that a header, and those that it includes, declare outside any class and that give tensors.
void add_ops(const std::string& header, bool follow_includes, std::set<std::string>& ops) {
  std::istringstream lines(text_of(root / "include" / header));
  for (std::string line; std::getline(lines, line);) {
    if (follow_includes && line.starts_with("#include \""))
      add_ops(line.substr(10, line.size() - 11), false, ops);
    if (line.starts_with("inline ")) line.erase(0, 7);
    const std::size_t open = line.find('(');
    const bool gives_tensors = line.starts_with("std::") || (!line.empty() && std::isupper(line[0]) != 0);
    if (!gives_tensors || open == std::string::npos || line.starts_with("Tensor& ") ||
        line.starts_with("Range "))
      continue;
    std::string name = line.substr(0, open);
    name.erase(0, name.rfind(' ') + 1);
    if (name.find("::") == std::string::npos)
      ops.insert(name.starts_with("operator") ? name.substr(8) : name);
  }
}

}  // namespace

TEST_CASE("every public op is in the table and in the reference") {
  std::set<std::string_view> tested;
  for (const Family* family : families()) {
    for (const Entry& entry : family->entries) tested.insert(entry.name.substr(0, entry.name.find('/', 1)));
  }
  std::set<std::string> ops{"all", "set", "add"};  // These are members.
  add_ops("xgrad/ops.hpp", true, ops);
  add_ops("xgrad/networks.hpp", true, ops);
  REQUIRE(ops.contains("conv3d"));
  REQUIRE(ops.contains("topk"));

  const std::string reference = text_of(root / "docs/ops.md") + text_of(root / "docs/networks.md");
  const auto mentions = [&](const std::string& text) { return reference.find(text) != std::string::npos; };
  for (const std::string& op : ops) {
    CHECK_MESSAGE(tested.contains(op), op, " has no entry in tests/ops/table");
    CHECK_MESSAGE((mentions('`' + op + '`') || mentions('`' + op + '(') || mentions('.' + op + '(')), op,
                  " is not in docs/ops.md or docs/networks.md");
  }
}

}  // namespace xg::table
