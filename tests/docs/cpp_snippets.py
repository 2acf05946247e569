"""cpp_snippets.py OUTPUT PAGE...: makes one C++ file in which each snippet of the pages is a function."""

import re
import sys
from pathlib import Path

# What the snippets take from the program around them.
SURROUNDINGS = """
namespace images {
extern convoy::Tensor a, b, x, dy, weight, bias, offset, mask, packed, kernel, hidden;
}
namespace models {
extern convoy::HostTensor frame, weight, bias;
extern std::vector<convoy::HostTensor> frames;
extern std::vector<convoy::Clip> clips;
extern convoy::Network network;
extern const std::uint8_t* rgb;
extern std::int64_t width, height;
extern std::vector<convoy::RgbView> pictures;
void use(const std::vector<std::vector<convoy::Detection>>& found);
}
"""
PAGES_ABOUT_OPS = {"ops", "deformable", "involution"}


def main(output: Path, pages: list[Path]) -> None:
    includes = ["#include <convoy/net/detection.hpp>", "#include <convoy/net/tuning.hpp>"]
    functions: list[str] = []
    for page in pages:
        content = page.read_text(encoding="utf-8")
        for snippet in re.finditer(r"^```cpp\n(.*?)^```", content, re.MULTILINE | re.DOTALL):
            includes += re.findall(r"^#include.*", snippet[1], re.MULTILINE)
            body = re.sub(r"^#include.*", "", snippet[1], flags=re.MULTILINE)
            line = content.count("\n", 0, snippet.start(1)) + 1
            opening = f"void snippet_{len(functions)}() {{\nusing namespace convoy;"
            scope = "images" if page.stem in PAGES_ABOUT_OPS else "models"
            functions.append(f'namespace {scope} {{\n{opening}\n#line {line} "docs/{page.name}"\n{body}}}\n}}')
    output.write_text("\n".join([*includes, SURROUNDINGS, *functions, ""]), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(page) for page in sys.argv[2:]])
