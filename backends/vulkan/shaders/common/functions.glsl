// The activations and the other functions of single values. Vulkan's own exp, log, division and square root are too
// coarse for Convoy's error bounds. Nothing here needs fma to be fused.

struct Activation {
    int kind;
    float alpha, beta;
};

// ActivationKind
const int identity = 0, relu = 1, leaky_relu = 2, clip = 3, affine = 4, ramp = 5, hard_sigmoid = 6, hard_swish = 7,
          hard_mish = 8, absolute = 9, round_down = 10, round_up = 11, square_root = 12, reciprocal = 13, sigmoid = 14,
          hyperbolic_tangent = 15, swish = 16, mish = 17, softplus = 18, elu = 19, selu = 20, gelu = 21,
          gelu_tanh = 22, error_function = 23, exponential = 24, logarithm = 25;
// BinaryKind
const int add = 0, subtract = 1, multiply = 2, divide = 3, minimum = 4, maximum = 5, prelu = 6;
// PointwiseKind
const int power = 0, is_equal = 1, is_less = 2, is_less_or_equal = 3, select = 4;

// A device may flush subnormals to zero, even in comparisons. This integer key orders every number but NaN.
int rank(float x) { return floatBitsToInt(x) < 0 ? -(floatBitsToInt(x) & 0x7fffffff) : floatBitsToInt(x); }

// One Newton step makes the quotient exact whenever float32 can represent it.
float quotient(float a, float b) {
    precise const float rough = a / b;
    precise const float refined = rough + fma(-rough, b, a) / b;
    return is_finite(refined) && rough != 0 ? refined : rough;
}

float root(float x) {
    precise const float rough = sqrt(x);
    precise const float refined = rough + fma(-rough, rough, x) / (2 * rough);
    return x < 0 ? NOT_A_NUMBER : is_finite(refined) ? refined : rough;
}

// Taylor series, for |x| up to ln(2) / 2.
float expm1_near_zero(float x) {
    float sum = fma(x, 1.0 / 5040, 1.0 / 720);
    sum = fma(x, sum, 1.0 / 120);
    sum = fma(x, sum, 1.0 / 24);
    sum = fma(x, sum, 1.0 / 6);
    sum = fma(x, sum, 0.5);
    return fma(x * x, sum, x);
}

float exp_of(float x) {
    const float bounded = clamp(x, -105, 90);
    const float twos = roundEven(bounded * 1.44269504);
    precise const float rest = fma(twos, -1.42860677e-6, fma(twos, -0.693145751953125, bounded));
    // Scaling in two steps lets the result underflow to zero or overflow to infinity.
    const int first = int(twos) >> 1, second = int(twos) - first;
    precise const float result =
        (expm1_near_zero(rest) + 1) * intBitsToFloat(first + 127 << 23) * intBitsToFloat(second + 127 << 23);
    return is_nan(x) ? x : result;
}

// For x from -0.3 to 1, as 2 atanh(x / (2 + x)).
float log1p_near_zero(float x) {
    const float ratio = quotient(x, fma(x, 0.5, 1)), square = ratio * ratio * 0.25;
    float sum = 1.0 / 15;
    [[unroll]] for (int order = 13; order > 1; order -= 2) {
        sum = fma(square, sum, 1.0 / order);
    }
    return fma(ratio * square, sum, ratio);
}

float log_of(float x) {
    const uint bits = floatBitsToUint(x), magnitude = bits & 0x7fffffffu;
    // A subnormal number is its bits times 2^-149, whether or not the device computes with it.
    const bool tiny = magnitude < 0x800000u;
    const uint normal = tiny ? floatBitsToUint(float(magnitude)) : magnitude;
    const float mantissa = uintBitsToFloat(normal & 0x7fffffu | 0x3f800000u);
    const bool high = mantissa > 1.41421356;
    const int twos = int(normal >> 23) - (tiny ? 276 : 127) + int(high);
    const float result = fma(float(twos), 0.693147181, log1p_near_zero((high ? mantissa * 0.5 : mantissa) - 1));
    return magnitude == 0 ? -INFINITY : bits != magnitude ? NOT_A_NUMBER : is_finite(x) ? result : x;
}

// `gaussian` is exp(-x^2). Below 1, the Taylor series; beyond, Hastings's approximation.
float erf_of(float x, float gaussian) {
    float series = 0, factorial = 3628800;
    [[unroll]] for (int n = 10; n >= 0; --n) {
        series = fma(-x * x, series, 1.12837917 / (factorial * (2 * n + 1)));
        factorial /= max(n, 1);
    }
    const float t = 1 / fma(abs(x), 0.3275911, 1);
    const float tail =
        fma(t, fma(t, fma(t, fma(t, 1.061405429, -1.453152027), 1.421413741), -0.284496736), 0.254829592);
    return abs(x) < 1 ? x * series : sign(x) * (1 - t * tail * gaussian);
}

// Each of these kinds needs one exponential, so they share its code.
float transcendental(float x, Activation f) {
    const float scaled = f.kind == gelu ? x * 0.707106781 : x;
    float exponent = x;
    switch (f.kind) {
    case sigmoid:
    case swish: exponent = -x; break;
    case hyperbolic_tangent: exponent = 2 * min(abs(x), 20); break;
    case mish: exponent = min(x, 20); break;
    case softplus: exponent = -abs(x); break;
    case gelu:
    case error_function: exponent = -scaled * scaled; break;
    case gelu_tanh: exponent = -x * fma(x * x, 1.59576912 * 0.044715, 1.59576912); break;
    }
    const float grown = exp_of(exponent);
    const float less_one = abs(exponent) < 0.34 ? expm1_near_zero(exponent) : grown - 1;
    switch (f.kind) {
    case sigmoid:
    case swish:
    case gelu_tanh: return quotient(f.kind == sigmoid ? 1 : x, 1 + grown);
    case hyperbolic_tangent: return (x < 0 ? -1 : 1) * quotient(less_one, less_one + 2);
    case mish: return x * quotient(grown * (grown + 2), grown * (grown + 2) + 2);
    case softplus: return max(x, 0) + log1p_near_zero(grown);
    case elu:
    case selu: return (x < 0 ? f.alpha * less_one : x) * (f.kind == selu ? f.beta : 1);
    case gelu:
    case error_function: {
        const float erf = erf_of(scaled, grown);
        return f.kind == gelu ? 0.5 * x * (1 + erf) : erf;
    }
    }
    return grown;
}

// For any x but NaN.
float function_of(float x, Activation f) {
    switch (f.kind) {
    case relu: return x < 0 ? 0 : x;
    case leaky_relu: return x < 0 ? x * f.alpha : x;
    case clip: {
        const float raised = rank(x) < rank(f.alpha) ? f.alpha : x;
        return rank(raised) > rank(f.beta) ? f.beta : raised;
    }
    case affine: return fma(x, f.alpha, f.beta);
    case ramp: return fma(x, f.alpha, max(x, 0));
    case hard_sigmoid: return clamp(fma(x, f.alpha, f.beta), 0, 1);
    case hard_swish: return clamp(fma(x, 1.0 / 6, 0.5), 0, 1) * x;
    case hard_mish: return clamp(fma(x, 0.5, 1), 0, 1) * x;
    case absolute: return abs(x);
    case round_down: return floor(x);
    case round_up: return ceil(x);
    case square_root: return root(x);
    case reciprocal: return quotient(1, x);
    case logarithm: return log_of(x);
    }
    return transcendental(x, f);
}

// Whether the magnitude is below 2^-96 and not zero.
bvec4 is_tiny(vec4 values) { return lessThan((floatBitsToUint(values) & 0x7fffffffu) - 1u, uvec4((31u << 23) - 1u)); }

float with_sign_of(float x, uint magnitude) { return uintBitsToFloat(floatBitsToUint(x) & 0x80000000u | magnitude); }

// Multiplies a tiny number by 2^52.
float magnified(float x) {
    const uint magnitude = floatBitsToUint(x) & 0x7fffffffu;
    const bool subnormal = magnitude < 0x800000u;
    return with_sign_of(x, subnormal ? floatBitsToUint(float(magnitude)) - (97u << 23) : magnitude + (52u << 23));
}

// Multiplies by 2^-52, and rounds a subnormal result to nearest.
float shrunk(float x) {
    return abs(x) < exp2(-74.0) ? with_sign_of(x, uint(roundEven(abs(x) * exp2(97.0)))) : x * exp2(-52.0);
}

// Preserves subnormals on any device. Near zero most activations are a power of x, so x is scaled up and back down.
float activated(float x, Activation f) {
    const bool magnifies = is_tiny(vec4(x)).x && f.kind != clip && f.kind != affine && f.kind != hard_sigmoid &&
                           f.kind != sigmoid && f.kind != softplus && f.kind != exponential && f.kind != logarithm;
    const float result = function_of(magnifies ? magnified(x) : x, f);
    if (!magnifies || f.kind == round_down || f.kind == round_up) {
        return is_nan(x) ? x : result;
    }
    return f.kind == square_root ? result * exp2(-26.0) : f.kind == reciprocal ? result * exp2(52.0) : shrunk(result);
}

vec4 activated(vec4 values, Activation f) {
    if ((f.kind == relu || f.kind == leaky_relu) && !any(is_tiny(values))) {
        values = mix(values, f.kind == relu ? vec4(0) : values * f.alpha, lessThan(values, vec4(0)));
    } else if (f.kind != identity) {
        [[dont_unroll]] for (int lane = 0; lane < 4; ++lane) {
            values = vec4(values.yzw, activated(values.x, f));
        }
    }
    return values;
}

float combined(int kind, float a, float b) {
    switch (kind) {
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return quotient(a, b);
    case minimum: return is_nan(a) ? a : is_nan(b) || rank(b) < rank(a) ? b : a;
    case maximum: return is_nan(a) ? a : is_nan(b) || rank(b) > rank(a) ? b : a;
    }
    return a < 0 ? a * b : a;
}

vec4 combined(int kind, vec4 a, vec4 b) {
    return vec4(combined(kind, a.x, b.x), combined(kind, a.y, b.y), combined(kind, a.z, b.z), combined(kind, a.w, b.w));
}

float power_of(float base, float exponent) {
    if (exponent == 0 || base == 1 || (base == -1 && isinf(exponent))) {
        return 1;
    }
    const bool whole = floor(exponent) == exponent;
    if (base < 0 && !whole && !isinf(base)) {
        return NOT_A_NUMBER;
    }
    const float magnitude = exp_of(exponent * log_of(abs(base)));
    const bool odd = whole && floor(exponent * 0.5) != exponent * 0.5;
    return odd && floatBitsToInt(base) < 0 ? -magnitude : magnitude;
}

float pointwise(int kind, float a, float b, float c) {
    const bool ordered = !is_nan(a) && !is_nan(b);
    switch (kind) {
    case power: return power_of(a, b);
    case is_equal: return float(ordered && rank(a) == rank(b));
    case is_less: return float(ordered && rank(a) < rank(b));
    case is_less_or_equal: return float(ordered && rank(a) <= rank(b));
    }
    return rank(a) == 0 ? c : b;
}

// A convolution's epilogue.
struct Epilogue {
    Activation activation;
    Image residual;
    Activation residual_activation;
};

vec4 finished(vec4 sums, Epilogue epilogue, Pixel pixel, int channel, int count) {
    sums = activated(sums, epilogue.activation);
    if (exists(epilogue.residual)) {
        sums = activated(sums + load_quad(epilogue.residual, pixel, channel, count), epilogue.residual_activation);
    }
    return sums;
}
