#pragma once

#include <string>
#include <string_view>

namespace convoy::net {

/// Readers see the old content or the new, whatever fails. A link's target is replaced, and keeps its permissions.
/// A pipe or a device is simply written to.
void replace_file(const std::string& path, std::string_view content);

} // namespace convoy::net
