// The optimizer steps that update all of a network's weights in one call.
#include <algorithm>

#include "core/check.h"
#include "primitives/descent.h"
#include "primitives/sparse.h"
#include "python/module.h"

namespace glueball::python {
namespace {

const Array& required_array(nb::handle object) {
  if (!is_array(object)) {
    fail(ErrorKind::kType, "an optimizer step expected an MXNet array, got {}", class_name(object));
  }
  return array_of(object);
}

double required_number(nb::handle object) {
  if (const auto number = as_number(object)) return number->real();
  fail(ErrorKind::kType, "an optimizer step expected a number, got {}", class_name(object));
}

// A weight's state is None, an array, or a sequence of arrays.
std::vector<Descent> to_descents(DescentRule rule, const nb::list& weights,
                                 const nb::list& gradients, const nb::list& states,
                                 const nb::list& rates, const nb::list& decays) {
  for (const nb::list* list : {&gradients, &states, &rates, &decays}) {
    require(list->size() == weights.size(), "an optimizer step got {} weights, but a list of {}",
            weights.size(), list->size());
  }
  std::vector<Descent> descents(weights.size());
  for (size_t i = 0; i < descents.size(); ++i) {
    Descent& descent = descents[i];
    const nb::handle state = states[i];
    descent.rule = state.is_none() && rule != DescentRule::kAdam ? DescentRule::kPlain : rule;
    descent.weight = required_array(weights[i]);
    descent.gradient = required_array(gradients[i]);
    if (is_array(state)) {
      descent.states.push_back(array_of(state));
    } else if (!state.is_none()) {
      for (const nb::handle part : state) descent.states.push_back(required_array(part));
    }
    descent.rate = required_number(rates[i]);
    descent.decay = required_number(decays[i]);
  }
  return descents;
}

// With `is_lazy`, a row-sparse gradient changes only the rows that it stores.
void take_step(const DescentSettings& settings, std::vector<Descent> descents, bool is_lazy) {
  const auto is_whole = [&](const Descent& descent) {
    return !is_lazy || descent.gradient.annotations().storage_kind != StorageKind::kRowSparse;
  };
  const auto lazy = std::partition(descents.begin(), descents.end(), is_whole);
  descend(settings, {descents.begin(), lazy});
  for (const Descent& descent : std::span(lazy, descents.end())) {
    check_update(descent.weight, descent.gradient, descent.states);
    ArrayList targets = {descent.weight};
    targets.append(descent.states.begin(), descent.states.end());
    update_rows(targets, descent.gradient, [&](Arrays rows, const Array& gradient) {
      const Descent part{descent.rule, rows[0],      gradient, {rows.begin() + 1, rows.end()},
                         descent.rate, descent.decay};
      descend(settings, {&part, 1});
    });
  }
}

void sgd_step(const nb::list& weights, const nb::list& gradients, const nb::list& states,
              const nb::list& rates, const nb::list& decays, double rescale, double clip,
              double momentum, bool is_nesterov, bool is_lazy) {
  const DescentRule rule = is_nesterov ? DescentRule::kNesterov : DescentRule::kMomentum;
  take_step({rescale, clip, momentum}, to_descents(rule, weights, gradients, states, rates, decays),
            is_lazy);
}

void adam_step(const nb::list& weights, const nb::list& gradients, const nb::list& states,
               const nb::list& rates, const nb::list& decays, double rescale, double clip,
               double beta1, double beta2, double epsilon, const Ints& steps, bool is_lazy) {
  std::vector<Descent> descents =
      to_descents(DescentRule::kAdam, weights, gradients, states, rates, decays);
  require(steps.size() == descents.size(), "Adam got {} weights, but {} step counts",
          descents.size(), steps.size());
  const DescentSettings settings{rescale, clip, beta1, beta2, epsilon};
  for (size_t i = 0; i < descents.size(); ++i) {
    descents[i].rate *= adam_correction(settings, steps[i]);
  }
  take_step(settings, std::move(descents), is_lazy);
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  module.def("sgd_step", sgd_step);
  module.def("adam_step", adam_step);
}

}  // namespace glueball::python
