// Finds attention around a softmax, however it was spelled:
//
//   scores  = queries transpose(keys)         gradient of weights = gradient transpose(values)
//   weights = adjust(softmax(adjust(scores))) gradient of scores  = adjust(softmax'(adjust(that)))
//   output  = weights values                  and a product for each of the three gradients
//
// Views and changes of precision may lie between any two steps. The scores and all that has their
// size must have no other readers, so the backward pass is either matched too, or absent.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/specs/attention.h"
#include "plan/matrices.h"

namespace glueball::plan {

struct AttentionPattern {
  struct Chain {
    spec::Adjustments adjustments;
    // Those that are compared may be integers, which are to be compared as float32.
    std::vector<Matrices> operands;
  };

  Matrices queries;
  Matrices keys;
  Matrices values;
  Chain of_scores;
  float scale = 1;
  Chain of_weights;
  Matrices output;

  struct Backward {
    Matrices output_gradient;
    Chain before_softmax;
    Chain after_softmax;
    // Of queries, keys and values. Those that nothing needs are absent.
    std::array<std::optional<Matrices>, 3> gradients;
  };
  std::optional<Backward> backward;
};

std::optional<AttentionPattern> find_attention(const Rewriter& rewriter,
                                               const Graph::Node& softmax);

}  // namespace glueball::plan
