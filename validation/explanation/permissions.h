// Which permission would admit a kernel that has failed.
#pragma once

#include "validation/shrink.h"

namespace assay {

/// Whether all the permissions together would admit the outputs of this call.
bool is_within_some_permission(const Subject& subject, const Case& call, const CaseResult& result);

/// Gives the finding a hint, if the kernel was seen to round as some permission says, and a whole
/// search under that finds nothing.
void add_permission(Finding& finding, const Engine& failed, const Search& search);

/// Whether the whole search that it has run ended in a pass.
bool has_passed(const Engine& again);

}  // namespace assay
