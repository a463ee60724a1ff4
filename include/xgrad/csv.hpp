// Tables of numbers as text: CSV, TSV and their relatives.
#pragma once
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "xgrad/tensor.hpp"

namespace xg {

/// A name finds the column spelled exactly so, or else the only one that differs just in letter case.
struct Table {
  std::vector<std::string> names;  ///< "0", "1" and so on, if the file has no header.
  Tensor values;                   ///< Of shape (rows, columns).

  /// One column, of shape (rows).
  Tensor operator[](const std::string& name) const;
  /// These columns in this order, of shape (rows, chosen).
  Tensor select(const std::vector<std::string>& chosen) const;
};

/// The delimiter, the decimal mark and the header are worked out from the file unless they are set.
struct CsvOptions {
  std::vector<std::string> columns{};  ///< By default all. Those left out may hold any text.
  DType dtype = DType::f32;
  std::optional<double> missing{};  ///< The value of an empty or "NA" cell, which is otherwise an Error.
  std::optional<char> delimiter{};  ///< ' ' stands for any run of spaces and tabs.
  std::optional<char> decimal{};    ///< '.' or ','.
  std::optional<bool> header{};
  std::optional<char> comment{};       ///< Lines that start with this are skipped.
  Index skip_lines = 0;                ///< Lines at the top of the file.
  Index skip_rows = 0;                 ///< Rows just below the header, such as units.
  std::optional<Index> skip_footer{};  ///< Lines at the end, not counting blank ones.
  std::string encoding{};              ///< One that iconv knows, if the file is not UTF-8.
};

Table load_csv(const std::filesystem::path& path, const CsvOptions& options = {});

/// Writes a matrix, or a vector as one column, so that every number reads back exactly. A name that ends in
/// ".tsv" gets tabs. Replaces the file whole or not at all.
void save_csv(const std::filesystem::path& path, const Tensor& values,
              const std::vector<std::string>& names = {});

}  // namespace xg
