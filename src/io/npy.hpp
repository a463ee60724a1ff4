// The .npy format, for a file of its own and for a member of an archive.
#pragma once
#include <functional>
#include <string>

#include "io/file.hpp"
#include "kernels/cpu/copy.hpp"
#include "xgrad/tensor.hpp"

namespace xg::io {

struct NpySource {
  const File& file;
  std::string subject;  ///< What messages call it: "it", or a member's name.
  Index size;
  std::function<void(Index count, void* into)> read_next;
};

/// Allocates only once the header agrees with the source's size.
Tensor read_npy(const NpySource& source);

/// The two parts of a .npy file. The tensor must outlive them.
class NpyBytes {
 public:
  explicit NpyBytes(const Array& array);

  std::string_view header() const { return header_; }
  std::string_view data() const { return {elements_.as<char>(), size_}; }

 private:
  bool column_major_;
  std::string header_;
  kernels::Packed elements_;
  std::size_t size_;
};

}  // namespace xg::io
