// Compiles kernels for the host, and runs each thread of a block on a stack of its own.
//
// A warp runs alone until all its threads reach a barrier, and warps, threads and blocks take turns
// in alternating order. So code that relies on an order that CUDA does not promise goes wrong here.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "builtins.h"
#include "parts.h"

namespace simulator {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kWarpThreads = 32;
constexpr unsigned kMostThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;

// The plug-in's NVRTC contracts nothing either.
constexpr const char* kCommand = HOST_COMPILER
    " -x c++ -std=c++20 -O1 -pipe -fPIC -shared -nostdinc -nostartfiles -w "
    "-fno-exceptions -fno-asynchronous-unwind-tables -ffp-contract=off "
    "-fsanitize=alignment,bounds,shift-exponent,signed-integer-overflow,integer-divide-by-zero "
    "-fsanitize-undefined-trap-on-error -nodefaultlibs -DSIMULATED_KERNEL -include '" BUILTINS_FILE
    "'";

std::string digest_of(const std::string& text) {
  return std::to_string(std::hash<std::string>()(text));
}

// Several processes may share the folder, so files appear by being renamed.
fs::path temporary_for(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return path.string() + "." + std::to_string(getpid());
}

fs::path folder() {
  const char* path = std::getenv("GLUEBALL_SIMULATOR_FOLDER");
  if (path == nullptr) die("GLUEBALL_SIMULATOR_FOLDER is not set");
  return path;
}

fs::path write_source(const std::string& source, const std::string& name) {
  fs::path path = folder() / "sources" / (name + "-" + digest_of(source) + ".cu");
  const fs::path temporary = temporary_for(path);
  std::ofstream(temporary) << source;
  fs::rename(temporary, path);
  return path;
}

fs::path compile(const fs::path& source) {
  std::ostringstream settings;
  settings << kCommand << std::ifstream(BUILTINS_FILE).rdbuf();
  fs::path path =
      folder() / "objects" / (source.stem().string() + "-" + digest_of(settings.str()) + ".so");
  if (fs::exists(path)) return path;
  const fs::path temporary = temporary_for(path);
  std::ostringstream command;
  command << kCommand << " " << source << " -lgcc -o " << temporary;
  // NOLINTNEXTLINE(bugprone-command-processor): the paths are quoted, and are the tests' own
  if (std::system(command.str().c_str()) != 0) die("cannot compile " + source.string());
  fs::rename(temporary, path);
  return path;
}

enum class Stop { kAtStart, kAtExchange, kAtBarrier };

// `swapcontext` makes a system call, so it serves only to start a stack.
struct Fiber {
  std::jmp_buf resume;
  bool has_stack = false;
  Stop stop = Stop::kAtStart;
  unsigned exchanges = 0;
};

struct Block {
  std::array<Fiber, kMostThreads> fibers;
  // Two sets, since a thread may offer its next value before its partner has taken the last.
  std::array<std::array<unsigned, kMostThreads>, 2> offers;
  std::jmp_buf scheduler;
  unsigned running = 0;
  void (*entry)(const void*) = nullptr;
  const void* parameters = nullptr;
} block;

void stop_at(Stop stop) {
  Fiber& fiber = block.fibers[block.running];
  fiber.stop = stop;
  if (_setjmp(fiber.resume) == 0) _longjmp(block.scheduler, 1);
}

void run_threads() {
  while (true) {
    block.entry(block.parameters);
    stop_at(Stop::kAtStart);
  }
}

unsigned exchange(unsigned value, int distance) {
  const unsigned thread = block.running;
  auto& offers = block.offers[block.fibers[thread].exchanges++ % 2];
  offers[thread] = value;
  stop_at(Stop::kAtExchange);
  if (static_cast<unsigned>(distance) >= kWarpThreads) die("a shuffle reaches beyond its warp");
  return offers[thread ^ distance];
}

Stop resume(unsigned thread) {
  block.running = thread;
  if (_setjmp(block.scheduler) != 0) return block.fibers[block.running].stop;
  Fiber& fiber = block.fibers[thread];
  if (fiber.has_stack) _longjmp(fiber.resume, 1);
  fiber.has_stack = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_size = kStackBytes;
  context.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  makecontext(&context, run_threads, 0);
  setcontext(&context);
  die("cannot start a thread");
}

}  // namespace

Kernel::Kernel(const std::string& source, std::string name) : name_(std::move(name)) {
  const fs::path path = write_source(source, name_);
  if (is_dry()) return;
  void* library = dlopen(compile(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) die(dlerror());
  entry_ = reinterpret_cast<decltype(entry_)>(dlsym(library, name_.c_str()));
  builtins_ = static_cast<Builtins*>(dlsym(library, "simulator_builtins"));
  if (entry_ == nullptr) die(path.string() + " does not define " + name_);
  builtins_->synchronize = [] { stop_at(Stop::kAtBarrier); };
  builtins_->exchange = exchange;
}

void Kernel::run(Extents grid, unsigned threads, const void* parameters) const {
  static bool backwards = false;
  backwards = !backwards;
  block.entry = entry_;
  block.parameters = parameters;
  const uint64_t blocks = uint64_t{grid.x} * grid.y;
  for (uint64_t i = 0; i < blocks; ++i) {
    const uint64_t number = backwards ? blocks - 1 - i : i;
    builtins_->block = {static_cast<unsigned>(number % grid.x),
                        static_cast<unsigned>(number / grid.x)};
    run_block(threads, backwards != (i % 2 == 1));
  }
}

void Kernel::run_block(unsigned threads, bool backwards) const {
  const auto run_warp = [&](unsigned first) {
    Stop stop = Stop::kAtExchange;
    while (stop == Stop::kAtExchange) {
      for (unsigned i = first; i < first + kWarpThreads; ++i) {
        builtins_->thread.x = backwards ? threads - 1 - i : i;
        const Stop own = resume(builtins_->thread.x);
        if (i != first && own != stop) die("the threads of a warp part ways in " + name_);
        stop = own;
      }
    }
    return stop;
  };
  for (Stop stop = Stop::kAtBarrier; stop == Stop::kAtBarrier;) {
    stop = run_warp(0);
    for (unsigned first = kWarpThreads; first < threads; first += kWarpThreads) {
      if (run_warp(first) != stop) die("not all threads reach a barrier in " + name_);
    }
  }
}

}  // namespace simulator
