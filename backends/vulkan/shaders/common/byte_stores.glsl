// For a device that has storageBuffer8BitAccess.

#extension GL_EXT_shader_8bit_storage : require

layout(buffer_reference, scalar, buffer_reference_align = 1) buffer Bytes { uint8_t at[]; };

void store_byte(Address address, int offset, uint bits) { Bytes(address).at[offset] = uint8_t(bits); }
