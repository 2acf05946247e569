#include <convoy/net/replace_file.hpp>

#include "io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <iomanip>
#include <random>

namespace convoy::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const std::string& path, int code) {
    fail(ErrorKind::bad_file, path, ": cannot write: ", std::generic_category().message(code));
}

bool can_be_replaced(const fs::path& file, const struct statx& status) {
    return S_ISREG(status.stx_mode) && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 &&
           (geteuid() == 0 || geteuid() == status.stx_uid) && access(file.c_str(), W_OK) == 0 &&
           access(file.parent_path().c_str(), W_OK) == 0;
}

} // namespace

FileReplacement::FileReplacement(std::string path) : path_(std::move(path)), target_(path_) {
    std::error_code error;
    struct statx old {};
    const bool exists = statx(AT_FDCWD, path_.c_str(), 0, STATX_BASIC_STATS, &old) == 0;
    if (exists) {
        target_ = fs::canonical(path_, error);
        restores_emptiness_ = S_ISREG(old.stx_mode) && old.stx_size == 0;
        keeps_content_ = old.stx_size > 0 && can_be_replaced(target_, old);
    }
    if (exists ? !keeps_content_ : fs::is_symlink(path_, error)) {
        return;
    }
    // As text, since appending to a path crashes in libstdc++ when memory has run out.
    draft_ = text(target_.substr(0, target_.rfind('/') + 1), ".convoy-", std::setbase(16), std::random_device()(),
                  fs::path(path_).extension().string());
    const int draft = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    if (draft < 0) {
        fail_to_write(path_, errno);
    }
    if (exists) {
        // Some file systems have neither owners nor permissions.
        [[maybe_unused]] const int owned = fchown(draft, old.stx_uid, old.stx_gid);
        fchmod(draft, old.stx_mode & 0777);
    }
    close(draft);
}

FileReplacement::~FileReplacement() {
    if (!draft_.empty()) {
        unlink(draft_.c_str());
    } else if (restores_emptiness_) {
        [[maybe_unused]] const int emptied = truncate(path_.c_str(), 0);
    }
}

void FileReplacement::commit() {
    if (keeps_content_) {
        // Some file systems find out only here that they are full.
        const int draft = open(draft_.c_str(), O_WRONLY | O_CLOEXEC);
        const int code = draft >= 0 && fsync(draft) == 0 ? 0 : errno;
        close(draft);
        if (code != 0) {
            fail_to_write(path_, code);
        }
    }
    if (!draft_.empty() && std::rename(draft_.c_str(), target_.c_str()) != 0) {
        fail_to_write(path_, errno);
    }
    draft_.clear();
    keeps_content_ = restores_emptiness_ = false;
}

void replace_file(const std::string& path, std::string_view content) {
    FileReplacement replacement(path);
    net::File(path, replacement).write(content.data(), std::ssize(content));
    replacement.commit();
}

} // namespace convoy::detail
