#include "io/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "kernels/cpu/parallel.hpp"

namespace xg::io {
namespace {

namespace fs = std::filesystem;

constexpr Index largest_transfer = 1 << 30;  // Some systems refuse more in one call.
constexpr std::size_t write_buffer = 1 << 16;

template <class Call>
auto despite_signals(const Call& call) {
  while (true) {
    if (const auto result = call(); result >= 0 || errno != EINTR) return result;
  }
}

/// O_NONBLOCK keeps a named pipe from making the caller wait. Regular files ignore it.
int open_path(const fs::path& path, int flags) {
  return despite_signals([&] { return open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666); });
}

/// Makes a rename durable. Some file systems cannot sync a folder, and the file is whole either way.
void sync_folder(const fs::path& folder) {
  const int descriptor = open_path(folder.empty() ? "." : folder, O_RDONLY | O_DIRECTORY);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

File::File(std::string_view op, fs::path path) : op_(op), path_(std::move(path)) {
  if (path_.empty()) xg::fail(op, "the path is empty");
}

void File::close() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

void File::check(Index result, std::string_view action) const {
  if (result < 0) fail("cannot ", action, " it: ", std::generic_category().message(errno));
}

void File::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const Index written = despite_signals([&] {
      return write(descriptor_, bytes.data(), std::min<Index>(std::ssize(bytes), largest_transfer));
    });
    check(written, "write");
    bytes.remove_prefix(written);
  }
}

InputFile::InputFile(std::string_view op, fs::path path) : File(op, std::move(path)) {
  check(descriptor_ = open_path(path_, O_RDONLY), "open");
  struct stat status{};
  check(fstat(descriptor_, &status), "open");
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  size_ = status.st_size;
}

void InputFile::require(Index offset, Index count) const {
  if (offset < 0 || count < 0 || count > size_ - offset) {
    fail("it has ", size_, " bytes, and ", count, " are needed at byte ", offset, "; it may be cut short");
  }
}

void InputFile::read(Index offset, Index count, void* into) const {
  require(offset, count);
  for (Index done = 0; done < count;) {
    const Index got = despite_signals([&] {
      return pread(descriptor_, static_cast<char*>(into) + done, std::min(count - done, largest_transfer),
                   offset + done);
    });
    check(got, "read");
    if (got == 0) fail("it became shorter while it was being read");
    done += got;
  }
}

void InputFile::read_in_parallel(Index offset, Index count, void* into) const {
  kernels::parallel_for(count, kernels::streaming_time(count), [&](Index begin, Index end) {
    read(offset + begin, end - begin, static_cast<char*>(into) + begin);
  });
}

std::string InputFile::read(Index offset, Index count) const {
  require(offset, count);
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

AtomicFile::AtomicFile(std::string_view op, fs::path path) : File(op, std::move(path)) {
  // A link stays a link: what it points to is replaced.
  std::error_code unresolved;
  target_ = fs::weakly_canonical(path_, unresolved);
  // That leaves a link whose target does not exist yet.
  while (!unresolved && fs::is_symlink(target_))
    target_ = fs::weakly_canonical(target_.parent_path() / fs::read_symlink(target_), unresolved);
  if (unresolved) fail("cannot create it: ", unresolved.message());
  struct stat old{};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) fail("it exists and is not a regular file; give the name of a file");
  partial_ = fs::path(target_) += ".partial";
  open_partial();
  check(ftruncate(descriptor_, 0), "create");
  // The owner can always write, so that a crash cannot leave a partial file that blocks the next save.
  if (exists) fchmod(descriptor_, (old.st_mode & 0777) | S_IWUSR);
}

/// Writers of one path take turns. One that waited may hold a file that has been renamed since.
void AtomicFile::open_partial() {
  while (true) {
    check(descriptor_ = open_path(partial_, O_WRONLY | O_CREAT | O_NOFOLLOW), "create");
    // A file system with no locks still serves one writer.
    despite_signals([&] { return flock(descriptor_, LOCK_EX); });
    struct stat held{}, named{};
    check(fstat(descriptor_, &held), "create");
    if (lstat(partial_.c_str(), &named) == 0 && named.st_ino == held.st_ino) return;
    close();
  }
}

AtomicFile::~AtomicFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (pending_.size() + bytes.size() > write_buffer) flush();
  if (bytes.size() > write_buffer) {
    write_all(bytes);
  } else {
    pending_ += bytes;
  }
}

void AtomicFile::flush() {
  write_all(pending_);
  pending_.clear();
}

void AtomicFile::commit() {
  flush();
  check(despite_signals([&] { return fsync(descriptor_); }), "write");
  check(rename(partial_.c_str(), target_.c_str()), "replace");
  partial_.clear();
  sync_folder(target_.parent_path());
}

AppendFile::AppendFile(std::string_view op, fs::path path) : File(op, std::move(path)) {
  check(descriptor_ = open_path(path_, O_WRONLY | O_APPEND), "open");
}

void write_file(std::string_view op, const fs::path& path, std::string_view bytes) {
  AtomicFile file(op, path);
  file.write(bytes);
  file.commit();
}

}  // namespace xg::io
