#include "io/onnx/external_data.hpp"

#include <algorithm>
#include <charconv>

namespace xg::io::onnx {

namespace fs = std::filesystem;

/// A model that is itself a link, as in Hugging Face's cache, has two folders: the link's and the file's.
fs::path ExternalData::resolve(const std::string& tensor, const std::string& location) const {
  const auto refuse = [&](const auto&... reason) {
    model_.fail("tensor \"", tensor, "\" has its data in \"", location.c_str(), "\", ", reason...);
  };
  const auto real = [&](const fs::path& path) {
    std::error_code error;
    fs::path resolved = fs::canonical(path, error);
    if (error) refuse("which cannot be opened: ", error.message());
    return resolved;
  };
  constexpr std::string_view outside = "which is outside the model's folder; move it there";
  const fs::path relative = location;
  if (location.empty() || location.contains('\0')) refuse("which is not the name of a file");
  if (relative.is_absolute() || std::count(relative.begin(), relative.end(), "..") > 0) refuse(outside);

  const fs::path folder = real(path_.has_parent_path() ? path_.parent_path() : ".");
  fs::path file = real(folder / relative);
  const auto lies_in = [&](const fs::path& place) {
    return std::mismatch(place.begin(), place.end(), file.begin(), file.end()).first == place.end();
  };
  if (!lies_in(folder) && !lies_in(real(path_).parent_path())) refuse("a link to a file ", outside);
  return file;
}

std::string ExternalData::read(const std::string& tensor, const Entries& entries, Index count) {
  const auto number = [&](const std::string& key, Index value) {
    if (!entries.contains(key)) return value;
    const std::string& text = entries.at(key);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < 0)
      model_.fail("the ", key, " of tensor \"", tensor, "\" is \"", text,
                  "\", which is not a number of bytes");
    return value;
  };
  if (const Index length = number("length", count); length != count)
    model_.fail("tensor \"", tensor, "\" needs ", count, " bytes, but its external data has ", length);
  const fs::path path = resolve(tensor, entries.contains("location") ? entries.at("location") : "");
  const InputFile file("load_onnx", path);
  // Otherwise a small model could fill memory, by naming the same bytes again and again.
  Index& taken = taken_[path];
  if (count <= file.size() && (taken += count) > file.size())
    file.fail("it has ", file.size(), " bytes, and the model's tensors claim more; it may be cut short");
  return file.read(number("offset", 0), count);
}

}  // namespace xg::io::onnx
