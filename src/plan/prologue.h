#pragma once

#include <memory>
#include <vector>

#include "plan/program.h"

namespace glueball::plan {

// The part of a program that reads only constants and parameters, such as BatchNorm's scale and
// shift. Its results are kept until a parameter that it reads is written. Plans for different
// shapes usually have equal prologues, and then share one.
class Prologue {
 public:
  // `outputs` are values of `graph`.
  Prologue(Graph graph, std::vector<ValueId> outputs);

  std::shared_ptr<const ArrayList> results(Arrays arguments);
  size_t result_bytes() const;
  bool equals(const Prologue& other) const;

 private:
  struct Version {
    uint64_t contents;
    int64_t offset;
    bool operator==(const Version&) const = default;
  };
  static Version version_of(const Array& array);

  Graph graph_;
  std::vector<size_t> arguments_read_;

  // Guarded by `ProloguesLock`.
  std::vector<Version> versions_;
  std::shared_ptr<const ArrayList> results_;
};

}  // namespace glueball::plan
