/* Integer, bit and predicate instructions, and moves. Where only the low bits matter, 32-bit functions serve 16. */
#include "simulator/ptx/machine.h"

__extension__ typedef __int128 s128;
__extension__ typedef unsigned __int128 u128;

#define SIGNLESS(bits, T)                                                                   \
    FAST_LANEWISE(move_##bits, T, T, a)                                                     \
    FAST_LANEWISE(subtract_##bits, T, T, a - b)                                             \
    FAST_LANEWISE(multiply_add_##bits, T, T, (a * b + c))                                   \
    FAST_LANEWISE(multiply_##bits, T, T, (a * b))                                           \
    LANEWISE(negate_##bits, T, T, -a)                                                       \
    FAST_LANEWISE(and_##bits, T, T, (a & b))                                                \
    FAST_LANEWISE(or_##bits, T, T, a | b)                                                   \
    FAST_LANEWISE(xor_##bits, T, T, a ^ b)                                                  \
    LANEWISE(not_##bits, T, T, ~a)                                                          \
    FAST_LANEWISE(shift_left_##bits, T, T, a << b % (bits) & -(T)((u32)b < (bits)))         \
    FAST_LANEWISE(select_##bits, T, T, b ^ ((a ^ b) & (T)(s32)c))                           \
    LANEWISE(population_##bits, u32, T, __builtin_popcountll(a))                            \
    LANEWISE(leading_zeros_##bits, u32, T, a ? __builtin_clzll(a) - (64 - (bits)) : (bits)) \
    LANEWISE(reverse_##bits, T, T, reverse_bits(a) >> (64 - (bits)))                        \
    LANEWISE(insert_##bits, T, T, insert_field(a, b, (u8)c, (u8)fourth[lane]))

/* PTX leaves division by zero open. The hardware gives all ones. */
#define BY_SIGN(T, Unsigned, Wide, bits, is_signed, SPEED)                                                        \
    SPEED(compare_##T, u32, T, COMPARE)                                                                           \
    SPEED(minimum_##T, T, T, a < b ? a : b)                                                                       \
    SPEED(maximum_##T, T, T, a > b ? a : b)                                                                       \
    SPEED(shift_right_##T, T, T,                                                                                  \
          (a >> (second[lane] < (bits) ? second[lane] : (bits)-1)) & -(T)((is_signed) | (second[lane] < (bits)))) \
    SPEED(high_##T, T, T, (Unsigned)((Wide)a * b >> (bits)) + (Unsigned)c)                                        \
    LANEWISE(divide_##T, T, T, b == 0 ? (T)-1 : (is_signed) && b == (T)-1 ? (T)(0 - (Unsigned)a) : (T)(a / b))    \
    LANEWISE(remainder_##T, T, T, b == 0 ? (T)-1 : (is_signed) && b == (T)-1 ? (T)0 : (T)(a % b))

/* A missing third operand is 0, so that one function serves mul and mad. */
/* clang-format off */
#define SIGN_FORMS(T, untyped)                                                \
    {"setp " COMPARISONS " " #T untyped, "Ptt", .compute = compare_##T},      \
    {"min " #T, "Ttt", .compute = minimum_##T},                               \
    {"max " #T, "Ttt", .compute = maximum_##T},                               \
    {"shr " #T untyped, "Ttu", .compute = shift_right_##T},                   \
    {"mul hi " #T, "Ttt", .compute = high_##T},                               \
    {"mad hi " #T, "Tttt", .compute = high_##T},                              \
    {"div " #T, "Ttt", .compute = divide_##T},                                \
    {"rem " #T, "Ttt", .compute = remainder_##T}

#define SIGNLESS_FORMS(bits, integers, untyped, floats)                              \
    {"mov " integers "|" untyped "|" floats, "Tt", .compute = move_##bits},          \
    {"selp " integers "|" untyped "|" floats, "Tttp", .compute = select_##bits},     \
    {"add " integers, "Ttt", .compute = add_##bits},                                 \
    {"sub " integers, "Ttt", .compute = subtract_##bits},                            \
    {"mul lo " integers, "Ttt", .compute = multiply_##bits},                         \
    {"mad lo " integers, "Tttt", .compute = multiply_add_##bits},                    \
    {"neg " integers, "Tt", .compute = negate_##bits},                               \
    {"and " untyped, "Ttt", .compute = and_##bits},                                  \
    {"or " untyped, "Ttt", .compute = or_##bits},                                    \
    {"xor " untyped, "Ttt", .compute = xor_##bits},                                  \
    {"not " untyped, "Tt", .compute = not_##bits},                                   \
    {"shl " untyped, "Ttu", .compute = shift_left_##bits},                           \
    {"popc b" #bits, "Ut", .compute = population_##bits},                            \
    {"clz b" #bits, "Ut", .compute = leading_zeros_##bits},                          \
    {"brev b" #bits, "Tt", .compute = reverse_##bits},                               \
    {"bfi b" #bits, "Tttuu", .compute = insert_##bits}
/* clang-format on */

typedef uint8_t u8;

static bool is_signed(const PtxType *type)
{
    return type_is(type->element, CLASS_SIGNED);
}

static u64 low_bits(unsigned count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static u64 reverse_bits(u64 value)
{
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    return __builtin_bswap64((value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f));
}

static u64 insert_field(u64 field, u64 base, unsigned position, unsigned length)
{
    return position < 64 ? base ^ ((base ^ field << position) & low_bits(length) << position) : base;
}

/* The value is extended to 64 bits. */
static u64 extract_field(u64 value, bool with_sign, unsigned position, unsigned length)
{
    u64 shifted = (u64)((with_sign ? (s128)(s64)value : (s128)value) >> (position < 64 ? position : 64));
    bool negative = with_sign && length && length < 64 && shifted >> (length - 1) & 1;
    return negative ? shifted | ~low_bits(length) : shifted & low_bits(length);
}

static u32 find_top_bit(const Instruction *in, u64 value)
{
    u64 bits = is_signed(in->type) && (s64)value < 0 ? ~value : value;
    if (!bits)
        return UINT32_MAX;
    u32 position = 63 - (u32)__builtin_clzll(bits);
    return in->variant ? 8U * in->type->bytes - 1 - position : position;
}

INLINE u32 permute_byte(u32 low, u32 high, u32 selector)
{
    u32 byte = choose(selector & 4, high, low) >> (selector & 3) * 8 & 0xff;
    return choose(selector & 8, (byte >> 7) * 0xff, byte);
}

static u32 look_up_bits(u32 a, u32 b, u32 c, u32 table)
{
    u32 result = 0;
    for (int row = 0; row < 8; row++)
        result |= table >> row & 1 ? (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) : 0;
    return result;
}

static u32 dot_bytes(const Instruction *in, u32 a, u32 b, u32 sum)
{
    for (int i = 0; i < 4; i++, a >>= 8, b >>= 8)
        sum += (u32)((is_signed(in->type) ? (int8_t)a : (u8)a) * (is_signed(in->source_type) ? (int8_t)b : (u8)b));
    return sum;
}

/* The halves of `a` times the lower or the upper two bytes of `b`. */
static u32 dot_halves(const Instruction *in, u32 a, u32 b, u32 sum)
{
    b >>= 16 * in->variant;
    for (int i = 0; i < 2; i++, a >>= 16, b >>= 8)
        sum += (u32)((is_signed(in->type) ? (int16_t)a : (u16)a) * (is_signed(in->source_type) ? (int8_t)b : (u8)b));
    return sum;
}

INLINE u32 funnel_shift(u32 low, u32 high, u32 count, bool left, bool clamp)
{
    u32 amount = count & 31;
    u32 shifted = choose(left, high << amount | low >> 1 >> (31 - amount), low >> amount | high << 1 << (31 - amount));
    return choose(clamp & (count > 31), choose(left, low, high), shifted);
}

/* Every address takes one, and a carry between planes is quicker than joining them. */
VECTORISED static void add_64(LANE_PARAMETERS)
{
    FOR_LANES(lane) {
        u32 low = out[lane] = first[lane] + second[lane];
        out[LANES + lane] = first[LANES + lane] + second[LANES + lane] + (low < first[lane]);
    }
}

/* clang-format off */
FAST_LANEWISE(add_32, u32, u32, a + b)
SIGNLESS(32, u32)
SIGNLESS(64, u64)
BY_SIGN(s16, u16, s32, 16, true, LANEWISE)
BY_SIGN(u16, u16, u32, 16, false, LANEWISE)
BY_SIGN(s32, u32, s64, 32, true, FAST_LANEWISE)
BY_SIGN(u32, u32, u64, 32, false, FAST_LANEWISE)
BY_SIGN(s64, u64, s128, 64, true, FAST_LANEWISE)
BY_SIGN(u64, u64, u128, 64, false, FAST_LANEWISE)
LANEWISE(absolute_s16, u32, s16, a < 0 ? -a : a)
LANEWISE(absolute_s32, u32, s32, a < 0 ? -(u32)a : (u32)a)
LANEWISE(absolute_s64, u64, s64, a < 0 ? -(u64)a : (u64)a)
LANEWISE(wide_s16, u32, s16, (u32)(a * b) + third[lane])
LANEWISE(wide_u16, u32, u16, (u32)a * b + third[lane])
FAST_LANEWISE(wide_s32, u64, s32, (u64)((s64)a * b) + get_u64(third, lane))
FAST_LANEWISE(wide_u32, u64, u32, (u64)a * b + get_u64(third, lane))
LANEWISE(multiply_s24, u32, u32, (u32)((s32)(a << 8) >> 8) * (u32)((s32)(b << 8) >> 8) + c)
LANEWISE(multiply_u24, u32, u32, (a & 0xffffff) * (b & 0xffffff) + c)
LANEWISE(extract_32, u32, u32, extract_field(get_typed(in->type, first, lane), is_signed(in->type), (u8)b, (u8)c))
LANEWISE(extract_64, u64, u64, extract_field(a, is_signed(in->type), (u8)b, (u8)c))
LANEWISE(top_bit, u32, u32, find_top_bit(in, get_typed(in->type, first, lane)))
FAST_LANEWISE(permute, u32, u32, permute_byte(a, b, c) | permute_byte(a, b, c >> 4) << 8 |
                                 permute_byte(a, b, c >> 8) << 16 | permute_byte(a, b, c >> 12) << 24)
LANEWISE(look_up, u32, u32, look_up_bits(a, b, c, fourth[lane]))
LANEWISE(dot_2, u32, u32, dot_halves(in, a, b, c))
LANEWISE(dot_4, u32, u32, dot_bytes(in, a, b, c))
FAST_LANEWISE(funnel_left, u32, u32, funnel_shift(a, b, c, true, in->variant))
FAST_LANEWISE(funnel_right, u32, u32, funnel_shift(a, b, c, false, in->variant))
FAST_LANEWISE(pack_words, u64, u32, a | (u64)b << 32)
FAST_LANEWISE(pack_halves, u32, u32, (a & 0xffff) | b << 16)
LANEWISE(pack_4_halves, u64, u16, a | (u64)b << 16 | (u64)c << 32 | (u64)fourth[lane] << 48)
LANEWISE(pack_bytes, u32, u32, (a & 0xff) | (b & 0xff) << 8 | (c & 0xff) << 16 | fourth[lane] << 24)
/* clang-format on */

VECTORISED static void unpack(Warp *warp, const Instruction *in, uint32_t mask)
{
    u32 whole[2 * LANES], part[LANES];
    memcpy(whole, warp_plane(warp, in->operands[in->vector]), sizeof(whole));
    for (size_t i = 0; i < in->vector; i++) {
        size_t bit = i * 8 * in->type->bytes / in->vector;
        FOR_LANES(lane)
            part[lane] = whole[bit / 32 * LANES + lane] >> bit % 32;
        plane_merge(warp_plane(warp, in->operands[i]), part, mask);
    }
}

/* add, sub and mad, with the carry flag coming in (opcodes that end in c) or going out (.cc). */
static void with_carry(Warp *warp, const Instruction *in, uint32_t mask)
{
    bool carries_in = in->spelling[3] == 'c', subtracts = in->spelling[0] == 's', multiplies = in->operand_count == 4;
    unsigned bits = 8U * in->type->bytes;
    u32 *result = warp_plane(warp, in->operands[0]);
    FOR_MASK(lane, mask) {
        u128 value[4] = {0};
        for (int i = 1; i < in->operand_count; i++) {
            u64 operand = get_typed(in->type, warp_plane(warp, in->operands[i]), (int)lane);
            value[i] = is_signed(in->type) ? (u128)(s64)operand : operand;
        }
        u128 a = (multiplies ? value[1] * value[2] >> in->variant * bits : value[1]) & low_bits(bits);
        u128 b = (value[in->operand_count - 1] & low_bits(bits)) + (carries_in && warp->carry >> lane & 1);
        u128 sum = subtracts ? a - b : a + b;
        if (in->flags & FLAG_CC)
            warp->carry = (warp->carry & ~(1U << lane)) | (u32)(sum >> bits & 1) << lane;
        if (bits == 64)
            put_u64(result, (int)lane, (u64)sum);
        else
            result[lane] = (u32)sum;
    }
}

#define CARRY_TYPES " u32|s32|u64|s64"

const Form integer_forms[] = {
    SIGNLESS_FORMS(32, "s16|u16|s32|u32", "b16|b32|pred", "f32"),
    SIGNLESS_FORMS(64, "s64|u64", "b64", "f64"),
    SIGN_FORMS(s16, ""),
    SIGN_FORMS(u16, "|b16"),
    SIGN_FORMS(s32, ""),
    SIGN_FORMS(u32, "|b32"),
    SIGN_FORMS(s64, ""),
    SIGN_FORMS(u64, "|b64"),
    {"setp =-|lo|-|ls|hi|-|hs u16", "Ptt", .compute = compare_u16},
    {"setp =-|lo|-|ls|hi|-|hs u32", "Ptt", .compute = compare_u32},
    {"setp =-|lo|-|ls|hi|-|hs u64", "Ptt", .compute = compare_u64},
    {"abs s16", "Tt", .compute = absolute_s16},
    {"abs s32", "Tt", .compute = absolute_s32},
    {"abs s64", "Tt", .compute = absolute_s64},
    {"mul|mad wide s16", "Wtt?w", .compute = wide_s16},
    {"mul|mad wide u16", "Wtt?w", .compute = wide_u16},
    {"mul|mad wide s32", "Wtt?w", .compute = wide_s32},
    {"mul|mad wide u32", "Wtt?w", .compute = wide_u32},
    {"mul24|mad24 lo s32", "Ttt?t", .compute = multiply_s24},
    {"mul24|mad24 lo u32", "Ttt?t", .compute = multiply_u24},
    {"bfe s32|u32", "Ttuu", .compute = extract_32},
    {"bfe s64|u64", "Ttuu", .compute = extract_64},
    {"bfind ?=-|shiftamt s32|u32|s64|u64", "Ut", .compute = top_bit},
    {"prmt b32", "Tttt", .compute = permute},
    {"lop3 b32", "Ttttt", .compute = look_up},
    {"dp2a =lo|hi u32|s32 u32|s32", "Tttt", .compute = dot_2},
    {"dp4a u32|s32 u32|s32", "Tttt", .compute = dot_4},
    {"shf l =wrap|clamp b32", "Tttt", .compute = funnel_left},
    {"shf r =wrap|clamp b32", "Tttt", .compute = funnel_right},
    {"mov pack v2 b64", "Tuu", .compute = pack_words},
    {"mov pack v2 b32", "Tuu", .compute = pack_halves},
    {"mov pack v4 b64", "Tuuuu", .compute = pack_4_halves},
    {"mov pack v4 b32", "Tuuuu", .compute = pack_bytes},
    {"mov unpack v2 b16|b32|b64", "UUt", .execute = unpack},
    {"mov unpack v4 b32|b64", "UUUUt", .execute = unpack},
    {"add|sub|addc|subc ?cc" CARRY_TYPES, "Ttt", .execute = with_carry},
    {"mad|madc =lo|hi ?cc" CARRY_TYPES, "Tttt", .execute = with_carry},
    {0},
};
