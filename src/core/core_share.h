// For processes of one job that run on the same cores.
#pragma once

namespace glueball {

// Limits the thread pool to a fraction of the cores that the process may use, unless
// OMP_NUM_THREADS gives a count. A `thread_count()` that has been read keeps its value.
void use_share_of_cores(double share);
// The threads that work on one call, which are at most `thread_count()`.
int threads_in_use();

}  // namespace glueball
