#pragma once

#include <convoy/core/device.hpp>

#include <functional>
#include <string>
#include <string_view>

namespace convoy::portable {

/// Everything that decides the bytes of some packed weights: the layout, and the values that go into it.
class WeightKey {
public:
    /// `format` tells one kernel's layout from another's.
    explicit WeightKey(std::string_view format) { add_table(format); }

    /// Takes integers, enums, and structs of those that have no padding.
    template <class... Fields> WeightKey& add(const Fields&... fields) {
        static_assert((std::has_unique_object_representations_v<Fields> && ...));
        (bytes_.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
        return *this;
    }
    template <class Table> WeightKey& add_table(const Table& table) {
        add(std::size(table));
        for (const auto& entry : table) {
            add(entry);
        }
        return *this;
    }
    /// Adds the type, the shape and a hash of the values as they are now. The tensor may be unset.
    WeightKey& add_values(const HostTensor& values);

    const std::string& bytes() const { return bytes_; }

private:
    std::string bytes_;
};

/// The packed weights that a plan of this device object already holds under that key, or else `bytes` of new memory
/// that `pack` has filled by the time it returns. They are read-only, and freed with their last holder. Any thread may
/// call it.
std::shared_ptr<Buffer> find_or_pack(Device& device, WeightKey key, std::int64_t bytes,
                                     const std::function<void(void* packed)>& pack);

} // namespace convoy::portable
