#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace convoy::net {

/// A text file as UTF-8, without byte-order mark. UTF-16 is read when it has its mark. `kind`, such as "a truth file",
/// names it in the refusal of one that is too large.
std::string read_text(const std::string& path, std::int64_t most_bytes, const char* kind);

/// Lines end in line feeds, or where there is none in carriage returns. They come without either.
void for_each_line(std::string_view content, const std::function<void(std::string)>& take);

} // namespace convoy::net
