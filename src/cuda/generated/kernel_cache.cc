#include "cuda/generated/kernel_cache.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "core/check.h"

namespace glueball::cuda {
namespace {

// An entry is its key, the digest of its image, and the image.
constexpr size_t kDigestLength = 16;

std::string digest_of(std::string_view bytes) {
  return text("{:016x}", std::hash<std::string_view>()(bytes));
}

std::optional<std::string> read_entry(const std::string& path, const std::string& key) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error || size < key.size() + kDigestLength) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), std::ssize(entry));
  std::string image = entry.substr(key.size() + kDigestLength);
  if (!entry.starts_with(key + digest_of(image))) return std::nullopt;
  return image;
}

void write_entry(const std::string& path, const std::string& key, const std::string& image) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::string temporary = path + ".XXXXXX";
  const int file = mkstemp(temporary.data());
  if (file < 0) return;
  const std::string entry = key + digest_of(image) + image;
  const bool is_whole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !is_whole || std::rename(temporary.c_str(), path.c_str()) != 0) {
    std::remove(temporary.c_str());
  }
}

}  // namespace

std::string kernel_cache_folder() {
  if (const char* chosen = std::getenv("GLUEBALL_KERNEL_CACHE")) return chosen;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches != '\0') return text("{}/glueball/kernels", caches);
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : text("{}/.cache/glueball/kernels", home);
}

std::string compile_cached(Compiler& compiler, const std::string& source, int compute_capability,
                           const std::string& folder) {
  if (folder.empty()) return compiler.compile(source, compute_capability);
  const std::string key = text("{}\n{}\n{}", compiler.version(), compute_capability, source);
  const std::string path = text("{}/{}", folder, digest_of(key));
  if (std::optional<std::string> image = read_entry(path, key)) return *std::move(image);
  std::string image = compiler.compile(source, compute_capability);
  write_entry(path, key, image);
  return image;
}

}  // namespace glueball::cuda
