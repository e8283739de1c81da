// Reads assay.toml: a user's lowerings, and the policy that they are held to.
// docs/reference/gate.md describes it. Its paths start at its own folder.
#pragma once

#include "gate/policy.h"
#include "validation/user_kernel.h"

namespace assay::gate {

struct ManifestEntry {
  std::string id;
  std::string spec;
  KernelOptions kernel;
  std::map<std::string, int64_t> dims;
  std::optional<uint64_t> seed;
  std::optional<int64_t> cases;
  std::string evidence;  ///< A record from elsewhere, which stands in for a check here.
  Policy policy;
  int line = 0;
};

struct Manifest {
  Source source;
  Policy policy;
  std::vector<ManifestEntry> entries;
};

/// The file can only add to `policy`.
Manifest read_manifest(const std::string& path, const Policy& policy);

}  // namespace assay::gate
