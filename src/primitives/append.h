// Joining a little to the end of a long array again and again, as a decoder does with its caches of
// keys and values, in time that follows the little.
//
// The result is the front of a larger *room*, whose Buffer counts the elements in use. An array
// that is all of those is appended to in place. No other array sees what lies beyond them, so none
// changes. Whoever comes second, as in a search that branches, gets a room of its own.
#pragma once

#include "core/specs/append.h"
#include "glueball/array.h"

namespace glueball {

// For parts that fit each other. Null if this is a case for an ordinary concatenation.
Array try_append(const Array& base, const Array& more, int axis);

// The memory for the output of `append`, which may be that of `base`.
Array room_for(const spec::Append& append, const Array& base);
// Says that `joined` was made by an ordinary concatenation where `try_append` will do next time.
void note_appending(const Array& joined, const Array& base, const Array& more, int axis);

// Inside it, a trace appends to its inputs. Whoever runs that graph must use `room_for`.
class AppendingScope {
 public:
  AppendingScope();
  AppendingScope(const AppendingScope&) = delete;
  AppendingScope& operator=(const AppendingScope&) = delete;
  ~AppendingScope();

 private:
  const void* outer_;
};

}  // namespace glueball
