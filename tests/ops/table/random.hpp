#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace convoy::cases {

/// SplitMix64. The standard distributions differ between libraries, and committed hashes need the same inputs
/// everywhere. Draw in separate statements or in braces: the order of a call's arguments is not fixed.
class Random {
public:
    explicit Random(std::string_view seed) {
        for (const char letter : seed) {
            absorb(static_cast<unsigned char>(letter));
        }
    }

    /// Makes all later draws depend on `bits`, so that this also serves as a hash.
    void absorb(std::uint64_t bits) { state_ = next() ^ bits; }

    std::uint64_t next() {
        std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
        mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
        mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
        return mixed ^ (mixed >> 31);
    }

    /// Both ends included.
    std::int64_t integer(std::int64_t low, std::int64_t high) {
        return low + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(high - low + 1));
    }
    double real(double low, double high) { return low + (high - low) * (static_cast<double>(next() >> 11) * 0x1p-53); }
    bool chance(double probability) { return real(0, 1) < probability; }

    template <class T> T pick(const std::vector<T>& choices) { return choices[next() % choices.size()]; }
    template <class T> void shuffle(std::vector<T>& items) {
        for (std::size_t left = items.size(); left > 1; --left) {
            std::swap(items[left - 1], items[next() % left]);
        }
    }

private:
    std::uint64_t state_ = 0;
};

} // namespace convoy::cases
