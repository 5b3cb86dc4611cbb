// MXNet's model files. docs/files.md lists the formats.
//
// Readers trust nothing: a size is checked against the file before memory is taken for it, and a
// cut or foreign file throws an Error that names it. A file is replaced only by a complete new one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "glueball/array.h"
#include "glueball/symbol.h"

#pragma GCC visibility push(default)
namespace glueball {

struct StoredArray {
  // All elements if dense, or else the stored ones. Null for MXNet's empty placeholder.
  Array values;
  StorageKind kind = StorageKind::kDense;
  // The rest are for sparse arrays.
  Shape shape;
  ArrayList indices;  // the rows that are stored; or, for CSR, the row starts and then the columns
};

struct ArrayFile {
  std::vector<StoredArray> arrays;
  std::vector<std::string> names;  // one for each array, or none
};

// Reads any of MXNet's array lists, or an npy, npz or safetensors file, into host memory.
ArrayFile load_arrays(const std::string& path);
ArrayFile parse_arrays(std::string_view bytes);
// Writes safetensors if the path ends in ".safetensors", and otherwise an array list.
void save_arrays(const std::string& path, const ArrayFile& file);

// Reads symbol JSON of any release, and upgrades it.
Symbol load_symbol(const std::string& path);
Symbol parse_symbol(std::string_view json);
std::string to_json(const Symbol& symbol);
void save_symbol(const std::string& path, const Symbol& symbol);

}  // namespace glueball
#pragma GCC visibility pop
