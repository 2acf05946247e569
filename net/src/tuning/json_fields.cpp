#include "tuning/json_fields.hpp"

#include "io/file.hpp"

#include <nlohmann/json.hpp>

namespace convoy::net {
namespace {

using Json = nlohmann::json;
using Kind = JsonField::Kind;

constexpr std::size_t most_nesting = 16;
constexpr int most_values = 1 << 18;

class FieldBuilder final : public Json::json_sax_t {
public:
    explicit FieldBuilder(const std::string& path) : path_(path) {}

    JsonField root;

    bool null() override { return add({.text = "null"}); }
    bool boolean(bool value) override { return add({.kind = Kind::boolean, .text = value ? "true" : "false"}); }
    bool number_integer(number_integer_t value) override { return add_number(value); }
    bool number_unsigned(number_unsigned_t value) override { return add_number(value); }
    bool number_float(number_float_t value, const string_t&) override { return add_number(value); }
    bool string(string_t& value) override { return add({.kind = Kind::string, .text = value}); }
    bool binary(binary_t&) override { return false; }
    bool start_object(std::size_t) override { return open({.kind = Kind::object, .text = "{...}"}); }
    bool start_array(std::size_t) override { return open({.text = "[...]"}); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool key(string_t& name) override {
        if (open_.back().field.members.contains(name)) {
            refuse("has ", quoted(std::string_view(name)), " twice");
        }
        open_.back().key = name;
        return true;
    }

    bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
        // The library's message starts with its own code, and ends with the file's raw bytes.
        std::string_view reason = error.what();
        reason.remove_prefix(reason.find("] ") + 2);
        refuse("is not JSON: ", reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200)));
    }

private:
    struct Open {
        JsonField field;
        std::string key; ///< Of the member being read.
    };

    template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) const {
        fail(ErrorKind::bad_file, path_, ": ", parts...);
    }

    bool add(JsonField field) {
        if (++values_ > most_values) {
            refuse("is too large: it has over ", most_values, " values");
        }
        if (open_.empty()) {
            root = std::move(field);
        } else if (open_.back().field.kind == Kind::object) {
            open_.back().field.members.emplace(open_.back().key, std::move(field));
        }
        return true;
    }

    template <class Number> bool add_number(Number value) {
        return add({Kind::number, static_cast<double>(value), Json(value).dump()});
    }

    bool open(JsonField field) {
        if (open_.size() == most_nesting) {
            refuse("nests deeper than ", most_nesting, " levels");
        }
        open_.emplace_back().field = std::move(field);
        return true;
    }

    bool close() {
        JsonField field = std::move(open_.back().field);
        open_.pop_back();
        return add(std::move(field));
    }

    const std::string& path_;
    std::vector<Open> open_;
    int values_ = 0;
};

} // namespace

JsonField read_json(const std::string& path) {
    std::string content;
    for (const std::string& line : read_lines(path)) {
        content += line + '\n';
    }
    FieldBuilder builder(path);
    Json::sax_parse(content, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
    return std::move(builder.root);
}

std::string json_string(const std::string& text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string as_utf8(const std::string& text) { return Json::parse(json_string(text)); }

} // namespace convoy::net
