#pragma once

namespace glueball::cpu {

// Without it, QR, eigenvalues and singular values throw.
bool has_lapack();

}  // namespace glueball::cpu
