#pragma once

#include <string>
#include <string_view>

namespace convoy::detail {

/// Keeps a file as it is until its new content is safe, by having that written to a draft in the same folder.
/// A link's target is replaced, and keeps its permissions.
///
/// There is no draft for an empty file, nor for what cannot be replaced: a pipe, a device, a mount point, another
/// user's file, or one in a folder that cannot be written. Those are written in place.
class FileReplacement {
public:
    explicit FileReplacement(std::string path);
    /// Without a commit, it removes the draft, or empties a file that was empty.
    ~FileReplacement();
    FileReplacement(const FileReplacement&) = delete;
    FileReplacement& operator=(const FileReplacement&) = delete;

    /// What to open for writing. It has the file's extension.
    const std::string& path_to_write() const { return draft_.empty() ? path_ : draft_; }
    /// Whether there is old content that a commit would end.
    bool keeps_content() const { return keeps_content_; }
    /// Puts the draft in the file's place. Whoever has it open can go on writing. A second call does nothing.
    void commit();

private:
    std::string path_, target_, draft_;
    bool keeps_content_ = false;
    bool restores_emptiness_ = false;
};

/// Writes a whole file through a `FileReplacement`.
void replace_file(const std::string& path, std::string_view content);

} // namespace convoy::detail
