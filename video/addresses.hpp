#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

/// A camera's address may hold its password anywhere: before the host, in the path or in the query. Messages and
/// reports end up in logs, so they show no more of it than its scheme, host and port.
namespace convoy::video {

/// Such as "rtsp://camera:554". It is "rtsp://..." when the host cannot be told from a part of a password.
std::string shown_address(std::string_view address);

/// The addresses among a command line's words, with those that have a mistyped scheme or none.
std::vector<std::string> addresses_among(std::span<char* const> words);

/// Cuts each of these addresses to what may be shown, and any other URL to its scheme.
std::string with_addresses_cut(std::string_view message, std::span<const std::string> addresses);

/// For a message of a program that takes an address apart. Blanks the hidden words wherever they stand outside the
/// whole address, which is left for `with_addresses_cut`.
std::string with_parts_blanked(std::string_view message, std::string_view address);

} // namespace convoy::video
