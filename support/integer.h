/* Small integer arithmetic. Divisors are positive. */
#ifndef HLOC_SUPPORT_INTEGER_H
#define HLOC_SUPPORT_INTEGER_H

#include <assert.h>
#include <stdint.h>

static inline int64_t min_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t floor_divide(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

static inline int64_t floor_remainder(int64_t value, int64_t divisor)
{
    return value % divisor + (value % divisor < 0 ? divisor : 0);
}

static inline int64_t ceiling_divide(int64_t value, int64_t divisor)
{
    assert(divisor > 0);
    return value / divisor + (value % divisor > 0);
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return ceiling_divide(value, multiple) * multiple;
}

/* The least power of two that is at least `value`. */
static inline int64_t power_of_two_above(int64_t value)
{
    int64_t power = 1;
    while (power < value)
        power *= 2;
    return power;
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a < 0 ? -a : a;
}

#endif
