#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// Class names, as a list or as a map from each number to its name. These throw `bad_file`.
namespace convoy::net {

/// From a Python or JSON literal, such as `{0: 'person', 1: "driver's seat"}`.
std::vector<std::string> names_in_literal(std::string_view literal);

/// From a file that holds only the list or the map: as a literal, or as YAML's lines without the key `names`. Unset if
/// its lines do not look so.
std::optional<std::vector<std::string>> names_in_bare_list(std::span<const std::string> lines);

/// Whether it starts the key `names` of a YAML map.
bool is_names_key(std::string_view line);
/// From the key `names` at the top of a YAML file. Anchors, tags, block scalars and nesting are refused there; the
/// other keys may hold anything.
std::vector<std::string> names_in_yaml(std::span<const std::string> lines);

} // namespace convoy::net
