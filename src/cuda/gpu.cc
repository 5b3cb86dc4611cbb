#include "cuda/gpu.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "core/check.h"
#include "cuda/libraries.h"
#include "cuda/memory_pool.h"

namespace glueball::cuda {

// Pinned memory that copies pass through. The driver copies from it without holding up the host,
// and at the full speed of the bus. Used inside a Scope.
class PinnedChunks {
 public:
  static constexpr size_t kChunkBytes = size_t{4} << 20;

  struct Chunk {
    std::byte* memory = nullptr;
    Event last_use = nullptr;
  };

  PinnedChunks(Driver& driver, Stream stream) : driver_(driver), stream_(stream) {}

  Chunk take() {
    // Enough for a large batch of images to be queued behind the work on the one before it.
    constexpr size_t kMostChunks = 32;
    if (returned_.size() < kMostChunks &&
        (returned_.empty() || !driver_.is_done(returned_.front().last_use))) {
      return {static_cast<std::byte*>(driver_.allocate_pinned(kChunkBytes)),
              driver_.create_event(false)};
    }
    const Chunk oldest = returned_.front();
    driver_.wait_for(oldest.last_use);
    returned_.pop_front();
    return oldest;
  }

  // It is taken again once the work issued so far is done.
  void give_back(const Chunk& chunk) {
    driver_.record(chunk.last_use, stream_);
    returned_.push_back(chunk);
  }

  // Room for one copy, which must be issued before the next call. Small copies share a chunk.
  std::byte* room_for(size_t bytes) {
    constexpr size_t kAlignment = 64;
    if (shared_.memory == nullptr || used_ + bytes > kChunkBytes) {
      if (shared_.memory != nullptr) give_back(std::exchange(shared_, {}));
      shared_ = take();
      used_ = 0;
    }
    return shared_.memory +
           std::exchange(used_, (used_ + bytes + kAlignment - 1) / kAlignment * kAlignment);
  }

 private:
  Driver& driver_;
  Stream stream_;
  std::deque<Chunk> returned_;
  Chunk shared_;
  size_t used_ = 0;
};

namespace {

// Enters a device without locking it, so that other threads can issue work while this one waits.
class Entered {
 public:
  Entered(Driver& driver, int device) : driver_(driver) { driver.enter(device); }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { driver_.leave(); }

 private:
  Driver& driver_;
};

bool is_unpooled() {
  const char* type = std::getenv("MXNET_GPU_MEM_POOL_TYPE");
  return type != nullptr && std::string_view(type) == "Unpooled";
}

size_t mebibytes(size_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

}  // namespace

Gpu::Scope::Scope(Gpu& gpu) : lock_(gpu.mutex_), driver_(gpu.driver_) { driver_.enter(gpu.id_); }

Gpu::Scope::~Scope() { driver_.leave(); }

Gpu::Gpu(Plugin& plugin, int id)
    : plugin_(plugin),
      driver_(plugin.driver()),
      id_(id),
      properties_(driver_.properties(id)),
      pool_(std::make_unique<MemoryPool>(driver_, is_unpooled())) {
  const Scope scope(*this);
  stream_ = driver_.create_stream();
  capture_stream_ = driver_.create_stream();
  event_ = driver_.create_event(false);
  timer_start_ = driver_.create_event(true);
  timer_end_ = driver_.create_event(true);
  chunks_ = std::make_unique<PinnedChunks>(driver_, stream_);
  failure_ = new (driver_.allocate_pinned(sizeof(Failure))) Failure{};
}

Gpu::~Gpu() = default;

uint64_t Gpu::failure_code(ErrorKind kind, const std::string& message) {
  const FailureMessage wanted = {kind, message};
  const auto position = std::find(failure_messages_.begin(), failure_messages_.end(), wanted) -
                        failure_messages_.begin();
  if (position == std::ssize(failure_messages_)) failure_messages_.push_back(wanted);
  return position + 1;
}

void Gpu::throw_failure() {
  if (failure_->code == 0) return;
  const std::scoped_lock lock(mutex_);
  finish();  // another thread's kernel may still be writing the values
  const Failure failure = std::exchange(*failure_, {});
  if (failure.code == 0) return;
  const FailureMessage& message = failure_messages_.at(failure.code - 1);
  fail(message.kind, "an earlier operator on gpu({}) failed: {}", id_,
       detail::format_printables(message.format, failure.values[0], failure.values[1],
                                 failure.values[2]));
}

Blas& Gpu::blas() {
  if (blas_workspace_ == nullptr) blas_workspace_ = allocate(Blas::kWorkspaceBytes);
  if (blas_ == nullptr) blas_ = plugin_.make_blas();
  return *blas_;
}

Dnn& Gpu::dnn() {
  if (dnn_ == nullptr) dnn_ = plugin_.make_dnn();
  return *dnn_;
}

std::byte* Gpu::staging(size_t bytes) {
  if (bytes > staging_bytes_) {
    void* larger = allocate(bytes);
    if (staging_ != nullptr) free(staging_);
    staging_ = static_cast<std::byte*>(larger);
    staging_bytes_ = bytes;
  }
  return staging_;
}

Graph Gpu::capture(const std::function<void()>& issue) {
  driver_.begin_capture(capture_stream_);
  is_capturing_ = true;
  std::exception_ptr failure;
  try {
    issue();
  } catch (...) {
    failure = std::current_exception();
  }
  is_capturing_ = false;
  const Graph graph = driver_.end_capture(capture_stream_);
  if (!failure) return graph;
  driver_.destroy(graph);
  std::rethrow_exception(failure);
}

void Gpu::launch(Graph graph) {
  driver_.launch(graph, stream_);
  ++graph_launches_;
}

float Gpu::milliseconds_for(const std::function<void()>& issue) {
  const auto destroy = [this](Graph graph) { driver_.destroy(graph); };
  const std::unique_ptr<OpaqueGraph, decltype(destroy)> graph(capture(issue), destroy);
  driver_.launch(graph.get(), stream_);  // the first launch also sends the graph to the device
  driver_.record(timer_start_, stream_);
  driver_.launch(graph.get(), stream_);
  driver_.record(timer_end_, stream_);
  driver_.wait_for(timer_end_);
  return driver_.milliseconds_between(timer_start_, timer_end_);
}

void* Gpu::allocate(size_t bytes) {
  if (void* memory = pool_->take(bytes)) return memory;
  const Scope scope(*this);
  if (void* memory = pool_->grow(bytes)) return memory;
  release_idle_memory();
  if (void* memory = pool_->grow(bytes)) return memory;
  const FreeMemory memory = driver_.free_memory();
  fail(ErrorKind::kMemory,
       "gpu({}) is out of memory: cannot allocate {} MiB. Of its {} MiB, {} are free and this "
       "process's arrays and plans use {}",
       id_, mebibytes(bytes), mebibytes(memory.total_bytes), memory.free_bytes >> 20,
       mebibytes(pool_->statistics().used_bytes));
}

void Gpu::free(void* memory) noexcept {
  pool_->give_back(memory);
  if (!pool_->is_exact()) return;
  try {
    const Entered entered(driver_, id_);
    driver_.wait_for(stream_);
    pool_->release_idle();
  } catch (const Error&) {
    return;  // the device has failed, as its next call will say
  }
}

void Gpu::release_idle_memory() {
  const Scope scope(*this);
  driver_.wait_for(stream_);
  pool_->release_idle();
}

void Gpu::upload(void* target, const void* source, size_t bytes) {
  const Scope scope(*this);
  for (size_t done = 0; done < bytes; done += PinnedChunks::kChunkBytes) {
    const size_t part = std::min(bytes - done, PinnedChunks::kChunkBytes);
    std::byte* pinned = chunks_->room_for(part);
    std::memcpy(pinned, static_cast<const std::byte*>(source) + done, part);
    driver_.copy(static_cast<std::byte*>(target) + done, pinned, part, stream_);
  }
}

void Gpu::download(void* target, const void* source, size_t bytes) {
  const Entered entered(driver_, id_);
  std::unique_lock lock(mutex_);
  const PinnedChunks::Chunk chunk = chunks_->take();
  lock.unlock();
  for (size_t done = 0; done < bytes; done += PinnedChunks::kChunkBytes) {
    const size_t part = std::min(bytes - done, PinnedChunks::kChunkBytes);
    driver_.copy(chunk.memory, static_cast<const std::byte*>(source) + done, part, stream_);
    driver_.wait_for(stream_);
    std::memcpy(static_cast<std::byte*>(target) + done, chunk.memory, part);
  }
  lock.lock();
  chunks_->give_back(chunk);
  throw_failure();
}

void Gpu::connect_to(const Gpu& other) {
  if (std::find(peers_.begin(), peers_.end(), other.id_) != peers_.end()) return;
  const Scope scope(*this);
  driver_.connect_to(other.id_);
  peers_.push_back(other.id_);
}

void Gpu::copy_from(Gpu& other, void* target, const void* source, size_t bytes) {
  const std::scoped_lock both(mutex_, other.mutex_);
  connect_to(other);
  other.connect_to(*this);
  const auto follow = [this](Gpu& earlier, Gpu& later) {
    {
      const Scope scope(earlier);
      driver_.record(earlier.event_, earlier.stream_);
    }
    const Scope scope(later);
    driver_.make_wait(later.stream_, earlier.event_);
  };
  follow(other, *this);
  {
    const Scope scope(*this);
    driver_.copy(target, source, bytes, stream_);
  }
  follow(*this, other);  // or it might write over the source too soon
}

void Gpu::order(Stream earlier, Stream later) {
  const Scope scope(*this);
  driver_.record(event_, earlier);
  driver_.make_wait(later, event_);
}

void Gpu::finish() {
  const Entered entered(driver_, id_);
  driver_.wait_for(stream_);
}

void Gpu::wait() {
  finish();
  throw_failure();
}

}  // namespace glueball::cuda
