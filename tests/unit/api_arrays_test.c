/* Getting arrays to their devices through hloc.h: shards, names and checkpoints. */
#include <stdlib.h>
#include <unistd.h>

#include "simulator/memory.h"
#include "tests/unit/api_support.h"

static hloc_device *device;

static int open_device(void **state)
{
    (void)state;
    OK(hloc_device_open(HLOC_SIM, 0, &device));
    return 0;
}

static int free_device(void **state)
{
    (void)state;
    hloc_device_free(device);
    return 0;
}

static const char sharded[] = "HloModule sharded, num_partitions=4, input_output_alias={ {0}: (0, {}, may-alias) }\n"
                              "plus {\n"
                              "  a = f32[] parameter(0)\n"
                              "  b = f32[] parameter(1)\n"
                              "  ROOT c = f32[] add(a, b)\n"
                              "}\n"
                              "ENTRY main {\n"
                              "  total = f32[2,64] parameter(0), sharding={devices=[1,4]<=[4]}\n"
                              "  one = f32[] constant(1)\n"
                              "  ones = f32[2,64] broadcast(one), dimensions={}\n"
                              "  next = f32[2,64] add(total, ones)\n"
                              "  zero = f32[] constant(0)\n"
                              "  sum = f32[] reduce(next, zero), dimensions={0,1}, to_apply=plus\n"
                              "  ROOT both = (f32[2,64], f32[]) tuple(next, sum)\n"
                              "}\n";
enum { SHARDS = 4, ELEMENTS = 128, BYTES = ELEMENTS * sizeof(float), RUNS = 5 };

static void shards_stay_on_their_devices(void **state)
{
    (void)state;
    hloc_model *compiled;
    hloc_executable *executable;
    hloc_device *devices[SHARDS];
    hloc_buffer *total[SHARDS], *results[2 * SHARDS] = {0};
    float values[ELEMENTS], sum;
    OK(compile(sharded, &compiled));
    const hloc_array *array = hloc_argument(compiled, 0);
    assert_true(hloc_model_device_count(compiled) == SHARDS && array->dims[1] == 16 && array->whole_dims[1] == 64);
    for (int i = 0; i < SHARDS; i++) {
        OK(hloc_device_open(HLOC_SIM, i, &devices[i]));
        OK(hloc_buffer_create(devices[i], array->bytes, &total[i]));
        OK(hloc_buffer_create(devices[i], sizeof sum, &results[SHARDS + i]));
    }
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = (float)i;
    FAILS(hloc_executable_create(compiled, device, &executable), "count of devices is 4, not 1");
    FAILS(hloc_executable_create_on(compiled, (hloc_device *[]){device, devices[0], devices[1], devices[2]}, SHARDS,
                                    &executable),
          "devices 0 and 1 must be different GPUs");
    FAILS(hloc_shards_write(array, total, 2, values, BYTES), "and not 2");
    FAILS(hloc_shards_write(array, total, SHARDS, values, array->bytes), "takes 512 bytes, not 128");
    OK(hloc_executable_create_on(compiled, devices, SHARDS, &executable));
    OK(hloc_shards_write(array, total, SHARDS, values, BYTES));
    FAILS(hloc_enqueue(executable, total, SHARDS, results, 2 * SHARDS, NULL), "use hloc_run");
    FAILS(hloc_run(executable, (hloc_buffer *[]){total[1], total[0], total[2], total[3]}, SHARDS, results, 2 * SHARDS),
          "on another device");
    for (int i = 0; i < RUNS; i++)
        OK(hloc_run(executable, total, SHARDS, results, 2 * SHARDS));
    OK(hloc_shards_read(hloc_result(compiled, 0), total, SHARDS, values, BYTES));
    OK(hloc_shards_read(hloc_result(compiled, 1), results + SHARDS, SHARDS, &sum, sizeof sum));
    for (int i = 0; i < ELEMENTS; i++)
        assert_int_equal(values[i], i + RUNS);
    assert_int_equal(sum, ELEMENTS * (ELEMENTS - 1) / 2 + ELEMENTS * RUNS);
    hloc_executable_free(executable);
    for (int i = 0; i < SHARDS; i++) {
        hloc_buffer_free(total[i]);
        hloc_buffer_free(results[SHARDS + i]);
        hloc_device_free(devices[i]);
    }
    hloc_model_free(compiled);
    OK(hloc_compile(NULL, sharded, strlen(sharded), &(hloc_options){sizeof(hloc_options), 80, .devices = 1},
                    &compiled));
    assert_true(hloc_model_device_count(compiled) == 1 && hloc_argument(compiled, 0)->bytes == BYTES);
    hloc_model_free(compiled);
}

/* The second replica's three elements start in the middle of a byte of the whole. */
static void narrow_shards_are_packed_apart(void **state)
{
    (void)state;
    hloc_model *compiled;
    hloc_buffer *shards[2];
    uint8_t whole[] = {0x21, 0x43, 0x65}, back[3], second[2];
    OK(compile("HloModule m, replica_count=2\nENTRY e {\n  ROOT a = u4[3] parameter(0)\n}", &compiled));
    for (int i = 0; i < 2; i++)
        OK(hloc_buffer_create(device, sizeof second, &shards[i]));
    OK(hloc_shards_write(hloc_argument(compiled, 0), shards, 2, whole, sizeof whole));
    OK(hloc_buffer_read(shards[1], 0, second, sizeof second));
    assert_memory_equal(second, ((uint8_t[]){0x54, 0x06}), sizeof second);
    OK(hloc_shards_read(hloc_argument(compiled, 0), shards, 2, back, sizeof back));
    assert_memory_equal(back, whole, sizeof whole);
    for (int i = 0; i < 2; i++)
        hloc_buffer_free(shards[i]);
    hloc_model_free(compiled);
}

static const char named[] =
    "func.func @main(%w: tensor<4xi8> loc(\"p['h'][0]['w']\"), %b: tensor<4xi8> loc(\"p['h'][0]['b\\C3\\A9']\"),\n"
    "                %x: tensor<4xi8> loc(\"x\"), %spare: tensor<4xi8> loc(\"p['h'][1]['w']\"))\n"
    "    -> (tensor<4xi8> {jax.result_info = \"result['pair'][0]\"}, tensor<4xi8> {jax.result_info = \"result.sum\"},\n"
    "        tensor<4xi8> {jax.result_info = \"result['out_0']\"}) {\n"
    "  %0 = stablehlo.multiply %w, %x : tensor<4xi8>\n"
    "  %1 = stablehlo.add %0, %b : tensor<4xi8>\n"
    "  return %0, %1, %x : tensor<4xi8>, tensor<4xi8>, tensor<4xi8>\n"
    "}\n";

static void arrays_are_found_by_name(void **state)
{
    (void)state;
    hloc_model *model;
    OK(compile(named, &model));
    assert_int_equal(hloc_find_argument(model, "p['h'][0]['w']"), 0);
    assert_int_equal(hloc_find_argument(model, "h.1.w"), 3);
    assert_int_equal(hloc_find_argument(model, "x"), 2);
    assert_int_equal(hloc_find_argument(model, "w"), -1);
    assert_int_equal(hloc_find_argument(model, "other.x"), -1);
    assert_string_equal(hloc_result(model, 0)->name, "pair.0");
    assert_string_equal(hloc_result(model, 2)->name, "out_2");
    assert_int_equal(hloc_find_result(model, "sum"), 1);
    assert_int_equal(hloc_find_result(model, "out_0"), 0);
    assert_int_equal(hloc_find_result(model, "out_3"), -1);
    assert_int_equal(hloc_find_result(model, NULL), -1);
    assert_int_equal(hloc_find_argument(NULL, "x"), -1);
    hloc_model_free(model);
}

/* From a file of that header, whose data are the bytes 1, 2, 3, ... */
static hloc_error *load(const hloc_model *model, const char *header, hloc_buffer *const *arguments, int count)
{
    char path[] = "/tmp/hloc-test-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "wb");
    assert_non_null(file);
    fwrite(&(uint64_t){strlen(header)}, sizeof(uint64_t), 1, file);
    fputs(header, file);
    for (int i = 1; i <= 16; i++)
        fputc(i, file);
    fclose(file);
    hloc_error *error = hloc_arguments_load(model, (const char *[]){path}, 1, arguments, count);
    unlink(path);
    return error;
}

#define ENTRY(key, type, begin, end) \
    "\"" key "\": {\"dtype\": \"" type "\", \"shape\": [4], \"data_offsets\": [" #begin ", " #end "]}"
#define WEIGHT ENTRY("model.h.0.w", "I8", 0, 4)
#define BIAS ENTRY("model.h.0.b\\u00e9", "I8", 4, 8)

static void a_checkpoint_fills_the_buffers_that_are_given(void **state)
{
    (void)state;
    hloc_model *model;
    hloc_buffer *arguments[4] = {0};
    char bytes[4];
    OK(compile(named, &model));
    for (int i = 0; i < 4; i++)
        if (i != 2)
            OK(hloc_buffer_create(device, 4, &arguments[i]));
    OK(hloc_buffer_write(arguments[0], 0, "old!", 4));
    FAILS(load(model, "{" WEIGHT "}", arguments, 4), "p['h'][0]['b");
    FAILS(load(model, "{" WEIGHT "," ENTRY("model.h.0.b\\u00e9", "U8", 4, 8) "}", arguments, 4), "must be s8[4]");
    FAILS(load(model, "{" WEIGHT "," WEIGHT "}", arguments, 4), "twice");
    FAILS(load(model, "{" WEIGHT ",}", arguments, 4), "not valid JSON");
    FAILS(load(model, "{" WEIGHT "," ENTRY("b", "I8", 14, 18) "}", arguments, 4), "truncated");
    FAILS(load(model, "{" WEIGHT "," BIAS "}", arguments, 3), "not 3 buffers");
    FAILS(hloc_arguments_load(model, (const char *[]){"/dev/null"}, 1, arguments, 4), "not a safetensors file");
    FAILS(hloc_arguments_load(model, NULL, 1, arguments, 4), "`paths` is NULL");
    OK(hloc_buffer_read(arguments[0], 0, bytes, 4));
    assert_memory_equal(bytes, "old!", 4);

    OK(load(model,
            "{\"__metadata__\": {\"a\\\"}\": \"\\ud83d\\ude00\"}," BIAS "," ENTRY("step", "I8", 8, 12) "," WEIGHT "}  ",
            arguments, 4));
    OK(hloc_buffer_read(arguments[0], 0, bytes, 4));
    assert_memory_equal(bytes, "\1\2\3\4", 4);
    OK(hloc_buffer_read(arguments[1], 0, bytes, 4));
    assert_memory_equal(bytes, "\5\6\7\10", 4);
    for (int i = 0; i < 4; i++)
        hloc_buffer_free(arguments[i]);
    hloc_model_free(model);
}

static void a_checkpoint_is_split_over_devices(void **state)
{
    (void)state;
    hloc_model *model;
    hloc_device *second;
    hloc_buffer *shards[2];
    char bytes[2];
    OK(compile("HloModule halves, num_partitions=2\n"
               "ENTRY main {\n"
               "  w = s8[4] parameter(0), sharding={devices=[2]1,0}\n"
               "  ROOT y = s8[4] negate(w), sharding={devices=[2]1,0}\n"
               "}\n",
               &model));
    OK(hloc_device_open(HLOC_SIM, 1, &second));
    OK(hloc_buffer_create(device, 2, &shards[0]));
    OK(hloc_buffer_create(second, 2, &shards[1]));
    FAILS(load(model, "{" ENTRY("w", "I8", 0, 4) "}", (hloc_buffer *[]){shards[0], NULL}, 2), "shard 1");
    OK(load(model, "{" ENTRY("w", "I8", 0, 4) "}", shards, 2));
    for (int i = 0; i < 2; i++) {
        OK(hloc_buffer_read(shards[i], 0, bytes, 2));
        assert_memory_equal(bytes, i ? "\1\2" : "\3\4", 2);
        hloc_buffer_free(shards[i]);
    }
    hloc_device_free(second);
    hloc_model_free(model);
}

static void the_simulator_names_its_limit_on_buffers(void **state)
{
    (void)state;
    static hloc_buffer *buffers[MOST_ALLOCATIONS + 1];
    hloc_error *error = NULL;
    for (int i = 0; i < COUNT_OF(buffers) && !error; i++)
        error = hloc_buffer_create(device, 4, &buffers[i]);
    FAILS(error, "the simulator holds at most 16383 buffers");
    for (int i = 0; i < COUNT_OF(buffers); i++)
        hloc_buffer_free(buffers[i]);
    OK(hloc_buffer_create(device, 4, buffers));
    hloc_buffer_free(*buffers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_stay_on_their_devices),
        cmocka_unit_test(narrow_shards_are_packed_apart),
        cmocka_unit_test(arrays_are_found_by_name),
        cmocka_unit_test(a_checkpoint_fills_the_buffers_that_are_given),
        cmocka_unit_test(a_checkpoint_is_split_over_devices),
        cmocka_unit_test(the_simulator_names_its_limit_on_buffers),
    };
    return cmocka_run_group_tests(tests, open_device, free_device);
}
