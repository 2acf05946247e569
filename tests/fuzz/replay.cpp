// Gives each file in tests/fuzz/findings/PARSER to its parser, in any build.

#include "fuzz/targets.hpp"

#include <sys/resource.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

int main() {
    constexpr long most_kibibytes = 256 << 10;
    int replayed = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator("tests/fuzz/findings")) {
        if (!entry.is_regular_file()) {
            continue;
        }
        std::cout << entry.path().string() << std::endl;
        std::ostringstream bytes;
        bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
        convoy::fuzz::target_named(entry.path().parent_path().filename().string()).check(bytes.str());
        if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) != 0 || usage.ru_maxrss > most_kibibytes) {
            std::cout << "took " << (usage.ru_maxrss >> 10) << " MiB\n";
            return 1;
        }
        ++replayed;
    }
    return replayed > 0 ? 0 : 1;
}
