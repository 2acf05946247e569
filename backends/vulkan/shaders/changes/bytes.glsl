// Loads up to 12 bytes from any offset, which hold four pixels of 8-bit samples. The bytes after them are undefined.
uvec3 load_bytes(Address address, int offset, int count) {
    Words words = Words(Address(address.x & ~3u, address.y));
    const uint first = uint(offset) + (address.x & 3u), shift = (first & 3u) * 8u;
    const uvec4 at = min((first >> 2) + uvec4(0, 1, 2, 3), first + uint(count) - 1 >> 2);
    const uvec4 loaded = uvec4(words.at[at.x], words.at[at.y], words.at[at.z], shift == 0 ? 0 : words.at[at.w]);
    return loaded.xyz >> shift | loaded.yzw << 1 << 31 - shift;
}

int byte_in(uvec3 bytes, int index) { return int(bitfieldExtract(bytes[index >> 2], (index & 3) * 8, 8)); }
