/* Floating-point arithmetic. The .approx forms use the host's libm, which is at least as accurate as the hardware. */
#include <fenv.h>
#include <math.h>

#include "simulator/ptx/instruction.h"

/* min and max skip a NaN, and order -0 below +0. */
#define EXTREME(T, Bits)                                                                                   \
    INLINE T extreme_##T(T a, T b, bool is_maximum, bool keeps_nan)                                        \
    {                                                                                                      \
        Bits x = T##_bits(a), y = T##_bits(b), equal = is_maximum ? x & y : x | y;                         \
        bool take_first = (is_maximum ? a > b : a < b) | (keeps_nan & (a != a)) | (!keeps_nan & (b != b)); \
        Bits picked = y ^ ((x ^ y) & -(Bits)take_first);                                                   \
        return T##_from_bits(picked ^ ((picked ^ equal) & -(Bits)(a == b)));                               \
    }

#define ARITHMETIC(T, Bits, suffix)                                               \
    EXTREME(T, Bits)                                                              \
    FAST_LANEWISE(add_##T, T, T, a + b)                                           \
    FAST_LANEWISE(subtract_##T, T, T, a - b)                                      \
    FAST_LANEWISE(multiply_##T, T, T, (a * b))                                    \
    FAST_LANEWISE(fused_##T, T, T, fma##suffix(a, b, c))                          \
    FAST_LANEWISE(divide_##T, T, T, a / b)                                        \
    FAST_LANEWISE(reciprocal_##T, T, T, 1 / a)                                    \
    FAST_LANEWISE(minimum_##T, T, T, extreme_##T(a, b, false, in->variant))       \
    FAST_LANEWISE(maximum_##T, T, T, extreme_##T(a, b, true, in->variant))        \
    FAST_LANEWISE(compare_##T, u32, T, COMPARE | OUTCOME(3, (a != a) | (b != b))) \
    FAST_LANEWISE(negate_##T, Bits, T, T##_bits(-a))                              \
    FAST_LANEWISE(absolute_##T, Bits, T, T##_bits(fabs##suffix(a)))               \
    LANEWISE(copy_sign_##T, Bits, T, T##_bits(copysign##suffix(b, a)))            \
    LANEWISE(root_##T, T, T, a < 0 ? NAN : sqrt##suffix(a))                       \
    LANEWISE(reciprocal_root_##T, T, T, a < 0 ? NAN : 1 / sqrt((f64)a))           \
    LANEWISE(test_##T, u32, T, -(u32)in_class(fpclassify(a), in->variant))

/* clang-format off */
#define FORMS(T, rounding, flags, halves)                                                              \
    {"add " "?" rounding flags #T halves, "Ttt", .compute = add_##T},                                  \
    {"sub " "?" rounding flags #T halves, "Ttt", .compute = subtract_##T},                             \
    {"mul " "?" rounding flags #T halves, "Ttt", .compute = multiply_##T},                             \
    {"fma|mad " rounding flags #T halves, "Tttt", .compute = fused_##T},                               \
    {"div " rounding " ?ftz " #T, "Ttt", .compute = divide_##T},                                       \
    {"rcp approx|" rounding " ?ftz " #T, "Tt", .compute = reciprocal_##T},                             \
    {"sqrt approx|" rounding " ?ftz " #T, "Tt", .compute = root_##T},                                  \
    {"rsqrt approx ?ftz " #T, "Tt", .compute = reciprocal_root_##T},                                   \
    {"neg ?ftz " #T halves, "Tt", .compute = negate_##T},                                              \
    {"abs ?ftz " #T halves, "Tt", .compute = absolute_##T},                                            \
    {"min ?ftz " #T halves, "Ttt", .compute = minimum_##T},                                            \
    {"max ?ftz " #T halves, "Ttt", .compute = maximum_##T},                                            \
    {"copysign " #T, "Ttt", .compute = copy_sign_##T},                                                 \
    {"testp =finite|infinite|number|notanumber|normal|subnormal " #T, "Pt", .compute = test_##T}
/* clang-format on */

#define FLOAT_COMPARISONS COMPARISONS "|num|nan|ltu|equ|leu|gtu|neu|geu"
#define HALVES "|f16|f16x2|bf16|bf16x2"

static bool in_class(int class, int variant)
{
    bool infinite = class == FP_INFINITE, nan = class == FP_NAN, subnormal = class == FP_SUBNORMAL;
    return (bool[]){!infinite && !nan, infinite, !nan, nan, !infinite && !nan && !subnormal, subnormal}[variant];
}

/* These two see only the top 32 bits of their operand, and give only those of their result. */
static f64 coarse(f64 value)
{
    return f64_from_bits(f64_bits(value) & (fabs(value) < 0x1p-1022 ? UINT64_C(1) << 63 : ~UINT64_C(0) << 32));
}

/* clang-format off */
ARITHMETIC(f32, u32, f)
ARITHMETIC(f64, u64, )
LANEWISE(coarse_reciprocal, f64, f64, coarse(1 / coarse(a)))
LANEWISE(coarse_reciprocal_root, f64, f64, coarse(1 / sqrt(coarse(a))))
LANEWISE(divide_quickly, f32, f32, fabsf(b) > 0x1p126F ? a * copysignf(0, b) : a / b)
LANEWISE(power_of_2, f32, f32, exp2f(a))
LANEWISE(logarithm, f32, f32, log2f(a))
LANEWISE(sine, f32, f32, sinf(a))
LANEWISE(cosine, f32, f32, cosf(a))
LANEWISE(hyperbolic_tangent, f32, f32, tanhf(a))
/* clang-format on */

/* Subnormals below `least` become zeros. */
INLINE u32 flush(u32 bits, u32 least)
{
    return choose((bits & F32_MAGNITUDE) < least, bits & ~(u32)F32_MAGNITUDE, bits);
}

static void with_rounding(const Instruction *in, int rounding, u32 *out, const u32 *a, const u32 *b, const u32 *c)
{
    if (rounding != FE_TONEAREST)
        fesetround(rounding);
    in->inner(in, out, a, b, c, c);
    if (rounding != FE_TONEAREST)
        fesetround(FE_TONEAREST);
}

static void directed(LANE_PARAMETERS)
{
    with_rounding(in, in->rounding, out, first, second, third);
}

static bool gives_predicate(const Instruction *in)
{
    return in->flags & FLAG_COMPARES;
}

/* Runs the f32 function with .ftz, .sat and .relu. The result of a 16-bit fma is rounded to odd, so that rounding it
 * again is as good as rounding once. */
VECTORISED static void with_flags(LANE_PARAMETERS)
{
    u32 a[LANES], b[LANES], c[LANES], above[LANES];
    u32 least = in->flags & FLAG_FTZ ? f32_bits(in->type->element == TYPE_F16 ? 0x1p-14F : 0x1p-126F) : 0;
    FOR_LANES(lane) {
        a[lane] = flush(first[lane], least);
        b[lane] = flush(second[lane], least);
        c[lane] = flush(third[lane], least);
    }
    bool to_odd = in->operand_count == 4 && in->type->element != TYPE_F32;
    with_rounding(in, to_odd ? FE_DOWNWARD : in->rounding, out, a, b, c);
    if (to_odd) {
        with_rounding(in, FE_UPWARD, above, a, b, c);
        FOR_LANES(lane)
            out[lane] = choose(out[lane] & 1, out[lane], above[lane]);
    }
    if (gives_predicate(in))
        return;
    bool saturates = in->flags & FLAG_SAT, rectifies = in->flags & FLAG_RELU;
    FOR_LANES(lane) {
        u32 bits = flush(out[lane], least);
        f32 value = f32_from_bits(bits);
        bits = choose(saturates & (value > 1), f32_bits(1), bits);
        out[lane] = choose((saturates & !(value > 0)) | (rectifies & (value <= 0)), 0, bits);
    }
}

VECTORISED static void in_halves(LANE_PARAMETERS)
{
    bool is_f16 = in->type->element == TYPE_F16;
    u32 wide[3][LANES], result[LANES];
    memset(out, 0, sizeof(result));
    for (int shift = 0; shift < 16 * in->type->parts; shift += 16) {
        for (int i = 0; i < 3; i++) {
            const u32 *operand = i == 0 ? first : i == 1 ? second : third;
            FOR_LANES(lane)
                wide[i][lane] = choose(is_f16, f32_bits(f16_decode(operand[lane] >> shift)),
                                       f32_bits(bf16_decode(operand[lane] >> shift)));
        }
        with_flags(in, result, wide[0], wide[1], wide[2], wide[2]);
        FOR_LANES(lane)
            out[lane] |= choose(is_f16, f16_encode(get_f32(result, lane)), bf16_encode(get_f32(result, lane))) << shift;
    }
    if (gives_predicate(in))
        memcpy(out, result, sizeof(result));
}

void float_adapt(Instruction *in)
{
    static Lanewise *const by_width[] = {with_flags, in_halves};
    bool is_half = type_is_small_float(in->type->element);
    in->inner = in->compute;
    if (is_half || (in->flags & (FLAG_FTZ | FLAG_SAT) && in->type->element == TYPE_F32))
        in->compute = by_width[is_half];
    else if (in->rounding != FE_TONEAREST)
        in->compute = directed;
}

const Form float_forms[] = {
    {"rcp approx ftz f64", "Tt", .compute = coarse_reciprocal},
    {"rsqrt approx ftz f64", "Tt", .compute = coarse_reciprocal_root},
    FORMS(f32, "rn|rz|rm|rp", " ?ftz ?sat ", HALVES),
    FORMS(f64, "rn|rz|rm|rp", " ", ""),
    {"fma rn ?ftz relu -" HALVES, "Tttt", .compute = fused_f32},
    {"min ?ftz =-|NaN f32" HALVES, "Ttt", .compute = minimum_f32},
    {"max ?ftz =-|NaN f32" HALVES, "Ttt", .compute = maximum_f32},
    {"setp " FLOAT_COMPARISONS " ?ftz f32|f16|bf16", "Ptt", .compute = compare_f32},
    {"setp " FLOAT_COMPARISONS " f64", "Ptt", .compute = compare_f64},
    {"div full ?ftz f32", "Ttt", .compute = divide_f32},
    {"div approx ?ftz f32", "Ttt", .compute = divide_quickly},
    {"ex2 approx ?ftz f32" HALVES, "Tt", .compute = power_of_2},
    {"tanh approx f32" HALVES, "Tt", .compute = hyperbolic_tangent},
    {"lg2 approx ?ftz f32", "Tt", .compute = logarithm},
    {"sin approx ?ftz f32", "Tt", .compute = sine},
    {"cos approx ?ftz f32", "Tt", .compute = cosine},
    {0},
};
