#include "support/cache.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "support/process.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

/// Writes large entries of one letter each, until it is killed or has done enough.
pid_t start_writer(const Cache& cache, char letter) {
  const pid_t child = ::fork();
  if (child != 0) return child;
  for (int i = 0; i < 200; ++i) cache.write("key", std::string(1 << 20, letter));
  ::_exit(0);
}

bool is_whole(const std::string& entry) { return entry == std::string(1 << 20, entry.front()); }

TEST(Cache, ReturnsWhatWasWrittenUnderThatKey) {
  const TemporaryDirectory folder;
  const Cache cache(folder.path());
  EXPECT_EQ(cache.read("key"), std::nullopt);
  cache.write("key", "content");
  EXPECT_EQ(Cache(folder.path()).read("key"), "content");
  std::filesystem::copy_file(cache.path("key"), cache.path("other"));
  EXPECT_EQ(cache.read("other"), std::nullopt);
}

TEST(Cache, TakesADamagedEntryForMissing) {
  const TemporaryDirectory folder;
  const Cache cache(folder.path());
  cache.write("key", "content");
  const std::string stored = read_file(cache.path("key"), 1000);
  for (size_t at = 0; at < stored.size(); at += 5) {
    std::string flipped = stored;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, stored.substr(0, at)}) {
      write_file(cache.path("key"), {damaged});
      EXPECT_EQ(cache.read("key"), std::nullopt) << at;
    }
  }
  cache.write("key", "again");
  EXPECT_EQ(cache.read("key"), "again");
}

TEST(Cache, StaysWholeUnderTwoWritersThatAreKilled) {
  const TemporaryDirectory folder;
  const Cache cache(folder.path());
  cache.write("key", std::string(1 << 20, 'a'));
  for (int round = 0; round < 10; ++round) {
    const std::array writers = {start_writer(cache, 'b'), start_writer(cache, 'c')};
    for (int i = 0; i <= round; ++i) EXPECT_TRUE(is_whole(cache.read("key").value_or("missing")));
    for (const pid_t writer : writers) {
      ::kill(writer, SIGKILL);
      ::waitpid(writer, nullptr, 0);
    }
    EXPECT_TRUE(is_whole(cache.read("key").value_or("missing")));
  }
}

TEST(Cache, WorksWithoutAWritableDirectory) {
  const Cache cache("/dev/null/cache");
  cache.write("key", "content");
  EXPECT_EQ(cache.read("key"), "content");
}

TEST(Process, KillsAProgramThatOverstays) {
  const std::string shell = find_program("sh").value_or("");
  const ProcessResult slow = run_process({shell, "-c", "echo started; sleep 600"}, 0.5);
  EXPECT_TRUE(slow.timed_out);
  EXPECT_EQ(slow.status, 128 + SIGKILL);
  const ProcessResult quick = run_process({shell, "-c", "echo \"$0\" >&2; exit 3", "a; b"}, 600);
  EXPECT_EQ(quick.output, "a; b\n");
  EXPECT_EQ(quick.status, 3);
}

}  // namespace
}  // namespace assay::test
