#include "evaluation/truth/json_records.hpp"
#include "evaluation/truth/truth.hpp"
#include "io/file.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

/// Numbers sort by value, and before any other strings. The digits tell apart those too long for a double.
using Id = std::pair<double, std::string>;

std::string to_text(const Id& id) {
    return id.second.empty() && std::isfinite(id.first) ? text(static_cast<std::int64_t>(id.first))
                                                        : quoted(std::string_view(id.second));
}

class CocoReader {
public:
    CocoReader(const std::string& path, const ModelClasses& classes) : classes_(classes), truth_{.path = path} {}

    void read(const JsonRecord& record) {
        record_ = &record;
        if (record.list == "images") {
            TrueFrame frame{
                .file = value("file_name").text, .width = number("width", 0), .height = number("height", 0)};
            std::ranges::replace(frame.file, '\\', '/');
            add_once(images_, std::move(frame));
        } else if (record.list == "categories") {
            add_once(categories_, Category{record.members.contains("name") ? value("name").text : ""});
        } else if (record.list == "annotations") {
            annotations_.push_back({id("image_id"), id("category_id"), box(), record.index, record.line});
        }
    }

    Truth finish() {
        for (const auto& [list, is_empty] :
             {std::pair("images", images_.empty()), std::pair("categories", categories_.empty()),
              std::pair("annotations", annotations_.empty())}) {
            if (is_empty) {
                fail(ErrorKind::bad_file, truth_.path, ": has no ", list,
                     "; COCO JSON is an object with the lists images, annotations and categories");
            }
        }
        match_categories();
        for (Annotation& annotation : annotations_) {
            TrueFrame& frame = listed(images_, annotation.image, "images", annotation);
            Category& category = listed(categories_, annotation.category, "categories", annotation);
            category.has_boxes = true;
            if (category.class_index) {
                annotation.box.class_index = *category.class_index;
                frame.boxes.push_back(annotation.box);
            }
        }
        for (auto& [image, frame] : images_) {
            const std::int64_t key = std::ssize(truth_.frames);
            truth_.pictures.emplace(last_part(frame.file), key);
            truth_.frames.emplace(key, std::move(frame));
        }
        note_classes();
        return std::move(truth_);
    }

private:
    struct Category {
        std::string name;
        std::optional<std::int64_t> class_index;
        bool has_boxes = false;
    };
    struct Annotation {
        Id image, category;
        TrueBox box;
        std::int64_t index, line;
    };

    template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) const {
        fail(ErrorKind::bad_file, truth_.path, ": line ", record_->line, ": ", record_->list, '[', record_->index, "] ",
             parts...);
    }

    const JsonValue& value(const char* key) const {
        const auto found = record_->members.find(key);
        if (found == record_->members.end()) {
            refuse("has no ", key);
        }
        if (found->second.size() != 1) {
            refuse("has several values for ", key);
        }
        return found->second[0];
    }

    double number(const char* key, double otherwise) const {
        if (!record_->members.contains(key)) {
            return otherwise;
        }
        const auto& [found, words] = value(key);
        if (!found || *found < 0) {
            refuse("has ", quoted(std::string_view(words)), " for ", key, ", not a number from 0 up");
        }
        return *found;
    }

    Id id(const char* key) const {
        const auto& [found, words] = value(key);
        const bool is_exact = found && *found == std::floor(*found) && std::abs(*found) < 0x1p53;
        return {found.value_or(HUGE_VAL), is_exact ? "" : words};
    }

    TrueBox box() const {
        std::array<double, 4> numbers{};
        const auto found = record_->members.find("bbox");
        if (found == record_->members.end() || found->second.size() != numbers.size() ||
            !std::ranges::all_of(found->second, [](const JsonValue& item) { return item.number.has_value(); })) {
            refuse("needs a bbox of four numbers: left, top, width and height");
        }
        std::ranges::transform(found->second, numbers.begin(),
                               [](const JsonValue& item) { return item.number.value_or(0); });
        std::optional<TrueBox> result = true_box(numbers);
        if (!result) {
            refuse("has a bbox that is negative in size or out of range; it is left, top, width and height");
        }
        result->area = number("area", result->area);
        result->kind = number("iscrowd", 0) != 0 ? TrueBox::Kind::crowd : TrueBox::Kind::counted;
        return *result;
    }

    template <class Entry> void add_once(std::map<Id, Entry>& entries, Entry entry) const {
        if (!entries.emplace(id("id"), std::move(entry)).second) {
            refuse("repeats the id ", to_text(id("id")));
        }
    }

    template <class Entry>
    Entry& listed(std::map<Id, Entry>& entries, const Id& wanted, const char* list,
                  const Annotation& annotation) const {
        const auto found = entries.find(wanted);
        if (found == entries.end()) {
            fail(ErrorKind::bad_file, truth_.path, ": line ", annotation.line, ": annotations[", annotation.index,
                 "] refers to the id ", to_text(wanted), ", which is not among the ", list);
        }
        return found->second;
    }

    /// By name. Where the categories in the order of their ids can be the classes in theirs, the rest go by that:
    /// COCO's 80 ids run to 90, and Darknet calls a couch a sofa.
    void match_categories() {
        bool is_in_order = std::ssize(categories_) == classes_.count;
        std::int64_t place = 0, named = 0;
        for (auto& [category_id, category] : categories_) {
            category.class_index = classes_.find(category.name);
            is_in_order = is_in_order && category.class_index.value_or(place) == place;
            named += category.class_index ? 1 : 0;
            ++place;
        }
        if (is_in_order && named < place) {
            truth_.notes.push_back(
                text(place - named, " of the truth's ", place,
                     " categories have no class of their name, and are matched by the order of their ids"));
            place = 0;
            for (auto& [category_id, category] : categories_) {
                category.class_index = place++;
            }
        } else if (named == 0) {
            fail(ErrorKind::invalid_argument, truth_.path, ": none of its ", place, " categories, such as ",
                 quoted(std::string_view(categories_.begin()->second.name)), ", is named as one of the model's ",
                 classes_.count, " classes; give the model the names that the file uses");
        }
    }

    void note_classes() {
        std::vector<std::string> unmatched;
        for (const auto& [category_id, category] : categories_) {
            if (category.class_index) {
                truth_.classes.insert(*category.class_index);
            } else if (category.has_boxes) {
                unmatched.push_back(quoted(std::string_view(category.name)));
            }
        }
        if (!unmatched.empty()) {
            truth_.notes.push_back(
                text("the model has no class for ", unmatched[0],
                     unmatched.size() > 1 ? text(" and ", unmatched.size() - 1, " more of the truth's categories") : "",
                     ", whose boxes are left out"));
        }
    }

    const ModelClasses& classes_;
    Truth truth_;
    const JsonRecord* record_ = nullptr; ///< Only while it is read.
    std::map<Id, TrueFrame> images_;
    std::map<Id, Category> categories_;
    std::vector<Annotation> annotations_;
};

} // namespace

Truth read_coco(const std::string& path, std::string content, const ModelClasses& classes) {
    CocoReader reader(path, classes);
    for_each_json_record(path, std::move(content), [&](const JsonRecord& record) { reader.read(record); });
    return reader.finish();
}

} // namespace convoy::net
