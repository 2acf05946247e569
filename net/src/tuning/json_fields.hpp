#pragma once

#include <map>
#include <string>

namespace convoy::net {

/// A JSON value without the items of lists. The JSON library's own tree is not used: it allocates as it is destroyed,
/// and so ends the program when memory has run out.
struct JsonField {
    enum class Kind { number, string, boolean, object, other };

    Kind kind = Kind::other;
    double number = 0;
    std::string text; ///< A string's content, and a short form of any other value.
    std::map<std::string, JsonField> members;
};

/// Allows comments. Throws `bad_file` for what is not JSON, has a key twice, or is too deep or too large.
JsonField read_json(const std::string& path);

/// A JSON string, in which bytes that are not UTF-8 become U+FFFD.
std::string json_string(const std::string& text);

/// What `json_string` reads back as.
std::string as_utf8(const std::string& text);

} // namespace convoy::net
