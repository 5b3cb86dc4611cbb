// Batches of matrices in a graph, described by where their elements lie. So a pass can compare two
// of them whatever views led there, and can read or write them on the far side of a copy.
#pragma once

#include <optional>

#include "plan/rewriter.h"

namespace glueball::plan {

struct Matrices {
  ValueId root = 0;  // which is not a view
  int64_t offset = 0;
  Layout layout;  // with as few leading axes as will do, but at least one

  // The value needs two axes or more.
  static Matrices of(const Rewriter& rewriter, ValueId value);
  // The elements of `value`, broadcast to `spread`, in row-major order under `shape`.
  static std::optional<Matrices> of(const Rewriter& rewriter, ValueId value, const Shape& spread,
                                    const Shape& shape);

  // (count, rows, columns).
  Shape shape() const;
  Matrices transposed() const;
  // The same positions in an input of the elementwise node or the copy that made the root.
  std::optional<Matrices> in_input(const Rewriter& rewriter, size_t input) const;
  // The same elements in the result of a copy of all the root.
  std::optional<Matrices> in_copy(const Rewriter& rewriter, const Graph::Node& copy) const;
  Array array(const Rewriter& rewriter) const;

  bool operator==(const Matrices&) const = default;
};

// The value in whose memory `value` lies.
ValueId root_of(const Rewriter& rewriter, ValueId value);

struct Use {
  const Graph::Node* node;  // null for an output of the graph
  size_t input;
};
// Those of the value and of its views, by nodes that are not views.
std::vector<Use> uses_of(const Rewriter& rewriter, ValueId value);

}  // namespace glueball::plan
