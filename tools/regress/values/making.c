/* Functions that make arrays, or change their type. */
#include "tools/regress/values/function.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/integer.h"

static Datum *convert(Call *call)
{
    Datum *value = call->given[0];
    return datum_cast(
        call->c, value,
        argument_type(call->c, call->given[1], call->given[1] ? TYPE_COUNT : datum_array(call->c, value)->type));
}

static Datum *view(Call *call)
{
    const Datum *a = call->given[0];
    ElementType type = argument_type(call->c, call->given[1], TYPE_COUNT);
    Dims dims = *a->dims;
    int64_t *last = dims.count ? &dims.at[dims.count - 1] : &(int64_t){1}, bytes = *last * type_bytes(a->type);
    *last = bytes / type_bytes(type);
    if (bytes % type_bytes(type) || (!dims.count && *last != 1))
        calculator_fail(call->c, "the last axis does not make whole elements of %s", type_name(type));
    return datum_from_bytes(call->c, type, dims, datum_bytes(call->c, a));
}

static Datum *near(Call *call)
{
    Datum *pair = datum_create(call->c, DATUM_NEAR);
    VEC_PUSH(call->c->arena, &pair->items, call->given[0]);
    VEC_PUSH(call->c->arena, &pair->items, datum_cast(call->c, call->given[1], TYPE_F64));
    const Datum *tolerance = pair->items.at[1];
    if (tolerance->dims->count || !(creall(*tolerance->at) >= 0) || isinf(creall(*tolerance->at)))
        calculator_fail(call->c, "a tolerance is one finite number that is not negative");
    return pair;
}

static Datum *make_complex(Call *call)
{
    Datum *real = datum_cast(call->c, call->given[0], TYPE_F64),
          *imaginary = datum_cast(call->c, call->given[1], TYPE_F64);
    if (real->dims->count || imaginary->dims->count)
        calculator_fail(call->c, "complex takes two numbers");
    return datum_number(call->c, TYPE_C128, CMPLXL(creall(*real->at), creall(*imaginary->at)));
}

static Datum *ramp(Call *call)
{
    Dims dims = *datum_zeros(call->c, TYPE_S64, argument_integers(call->c, call->given[0]))->dims;
    return strided_places(call->c, dims, dims_row_major_strides(dims), 0);
}

/* The Mersenne Twister MT19937 from the seed 0, which is the stream of NumPy's RandomState(0). */
static uint32_t draw(Calculator *c)
{
    enum { LAG = 397 };
    uint32_t *state = c->twister;
    for (uint32_t i = 1; !c->draws && i < TWISTER_WORDS; i++)
        state[i] = 1812433253U * (state[i - 1] ^ state[i - 1] >> 30) + i;
    int64_t at = c->draws++ % TWISTER_WORDS;
    uint32_t joined = (state[at] & 0x80000000U) | (state[(at + 1) % TWISTER_WORDS] & 0x7fffffffU);
    uint32_t word = state[at] = state[(at + LAG) % TWISTER_WORDS] ^ joined >> 1 ^ (joined & 1 ? 0x9908b0dfU : 0);
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680U;
    word ^= word << 15 & 0xefc60000U;
    return word ^ word >> 18;
}

/* As its randint(-9, 10): five bits, drawn again until they are in range. */
static Datum *noise(Call *call)
{
    enum { LARGEST = 9, BITS = 31 };
    Datum *array = datum_zeros(call->c, TYPE_S64, argument_integers(call->c, call->given[0]));
    for (int64_t i = 0, count = datum_size(array); i < count;) {
        int value = (int)(draw(call->c) & BITS) - LARGEST;
        if (value <= LARGEST)
            array->at[i++] = value;
    }
    return array;
}

static Datum *range(Call *call)
{
    Calculator *c = call->c;
    Datum *const *given = call->given;
    int64_t start = given[1] ? datum_integer(c, given[0]) : 0, stop = datum_integer(c, given[given[1] != NULL]);
    int64_t step = given[2] ? datum_integer(c, given[2]) : 1;
    if (!step)
        calculator_fail(c, "a step cannot be zero");
    int64_t count = ceiling_divide(max_of(step < 0 ? start - stop : stop - start, 0), llabs(step));
    return datum_cast(c, strided_places(c, DIMS(count), DIMS(step), start), argument_type(c, given[3], TYPE_S64));
}

static Datum *full(Call *call)
{
    Calculator *c = call->c;
    return datum_filled(c, argument_integers(c, call->given[0]), call->given[1],
                        argument_type(c, call->given[2], datum_array(c, call->given[1])->type));
}

/* zeros and ones, of a shape or like an array. */
static Datum *uniform(Call *call)
{
    Calculator *c = call->c;
    Datum *model = call->given[0], *value = datum_number(c, TYPE_S64, call->function->name[0] == 'o');
    bool is_like = strchr(call->function->name, '_');
    return datum_filled(c, is_like ? *model->dims : argument_integers(c, model), value,
                        argument_type(c, call->given[1], is_like ? model->type : TYPE_F64));
}

/* clang-format off */
const Function making_functions[] = {
    {"near", "a tolerance", near, .is_bare = true},
    {"ramp", "*shape", ramp, .is_bare = true},
    {"noise", "*shape", noise, .is_bare = true},
    {"complex", "real imag", make_complex, .is_bare = true},
    {"range", "start ?stop ?step", range, .is_bare = true},
    {"arange", "start ?stop ?step ?dtype", .run = range},
    {"array", "object ?dtype", .run = convert},
    {"asarray", "object ?dtype", .run = convert},
    {"astype", "object dtype", .run = convert},
    {"copy", "a", .run = convert},
    {"view", "a dtype", .run = view},
    {"full", "shape fill_value ?dtype", .run = full},
    {"zeros", "shape ?dtype", .run = uniform},
    {"ones", "shape ?dtype", .run = uniform},
    {"zeros_like", "a ?dtype", .run = uniform},
    {"ones_like", "a ?dtype", .run = uniform},
    {0},
};
/* clang-format on */
