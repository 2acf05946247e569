// Stands in for libcuda.so.1 on a machine whose GPU has a driver that is too old.

extern "C" __attribute__((visibility("default"))) int
cuDriverGetVersion(int* version) { // NOLINT(readability-identifier-naming)
    *version = 11000;
    return 0;
}
