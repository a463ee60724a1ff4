// Reading and writing files, for every format. `op` starts each error message, and must be a literal.
#pragma once
#include <filesystem>
#include <string>
#include <string_view>

#include "xgrad/error.hpp"
#include "xgrad/shape.hpp"

namespace xg::io {

/// An open file, and what its errors say.
class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Throws an Error that names the op and the file.
  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    xg::fail(op_, path_.string(), ": ", parts...);
  }

 protected:
  File(std::string_view op, std::filesystem::path path);
  ~File() { close(); }

  void close();
  /// Throws with errno's reason if a system call gave a negative result.
  void check(Index result, std::string_view action) const;
  void write_all(std::string_view bytes) const;

  std::string_view op_;
  std::filesystem::path path_;
  int descriptor_ = -1;
};

/// A regular file, which several threads may read at once.
class InputFile : public File {
 public:
  InputFile(std::string_view op, std::filesystem::path path);

  Index size() const { return size_; }
  void read(Index offset, Index count, void* into) const;
  void read_in_parallel(Index offset, Index count, void* into) const;
  /// Checks that the file has these bytes before it allocates.
  std::string read(Index offset, Index count) const;

 private:
  void require(Index offset, Index count) const;

  Index size_ = 0;
};

/// Replaces a file whole or not at all, even across a crash. The bytes go to "NAME.partial", which
/// `commit` flushes to the disk and renames. The next writer takes over one that a crash left behind.
class AtomicFile : public File {
 public:
  AtomicFile(std::string_view op, std::filesystem::path path);
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  void open_partial();
  void flush();

  std::filesystem::path target_, partial_;
  std::string pending_;
};

/// A file that exists and grows at its end. What was appended survives the death of the process.
class AppendFile : public File {
 public:
  AppendFile(std::string_view op, std::filesystem::path path);
  void append(std::string_view bytes) const { write_all(bytes); }
};

/// Writes a whole file atomically.
void write_file(std::string_view op, const std::filesystem::path& path, std::string_view bytes);

}  // namespace xg::io
