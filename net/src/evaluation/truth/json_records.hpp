#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace convoy::net {

/// A number, a boolean as 0 or 1, or a string, which is also a number if it spells one. Anything else is neither.
struct JsonValue {
    std::optional<double> number;
    std::string text;
};

/// An object in one of the lists at the top of a JSON file, such as one of COCO's annotations.
struct JsonRecord {
    std::string list;
    std::int64_t index = 0;
    std::int64_t line = 0;
    /// A list has its items, and any other member its one value. One that is null is left out.
    std::map<std::string, std::vector<JsonValue>, std::less<>> members;
};

/// Builds no tree, so a file of hundreds of megabytes takes little more than its own size. What lies deeper than a
/// record's lists is passed over. Throws `bad_file` for what is not JSON.
void for_each_json_record(const std::string& path, std::string content,
                          const std::function<void(const JsonRecord&)>& take);

} // namespace convoy::net
