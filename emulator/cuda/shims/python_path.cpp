// Puts assay's sitecustomize on the path of whatever Python this process may be. It is done here,
// in a library that each process preloads, since scripts often set PYTHONPATH for themselves.
#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

[[gnu::constructor]] void put_ours_first() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&put_ours_first), &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  if (slash == nullptr) return;
  std::array<char, PATH_MAX> ours{};
  std::snprintf(ours.data(), ours.size(), "%.*s/python", static_cast<int>(slash - self.dli_fname),
                self.dli_fname);
  const char* theirs = std::getenv("PYTHONPATH");
  if (theirs == nullptr) theirs = "";
  char* both = nullptr;
  if (std::strstr(theirs, ours.data()) == theirs ||
      ::asprintf(&both, "%s%s%s", ours.data(), *theirs == '\0' ? "" : ":", theirs) < 0)
    return;
  ::setenv("PYTHONPATH", both, 1);
  std::free(both);
}

}  // namespace
