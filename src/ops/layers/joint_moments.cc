#include "ops/layers/joint_moments.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/axes.h"
#include "core/backend.h"
#include "core/check.h"
#include "core/interrupts.h"
#include "core/locks.h"
#include "ops/layers/support.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

constexpr std::chrono::seconds kLongestWait{60};
constexpr std::chrono::milliseconds kBetweenInterruptChecks{50};

struct Share {
  Moments moments;
  double count;
};

struct Meeting {
  std::vector<Share> shares;  // which no longer change once `is_complete` is ready
  std::promise<void> completion;
  std::shared_future<void> is_complete = completion.get_future();
};

using MeetingsLock = Lock<Meeting, LockLevel::kOuter>;

// Those that still wait for a call.
auto& open_meetings() {
  static auto* const kMeetings = new std::map<std::string, std::shared_ptr<Meeting>, std::less<>>;
  return *kMeetings;
}

Share share_of(const Array& x, int axis) {
  const Ints axes = other_axes({axis}, x.rank());
  const int64_t per_channel = x.size() / std::max<int64_t>(x.extent(axis), 1);
  const auto count = static_cast<double>(per_channel);
  const Array mean = sum(x, axes) / std::max(count, 1.0);
  const Array squares = square(x - along_axis(mean, axis, x.rank()));
  return {{mean, sum(squares, axes) / std::max(count, 1.0)}, count};
}

std::shared_ptr<Meeting> join(std::string_view key, int64_t count, Share share) {
  const MeetingsLock lock;
  const auto entry = open_meetings().try_emplace(std::string(key)).first;
  if (!entry->second) entry->second = std::make_shared<Meeting>();
  std::shared_ptr<Meeting> meeting = entry->second;
  meeting->shares.push_back(std::move(share));
  if (std::ssize(meeting->shares) >= count) {
    // So that sums do not depend on who came first.
    std::ranges::sort(meeting->shares, {},
                      [](const Share& each) { return each.moments.mean.device().id; });
    open_meetings().erase(entry);
    meeting->completion.set_value();
  }
  return meeting;
}

// Fails all who wait, so that no later call meets the shares of this step.
void abandon(std::string_view key, Meeting& meeting) {
  const MeetingsLock lock;
  const auto entry = open_meetings().find(key);
  if (entry == open_meetings().end() || entry->second.get() != &meeting) return;
  open_meetings().erase(entry);
  meeting.completion.set_exception(std::current_exception());
}

void wait_for_all(const Meeting& meeting, int64_t count) {
  const std::shared_future<void> is_complete = meeting.is_complete;
  const auto has_ended = [&] {
    const BlockingScope blocking;
    return is_complete.wait_for(kBetweenInterruptChecks) == std::future_status::ready;
  };
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (!has_ended()) {
    check_interrupts();
    require(std::chrono::steady_clock::now() < deadline,
            "expected calls for ndev={} devices within {} seconds. Each waits for the others, so "
            "run each device's forward pass on a thread of its own",
            count, kLongestWait.count());
  }
  is_complete.get();
}

}  // namespace

Moments joint_moments(const Array& x, int axis, std::string_view key, int64_t count) {
  if (x.is_abstract()) throw NeedsValues();  // a plan cannot wait for another
  const std::shared_ptr<Meeting> meeting = join(key, count, share_of(x, axis));
  try {
    wait_for_all(*meeting, count);
  } catch (...) {
    abandon(key, *meeting);
    throw;
  }

  ArrayList means;
  ArrayList variances;
  std::vector<double> counts;
  for (const Share& share : meeting->shares) {
    means.push_back(to_device(share.moments.mean, x.device()));
    variances.push_back(to_device(share.moments.variance, x.device()));
    counts.push_back(share.count);
  }
  const Array sizes = Array::from_vector(counts, {std::ssize(counts), 1}, x.device());
  const Array weights = cast(sizes / maximum(sum(sizes, {0}), 1), x.dtype());
  const Array each_mean = stack(means, 0);
  const Array mean = sum(weights * each_mean, {0});
  return {mean, sum(weights * (stack(variances, 0) + square(each_mean - mean)), {0})};
}

}  // namespace glueball
