#include "video/picture.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::video {

const std::uint8_t* RawPicture::plane(int index) const {
    const std::int64_t luma = std::int64_t{width} * height;
    if (index == 0) {
        return samples.data();
    }
    return std::ssize(samples) == luma ? nullptr
                                       : samples.data() + luma + (index - 1) * (std::ssize(samples) - luma) / 2;
}

Picture RawPicture::to_rgb() const {
    Picture picture(width, height);
    if (!yuv) {
        picture.rgb = samples;
        return picture;
    }
    const detail::YuvMatrix matrix(*yuv);
    const std::uint8_t *luma = plane(0), *u = plane(1), *v = plane(2);
    const int x_shift = yuv->x_shift, columns = width;
    for (std::int64_t y = 0; y < height; ++y) {
        const std::int64_t chroma_row = (y >> yuv->y_shift) * yuv->chroma_width(columns);
        std::uint8_t* pixel = picture.at(0, y);
        for (int x = 0; x < columns; ++x) {
            const std::int64_t chroma = chroma_row + (x >> x_shift);
            const detail::Rgb colour = matrix.to_rgb(*luma++, u != nullptr ? u[chroma] : detail::YuvMatrix::no_chroma,
                                                     v != nullptr ? v[chroma] : detail::YuvMatrix::no_chroma);
            *pixel++ = colour.red;
            *pixel++ = colour.green;
            *pixel++ = colour.blue;
        }
    }
    return picture;
}

void check_picture_size(const std::string& name, std::int64_t width, std::int64_t height) {
    if (std::min(width, height) < 1 || std::max(width, height) > max_picture_side ||
        width * height > max_picture_pixels) {
        fail(ErrorKind::bad_file, name, ": a picture of ", width, "x", height, " is outside the limits (1 to ",
             max_picture_side, " a side, ", max_picture_pixels, " pixels)");
    }
}

Picture upright(Picture stored, int orientation) {
    if (orientation < 2 || orientation > 8) {
        return stored;
    }
    const bool transposed = orientation >= 5;
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    Picture result(transposed ? stored.height : stored.width, transposed ? stored.width : stored.height);
    for (int y = 0; y < stored.height; ++y) {
        const int row = from_bottom ? stored.height - 1 - y : y;
        for (int x = 0; x < stored.width; ++x) {
            const int column = from_right ? stored.width - 1 - x : x;
            std::copy_n(stored.at(column, row), 3, transposed ? result.at(y, x) : result.at(x, y));
        }
    }
    return result;
}

Picture fitted(const Picture& picture, int width, int height) {
    const double scale = std::min(1.0 * width / picture.width, 1.0 * height / picture.height);
    const std::int64_t columns = std::clamp<std::int64_t>(std::lround(picture.width * scale), 1, width);
    const std::int64_t rows = std::clamp<std::int64_t>(std::lround(picture.height * scale), 1, height);
    Picture result(width, height);
    for (std::int64_t y = 0; y < rows; ++y) {
        for (std::int64_t x = 0; x < columns; ++x) {
            std::copy_n(picture.at(x * picture.width / columns, y * picture.height / rows), 3,
                        result.at(x + (width - columns) / 2, y + (height - rows) / 2));
        }
    }
    return result;
}

} // namespace convoy::video
