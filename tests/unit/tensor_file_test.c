/* Damaged tensor files, and the comparison with the interpreter. tests/lit/tools checks good files against NumPy. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/runtime_support.h"
#include "tools/tensors/compare.h"
#include "tools/tensors/formats.h"

/* From a block of exactly that size, so that AddressSanitizer sees any overrun. */
static bool read_copy(const char *data, size_t size, bool is_archive, Arena *arena, Tensors *tensors, Diag *diag)
{
    Bytes file = {arena_copy(arena, data, size), (int64_t)size};
    *tensors = (Tensors){0};
    if (is_archive)
        return npz_read(arena, "in.npz", file, tensors, diag);
    return npy_read(arena, "in.npy", file, &(Tensor){0}, diag);
}

static void damage_is_an_error_or_harmless(void **state)
{
    (void)state;
    Arena arena = {0};
    Diag diag = {0};
    Tensors tensors = {0};
    int16_t values[6] = {1, 2, 3, 4, 5, 6};
    Array arrays[] = {{"out_0", TYPE_S16, .dims = DIMS(2, 3)}, {"out_1", TYPE_F32, .dims = DIMS(0)}};
    char *data = NULL;
    size_t size = 0;
    OutputFile file = {.stream = open_memstream(&data, &size)};
    npz_write(&file, (Arrays){arrays, 2}, (void *[]){values, values}, false);
    expect_success(output_commit(&file, &diag) && read_copy(data, size, true, &arena, &tensors, &diag), &diag);
    assert_int_equal(tensors.count, 2);
    for (size_t at = 0; at < size; at++) {
        data[at] = (char)~data[at];
        if (read_copy(data, size, true, &arena, &tensors, &diag))
            assert_memory_equal(tensors.at[0].data, values, sizeof values);
        else
            expect_error(&diag, "cannot read 'in.npz");
        data[at] = (char)~data[at];
        assert_false(read_copy(data, at, true, &arena, &tensors, &diag));
        expect_error(&diag, "truncated");
    }
    free(data);

    Writer single = {.arena = &arena};
    npy_write_header(&arrays[0], &single);
    assert_int_equal(single.length % 64, 0);
    writer_bytes(&single, values, sizeof values);
    for (size_t at = 0; at < single.length; at++) {
        assert_false(read_copy(single.data, at, false, &arena, &tensors, &diag));
        expect_error(&diag, "cannot read 'in.npy'");
    }
    arena_release(&arena);
}

static bool agree(float got, float want, float others, Tolerance tolerance, Diag *diag)
{
    Array array = {.type = TYPE_F32, .dims = DIMS(2, 3)};
    float gots[] = {others, others, others, others, got, -1e38F},
          wants[] = {others, others, others, others, want, -1e38F};
    return compare_results((Arrays){&array, 1}, (void *[]){gots}, (void *[]){wants}, tolerance, "the interpreter's",
                           diag);
}

static void the_tolerance_follows_the_values(void **state)
{
    (void)state;
    Diag diag = {0};
    Tolerance plain = {0}, bounds = {.has_bounds = true, .absolute = 0.5, .relative = 0.1};
    assert_true(agree(0.01F, 0, 1000, plain, &diag));
    assert_true(agree(NAN, -NAN, 1, plain, &diag));
    assert_true(agree(1.005F, 1, 1, (Tolerance){.floor = 0.01}, &diag));
    assert_true(agree(0.4F, 0, 1, bounds, &diag) && agree(109, 100, 1, bounds, &diag));
    assert_false(agree(1.25F, 1, 1, plain, &diag));
    expect_error(&diag,
                 "out_0, f32[2,3]: 1 of 6 differ; the worst is at [1,1], 1.25 for the interpreter's 1, where 0.0002");
    assert_false(agree(2e-20F, 1e-20F, 1e-20F, plain, &diag));
    assert_false(agree(111, 100, 1, bounds, &diag));
    assert_false(agree(NAN, 1, 1, bounds, &diag));
    assert_false(agree(3e38F, INFINITY, 1, bounds, &diag));

    Array wide = {.type = TYPE_S64};
    assert_false(compare_results((Arrays){&wide, 1}, (void *[]){&(int64_t){INT64_MAX}},
                                 (void *[]){&(int64_t){INT64_MAX - 1}}, bounds, "the interpreter's", &diag));
    diag_release(&diag);
}

/* As after a Fourier transform and its inverse, where the imaginary parts are rounding error. */
static void a_complex_number_has_one_size(void **state)
{
    (void)state;
    Diag diag = {0};
    Arrays arrays = {&(Array){.type = TYPE_C64, .dims = DIMS(2)}, 1};
    float want[] = {1, 1e-8F, 1, -2e-8F}, close[] = {1, -3e-8F, 1, 0}, far[] = {1, 1e-3F, 1, -2e-8F};
    expect_success(
        compare_results(arrays, (void *[]){close}, (void *[]){want}, (Tolerance){0}, "the interpreter's", &diag),
        &diag);
    assert_false(
        compare_results(arrays, (void *[]){far}, (void *[]){want}, (Tolerance){0}, "the interpreter's", &diag));
    expect_error(&diag, "1 of 2 differ");
    diag_release(&diag);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_is_an_error_or_harmless),
        cmocka_unit_test(the_tolerance_follows_the_values),
        cmocka_unit_test(a_complex_number_has_one_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
