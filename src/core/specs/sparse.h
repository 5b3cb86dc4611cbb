#pragma once

#include <cstdint>
#include <string_view>

#include "core/specs/fields.h"

namespace glueball::spec {

// (values, int64 columns, int64 row starts, dense matrix) -> the CSR matrix, or its transpose,
// times the dense one. All are row-major. The indices must be valid.
struct CsrProduct {
  static constexpr std::string_view kName = "csr_product";
  bool is_transposed = false;
  int64_t output_rows = 0;
  GLUEBALL_FIELDS(CsrProduct, is_transposed, output_rows);
};

}  // namespace glueball::spec
