// What a graph promises about its floats: the contract, and the permissions that loosen it.
// docs/reference/contracts.md says what each admits; oracle/ derives the bounds.
#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

enum class Permission : uint8_t { tf32, ftz, approx, narrow, narrow_accumulate, eager };

inline constexpr std::array all_permissions = {Permission::tf32,
                                               Permission::ftz,
                                               Permission::approx,
                                               Permission::narrow,
                                               Permission::narrow_accumulate,
                                               Permission::eager};

struct Contract {
  bool reproducible = false;
  std::set<Permission> permissions;

  [[nodiscard]] bool allows(Permission permission) const {
    return permissions.contains(permission);
  }
  [[nodiscard]] std::string_view name() const { return reproducible ? "reproducible" : "bounded"; }
  [[nodiscard]] std::vector<std::string> permission_names() const;
};

std::string_view name_of(Permission permission);

}  // namespace assay
