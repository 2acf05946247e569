#include <convoy/core/error.hpp>

#include <sstream>

namespace convoy::detail {

void TextPart::write_characters(std::ostream& out, const void* characters) {
    out << static_cast<const char*>(characters);
}

std::string join(std::initializer_list<TextPart> parts) {
    std::ostringstream joined;
    joined.exceptions(std::ios::badbit); // Or a failed allocation would cut the text short.
    joined.imbue(std::locale::classic());
    for (const TextPart& part : parts) {
        part.write(joined, part.value);
    }
    return joined.str();
}

void raise(ErrorKind kind, std::initializer_list<TextPart> parts) { throw Error(kind, join(parts)); }

} // namespace convoy::detail
