#include "evaluation/truth/json_records.hpp"

#include "evaluation/truth/truth.hpp"

#include <convoy/core/error.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <istream>

namespace convoy::net {
namespace {

using Json = nlohmann::json;

/// Knows the line that the parser has reached.
class LineCounter final : public std::streambuf {
public:
    explicit LineCounter(std::string& content) : counted_(content.data()) {
        setg(content.data(), content.data(), content.data() + content.size());
    }

    std::int64_t line() {
        line_ += std::count(std::exchange(counted_, gptr()), gptr(), '\n');
        return line_;
    }

private:
    char* counted_;
    std::int64_t line_ = 1;
};

class RecordBuilder final : public Json::json_sax_t {
public:
    RecordBuilder(const std::string& path, LineCounter& lines, const std::function<void(const JsonRecord&)>& take)
        : path_(path), lines_(lines), take_(take) {}

    bool null() override { return depth_ == in_record || add({}); }
    bool boolean(bool value) override { return add({value ? 1 : 0, value ? "true" : "false"}); }
    bool number_integer(number_integer_t value) override { return add_integer(value); }
    bool number_unsigned(number_unsigned_t value) override { return add_integer(value); }
    bool number_float(number_float_t value, const string_t& digits) override { return add({value, digits}); }
    bool string(string_t& value) override { return add({parse_decimal(value), value}); }
    bool binary(binary_t&) override { return false; }

    bool start_object(std::size_t) override {
        add({});
        if (++depth_ == in_record && is_in_list_) {
            record_.line = lines_.line();
            record_.members.clear();
        }
        return true;
    }

    bool end_object() override {
        if (depth_-- == in_record && is_in_list_) {
            take_(record_);
            ++record_.index;
        }
        return true;
    }

    bool start_array(std::size_t) override {
        if (depth_ == in_record + 1) {
            add({});
        }
        is_in_list_ = ++depth_ == in_list || is_in_list_;
        return true;
    }

    bool end_array() override {
        is_in_list_ = depth_-- != in_list && is_in_list_;
        return true;
    }

    bool key(string_t& name) override {
        if (depth_ == in_list - 1) {
            record_ = {.list = name};
        } else if (depth_ == in_record) {
            key_ = name;
        }
        return true;
    }

    bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
        // The library's message starts with its own code and place, and ends with the file's raw bytes.
        std::string_view reason = error.what();
        reason.remove_prefix(reason.find(reason.find("parse error at") != reason.npos ? ": " : "] ") + 2);
        fail(ErrorKind::bad_file, path_, ": line ", lines_.line(),
             ": is not JSON: ", reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200)));
    }

private:
    static constexpr std::int64_t in_list = 2, in_record = 3;

    template <class Integer> bool add_integer(Integer value) {
        return add({static_cast<double>(value), std::to_string(value)});
    }

    bool add(JsonValue value) {
        if (is_in_list_ && (depth_ == in_record || depth_ == in_record + 1)) {
            record_.members[key_].push_back(std::move(value));
        }
        return true;
    }

    const std::string& path_;
    LineCounter& lines_;
    const std::function<void(const JsonRecord&)>& take_;
    std::int64_t depth_ = 0;
    bool is_in_list_ = false;
    JsonRecord record_;
    std::string key_;
};

} // namespace

void for_each_json_record(const std::string& path, std::string content,
                          const std::function<void(const JsonRecord&)>& take) {
    LineCounter lines(content);
    std::istream stream(&lines);
    RecordBuilder builder(path, lines, take);
    Json::sax_parse(stream, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
}

} // namespace convoy::net
