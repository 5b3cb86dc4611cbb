#include "cuda/generated/kernel_cache.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "glueball/error.h"

namespace glueball::cuda {
namespace {

namespace fs = std::filesystem;

class CountingCompiler final : public Compiler {
 public:
  std::string version() override { return name; }
  std::string compile(const std::string& source, int compute_capability) override {
    ++calls;
    if (source.empty()) throw Error(ErrorKind::kGeneral, "nothing to compile");
    return name + '\0' + std::to_string(compute_capability) + '\n' + source;
  }

  std::string name = "first";
  int calls = 0;
};

class KernelCache : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { fs::remove_all(root); }

  std::string folder() const { return root + "/made/when/needed"; }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder()), {}}; }
  // Checks the image, and returns whether it had to be compiled.
  bool compiles(const std::string& source, int compute_capability = 90) {
    const std::string wanted = CountingCompiler(compiler).compile(source, compute_capability);
    const int before = compiler.calls;
    EXPECT_EQ(compile_cached(compiler, source, compute_capability, folder()), wanted);
    return compiler.calls != before;
  }

  std::string root = ::testing::TempDir() + "kernel-cache-XXXXXX";
  CountingCompiler compiler;
};

TEST_F(KernelCache, CompilesOnceForEachSourceDeviceAndCompiler) {
  for (const bool is_new : {true, false}) {
    compiler.name = "first";
    EXPECT_EQ(compiles("a"), is_new);
    EXPECT_EQ(compiles("b"), is_new);
    EXPECT_EQ(compiles("a", 80), is_new);
    compiler.name = "second";
    EXPECT_EQ(compiles("a"), is_new);
  }
  EXPECT_EQ(files().size(), 4U);
}

TEST_F(KernelCache, ReplacesAnEntryThatIsCutShortOrChangedAnywhere) {
  compiles("source");
  const fs::path entry = files()[0];
  for (size_t position = 0, size = fs::file_size(entry); position < size; ++position) {
    fs::resize_file(entry, position);
    EXPECT_TRUE(compiles("source")) << position;
    std::fstream(entry).seekp(static_cast<std::streamoff>(position)).put('#');
    EXPECT_TRUE(compiles("source")) << position;
  }
  EXPECT_FALSE(compiles("source"));
}

TEST_F(KernelCache, DoesNotTakeAnotherSourcesEntry) {
  compiles("a");
  const fs::path first = files()[0];
  fs::rename(first, root + "/kept");
  compiles("b");
  fs::rename(root + "/kept", files()[0]);
  EXPECT_TRUE(compiles("b"));
}

TEST_F(KernelCache, KeepsNothingOfAFailure) {
  compiles("a");
  EXPECT_THROW(compile_cached(compiler, "", 90, folder()), Error);
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(KernelCache, WorksWithoutAUsableFolder) {
  std::ofstream(root + "/made") << "a file is in the way";
  EXPECT_TRUE(compiles("a"));
  EXPECT_TRUE(compiles("a"));
  EXPECT_EQ(compile_cached(compiler, "a", 90, ""), compiler.compile("a", 90));
}

TEST_F(KernelCache, IsSharedByWritersThatRace) {
  const std::string source(1 << 18, 'x');
  const std::string wanted = compiler.compile(source, 90);
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] {
      CountingCompiler own;
      EXPECT_TRUE(compile_cached(own, source, 90, folder()) == wanted);
    });
  }
  writers.clear();
  EXPECT_FALSE(compiles(source));
  EXPECT_EQ(files().size(), 1U);
}

}  // namespace
}  // namespace glueball::cuda
