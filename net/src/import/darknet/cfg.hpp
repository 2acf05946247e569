#pragma once

#include <convoy/core/error.hpp>
#include <convoy/ops/activation.hpp>

#include <map>
#include <string>
#include <vector>

namespace convoy::net::darknet {

inline constexpr std::size_t max_layers = 10000;

/// One bracketed part of a cfg file. Its errors name the file and the line.
class Section {
public:
    Section(std::string path, std::size_t line, std::string kind)
        : path_(std::move(path)), line_(line), kind_(std::move(kind)) {}

    /// Its usual name, where it has several.
    const std::string& kind() const { return kind_; }
    /// The first of two equal keys wins.
    void set(const std::string& key, std::string value, std::size_t line);

    bool has(const std::string& key) const { return entries_.contains(key); }
    std::string word(const std::string& key, const std::string& fallback) const;
    double number(const std::string& key, double fallback) const;
    std::int64_t integer(const std::string& key, std::int64_t fallback, std::int64_t least, std::int64_t most) const;
    bool flag(const std::string& key) const { return number(key, 0) != 0; }
    /// Both are empty when the key is absent.
    std::vector<double> numbers(const std::string& key) const;
    std::vector<std::int64_t> integers(const std::string& key, std::int64_t least, std::int64_t most) const;
    Activation activation(const std::string& fallback) const;

    /// "file:line: [kind] ", with the line of the key if the section has it.
    std::string where(const std::string& key = {}) const;
    template <class... Parts> [[noreturn]] void refuse(const std::string& key, const Parts&... parts) const {
        fail(ErrorKind::bad_file, where(key), parts...);
    }

private:
    struct Entry {
        std::string value;
        std::size_t line;
    };

    void require_single(const std::string& key, std::size_t count) const;

    std::string path_;
    std::size_t line_;
    std::string kind_;
    std::map<std::string, Entry> entries_;
};

/// The [net] section and then the layers. Sections, activations and keys that are not supported are refused here,
/// before any weights are needed.
std::vector<Section> read_cfg(const std::string& path);

} // namespace convoy::net::darknet
