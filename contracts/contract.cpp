#include "contracts/contract.h"

namespace assay {

std::string_view name_of(Permission permission) {
  constexpr std::array names = {"tf32", "ftz", "approx", "narrow", "narrow_accumulate", "eager"};
  return names[static_cast<size_t>(permission)];
}

std::vector<std::string> Contract::permission_names() const {
  std::vector<std::string> names;
  names.reserve(permissions.size());
  for (const Permission permission : permissions) names.emplace_back(name_of(permission));
  return names;
}

}  // namespace assay
