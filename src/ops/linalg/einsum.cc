// Contractions of tensors. Each runs as a series of matrix products of two operands.
#include <cctype>
#include <map>

#include "core/axes.h"
#include "core/check.h"
#include "ops/linalg/dot.h"
#include "ops/numpy/support.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/products.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

// A letter's label is its character code. The axes under an ellipsis end with the label -1.
using Labels = Ints;

int64_t index_of(const Labels& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}
bool contains(const Labels& labels, int64_t label) {
  return index_of(labels, label) < std::ssize(labels);
}

// Those of `labels` that are, or are not, among `others`.
Labels filter(const Labels& labels, const Labels& others, bool is_among) {
  Labels result;
  for (const int64_t label : labels) {
    if (contains(others, label) == is_among) result.push_back(label);
  }
  return result;
}
Labels among(const Labels& labels, const Labels& others) { return filter(labels, others, true); }
Labels except(const Labels& labels, const Labels& others) { return filter(labels, others, false); }

// `first`, and then what is new in `second`.
Labels united(Labels first, const Labels& second) {
  for (const int64_t label : second) {
    if (!contains(first, label)) first.push_back(label);
  }
  return first;
}

std::string name_of(int64_t label) {
  return label < 0 ? "..." : std::string(1, static_cast<char>(label));
}

constexpr std::string_view kEllipsis = "...";

Labels parse_labels(std::string_view spelling, int64_t ellipsis_rank) {
  const size_t ellipsis = spelling.find(kEllipsis);
  Labels labels;
  for (size_t i = 0; i < spelling.size(); ++i) {
    if (i == ellipsis) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
    } else {
      const auto letter = static_cast<unsigned char>(spelling[i]);
      require(letter < 128 && std::isalpha(letter) != 0,
              "expected letters and at most one ellipsis, got '{}'", spelling);
      labels.push_back(letter);
    }
  }
  return labels;
}

struct Term {
  Array array;
  Labels labels;

  Ints axes_of(const Labels& wanted) const {
    Ints axes;
    for (const int64_t label : wanted) axes.push_back(index_of(labels, label));
    return axes;
  }
  Array in_order(const Labels& order) const { return transpose(array, axes_of(order)); }

  // With an axis for each of `order`, which has extent 1 if this term lacks it.
  Array spread_over(const Labels& order) const {
    Shape shape;
    for (const int64_t label : order) {
      shape.push_back(contains(labels, label) ? array.shape()[index_of(labels, label)] : 1);
    }
    return reshape(in_order(among(order, labels)), shape);
  }

  void take_diagonals() {
    for (int64_t axis = 0; axis < std::ssize(labels); ++axis) {
      const int64_t label = labels[axis];
      const int64_t first = index_of(labels, label);
      if (first == axis) continue;
      require(array.shape()[first] == array.shape()[axis],
              "expected one extent for '{}' within an operand, got {} and {}", name_of(label),
              array.shape()[first], array.shape()[axis]);
      array = diagonal(array, 0, first, axis);
      labels.erase(labels.begin() + axis);
      labels.erase(labels.begin() + first);
      labels.push_back(label);
      axis = 0;
    }
  }

  void sum_over(const Labels& summed) {
    if (summed.empty()) return;
    array = sum(array, axes_of(summed));
    labels = except(labels, summed);
  }
};

class Contraction {
 public:
  Contraction(std::string subscripts, Arrays operands) {
    std::erase(subscripts, ' ');
    const size_t arrow = subscripts.find("->");
    const std::string_view spelling = subscripts;
    parse_operands(spelling.substr(0, arrow), operands);
    if (arrow == spelling.npos) {
      choose_output();
    } else {
      parse_output(spelling.substr(arrow + 2));
    }
    for (Term& term : terms_) term.take_diagonals();
    drop_broadcast_axes();
    for (size_t i = 0; i < terms_.size(); ++i) {
      terms_[i].sum_over(except(terms_[i].labels, needed_beyond(i, i)));
    }
  }

  Array evaluate() {
    while (terms_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      terms_[first] = multiply(terms_[first], terms_[second], needed_beyond(first, second));
      terms_.erase(terms_.begin() + static_cast<ptrdiff_t>(second));
    }
    return terms_[0].in_order(output_);
  }

 private:
  void parse_operands(std::string_view spelling, Arrays operands) {
    const int64_t count = std::count(spelling.begin(), spelling.end(), ',') + 1;
    require(count == std::ssize(operands), "the subscripts name {} operands, got {}", count,
            operands.size());
    for (const Array& operand : operands) {
      const std::string_view own = spelling.substr(0, spelling.find(','));
      spelling.remove_prefix(std::min(own.size() + 1, spelling.size()));
      const int64_t unnamed = operand.rank() - std::ssize(parse_labels(own, 0));
      terms_.push_back({operand, parse_labels(own, unnamed)});
      require(std::ssize(terms_.back().labels) == operand.rank(),
              "the subscripts '{}' do not fit the shape {}", own, operand.shape());
      ellipsis_rank_ = std::max(ellipsis_rank_, unnamed);
      for (const int64_t label : terms_.back().labels) ++uses_[label];
    }
  }

  // The ellipsis, and then the letters that occur once, in alphabetical order.
  void choose_output() {
    for (const auto& [label, uses] : uses_) {
      if (label < 0 || uses == 1) output_.push_back(label);
    }
  }

  void parse_output(std::string_view spelling) {
    output_ = parse_labels(spelling, ellipsis_rank_);
    require(ellipsis_rank_ == 0 || contains(output_, -1),
            "expected an ellipsis in the output '{}', since the operands have one", spelling);
    require(united({}, output_) == output_, "the output '{}' repeats a letter", spelling);
    for (const int64_t label : output_) {
      require(uses_.contains(label), "no operand has the output's letter '{}'", name_of(label));
    }
  }

  // Afterwards, all axes with one label have one extent.
  void drop_broadcast_axes() {
    for (const Term& term : terms_) {
      for (int axis = 0; axis < term.array.rank(); ++axis) {
        const int64_t own = term.array.extent(axis);
        int64_t& extent = extents_.try_emplace(term.labels[axis], 1).first->second;
        require(own == extent || own == 1 || extent == 1,
                "expected one extent for '{}', got {} and {}", name_of(term.labels[axis]), extent,
                own);
        if (own != 1) extent = own;
      }
    }
    for (Term& term : terms_) {
      for (int axis = term.array.rank() - 1; axis >= 0; --axis) {
        if (term.array.extent(axis) == extents_.at(term.labels[axis])) continue;
        term.array = squeeze(term.array, {axis});
        term.labels.erase(term.labels.begin() + axis);
      }
    }
  }

  // The labels of the output, and of all terms but two.
  Labels needed_beyond(size_t first, size_t second) const {
    Labels needed = output_;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second) needed = united(std::move(needed), terms_[i].labels);
    }
    return needed;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  double volume(const Labels& labels) const {
    double product = 1;
    for (const int64_t extent : shape_of(labels)) product *= static_cast<double>(extent);
    return product;
  }

  // Greedy: outer products come last, then what frees the most memory, then the least work.
  std::pair<size_t, size_t> cheapest_pair() const {
    std::pair<size_t, size_t> best = {0, 1};
    std::optional<std::tuple<bool, double, double>> least;
    for (size_t second = 1; second < terms_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Labels& a = terms_[first].labels;
        const Labels& b = terms_[second].labels;
        const Labels all = united(a, b);
        const double growth =
            volume(among(all, needed_beyond(first, second))) - volume(a) - volume(b);
        const std::tuple cost(among(a, b).empty(), growth, volume(all));
        if (least && *least <= cost) continue;
        least = cost;
        best = {first, second};
      }
    }
    return best;
  }

  Term multiply(const Term& a, const Term& b, const Labels& needed) const {
    const Labels shared = among(a.labels, b.labels);
    const Labels summed = except(shared, needed);
    const Labels batch = among(shared, needed);
    const Labels rows = except(a.labels, shared);
    const Labels columns = except(b.labels, shared);
    if (summed.empty()) {
      const Labels all = united(a.labels, columns);
      return {a.spread_over(all) * b.spread_over(all), all};
    }
    const auto as_matrices = [&](const Term& term, const Labels& first, const Labels& second) {
      Shape shape = shape_of(batch);
      shape.push_back(element_count(shape_of(first)));
      shape.push_back(element_count(shape_of(second)));
      return reshape(term.in_order(united(united(batch, first), second)), shape);
    };
    const Labels labels = united(united(batch, rows), columns);
    const Array product = matmul(as_matrices(a, rows, summed), as_matrices(b, summed, columns));
    return {reshape(product, shape_of(labels)), labels};
  }

  std::vector<Term> terms_;
  Labels output_;
  int64_t ellipsis_rank_ = 0;
  std::map<int64_t, int64_t> uses_;
  std::map<int64_t, int64_t> extents_;
};

Array einsum(Arrays data, const std::string& subscripts) {
  ArrayList operands = with_common_dtype(data);
  const DType dtype = operands[0].dtype();
  if (dtype == DType::kBool) {
    for (Array& operand : operands) operand = cast(operand, DType::kInt64);
  }
  return cast(Contraction(subscripts, operands).evaluate(), dtype);
}

Array contract(const Array& a, const Array& b, const Ints& a_axes, const Ints& b_axes) {
  const ArrayList operands = with_common_dtype({a, b});
  return tensordot(operands[0], operands[1], a_axes, b_axes);
}

void define_contractions(Table& table) {
  table
      .define("_npi_einsum", "*data, subscripts, ~num_args, ~optimize",
              "Sums products of the operands, by Einstein's notation.", einsum)
      .expose("np._forms.einsum")
      .infer_dtypes(common_dtype_rule());
  table
      .define("_npi_tensordot", "a, b, a_axes_summed, b_axes_summed",
              "Sums products over pairs of axes.", contract)
      .expose("np._forms.tensordot")
      .infer_dtypes(common_dtype_rule());
  table
      .define("_npi_tensordot_int_axes", "a, b, axes",
              "Sums products over the last `axes` axes of `a` and as many first ones of `b`.",
              [](const Array& a, const Array& b, int64_t axes) {
                require(axes >= 0 && axes <= std::min(a.rank(), b.rank()),
                        "the shapes {} and {} lack {} axes to sum", a.shape(), b.shape(), axes);
                const int count = static_cast<int>(axes);
                return contract(a, b, axis_range(a.rank() - count, a.rank()), axis_range(0, count));
              })
      .expose("np._forms.tensordot_int_axes")
      .infer_dtypes(common_dtype_rule());
}

const Family kContractions(define_contractions);

}  // namespace
}  // namespace glueball
