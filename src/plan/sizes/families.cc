#include "plan/sizes/families.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "core/locks.h"
#include "plan/sizes/sized_program.h"

namespace glueball::plan {
namespace {

using FamiliesLock = Lock<struct FamiliesState, LockLevel::kMiddle>;

constexpr size_t kMostVariables = 3;
constexpr size_t kMostRemembered = 2 * kMostVariables + 2;
constexpr size_t kMostKept = 16;  // of kinds, and of the families of each
constexpr int64_t kFirstPatience = 3;
// An extent of 1 broadcasts, and so is unlike the others.
constexpr int64_t kLeastSize = 2;

// The extents of all arguments, one after another.
using Extents = std::vector<int64_t>;

Extents extents_of(Arrays arguments) {
  Extents extents;
  for (const Array& x : arguments)
    extents.insert(extents.end(), x.shape().begin(), x.shape().end());
  return extents;
}

// An axis that follows on from the one inside it still does. The others keep their strides, as in a
// slice of a larger array.
Layout resized(const Layout& old, const int64_t* extents) {
  if (std::equal(old.shape.begin(), old.shape.end(), extents)) return old;
  Layout layout = {{extents, extents + old.rank()}, old.strides, old.dtype};
  int64_t old_end = 1;
  int64_t end = 1;
  const Ints order = old.axis_order();
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t axis = order[i];
    if (old.shape[axis] == 1 || old.strides[axis] == old_end) layout.strides[axis] = end;
    if (old.shape[axis] == 1 || old.strides[axis] == 0) continue;
    old_end = old.strides[axis] * old.shape[axis];
    end = layout.strides[axis] * layout.shape[axis];
  }
  return layout;
}

// Extents that move together. It is 0 in the call that founded its family.
struct Variable {
  struct Member {
    size_t position;
    int64_t step;
  };
  std::vector<Member> members;
  int64_t origin = 0;  // added to its value, this gives what users would call the size
  int64_t lowest = 0;
  int64_t highest = SizedProgram::kGridSide - 1;
  // The nearest values where a prediction has failed.
  int64_t too_low = -(int64_t{1} << 30);
  int64_t too_high = int64_t{1} << 30;
};

std::vector<Variable> find_variables(const Extents& now, const std::vector<Extents>& earlier) {
  std::map<std::vector<int64_t>, Variable> by_direction;
  for (size_t position = 0; position < now.size(); ++position) {
    std::vector<int64_t> moves;
    int64_t step = 0;
    for (const Extents& then : earlier) {
      step = std::gcd(step, moves.emplace_back(then[position] - now[position]));
    }
    if (step == 0 || now[position] < kLeastSize) continue;
    for (int64_t& move : moves) move /= step;
    by_direction[moves].members.push_back({position, step});
  }
  std::vector<Variable> variables;
  for (auto& [direction, variable] : by_direction) {
    int64_t common = 0;
    for (const Variable::Member& member : variable.members) common = std::gcd(common, member.step);
    variable.origin = INT64_MAX;
    for (auto& [position, step] : variable.members) {
      step /= common;
      variable.origin = std::min(variable.origin, now[position] / step);
    }
    variables.push_back(std::move(variable));
  }
  return variables;
}

// The function, and a call that lends it devices and roles.
struct Subject {
  Arrays arguments;
  const Families::Compile& compile;
};

class Family {
 public:
  // Null if the function's programs follow no polynomials there.
  static std::shared_ptr<Family> found(std::vector<Variable> variables, const Subject& subject) {
    auto family = std::make_shared<Family>();
    for (const Array& argument : subject.arguments) family->layouts_.push_back(argument.layout());
    family->extents_ = extents_of(subject.arguments);
    family->variables_ = std::move(variables);
    const size_t count = family->variables_.size();
    const bool fits = succeeds([&] {
      auto fitted = SizedProgram::fit(
          count, [&](const Ints& point) { return family->compile_at(point, subject); });
      if (fitted) family->program_ = std::make_shared<const SizedProgram>(std::move(*fitted));
      return fitted.has_value();
    });
    return fits && family->grow_to(Ints(count, SizedProgram::kGridSide), subject) ? family
                                                                                  : nullptr;
  }

  // The values of the variables that give these very layouts.
  std::optional<Ints> locate(Arrays arguments, const Extents& extents) const {
    Ints point;
    for (const Variable& variable : variables_) {
      const auto [position, step] = variable.members[0];
      point.push_back((extents[position] - extents_[position]) / step);
      if (point.back() <= variable.too_low || point.back() >= variable.too_high)
        return std::nullopt;
    }
    if (extents_at(point) != extents) return std::nullopt;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Layout& layout = arguments[i].layout();
      if (resized(layouts_[i], layout.shape.data()) != layout) return std::nullopt;
    }
    return point;
  }

  bool covers(const Ints& point) const {
    return std::ranges::equal(variables_, point, [](const Variable& variable, int64_t value) {
      return value >= variable.lowest && value <= variable.highest;
    });
  }

  bool grow_to(const Ints& point, const Subject& subject) {
    for (size_t which = 0; which < point.size(); ++which) {
      if (!grow(which, point[which], subject)) return false;
    }
    return true;
  }

  std::shared_ptr<const Plan> plan_at(const Ints& point, const Plan::Share& share) const {
    std::optional<Program> program = program_->at(point);
    return program ? std::make_shared<const Plan>(std::move(*program), share, prologue_) : nullptr;
  }

  // From a plan of this family.
  void keep_prologue(const Plan& plan) {
    if (program_->has_fixed_constants()) prologue_ = plan.prologue();
  }
  bool is_version_of(const Family& other) const { return program_ == other.program_; }

 private:
  // The function may refuse sizes that no call has asked for.
  static bool succeeds(const std::function<bool()>& attempt) {
    try {
      return attempt();
    } catch (const Error&) {
      return false;
    } catch (const NeedsValues&) {
      return false;
    }
  }

  Extents extents_at(const Ints& point) const {
    Extents extents = extents_;
    for (size_t i = 0; i < point.size(); ++i) {
      for (const auto [position, step] : variables_[i].members)
        extents[position] += step * point[i];
    }
    return extents;
  }

  Program compile_at(const Ints& point, const Subject& subject) const {
    const Extents extents = extents_at(point);
    const int64_t* next = extents.data();
    ArrayList arguments;
    for (const Layout& layout : layouts_) {
      const Array& model = subject.arguments[arguments.size()];
      Array& argument =
          arguments.emplace_back(Array::abstract(resized(layout, next), model.device()));
      argument.annotations() = model.annotations();
      next += layout.rank();
    }
    return subject.compile(arguments);
  }

  // At all corners of the box, with one variable moved to `value`.
  bool holds_at(size_t which, int64_t value, const Subject& subject) const {
    for (size_t corner = 0; corner < size_t{1} << variables_.size(); ++corner) {
      if ((corner >> which & 1) != 0) continue;
      Ints point;
      for (const Variable& variable : variables_) {
        point.push_back((corner >> point.size() & 1) != 0 ? variable.highest : variable.lowest);
      }
      point[which] = value;
      if (!succeeds([&] { return program_->predicts(point, compile_at(point, subject)); })) {
        return false;
      }
    }
    return true;
  }

  // It tries far beyond the value, so that it is seldom needed. Limits tend to lie at powers of
  // two.
  bool grow(size_t which, int64_t value, const Subject& subject) {
    constexpr int64_t kLeastGain = 8;
    Variable& variable = variables_[which];
    if (value >= variable.lowest && value <= variable.highest) return true;
    const int64_t size = variable.origin + value;
    if (size < kLeastSize) return false;
    const bool rises = value > variable.highest;
    int64_t& edge = rises ? variable.highest : variable.lowest;
    int64_t& barrier = rises ? variable.too_high : variable.too_low;
    const auto try_bound = [&](int64_t bound) {
      if (rises ? bound >= barrier : bound <= barrier) return false;
      const bool holds = holds_at(which, bound, subject);
      (holds ? edge : barrier) = bound;
      return holds;
    };
    const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size + 2)));
    for (const int64_t far : rises ? Ints{8 * power - 2, power - 2} : Ints{kLeastSize}) {
      if (try_bound(far - variable.origin)) return true;
    }
    if (!try_bound(rises ? value + kLeastGain : value - kLeastGain)) return false;
    while (std::abs(barrier - edge) > kLeastGain) try_bound(std::midpoint(edge, barrier));
    return true;
  }

  std::vector<Layout> layouts_;  // of the call that founded it
  Extents extents_;
  std::vector<Variable> variables_;
  std::shared_ptr<const SizedProgram> program_;
  std::shared_ptr<Prologue> prologue_;
};

template <class T>
void add_to_few(std::vector<T>& items, T item, size_t most) {
  if (items.size() == most) items.erase(items.begin());
  items.push_back(std::move(item));
}

}  // namespace

struct Families::Record {
  Kind kind;
  // A family that others can see never changes: a grown copy takes its place.
  std::vector<std::shared_ptr<const Family>> families;
  std::vector<Extents> misses;  // the latest calls that no family served
  // Founding a family costs several compilations, so it waits for as many misses, and for longer
  // each time that it has failed.
  int64_t patience = kFirstPatience;
  int64_t waited = 0;

  // The variables of a family that is now worth founding.
  std::vector<Variable> note_miss(const Extents& extents) {
    std::vector<Variable> variables;
    if (++waited >= patience) variables = find_variables(extents, misses);
    add_to_few(misses, extents, kMostRemembered);
    if (misses.size() < 2 * variables.size() + 2) variables.clear();
    return variables;
  }

  void note_founding(const std::shared_ptr<const Family>& family) {
    waited = 0;
    patience = family ? kFirstPatience : 4 * patience;
    if (!family) return misses.clear();
    add_to_few(families, family, kMostKept);
  }
};

Families::Families() = default;
Families::~Families() = default;

Families::Record& Families::record_of(const Kind& kind) {
  const auto found = std::ranges::find(records_, kind, &Record::kind);
  if (found != records_.end()) return *found;
  add_to_few(records_, Record{kind}, kMostKept);
  return records_.back();
}

std::shared_ptr<const Plan> Families::plan_for(const Kind& kind, Arrays arguments,
                                               const Compile& compile, const Plan::Share& share) {
  const Extents extents = extents_of(arguments);
  const Subject subject = {arguments, compile};
  std::vector<std::shared_ptr<const Family>> families;
  {
    const FamiliesLock lock;
    families = record_of(kind).families;
  }

  std::shared_ptr<const Family> nearest;
  Ints place;
  for (const auto& family : families) {
    const std::optional<Ints> point = family->locate(arguments, extents);
    if (point && family->covers(*point)) return family->plan_at(*point, share);
    if (point) std::tie(nearest, place) = std::tie(family, *point);
  }
  if (nearest) {
    const auto grown = std::make_shared<Family>(*nearest);
    const bool covers = grown->grow_to(place, subject);
    {
      const FamiliesLock lock;
      for (auto& family : record_of(kind).families) {
        if (family->is_version_of(*grown)) family = grown;
      }
    }
    if (covers) return grown->plan_at(place, share);
  }

  std::vector<Variable> variables;
  {
    const FamiliesLock lock;
    variables = record_of(kind).note_miss(extents);
  }
  if (variables.empty()) return nullptr;
  const Ints origin(variables.size(), 0);
  const std::shared_ptr<Family> family = Family::found(std::move(variables), subject);
  std::shared_ptr<const Plan> plan = family ? family->plan_at(origin, share) : nullptr;
  if (plan) family->keep_prologue(*plan);
  const FamiliesLock lock;
  record_of(kind).note_founding(family);
  return plan;
}

}  // namespace glueball::plan
