#pragma once

namespace convoy {

/// The shares of red and blue in luma.
struct LumaShares {
    double red, blue;

    constexpr double green() const { return 1 - red - blue; }
    constexpr bool operator==(const LumaShares& other) const { return red == other.red && blue == other.blue; }
};

inline constexpr LumaShares bt601 = {0.299, 0.114};
inline constexpr LumaShares bt709 = {0.2126, 0.0722};

/// How planes of luma and chroma, with 8 bits a sample, hold colours. The default is the usual 4:2:0.
struct YuvCoding {
    /// A chroma sample serves `1 << x_shift` columns and `1 << y_shift` rows.
    int x_shift = 1;
    int y_shift = 1;
    bool full_range = false;
    LumaShares shares = bt601;

    template <class Size> constexpr Size chroma_width(Size width) const { return ((width - 1) >> x_shift) + 1; }
    template <class Size> constexpr Size chroma_height(Size height) const { return ((height - 1) >> y_shift) + 1; }
    constexpr bool operator==(const YuvCoding& other) const {
        return x_shift == other.x_shift && y_shift == other.y_shift && full_range == other.full_range &&
               shares == other.shares;
    }
};

namespace detail {

/// How much of a byte's range the samples of limited-range video span.
inline constexpr double luma_span = 219.0 / 255;
inline constexpr double chroma_span = 224.0 / 255;

/// Throws unless its shifts are from 0 to 2, and its shares are those of some colours.
void check_coding(const YuvCoding& coding);

/// Each from 0 to 255.
struct Rgb {
    int red, green, blue;
};

/// Converts in whole numbers, so that it gives the same colours everywhere.
class YuvMatrix {
public:
    static constexpr int fraction_bits = 16;
    static constexpr int no_chroma = 128;

    static constexpr int fixed(double value) {
        return static_cast<int>(value * (1 << fraction_bits) + (value < 0 ? -0.5 : 0.5));
    }
    static constexpr int to_byte(int fixed_value) {
        const int whole = (fixed_value + (1 << (fraction_bits - 1))) >> fraction_bits;
        const int positive = whole < 0 ? 0 : whole;
        return positive > 255 ? 255 : positive;
    }

    constexpr explicit YuvMatrix(const YuvCoding& coding = {})
        : black_(coding.full_range ? 0 : 16), luma_gain_(fixed(coding.full_range ? 1 : 1 / luma_span)) {
        const double gain = coding.full_range ? 2 : 2 / chroma_span;
        const LumaShares shares = coding.shares;
        red_from_v_ = fixed(gain * (1 - shares.red));
        blue_from_u_ = fixed(gain * (1 - shares.blue));
        green_from_v_ = fixed(gain * (1 - shares.red) * shares.red / shares.green());
        green_from_u_ = fixed(gain * (1 - shares.blue) * shares.blue / shares.green());
    }

    constexpr Rgb to_rgb(int y, int u, int v) const {
        const int light = (y - black_) * luma_gain_;
        u -= no_chroma;
        v -= no_chroma;
        return {to_byte(light + red_from_v_ * v), to_byte(light - green_from_u_ * u - green_from_v_ * v),
                to_byte(light + blue_from_u_ * u)};
    }

private:
    int black_, luma_gain_;
    int red_from_v_ = 0, blue_from_u_ = 0, green_from_v_ = 0, green_from_u_ = 0;
};

} // namespace detail
} // namespace convoy
