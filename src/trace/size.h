// An integer that may depend on *names*: the sizes that a graph leaves open, such as its batch.
//
// A Size is a polynomial with integer coefficients. Its factors are *atoms*: a name, or what a
// polynomial cannot say, such as a quotient. It is kept in one normal form, so that sizes which
// compare equal are equal for all values of the names. The converse holds only for polynomials in
// names.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "glueball/dtype.h"

namespace glueball {

class Size {
 public:
  struct Atom;
  using Factors = std::vector<std::shared_ptr<const Atom>>;
  struct Term {
    int64_t coefficient;
    Factors factors;
  };
  // What a Size cannot go beyond. Either may be infinite.
  struct Limits {
    double lowest;
    double highest;
  };

  Size(int64_t constant = 0) : offset_(constant) {}
  explicit Size(Term term);
  // Names are numbered from 0.
  static Size named(int64_t name, int64_t lowest = 1);

  // It is `offset()` plus its terms.
  int64_t offset() const { return offset_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }
  Limits limits() const;
  // How many atoms it takes to write out, which is also what the functions here cost.
  int64_t length() const;

  // These take a value for each name.
  int64_t evaluate(std::span<const int64_t> values) const;
  Size substitute(std::span<const Size> values) const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend std::strong_ordering operator<=>(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b) { return std::is_eq(a <=> b); }

 private:
  void add(const Term& term);

  int64_t offset_ = 0;
  std::vector<Term> terms_;  // sorted by their factors, which are sorted and never absent
};

struct Size::Atom {
  enum class Kind : uint8_t { kName, kQuotient, kLeast, kMost, kScaled };

  Kind kind;
  Size first;  // of a name, its number
  Size second;
  float scale;
  Limits limits;
  int64_t length;
};

using Sizes = std::vector<Size>;

inline Size operator-(const Size& a, const Size& b) { return a + b * -1; }
// Rounds down. The divisor is not negative, and 0 gives 0.
Size operator/(const Size& a, const Size& b);
inline Size operator%(const Size& a, const Size& b) { return a - a / b * b; }
Size least(const Size& a, const Size& b);
Size most(const Size& a, const Size& b);
// The product in float32, truncated, as MXNet scales images.
Size scaled(const Size& size, float scale);
Size product_of(std::span<const Size> sizes);

// The same for plain integers, so that one generic formula serves both.
inline int64_t least(int64_t a, int64_t b) { return std::min(a, b); }
inline int64_t most(int64_t a, int64_t b) { return std::max(a, b); }
inline int64_t scaled(int64_t size, float scale) {
  return Scalar(static_cast<float>(size) * scale).integer();
}

// "2*n0*n1 + min(n2, 512) - 1".
std::string to_string(const Size& size);

}  // namespace glueball
