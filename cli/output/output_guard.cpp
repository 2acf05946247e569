#include "cli/output/output_guard.hpp"

#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace convoy::cli {

OutputGuard::OutputGuard(const Options& options, const Model& model, std::span<const Input> inputs) {
    protect(options.model, "the model");
    protect(options.load.weights, "the model's weights");
    protect(default_weights_path(options.model), "the model's weights");
    for (const std::string& file : model.data_files) {
        protect(file, "the model's weights");
    }
    for (const RuleChoice& rule : options.rules) {
        protect(rule.profile, "the profile");
    }
    protect(options.truth, "the truth");
    protect(options.names, "the class names");
    for (const std::string& input : options.inputs) {
        protect(input == "-" ? "/dev/stdin" : input, "an input");
    }
    for (const Input& input : inputs) {
        for (const std::string& file : input.info().files) {
            protect(file, "an input");
        }
        for (const NamedInput& other : input.others()) {
            for (const std::string& file : other.files()) {
                protect(file, "an input");
            }
        }
    }
}

OutputGuard::~OutputGuard() {
    for (auto path = made_.rbegin(); path != made_.rend(); ++path) {
        struct stat status {};
        if (lstat(path->c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
            unlink(path->c_str());
        } else if (S_ISDIR(status.st_mode)) {
            rmdir(path->c_str());
        }
    }
}

void OutputGuard::remember(const struct stat& status, const std::string& role) {
    // Any number of outputs can go to /dev/null.
    if (S_ISREG(status.st_mode)) {
        roles_.emplace(std::pair(status.st_dev, status.st_ino), role);
    }
}

void OutputGuard::protect(const std::string& path, const std::string& role) {
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
        remember(status, role);
    }
}

void OutputGuard::check(const std::string& flag, const std::string& path) const {
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
        if (const auto found = roles_.find({status.st_dev, status.st_ino}); found != roles_.end()) {
            fail(ErrorKind::invalid_argument, flag, " would overwrite ", path, ", which is ", found->second);
        }
    }
}

void OutputGuard::claim(const std::string& flag, const std::string& path) {
    if (path.empty()) {
        return;
    }
    const std::string role = "the output of " + flag;
    if (path == "-") {
        require(standard_output_user_.empty(), standard_output_user_, " and ", flag, " cannot share standard output");
        standard_output_user_ = flag;
        check(flag, "/dev/stdout");
        protect("/dev/stdout", role);
        return;
    }
    check(flag, path);
    struct stat status {};
    const bool existed = stat(path.c_str(), &status) == 0;
    if (existed && S_ISFIFO(status.st_mode)) {
        return; // Opening and closing a pipe would tell its reader that we are done.
    }
    const video::Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (!file || fstat(file.number(), &status) != 0) {
        video::fail_on_file("write", path);
    }
    if (!existed) {
        made_.push_back(path);
    }
    remember(status, role);
}

void OutputGuard::make_folder(const std::string& path) {
    for (std::size_t end = 0; end != std::string::npos;) {
        end = path.find('/', end + 1);
        const std::string folder = path.substr(0, end);
        if (mkdir(folder.c_str(), 0777) == 0) {
            made_.push_back(folder);
        } else if (errno != EEXIST) {
            video::fail_on_file("make the folder", folder);
        }
    }
}

} // namespace convoy::cli
