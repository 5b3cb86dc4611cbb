#include "trace/size.h"

#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>

#include "core/check.h"

namespace glueball {
namespace {

using Atom = Size::Atom;
using Kind = Atom::Kind;
using Limits = Size::Limits;
using AtomPointer = std::shared_ptr<const Atom>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_fits(bool has_overflowed) {
  if (has_overflowed) fail(ErrorKind::kMemory, "a size is too large to address");
}

int64_t plus(int64_t a, int64_t b) {
  check_fits(__builtin_add_overflow(a, b, &a));
  return a;
}

int64_t times(int64_t a, int64_t b) {
  check_fits(__builtin_mul_overflow(a, b, &a));
  return a;
}

int64_t divide_down(int64_t a, int64_t b) { return b <= 0 ? 0 : a / b - (a % b < 0 ? 1 : 0); }

std::strong_ordering compare_atoms(const AtomPointer& a, const AtomPointer& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->scale != b->scale) return std::strong_order(a->scale, b->scale);
  const std::strong_ordering order = a->first <=> b->first;
  return std::is_eq(order) ? a->second <=> b->second : order;
}

bool precedes(const AtomPointer& a, const AtomPointer& b) {
  return std::is_lt(compare_atoms(a, b));
}

std::strong_ordering compare_factors(const Size::Factors& a, const Size::Factors& b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                compare_atoms);
}

Limits multiply(Limits a, Limits b) {
  const auto product = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [lowest, highest] =
      std::minmax({product(a.lowest, b.lowest), product(a.lowest, b.highest),
                   product(a.highest, b.lowest), product(a.highest, b.highest)});
  return {lowest, highest};
}

Limits exactly(int64_t number) {
  return {static_cast<double>(number), static_cast<double>(number)};
}

Size make_atom(Kind kind, const Size& first, const Size& second, Limits limits, float scale = 0) {
  const int64_t length = 1 + first.length() + second.length();
  return Size(
      {1, {std::make_shared<const Atom>(Atom{kind, first, second, scale, limits, length})}});
}

// Of a size that is one atom plus a constant.
const Atom* sole_atom(const Size& size) {
  if (size.terms().size() != 1) return nullptr;
  const Size::Term& term = size.terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

// If the divisor is a single term, and divides every term of `a`.
std::optional<Size> divide_exactly(const Size& a, const Size& b) {
  if (a.offset() != 0 || b.offset() != 0 || b.terms().size() != 1) return std::nullopt;
  const auto& [divisor, common] = b.terms()[0];
  Size quotient;
  for (const auto& [coefficient, factors] : a.terms()) {
    Size::Factors rest;
    std::set_difference(factors.begin(), factors.end(), common.begin(), common.end(),
                        std::back_inserter(rest), precedes);
    if (coefficient % divisor != 0 || rest.size() + common.size() != factors.size()) {
      return std::nullopt;
    }
    quotient = quotient + Size({coefficient / divisor, std::move(rest)});
  }
  return quotient;
}

Size divide_by_constant(const Size& a, int64_t divisor) {
  // Multiples of the divisor come out whole.
  Size whole = divide_down(a.offset(), divisor);
  std::vector<Size::Term> others;
  int64_t common = divisor;
  for (const Size::Term& term : a.terms()) {
    if (term.coefficient % divisor == 0) {
      whole = whole + Size({term.coefficient / divisor, term.factors});
    } else {
      others.push_back(term);
      common = std::gcd(common, term.coefficient);
    }
  }
  if (others.empty()) return whole;
  Size rest = (a.offset() - whole.offset() * divisor) / common;
  for (const Size::Term& term : others) {
    rest = rest + Size({term.coefficient / common, term.factors});
  }
  divisor /= common;

  // A network's halvings add up to one division.
  constexpr int64_t kMostDivisor = int64_t{1} << 31;
  const Atom* inner = sole_atom(rest);
  if (inner != nullptr && inner->kind == Kind::kQuotient && inner->second.is_constant() &&
      inner->second.offset() < kMostDivisor / divisor) {
    return whole + (inner->first + inner->second * rest.offset()) / (inner->second * divisor);
  }
  const auto [lowest, highest] = rest.limits();
  const Limits limits{std::floor(lowest / static_cast<double>(divisor)),
                      std::floor(highest / static_cast<double>(divisor))};
  if (limits.lowest == limits.highest) return whole + static_cast<int64_t>(limits.lowest);
  return whole + make_atom(Kind::kQuotient, rest, divisor, limits);
}

template <class Number>
Number apply_atom(const Atom& atom, const Number& first, const Number& second) {
  if (atom.kind == Kind::kLeast) return least(first, second);
  if (atom.kind == Kind::kMost) return most(first, second);
  if (atom.kind == Kind::kScaled) return scaled(first, atom.scale);
  if constexpr (std::is_same_v<Number, Size>) {
    return first / second;
  } else {
    return divide_down(first, second);
  }
}

std::string bracketed(const Size& size) {
  const bool is_simple = size.is_constant() ||
                         (size.length() == 1 && size.offset() == 0 && sole_atom(size) != nullptr);
  return is_simple ? to_string(size) : text("({})", size);
}

std::string spell(const Atom& atom) {
  if (atom.kind == Kind::kName) return text("n{}", atom.first);
  if (atom.kind == Kind::kScaled) return text("scaled({}, {})", atom.first, atom.scale);
  if (atom.kind == Kind::kQuotient) {
    return text("({}/{})", bracketed(atom.first), bracketed(atom.second));
  }
  return text("{}({}, {})", atom.kind == Kind::kLeast ? "min" : "max", atom.first, atom.second);
}

}  // namespace

Size::Size(Term term) {
  std::sort(term.factors.begin(), term.factors.end(), precedes);
  add(term);
}

Size Size::named(int64_t name, int64_t lowest) {
  return make_atom(Kind::kName, name, 0, {static_cast<double>(lowest), kInfinity});
}

void Size::add(const Term& term) {
  if (term.factors.empty()) {
    offset_ = plus(offset_, term.coefficient);
    return;
  }
  auto place = std::partition_point(terms_.begin(), terms_.end(), [&](const Term& other) {
    return std::is_lt(compare_factors(other.factors, term.factors));
  });
  if (place == terms_.end() || std::is_neq(compare_factors(place->factors, term.factors))) {
    place = terms_.insert(place, {0, term.factors});
  }
  place->coefficient = plus(place->coefficient, term.coefficient);
  if (place->coefficient == 0) terms_.erase(place);
}

Limits Size::limits() const {
  Limits total = exactly(offset_);
  for (const Term& term : terms_) {
    Limits product = exactly(term.coefficient);
    for (const AtomPointer& atom : term.factors) product = multiply(product, atom->limits);
    total = {total.lowest + product.lowest, total.highest + product.highest};
  }
  return total;
}

int64_t Size::length() const {
  int64_t length = 0;
  for (const Term& term : terms_) {
    for (const AtomPointer& atom : term.factors) length += atom->length;
  }
  return length;
}

int64_t Size::evaluate(std::span<const int64_t> values) const {
  int64_t total = offset_;
  for (const Term& term : terms_) {
    int64_t product = term.coefficient;
    for (const AtomPointer& atom : term.factors) {
      const int64_t first = atom->first.evaluate(values);
      product = times(product, atom->kind == Kind::kName
                                   ? values[first]
                                   : apply_atom(*atom, first, atom->second.evaluate(values)));
    }
    total = plus(total, product);
  }
  return total;
}

Size Size::substitute(std::span<const Size> values) const {
  Size total = offset_;
  for (const Term& term : terms_) {
    Size product = term.coefficient;
    for (const AtomPointer& atom : term.factors) {
      const Size first = atom->first.substitute(values);
      product = product * (atom->kind == Kind::kName
                               ? values[first.offset()]
                               : apply_atom(*atom, first, atom->second.substitute(values)));
    }
    total = total + product;
  }
  return total;
}

Size operator+(const Size& a, const Size& b) {
  Size sum = a;
  sum.offset_ = plus(a.offset_, b.offset_);
  for (const Size::Term& term : b.terms_) sum.add(term);
  return sum;
}

Size operator*(const Size& a, const Size& b) {
  Size product = times(a.offset_, b.offset_);
  for (const Size::Term& y : b.terms_) product.add({times(a.offset_, y.coefficient), y.factors});
  for (const Size::Term& x : a.terms_) {
    product.add({times(x.coefficient, b.offset_), x.factors});
    for (const Size::Term& y : b.terms_) {
      Size::Term term{times(x.coefficient, y.coefficient), {}};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), precedes);
      product.add(term);
    }
  }
  return product;
}

std::strong_ordering operator<=>(const Size& a, const Size& b) {
  const std::strong_ordering order = std::lexicographical_compare_three_way(
      a.terms_.begin(), a.terms_.end(), b.terms_.begin(), b.terms_.end(),
      [](const Size::Term& x, const Size::Term& y) {
        const std::strong_ordering by_factors = compare_factors(x.factors, y.factors);
        return std::is_eq(by_factors) ? x.coefficient <=> y.coefficient : by_factors;
      });
  return std::is_eq(order) ? a.offset_ <=> b.offset_ : order;
}

Size operator/(const Size& a, const Size& b) {
  if (b.is_constant()) return b.offset() > 0 ? divide_by_constant(a, b.offset()) : 0;
  if (b.limits().lowest > 0) {
    if (a == b) return 1;
    if (std::optional<Size> quotient = divide_exactly(a, b)) return *quotient;
  }
  const auto [lowest, highest] = a.limits();
  return make_atom(Kind::kQuotient, a, b, {std::min(lowest, 0.0), std::max(highest, 0.0)});
}

Size least(const Size& a, const Size& b) {
  const Limits excess = (a - b).limits();
  if (excess.highest <= 0) return a;
  if (excess.lowest >= 0) return b;
  const Limits x = a.limits();
  const Limits y = b.limits();
  return make_atom(Kind::kLeast, std::max(a, b), std::min(a, b),
                   {std::min(x.lowest, y.lowest), std::min(x.highest, y.highest)});
}

Size most(const Size& a, const Size& b) {
  const Limits excess = (a - b).limits();
  if (excess.lowest >= 0) return a;
  if (excess.highest <= 0) return b;
  const Limits x = a.limits();
  const Limits y = b.limits();
  return make_atom(Kind::kMost, std::max(a, b), std::min(a, b),
                   {std::max(x.lowest, y.lowest), std::max(x.highest, y.highest)});
}

Size scaled(const Size& size, float scale) {
  if (size.is_constant()) return scaled(size.offset(), scale);
  // Exact while the product is below 2^24, which is far beyond the side of any image.
  if (const int64_t whole = Scalar(scale).integer(); static_cast<float>(whole) == scale) {
    return size * whole;
  }
  const bool keeps_sign = scale > 0 && size.limits().lowest >= 0;
  return make_atom(Kind::kScaled, size, 0, {keeps_sign ? 0 : -kInfinity, kInfinity}, scale);
}

Size product_of(std::span<const Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies());
}

std::string to_string(const Size& size) {
  std::string spelling;
  const auto append = [&](int64_t coefficient, const Size::Factors& factors) {
    if (!spelling.empty()) spelling += coefficient < 0 ? " - " : " + ";
    if (spelling.empty() && coefficient < 0) spelling += "-";
    const uint64_t magnitude = coefficient < 0 ? -static_cast<uint64_t>(coefficient) : coefficient;
    std::string term = magnitude == 1 && !factors.empty() ? "" : std::to_string(magnitude);
    for (const AtomPointer& atom : factors)
      term.append(term.empty() ? "" : "*").append(spell(*atom));
    spelling += term;
  };
  for (const Size::Term& term : size.terms()) append(term.coefficient, term.factors);
  if (size.offset() != 0 || size.is_constant()) append(size.offset(), {});
  return spelling;
}

}  // namespace glueball
