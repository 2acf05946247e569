#include "reference/weights/weight_cache.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <span>

namespace convoy::portable {
namespace {

constexpr std::size_t block_bytes = 16 << 10;
using HashKey = std::array<std::uint64_t, block_bytes / sizeof(std::uint64_t)>;
using Hash = __uint128_t;

/// NH, the universal hash of UMAC, which is about as quick as reading the memory. Whatever two different blocks of one
/// length hold, one key in 2^64 at most gives them the same hash.
Hash hash_block(std::span<const std::byte> block, const HashKey& key) {
    std::array<std::uint64_t, 2> pair{};
    const auto term = [&](std::size_t offset, std::size_t bytes) {
        pair = {};
        std::memcpy(pair.data(), block.data() + offset, bytes);
        const std::size_t word = offset / sizeof(std::uint64_t);
        return Hash{pair[0] + key[word]} * (pair[1] + key[word + 1]);
    };
    const std::size_t rest = block.size() % sizeof pair, whole = block.size() - rest;
    Hash sum = rest > 0 ? term(whole, rest) : 0;
    for (std::size_t offset = 0; offset < whole; offset += sizeof pair) {
        sum += term(offset, sizeof pair);
    }
    return sum;
}

struct Entry;
/// An expired entry stays until its destructor has the lock, so a live one may stand beside it.
using Entries = std::multimap<std::string, std::weak_ptr<Entry>>;

struct Cache {
    /// The key differs from one process to the next, so that no pair of models collides by design.
    Cache() {
        std::ranges::generate(hash_key, std::mt19937_64(std::chrono::steady_clock::now().time_since_epoch().count()));
    }

    HashKey hash_key{};
    Entries entries;
};

/// Nothing is packed or freed on a device under it, so it is held only briefly.
constinit std::mutex cache_mutex;

/// A forked child finds the cache consistent and unlocked.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { cache_mutex.lock(); }, [] { cache_mutex.unlock(); }, [] { cache_mutex.unlock(); });

/// Needs the lock. It is never destroyed, because plans may outlive static objects.
Cache& cache() {
    static auto* const made = new Cache;
    return *made;
}

const HashKey& hash_key() {
    const std::lock_guard lock(cache_mutex);
    return cache().hash_key;
}

struct Entry {
    explicit Entry(std::shared_ptr<Buffer> memory) : buffer(std::move(memory)) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() {
        if (entries != nullptr) {
            const std::lock_guard lock(cache_mutex);
            entries->erase(position);
        }
    }

    std::shared_ptr<Buffer> buffer;
    Entries* entries = nullptr; ///< Set once it is inserted.
    Entries::iterator position;
};

/// The live entry of that key. If there is none, `fresh` becomes it, unless that is null.
std::shared_ptr<Entry> find_or_insert(const std::string& key, const std::shared_ptr<Entry>& fresh) {
    const std::lock_guard lock(cache_mutex);
    Entries& entries = cache().entries;
    for (auto [position, end] = entries.equal_range(key); position != end; ++position) {
        if (std::shared_ptr<Entry> found = position->second.lock()) {
            return found;
        }
    }
    if (fresh) {
        fresh->position = entries.emplace(key, fresh);
        fresh->entries = &entries;
    }
    return fresh;
}

} // namespace

WeightKey& WeightKey::add_values(const HostTensor& values) {
    add(static_cast<bool>(values));
    if (!values) {
        return *this;
    }
    add(values.dtype()).add_table(values.shape());
    const HashKey& key = hash_key();
    const std::span all(static_cast<const std::byte*>(values.data()), values.desc().span_bytes());
    for (std::size_t done = 0; done < all.size(); done += block_bytes) {
        const Hash hash = hash_block(all.subspan(done, std::min(block_bytes, all.size() - done)), key);
        add(static_cast<std::uint64_t>(hash), static_cast<std::uint64_t>(hash >> 64));
    }
    return *this;
}

std::shared_ptr<Buffer> find_or_pack(Device& device, WeightKey key, std::int64_t bytes,
                                     const std::function<void(void* packed)>& pack) {
    // Each device object may have its own allocator. A buffer keeps its device alive, so the address is not reused.
    key.add(reinterpret_cast<std::uintptr_t>(&device), bytes);
    std::shared_ptr<Entry> entry = find_or_insert(key.bytes(), nullptr);
    if (!entry) {
        // Threads that miss together each pack, and all keep the copy of the first to finish.
        const auto fresh = std::make_shared<Entry>(device.allocate(bytes));
        pack(fresh->buffer->handle());
        entry = find_or_insert(key.bytes(), fresh);
    }
    return {entry, entry->buffer.get()};
}

} // namespace convoy::portable
