// How one caller and its workers get through the tasks of a *round*.
//
// Each thread has a *seat*, with a run of consecutive tasks, so from one kernel to the next it
// tends to meet the data that is already in its cache. It takes them from the front, and then takes
// what others have left from the back of theirs.
//
// No cache line is written by all, so a round costs little more on 128 cores than on two. The
// caller starts it by writing one line, which the workers watch. Whoever first comes to a run works
// out its ends, and each seat has its own count of what it has finished, which the caller adds up.
//
// A worker may be any number of rounds late. Its claims then fail, since every run of a finished
// round bears that round's number or a later one, and is empty. It reads the job only while it
// holds a claim.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "core/float_mode.h"
#include "core/thread_pool.h"
#include "core/waiter.h"

namespace glueball {

inline constexpr size_t kCacheLinePair = 128;  // processors fetch lines in pairs

class Team {
 public:
  // As a worker saw it. All but the number and the seats may be those of a later round.
  struct Round {
    uint64_t number = 0;
    int seats = 0;
    int first_worker = 0;  // who has seat 1, as the caller has seat 0
    int64_t claims = 0;
  };

  // Before its first round.
  void make_seats(int count) {
    if (!seats_.empty()) return;
    counted_.resize(count);
    seats_ = std::vector<Seat>(count);
  }

  // For the caller, who goes on to `finish` it.
  Round start(int64_t tasks, detail::TaskFunction function, const void* context, int first_worker,
              int workers) {
    const auto seats = static_cast<int>(std::min<int64_t>(tasks, workers + 1));
    const int64_t tasks_per_claim = (tasks - 1) / (kLongestRun * seats) + 1;
    const Round round{++rounds_, seats, first_worker, (tasks - 1) / tasks_per_claim + 1};
    job_ = {function, context, tasks, tasks_per_claim, flush_bits()};
    first_worker_.store(first_worker, std::memory_order_relaxed);
    claims_.store(round.claims, std::memory_order_relaxed);
    number_and_seats_.store(round.number << kNumberShift | seats);
    return round;
  }

  void finish(const Round& round) {
    int64_t unfinished = round.claims;
    for (int seat = 0; seat < round.seats; ++seat) unfinished -= drain(round, seat, 0);
    const auto is_done = [&] {
      for (int seat = 1; seat < round.seats && unfinished != 0; ++seat) {
        const int64_t finished = seats_[seat].finished.load();
        unfinished -= finished - std::exchange(counted_[seat], finished);
      }
      return unfinished == 0;
    };
    while (!spin_until(is_done)) {
      // If a worker has lost its core in the middle of a task, sleeping lends it this one.
      constexpr std::chrono::microseconds kPatience{300};
      const auto deadline = std::chrono::steady_clock::now() + kPatience;
      while (!spin_until(is_done) && std::chrono::steady_clock::now() < deadline) continue;
      if (unfinished != 0) caller_.sleep_unless(is_done);
    }
    if (!has_failed_.load(std::memory_order_relaxed)) return;
    has_failed_.store(false, std::memory_order_relaxed);
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  // The rest are for workers.

  uint64_t round_number() const { return number_and_seats_.load() >> kNumberShift; }
  Round round() const {
    const uint64_t word = number_and_seats_.load();
    return {word >> kNumberShift, static_cast<int>(word % (1 << kNumberShift)),
            first_worker_.load(std::memory_order_relaxed), claims_.load(std::memory_order_relaxed)};
  }

  // Its own run, and then a few others: for all to look at every run would cost more than most
  // rounds.
  void work(const Round& round, int seat) {
    help(round, seat, seat);
    for (int distance = 1; distance < round.seats; distance *= 2) {
      help(round, (seat + distance) % round.seats, seat);
    }
  }
  // Every run, for a round that turns out to be long.
  void sweep(const Round& round, int seat) {
    for (int distance = 1; distance < round.seats; ++distance) {
      help(round, (seat + distance) % round.seats, seat);
    }
  }

 private:
  static constexpr int kNumberShift = 16;  // which leaves numbers for years of rounds
  static constexpr int kEndShift = 8;
  static constexpr int64_t kLongestRun = (1 << kEndShift) - 1;

  struct Job {
    detail::TaskFunction function;
    const void* context;
    int64_t tasks;
    int64_t tasks_per_claim;
    uint64_t flush_bits;
  };
  struct alignas(kCacheLinePair) Seat {
    // A round's number, and the end and the beginning of what is unclaimed in this seat's run.
    std::atomic<uint64_t> run = 0;
    std::atomic<int64_t> finished = 0;  // claims, in all rounds, by whoever sat here
  };

  static std::optional<int64_t> claim(std::atomic<uint64_t>& run, uint64_t round, uint64_t length,
                                      bool from_front) {
    uint64_t known = run.load(std::memory_order_relaxed);
    while (known >> kNumberShift <= round) {
      const uint64_t word =
          known >> kNumberShift == round ? known : round << kNumberShift | length << kEndShift;
      const uint64_t begin = word & kLongestRun;
      const uint64_t end = word >> kEndShift & kLongestRun;
      if (begin == end) break;
      const uint64_t rest = from_front ? word + 1 : word - (1 << kEndShift);
      if (run.compare_exchange_weak(known, rest, std::memory_order_relaxed)) {
        return from_front ? begin : end - 1;
      }
    }
    return std::nullopt;
  }

  // Does what is left of `owner`'s run, and returns the number of claims.
  int64_t drain(const Round& round, int owner, int seat) {
    const int64_t first = round.claims * owner / round.seats;
    const int64_t length = round.claims * (owner + 1) / round.seats - first;
    int64_t claims = 0;
    while (const auto place = claim(seats_[owner].run, round.number, length, owner == seat)) {
      if (claims++ == 0 && seat != 0) set_flush_bits(job_.flush_bits);
      const int64_t begin = (first + *place) * job_.tasks_per_claim;
      const int64_t end = std::min(job_.tasks, begin + job_.tasks_per_claim);
      try {
        for (int64_t task = begin; task < end; ++task) job_.function(job_.context, task, seat);
      } catch (...) {
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
      }
    }
    return claims;
  }

  void help(const Round& round, int owner, int seat) {
    const int64_t claims = drain(round, owner, seat);
    if (claims == 0) return;
    seats_[seat].finished += claims;
    caller_.wake();
  }

  // Written for each round.
  alignas(kCacheLinePair) std::atomic<uint64_t> number_and_seats_ = 0;
  std::atomic<int> first_worker_ = 0;
  std::atomic<int64_t> claims_ = 0;
  Job job_{};
  // Seldom written.
  alignas(kCacheLinePair) std::vector<Seat> seats_;
  Waiter caller_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  // The caller's own.
  alignas(kCacheLinePair) uint64_t rounds_ = 0;
  std::vector<int64_t> counted_;  // of each seat's `finished`
};

}  // namespace glueball
