#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <system_error>

#include "support/error.h"

namespace assay {
namespace {

[[noreturn]] void fail_on(std::string_view action, const std::string& path, int code = errno) {
  fail("{}: cannot {}: {}", path, action, std::generic_category().message(code));
}

bool write_all(int descriptor, std::initializer_list<std::string_view> parts) {
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const ssize_t written = ::write(descriptor, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) rest.remove_prefix(static_cast<size_t>(written));
    }
  }
  return true;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

void MappedFile::release(std::string_view part) const {
  if (!is_mapped || part.empty()) return;
  const size_t lead = (part.data() - bytes.data()) % ::sysconf(_SC_PAGESIZE);
  ::madvise(const_cast<char*>(part.data() - lead), lead + part.size(), MADV_DONTNEED);
}

MappedFile map_file(const std::string& path) {
  // O_NONBLOCK: opening a pipe that nobody writes to would otherwise hang.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts {};
  if (file.get() < 0 || ::fstat(file.get(), &facts) != 0) fail_on("read", path);
  if (!S_ISREG(facts.st_mode)) fail("{}: cannot read: not a regular file", path);
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) fail_on("map", path);
  return {{address, [size](void* mapped) { ::munmap(mapped, size); }},
          {static_cast<const char*>(address), size}};
}

std::string read_file(const std::string& path, size_t limit) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) fail_on("read", path);
  std::string text;
  std::array<char, 16384> block{};
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR) fail_on("read", path);
    if (count > 0) text.append(block.data(), static_cast<size_t>(count));
    if (text.size() > limit) fail("{}: larger than the limit of {} MiB", path, limit >> 20);
  }
  return text;
}

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  namespace fs = std::filesystem;
  std::error_code unknown;
  const fs::file_status status = fs::status(path, unknown);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    // A device or a pipe must be written to, not replaced.
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.get() < 0 || !write_all(file.get(), parts)) fail_on("write", path);
    return;
  }
  const fs::path target = fs::exists(status) ? fs::canonical(path) : fs::path(path);
  std::random_device entropy;
  const fs::path draft =
      target.parent_path() / fmt::format(".assay-{:08x}{:08x}.part", entropy(), entropy());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) fail_on("write", path);
  if (!write_all(file.get(), parts) || ::rename(draft.c_str(), target.c_str()) != 0) {
    const int code = errno;
    ::unlink(draft.c_str());
    fail_on("write", path, code);
  }
}

void make_directories(const std::string& path) {
  std::error_code problem;
  std::filesystem::create_directories(path, problem);
  if (problem) fail_on("create the directory", path, problem.value());
}

TemporaryDirectory::TemporaryDirectory(const std::string& parent) {
  std::error_code unset;
  std::string base = parent.empty() ? std::filesystem::temp_directory_path(unset).string() : parent;
  if (unset) base = "/tmp";
  path_ = base + "/assay-XXXXXX";
  if (::mkdtemp(path_.data()) == nullptr) fail_on("create a directory there", base);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryDirectory::file(std::string_view name) const {
  return fmt::format("{}/{}", path_, name);
}

}  // namespace assay
