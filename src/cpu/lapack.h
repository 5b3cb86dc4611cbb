#pragma once

namespace glueball::cpu {

// Without it, the factorisations and solvers of `linalg` throw.
bool has_lapack();

}  // namespace glueball::cpu
