#include "video/addresses.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace convoy::video {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
constexpr std::string_view scheme_end = "://";
constexpr std::string_view digits = "0123456789";

bool holds(std::string_view whole, std::string_view part) { return whole.find(part) != nowhere; }
bool is_alphanumeric(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

bool is_made_of(std::string_view word, std::string_view signs) {
    return std::ranges::all_of(word, [&](char letter) {
        return is_alphanumeric(letter) || holds(signs, {&letter, 1});
    });
}

/// The host and the port in what follows "://", or nothing when in doubt.
std::string_view host_and_port(std::string_view rest) {
    const std::size_t end = std::min(rest.find_first_of("/?#"), rest.size());
    std::string_view authority = rest.substr(0, end);
    authority.remove_prefix(authority.rfind('@') + 1);
    const bool is_ipv6 = authority.starts_with('[') && holds(authority, "]");
    const std::string_view host = authority.substr(0, is_ipv6 ? authority.find(']') + 1 : authority.find(':'));
    const std::string_view port = authority.substr(host.size());
    const bool is_ipv4 = host.find_first_not_of("0123456789.") == nowhere && std::ranges::count(host, '.') == 3;
    const bool is_valid =
        is_made_of(host, is_ipv6 ? "[]:.%" : "-._") &&
        (port.empty() || (port[0] == ':' && port.size() <= 6 && port.find_first_not_of(digits, 1) == nowhere));
    // "me:12/34@camera" has a slash in its password, and "camera:12/?key=a@b" an at sign.
    return is_valid && (is_ipv4 || is_ipv6 || !holds(rest.substr(end), "@")) ? authority : "";
}

/// Where the scheme starts that ends at `end`.
std::size_t scheme_start(std::string_view words, std::size_t end) {
    while (end > 0 && is_made_of(words.substr(end - 1, 1), "+")) {
        --end;
    }
    return end;
}

/// Such as "rtsp:/camera/key", "me:key@camera" or "camera/live?password=key".
bool is_mistyped_address(std::string word) {
    std::ranges::transform(word, word.begin(), [](unsigned char letter) { return std::tolower(letter); });
    const std::size_t colon = word.find(':');
    return (colon != nowhere && (word.find('@', colon) != nowhere || word.find('/') == colon + 1)) ||
           std::ranges::any_of(std::initializer_list<std::string_view>{"password=", "passwd=", "pass=", "pwd="},
                               [&](std::string_view key) { return holds(word, key); });
}

std::string percent_decoded(std::string_view words) {
    std::string result;
    for (std::size_t at = 0; at < words.size(); ++at) {
        unsigned char code = 0;
        const bool is_escape = words[at] == '%' && at + 2 < words.size() &&
                               std::from_chars(&words[at + 1], &words[at + 2] + 1, code, 16).ptr == &words[at + 2] + 1;
        result += is_escape ? static_cast<char>(code) : words[at];
        at += is_escape ? 2 : 0;
    }
    return result;
}

/// The words of an address that are not shown, longest first.
std::vector<std::string> hidden_words(std::string_view address) {
    std::string hidden(address.substr(address.find(scheme_end) + scheme_end.size()));
    const std::string host(host_and_port(hidden));
    hidden.erase(std::min(hidden.find_first_of("/?#"), hidden.size()) - host.size(), host.size());
    hidden += " " + percent_decoded(hidden);
    std::vector<std::string> words;
    for (std::size_t start = 0; start < hidden.size();) {
        const std::size_t end = std::min(hidden.find_first_of(" \t\r\n/?#@:&=;,_", start), hidden.size());
        if (end > start) {
            words.push_back(hidden.substr(start, end - start));
        }
        start = end + 1;
    }
    std::ranges::sort(words, std::greater(), &std::string::size);
    return words;
}

} // namespace

std::string shown_address(std::string_view address) {
    const std::size_t end = address.find(scheme_end);
    if (end == nowhere || scheme_start(address, end) != 0) {
        return "(an address)";
    }
    const std::string_view host = host_and_port(address.substr(end + scheme_end.size()));
    return std::string(address.substr(0, end + scheme_end.size())).append(host.empty() ? "..." : host);
}

std::vector<std::string> addresses_among(std::span<char* const> words) {
    std::vector<std::string> addresses;
    bool follows_address = false;
    for (std::string word : words) {
        if (word.starts_with("--")) {
            word.erase(0, word.find('=') + 1);
        }
        const std::size_t count = addresses.size();
        if (const std::size_t end = word.find(scheme_end); end != nowhere) {
            addresses.push_back(word.substr(scheme_start(word, end)));
        } else if (access(word.c_str(), F_OK) != 0 &&
                   // Without quotes, the shell splits an address at a space in its password.
                   (is_mistyped_address(word) || (follows_address && holds(word, "@")))) {
            addresses.push_back(word);
        }
        follows_address = addresses.size() > count;
    }
    return addresses;
}

std::string with_addresses_cut(std::string_view message, std::span<const std::string> addresses) {
    std::string result;
    while (!message.empty()) {
        std::string_view whole;
        std::size_t longest_part = 0;
        for (const std::string& address : addresses) {
            const auto common = static_cast<std::size_t>(std::ranges::mismatch(message, address).in1 - message.begin());
            longest_part = std::max(longest_part, common);
            whole = common == address.size() && common > whole.size() ? address : whole;
        }
        std::size_t scheme = 0;
        while (scheme < message.size() && is_alphanumeric(message[scheme])) {
            ++scheme;
        }
        if (!whole.empty()) {
            result += shown_address(whole);
            // A longer address may start with this one, and be cut off.
            message.remove_prefix(longest_part);
        } else if (message.substr(scheme).starts_with(scheme_end)) {
            // It may be an address that was cut off, or a name made from one, so a space need not end it.
            result.append(message.substr(0, scheme)).append(scheme_end).append("...");
            message.remove_prefix(std::min(message.find(' ', std::max(longest_part, scheme)), message.size()));
        } else {
            result += message.front();
            message.remove_prefix(1);
        }
    }
    return result;
}

std::string with_parts_blanked(std::string_view message, std::string_view address) {
    if (!holds(address, scheme_end)) {
        return std::string(message);
    }
    const std::vector<std::string> words = hidden_words(address);
    std::string result;
    for (std::size_t at = 0; at < message.size();) {
        const std::string_view rest = message.substr(at);
        const auto splits_word = [&](std::size_t place) {
            return place > 0 && place < message.size() && is_alphanumeric(message[place - 1]) &&
                   is_alphanumeric(message[place]);
        };
        const auto word = std::ranges::find_if(words, [&](const std::string& each) {
            return rest.starts_with(each) && !splits_word(at) && !splits_word(at + each.size());
        });
        const bool is_whole = rest.starts_with(address);
        const bool is_blanked = !is_whole && word != words.end();
        const std::size_t length = is_whole ? address.size() : is_blanked ? word->size() : 1;
        result += is_blanked ? "***" : rest.substr(0, length);
        at += length;
    }
    return result;
}

} // namespace convoy::video
