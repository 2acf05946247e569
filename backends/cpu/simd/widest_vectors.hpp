#pragma once

// The loader picks a clone before ThreadSanitizer has started, and that crashes.
#if defined(__SANITIZE_THREAD__)
#define CONVOY_NO_CLONES
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define CONVOY_NO_CLONES
#endif
#endif

// Plain loops, which the compiler vectorises. Baseline x86 cannot multiply or clamp 32-bit integers in vectors.
#if defined(__x86_64__) && !defined(CONVOY_NO_CLONES)
#define CONVOY_WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define CONVOY_WIDEST_VECTORS
#endif
