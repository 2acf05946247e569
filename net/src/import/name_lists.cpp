#include "import/name_lists.hpp"

#include "io/file.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

namespace convoy::net {
namespace {

constexpr std::string_view blanks = " \t";
constexpr std::string_view white_space = " \t\n";
constexpr std::size_t none = std::string_view::npos;

bool is_among(char letter, std::string_view letters) { return letters.find(letter) != none; }

std::optional<std::uint32_t> number_in(std::string_view digits, int base) {
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    return error == std::errc{} && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

/// Reads a list or a map of strings. Python's brackets are YAML's too, but for what a backslash does in single quotes.
class NameReader {
public:
    enum class Syntax { python, yaml };

    NameReader(std::string_view source, Syntax syntax, std::size_t first_line = 1)
        : source_(source), is_yaml_(syntax == Syntax::yaml), first_line_(first_line) {}

    std::vector<std::string> read() {
        skip_space();
        if (at_ == source_.size()) {
            refuse("there are no names");
        }
        if (is_among(peek(), "[{") || !is_yaml_) {
            read_brackets();
        } else {
            read_block();
        }
        if (skip_space(); at_ < source_.size()) {
            refuse("unexpected ", rest_of_line());
        }
        std::vector<std::string> names;
        for (auto& [number, name] : names_) {
            if (number != names.size()) {
                fail(ErrorKind::bad_file, "class ", names.size(), " has no name; classes are numbered from 0");
            }
            names.push_back(std::move(name));
        }
        return names;
    }

private:
    template <class... Parts> [[noreturn]] void refuse(const Parts&... cause) const {
        const std::size_t last = std::min(at_, source_.find_last_not_of(white_space));
        fail(ErrorKind::bad_file, "line ", first_line_ + std::ranges::count(source_.substr(0, last), '\n'), ": ",
             cause...);
    }

    char peek(std::size_t ahead = 0) const { return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\n'; }
    std::string rest_of_line() const { return net::quoted(source_.substr(at_, source_.find('\n', at_) - at_)); }
    std::size_t column() const { return at_ == 0 ? 0 : at_ - (source_.rfind('\n', at_ - 1) + 1); }
    bool is_at_indicator(char letter) const { return peek() == letter && is_among(peek(1), white_space); }
    bool is_at_comment() const {
        return is_yaml_ && peek() == '#' && (at_ == 0 || is_among(source_[at_ - 1], white_space));
    }
    void skip(std::string_view letters) { at_ = std::min(source_.find_first_not_of(letters, at_), source_.size()); }

    void skip_space() {
        for (skip(white_space); is_at_comment(); skip(white_space)) {
            at_ = std::min(source_.find('\n', at_), source_.size());
        }
    }

    bool take(char letter) {
        skip_space();
        const bool is_there = peek() == letter;
        at_ += is_there ? 1 : 0;
        return is_there;
    }

    void expect(char letter) {
        if (!take(letter)) {
            refuse("expected '", letter, "' but found ", at_ < source_.size() ? rest_of_line() : "the end");
        }
    }

    void read_brackets() {
        const bool is_map = take('{');
        const char closing = is_map ? '}' : ']';
        if (!is_map) {
            expect('[');
        }
        while (!take(closing)) {
            const std::size_t number = is_map ? key() : names_.size();
            skip_space();
            add(number, scalar(",[]{}", 0));
            if (!take(',')) {
                expect(closing);
                return;
            }
        }
    }

    void read_block() {
        const bool is_list = is_at_indicator('-');
        if (source_.substr(0, at_).find('\n') == none) {
            refuse_unsupported();
            refuse("the names must be a list or a map, not ", rest_of_line());
        }
        for (const std::size_t indent = column(); at_ < source_.size(); skip_space()) {
            if (column() != indent || is_list != is_at_indicator('-')) {
                refuse(rest_of_line(), " does not line up with the first name");
            }
            at_ += is_list ? 1 : 0;
            const std::size_t number = is_list ? names_.size() : key();
            skip(blanks);
            add(number, scalar("", indent + 1));
        }
    }

    /// With its colon.
    std::size_t key() {
        const std::string word = scalar(":,[]{}", none);
        const std::optional<std::uint32_t> number = number_in(word, 10);
        if (!number) {
            refuse("expected the number of a class but found ", net::quoted(word));
        }
        expect(':');
        return *number;
    }

    void add(std::size_t number, std::string name) {
        if (!names_.emplace(number, std::move(name)).second) {
            refuse("class ", number, " is named twice");
        }
    }

    void refuse_unsupported() const {
        const char first = peek();
        const char* what = is_among(first, "&*")                           ? "anchors and aliases"
                           : first == '!'                                  ? "tags"
                           : is_among(first, "|>")                         ? "block scalars"
                           : is_among(first, "[{") || is_at_indicator('?') ? "nested lists and maps"
                                                                           : nullptr;
        if (what != nullptr) {
            refuse(what, " are not supported among the names: ", rest_of_line());
        }
    }

    /// Without quotes, it ends at one of `stops`, and goes on in lines that are indented by at least `indent`.
    std::string scalar(std::string_view stops, std::size_t indent) {
        if (is_among(peek(), "'\"")) {
            return quoted_scalar();
        }
        refuse_unsupported();
        std::string words;
        for (bool goes_on = true; goes_on;) {
            const std::size_t start = at_;
            for (; peek() != '\n' && !is_among(peek(), stops) && !is_at_comment(); ++at_) {
                if (is_at_indicator(':') || (at_ == start && is_at_indicator('-'))) {
                    refuse("unexpected ", rest_of_line(),
                           words.empty() ? "; put a name with such marks in quotes"
                                         : "; the line is indented as if it went on with the last name");
                }
            }
            const std::string_view line = source_.substr(start, at_ - start);
            words += text(words.empty() ? "" : " ", line.substr(0, line.find_last_not_of(blanks) + 1));
            const std::size_t end = at_;
            skip(white_space);
            goes_on =
                at_ > end && at_ < source_.size() && !is_among(peek(), stops) && !is_at_comment() && column() >= indent;
            at_ = goes_on ? at_ : end;
        }
        if (words.empty()) {
            refuse("a name is missing");
        }
        return words;
    }

    std::string quoted_scalar() {
        const std::size_t start = at_;
        const char quote = source_[at_++];
        const bool has_escapes = !is_yaml_ || quote == '"';
        std::string words;
        while (at_ < source_.size()) {
            const char letter = source_[at_++];
            if (letter == quote && (has_escapes || peek() != quote)) {
                return words;
            }
            if (letter == '\\' && has_escapes) {
                unescape(words);
            } else if (letter == '\n') {
                words.erase(words.find_last_not_of(blanks) + 1);
                words += ' ';
                skip(white_space);
            } else {
                words += letter;
                at_ += letter == quote ? 1 : 0;
            }
        }
        at_ = start;
        refuse("the quote in ", rest_of_line(), " is never closed");
    }

    /// After the backslash.
    void unescape(std::string& words) {
        constexpr std::string_view escapes = "\\'\"/ abfnrtv", meanings = "\\'\"/ \a\b\f\n\r\t\v";
        if (peek() == '\n') {
            skip(white_space);
        } else if (const std::size_t known = escapes.find(peek()); known != none) {
            words += meanings[known];
            ++at_;
        } else {
            std::uint32_t code = code_point();
            if ((code & ~0x3ffU) == 0xd800 && peek() == '\\') { // JSON writes the rarer letters as pairs.
                ++at_;
                code = 0x10000 + ((code & 0x3ff) << 10 | (code_point() & 0x3ff));
            }
            append_utf8(words, code);
        }
    }

    std::uint32_t code_point() {
        constexpr std::uint32_t last_code = 0x10ffff;
        const std::size_t digits = peek() == 'x' ? 2 : peek() == 'u' ? 4 : peek() == 'U' ? 8 : 0;
        const std::optional<std::uint32_t> code =
            at_ + digits < source_.size() ? number_in(source_.substr(at_ + 1, digits), 16) : std::nullopt;
        if (!code || *code > last_code) {
            refuse("unknown escape before ", rest_of_line());
        }
        at_ += 1 + digits;
        return *code;
    }

    std::string_view source_;
    bool is_yaml_;
    std::size_t first_line_;
    std::size_t at_ = 0;
    std::map<std::size_t, std::string> names_;
};

/// Unset for a line that is blank, a comment, or the mark of a document.
std::optional<std::size_t> indent_of(std::string_view line) {
    const std::size_t indent = line.find_first_not_of(blanks);
    const bool is_empty = indent == none || line[indent] == '#' || line.starts_with("---") || line[0] == '%';
    return is_empty ? std::nullopt : std::optional(indent);
}

/// Whether it starts as an entry of a YAML block does, with `- ` or `12: `.
bool is_block_entry(std::string_view line) {
    line.remove_prefix(line.find_first_not_of(blanks));
    const std::size_t digits = std::min(line.find_first_not_of("0123456789"), line.size());
    return line.substr(digits).starts_with(digits == 0 ? "- " : ": ");
}

/// A name may stand in square brackets too, as `[background]` does, but has no quote after them.
bool starts_literal(std::string_view source) {
    const std::size_t first = source.find_first_not_of(white_space);
    const std::size_t second = first == none ? none : source.find_first_not_of(white_space, first + 1);
    return second != none && (source[first] == '{' || (source[first] == '[' && is_among(source[second], "'\"")));
}

} // namespace

std::optional<std::vector<std::string>> names_in_bare_list(std::span<const std::string> lines) {
    std::string source;
    std::size_t filled = 0, entries = 0;
    for (const std::string& line : lines) {
        source += '\n' + line;
        if (indent_of(line)) {
            ++filled;
            entries += is_block_entry(line) ? 1 : 0;
        }
    }
    if (starts_literal(source)) {
        return NameReader(source, NameReader::Syntax::python, 0).read();
    }
    if (entries > 0 && entries == filled) {
        return NameReader(source, NameReader::Syntax::yaml, 0).read();
    }
    return std::nullopt;
}

std::vector<std::string> names_in_literal(std::string_view literal) {
    return NameReader(literal, NameReader::Syntax::python).read();
}

bool is_names_key(std::string_view line) {
    const std::size_t colon = line.find(':');
    std::string key(line.substr(0, colon));
    std::erase_if(key, [](char letter) { return is_among(letter, " \t'\""); });
    return colon != none && key == "names";
}

std::vector<std::string> names_in_yaml(std::span<const std::string> lines) {
    const auto first = std::ranges::find_if(lines, [](const std::string& line) { return indent_of(line).has_value(); });
    const auto is_top = [&](const std::string& line) { return indent_of(line).value_or(none) <= indent_of(*first); };
    const auto is_key = [&](const std::string& line) { return is_top(line) && is_names_key(line); };
    const auto key = std::find_if(first, lines.end(), is_key);
    if (key == lines.end()) {
        fail(ErrorKind::bad_file, "no line at its top level starts with 'names:'");
    }
    if (const auto again = std::find_if(key + 1, lines.end(), is_key); again != lines.end()) {
        fail(ErrorKind::bad_file, "line ", again - lines.begin() + 1, ": 'names' is there twice");
    }
    // The value ends at the next key. People also leave a list's items, and closing brackets, at the margin.
    std::string value = key->substr(key->find(':') + 1);
    for (auto line = key + 1; line != lines.end() && !line->starts_with("---") && !line->starts_with("..."); ++line) {
        const char start = is_top(*line) ? (*line)[line->find_first_not_of(blanks)] : '-';
        if (!is_among(start, "-[]{}0123456789") && line->substr(0, line->find(" #")).find(':') != none) {
            break;
        }
        value += '\n' + *line;
    }
    return NameReader(value, NameReader::Syntax::yaml, key - lines.begin() + 1).read();
}

} // namespace convoy::net
