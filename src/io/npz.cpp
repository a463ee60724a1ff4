// A .npz file is a zip archive of .npy files.
#include <zip.h>

#include <deque>

#include "io/npy.hpp"
#include "io/text.hpp"
#include "xgrad/npy.hpp"

namespace xg {
namespace {

template <class T, auto release>
using Handle = std::unique_ptr<T, std::integral_constant<decltype(release), release>>;
using Archive = Handle<zip_t, zip_discard>;
using Source = Handle<zip_source_t, zip_source_free>;

constexpr std::string_view suffix = ".npy";
constexpr Index chunk_size = 1 << 16;

std::string reason(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

/// One member's bytes, in order.
class MemberReader {
 public:
  MemberReader(const io::File& file, zip_t* archive, const zip_stat_t& member)
      : file_(file), name_(member.name), stream_(zip_fopen_index(archive, member.index, 0)) {
    if (!stream_) fail(zip_strerror(archive));
  }

  void read(Index count, void* into) const {
    if (read_up_to(count, into) != count) fail("it is shorter than the archive says");
  }
  /// Reaching the end also checks the checksum.
  void expect_end() const {
    if (char extra = 0; read_up_to(1, &extra) != 0) fail("it is longer than the archive says");
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    file_.fail("cannot read ", io::excerpt(name_), ": ", why);
  }
  Index read_up_to(Index count, void* into) const {
    for (Index done = 0; done < count;) {
      // zlib counts in 32 bits.
      const Index got =
          zip_fread(stream_.get(), static_cast<char*>(into) + done, std::min<Index>(count - done, 1 << 30));
      if (got < 0) fail(zip_file_strerror(stream_.get()));
      if (got == 0) return done;
      done += got;
    }
    return count;
  }

  const io::File& file_;
  std::string_view name_;
  Handle<zip_file_t, zip_fclose> stream_;
};

Tensor read_member(const io::File& file, zip_t* archive, const zip_stat_t& member) {
  // A size far beyond the bytes that are there is believed only after unpacking them once, into nothing.
  if (constexpr std::uint64_t believable_ratio = 16; member.size / believable_ratio > member.comp_size) {
    const MemberReader trial(file, archive, member);
    std::vector<char> chunk(chunk_size);
    for (std::uint64_t left = member.size; left > 0;) {
      const Index count = std::min<std::uint64_t>(left, chunk_size);
      trial.read(count, chunk.data());
      left -= count;
    }
  }
  const MemberReader reader(file, archive, member);
  Tensor result = io::read_npy({file, io::excerpt(member.name), static_cast<Index>(member.size),
                                [&](Index count, void* into) { reader.read(count, into); }});
  reader.expect_end();
  return result;
}

bool add_member(zip_t* archive, const std::string& name, const io::NpyBytes& bytes, bool compress) {
  const auto fragment = [](std::string_view part) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(part.data())), part.size()};
  };
  const std::array parts{fragment(bytes.header()), fragment(bytes.data())};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), bytes.data().empty() ? 1 : 2, 0);
  const Index index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  // NumPy's level, and its fixed date of 1 January 1980, which makes equal tensors give equal files.
  return zip_set_file_compression(archive, index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                  compress ? 6 : 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, 1 << 5 | 1, 0) == 0;
}

/// The archive is made in memory, since libzip's own way of replacing a file does not survive a power cut.
void write_archive(io::AtomicFile& file, const NamedTensors& tensors, bool compress) {
  const Source memory(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  std::deque<io::NpyBytes> members;
  Archive archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr));
  if (!archive) throw std::bad_alloc();
  zip_source_keep(memory.get());
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined())
      file.fail("the Tensor called ", io::excerpt(name), " is empty: it was never assigned");
    if (io::valid_utf8(name) != name || name.contains('\0') || name.size() + suffix.size() > UINT16_MAX)
      file.fail(io::excerpt(name), " cannot be a name, which is UTF-8 with no NUL, and under 64 kB");
    if (!add_member(archive.get(), name + std::string(suffix), members.emplace_back(tensor.array()),
                    compress))
      file.fail("cannot add ", io::excerpt(name), ": ", zip_strerror(archive.get()));
  }
  if (zip_close(archive.get()) != 0) file.fail("cannot write it: ", zip_strerror(archive.get()));
  std::ignore = archive.release();

  std::string chunk(chunk_size, '\0');
  Index count = zip_source_open(memory.get());
  while (count >= 0 && (count = zip_source_read(memory.get(), chunk.data(), chunk_size)) > 0) {
    file.write({chunk.data(), static_cast<std::size_t>(count)});
  }
  if (count < 0) file.fail("cannot write it: ", zip_error_strerror(zip_source_error(memory.get())));
}

}  // namespace

TensorFile load_npz(const std::filesystem::path& path) {
  const io::InputFile file("load_npz", path);
  if (file.read(0, 6) == "\x93NUMPY") file.fail("it holds a single array; use load_npy");
  int code = 0;
  const Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code));
  if (!archive) file.fail("cannot open it as a zip archive, and it may be cut short: ", reason(code));

  TensorFile loaded;
  std::uint64_t unclaimed = file.size();
  for (Index i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), i, 0, &member) != 0) file.fail(zip_strerror(archive.get()));
    if (member.comp_size > unclaimed) file.fail("its members claim more bytes than its ", file.size());
    unclaimed -= member.comp_size;
    std::string name = member.name;
    if (name.ends_with('/')) continue;  // A folder.
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    if (loaded.tensors.contains(name)) file.fail("it has ", io::excerpt(name), " twice");
    loaded.tensors.emplace(name, read_member(file, archive.get(), member));
  }
  return loaded;
}

void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, NpzOptions options) {
  io::AtomicFile file("save_npz", path);
  if (tensors.empty()) {
    file.write("PK\5\6" + std::string(18, '\0'));  // libzip writes no archive that has no members.
  } else {
    write_archive(file, tensors, options.compress);
  }
  file.commit();
}

}  // namespace xg
