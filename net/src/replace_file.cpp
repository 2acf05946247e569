#include "replace_file.hpp"

#include "file.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <iomanip>
#include <random>

namespace convoy::net {

void replace_file(const std::string& path, std::string_view content) {
    namespace fs = std::filesystem;
    std::error_code error;
    const fs::file_status old = fs::status(path, error);
    if (fs::exists(old) && !fs::is_regular_file(old)) {
        File(path, File::Access::write).write(content.data(), std::ssize(content));
        return;
    }
    const fs::path target = fs::exists(old) ? fs::canonical(path, error) : fs::path(path);
    const fs::path draft = target.parent_path() / text(".convoy-", std::setbase(16), std::random_device()(), ".tmp");
    std::FILE* file = std::fopen(draft.c_str(), "wbxe");
    if (file == nullptr) {
        fail(ErrorKind::bad_file, path, ": cannot write: ", std::generic_category().message(errno));
    }
    const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
                         std::fflush(file) == 0 && fsync(fileno(file)) == 0;
    int code = written ? 0 : errno;
    if (std::fclose(file) != 0 && written) {
        code = errno;
    }
    if (fs::exists(old)) {
        fs::permissions(draft, old.permissions(), error);
    }
    if (code == 0 && std::rename(draft.c_str(), target.c_str()) != 0) {
        code = errno;
    }
    if (code != 0) {
        fs::remove(draft, error);
        fail(ErrorKind::bad_file, path, ": cannot write: ", std::generic_category().message(code));
    }
}

} // namespace convoy::net
