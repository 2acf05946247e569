#pragma once

#include <convoy/net/detection.hpp>

namespace convoy::net {

/// What is kept of a `Detection`, since a long clip has millions.
struct ScoredBox {
    std::int32_t class_index = 0;
    float score = 0;
    Box box;
};

struct TrueBox {
    /// Finding the last two is neither right nor wrong. An ignored box excuses one detection, and a crowd any number.
    enum class Kind { counted, ignored, crowd };

    std::int64_t class_index = 0;
    Box box;
    /// It decides the size. COCO gives that of the object's mask.
    double area = 0;
    Kind kind = Kind::counted;
};

} // namespace convoy::net
