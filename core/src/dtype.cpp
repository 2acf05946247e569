#include <convoy/core/dtype.hpp>

#include <ostream>

namespace convoy {

const char* name_of(DType dtype) {
    switch (dtype) {
    case DType::float32: return "float32";
    case DType::float16: return "float16";
    case DType::bfloat16: return "bfloat16";
    case DType::float64: return "float64";
    case DType::uint8: return "uint8";
    case DType::uint32: return "uint32";
    case DType::int64: break;
    }
    return "int64";
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

} // namespace convoy
