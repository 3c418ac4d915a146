/* hloc.h on the simulator. scripts/test_install.sh tests the installed libraries. */
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "api/library/handles.h"
#include "simulator/simulator.h"
#include "tests/unit/api_support.h"

/* total += 0.5 * step, in place, and the sum of the new total. */
static const char accumulate[] = "HloModule accumulate, input_output_alias={ {0}: (0, {}, may-alias) }\n"
                                 "plus {\n"
                                 "  a = f32[] parameter(0)\n"
                                 "  b = f32[] parameter(1)\n"
                                 "  ROOT c = f32[] add(a, b)\n"
                                 "}\n"
                                 "ENTRY main {\n"
                                 "  total = f32[2,64] parameter(0)\n"
                                 "  step = f32[2,64] parameter(1)\n"
                                 "  half = f32[] constant(0.5)\n"
                                 "  halves = f32[2,64] broadcast(half), dimensions={}\n"
                                 "  scaled = f32[2,64] multiply(step, halves)\n"
                                 "  next = f32[2,64] add(total, scaled)\n"
                                 "  zero = f32[] constant(0)\n"
                                 "  sum = f32[] reduce(next, zero), dimensions={0,1}, to_apply=plus\n"
                                 "  ROOT both = (f32[2,64], f32[]) tuple(next, sum)\n"
                                 "}\n";
enum { ELEMENTS = 128, BYTES = ELEMENTS * sizeof(float), THREADS = 4, RUNS = 5 };

static hloc_model *model;
static hloc_device *device;

static int open_all(void **state)
{
    (void)state;
    OK(compile(accumulate, &model));
    OK(hloc_device_open(HLOC_SIM, 0, &device));
    return 0;
}

static int free_all(void **state)
{
    (void)state;
    hloc_model_free(model);
    hloc_device_free(device);
    return 0;
}

/* These helpers assert nothing, so that any thread may call them. */

static hloc_error *create_filled(hloc_device *owner, float value, hloc_buffer **buffer)
{
    float values[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = value;
    hloc_error *error = hloc_buffer_create(owner, BYTES, buffer);
    return error ? error : hloc_buffer_write(*buffer, 0, values, BYTES);
}

/* Runs RUNS times from a total of 0, and gives the last sum. */
static hloc_error *sum_runs(hloc_executable *executable, hloc_device *owner, hloc_buffer *step, float *sum)
{
    hloc_buffer *arguments[2] = {NULL, step}, *results[2] = {0};
    hloc_error *error = create_filled(owner, 0, &arguments[0]);
    error = error ? error : hloc_buffer_create(owner, sizeof *sum, &results[1]);
    for (int i = 0; i < RUNS && !error; i++)
        error = hloc_run(executable, arguments, 2, results, 2);
    error = error ? error : hloc_buffer_read(results[1], 0, sum, sizeof *sum);
    hloc_buffer_free(arguments[0]);
    hloc_buffer_free(results[1]);
    return error;
}

static hloc_error *sum_model(hloc_model *compiled, hloc_device *owner, float *sum)
{
    hloc_executable *executable = NULL;
    hloc_buffer *step = NULL;
    hloc_error *error = hloc_executable_create(compiled, owner, &executable);
    error = error ? error : create_filled(owner, 3, &step);
    error = error ? error : sum_runs(executable, owner, step, sum);
    hloc_buffer_free(step);
    hloc_executable_free(executable);
    return error;
}

static const float expected_sum = ELEMENTS * RUNS * 0.5F * 3;

/* Also frees the model. */
static void expect_accumulates(hloc_model *compiled)
{
    float sum = 0;
    OK(sum_model(compiled, device, &sum));
    assert_true(sum == expected_sum);
    hloc_model_free(compiled);
}

static void arrays_are_described(void **state)
{
    (void)state;
    assert_int_equal(hloc_argument_count(model), 2);
    assert_int_equal(hloc_result_count(model), 2);
    const hloc_array *step = hloc_argument(model, 1), *next = hloc_result(model, 0), *sum = hloc_result(model, 1);
    assert_string_equal(step->name, "step");
    assert_true(step->type == HLOC_F32 && step->rank == 2 && step->dims[0] == 2 && step->dims[1] == 64);
    assert_true(step->bytes == BYTES && step->donor == -1 && next->donor == 0);
    assert_true(sum->rank == 0 && sum->bytes == sizeof(float) && sum->donor == -1);
    assert_true(!hloc_argument(model, 2) && !hloc_argument(model, -1) && !hloc_result(model, 2));
    assert_string_equal(hloc_model_warnings(model), "");
    assert_non_null(strstr(hloc_device_name(device), "simulated"));
}

static void cubins_survive_files_and_memory(void **state)
{
    (void)state;
    char path[] = "/tmp/hloc-api-XXXXXX";
    close(mkstemp(path));
    hloc_model *loaded;
    FAILS(hloc_model_load(path, &loaded), "truncated");
    OK(hloc_model_save(model, path));
    OK(hloc_model_load(path, &loaded));
    OK(hloc_model_save(loaded, path));
    assert_int_equal(unlink(path), 0);
    expect_accumulates(loaded);
    FAILS(hloc_model_load(path, &loaded), "No such file");
    assert_null(loaded);
    FAILS(hloc_model_load("-", &loaded), "No such file");
    FAILS(hloc_model_save(model, "/dev/full"), "cannot write");

    size_t size;
    const char *bytes = hloc_model_bytes(model, &size);
    char *block = malloc(size + 1), *unaligned = block + 1;
    OK(hloc_model_from_bytes(memcpy(unaligned, bytes, size), size, &loaded));
    unaligned[size / 2] ^= 1;
    expect_accumulates(loaded);
    FAILS(hloc_model_from_bytes(unaligned, size, &loaded), "checksum");
    free(block);
    FAILS(hloc_model_from_bytes(bytes, size - 1, &loaded), "truncated");
    FAILS(hloc_model_from_bytes(bytes, 0, &loaded), "truncated");
    FAILS(hloc_model_from_bytes(accumulate, sizeof accumulate, &loaded), "not written by `hloc compile`");
    FAILS(hloc_compile(NULL, bytes, size, NULL, &loaded), "already compiled");
}

static void compiling_reports_and_takes_options(void **state)
{
    (void)state;
    hloc_model *compiled;
    FAILS(compile("HloModule m\nENTRY e {\n  ROOT a = f32[] negate(b)\n}", &compiled), "test.hlo:3:");
    FAILS(compile("", &compiled), "error");
    FAILS(hloc_compile(NULL, accumulate, SIZE_MAX, NULL, &compiled), "no text can have");
    OK(compile("HloModule m\nENTRY e {\n  ROOT a = f32[0] iota(), iota_dimension=0, iota_dimensio=0\n}", &compiled));
    assert_non_null(strstr(hloc_model_warnings(compiled), "test.hlo:3:45: warning"));
    hloc_model_free(compiled);

    struct {
        hloc_options known;
        int later[2];
    } options = {{0}, {0}};
    size_t length = strlen(accumulate);
    FAILS(hloc_compile(NULL, accumulate, length, &options.known, &compiled), "sizeof(hloc_options)");
    options.known = (hloc_options){sizeof options, .architecture = 70};
    FAILS(hloc_compile(NULL, accumulate, length, &options.known, &compiled), "not sm_70");
    options.known.architecture = 90;
    OK(hloc_compile(NULL, accumulate, length, &options.known, &compiled));
    assert_int_equal(compiled->plan.architecture, 90);
    expect_accumulates(compiled);
    options.later[1] = 1;
    FAILS(hloc_compile(NULL, accumulate, length, &options.known, &compiled), "does not have");
}

/* total += 1 in place, split by columns, and the sum of the new total. */
static void null_is_an_error_or_harmless(void **state)
{
    (void)state;
    hloc_model *no_model;
    hloc_buffer *no_buffer;
    hloc_executable *no_executable;
    char byte;
    FAILS(hloc_compile(NULL, NULL, 0, NULL, &no_model), "hloc_compile: `text` is NULL");
    FAILS(compile(accumulate, NULL), "`model` is NULL");
    FAILS(hloc_model_load(NULL, &no_model), "`path` is NULL");
    FAILS(hloc_model_load("x", NULL), "`model` is NULL");
    FAILS(hloc_model_from_bytes(NULL, 1, &no_model), "`data` is NULL");
    FAILS(hloc_model_save(NULL, "x"), "`model` is NULL");
    FAILS(hloc_model_save(model, NULL), "`path` is NULL");
    FAILS(hloc_device_open(HLOC_SIM, 0, NULL), "`device` is NULL");
    FAILS(hloc_buffer_create(NULL, 1, &no_buffer), "`device` is NULL");
    FAILS(hloc_buffer_create(device, 1, NULL), "`buffer` is NULL");
    FAILS(hloc_buffer_wrap(device, NULL, 1, &no_buffer), "`address` is NULL");
    FAILS(hloc_buffer_wrap(NULL, NULL, 0, &no_buffer), "`device` is NULL");
    FAILS(hloc_buffer_read(NULL, 0, &byte, 1), "`buffer` is NULL");
    FAILS(hloc_executable_create(NULL, device, &no_executable), "`model` is NULL");
    FAILS(hloc_executable_create(model, NULL, &no_executable), "`device` is NULL");
    FAILS(hloc_run(NULL, NULL, 0, NULL, 0), "hloc_run: `executable` is NULL");
    FAILS(hloc_enqueue(NULL, NULL, 0, NULL, 0, NULL), "hloc_enqueue: `executable` is NULL");
    assert_true(!no_model && !no_buffer && !no_executable);
    assert_true(!hloc_argument(NULL, 0) && !hloc_result(NULL, 0) && !hloc_model_bytes(NULL, NULL));
    assert_true(!hloc_buffer_address(NULL) && !*hloc_device_name(NULL) && !*hloc_model_warnings(NULL));
    hloc_model_free(NULL);
    hloc_device_free(NULL);
    hloc_buffer_free(NULL);
    hloc_executable_free(NULL);
}

static void devices_and_buffers_check_their_ranges(void **state)
{
    (void)state;
    hloc_device *other;
    hloc_buffer *buffer, *part;
    FAILS(hloc_device_open((hloc_platform)3, 0, &other), "no platform 3");
    FAILS(hloc_device_open(HLOC_SIM, -1, &other), "no GPU -1");
    FAILS(hloc_device_open(HLOC_SIM, 8, &other), "too few GPUs");
    FAILS(hloc_buffer_create(device, (size_t)1 << 50, &buffer), "out of memory");
    FAILS(hloc_buffer_create(device, SIZE_MAX, &buffer), "no buffer can have");
    OK(create_filled(device, 1, &buffer));
    float value = 7;
    FAILS(hloc_buffer_write(buffer, BYTES - 3, &value, 4), "4 bytes at offset 509 lie outside a buffer of 512");
    FAILS(hloc_buffer_read(buffer, SIZE_MAX, &value, 4), "outside");
    FAILS(hloc_buffer_write(buffer, 0, NULL, 4), "`data` is NULL");
    OK(hloc_buffer_write(buffer, BYTES, NULL, 0));
    char *address = hloc_buffer_address(buffer);
    FAILS(hloc_buffer_wrap(device, address + 16, 4, &part), "not a multiple of 256");
    OK(hloc_buffer_wrap(device, address + HLOC_ALIGNMENT, 4, &part));
    OK(hloc_buffer_write(part, 0, &value, 4));
    hloc_buffer_free(part);
    float pair[2];
    OK(hloc_buffer_read(buffer, HLOC_ALIGNMENT, pair, sizeof pair));
    assert_true(pair[0] == 7 && pair[1] == 1);
    hloc_buffer_free(buffer);
}

#define LIST(...) ((hloc_buffer *[]){__VA_ARGS__})

static void wrong_buffers_are_refused(void **state)
{
    (void)state;
    hloc_executable *executable;
    hloc_device *other;
    hloc_buffer *total, *step, *sum, *inside, *elsewhere;
    OK(hloc_executable_create(model, device, &executable));
    OK(hloc_device_open(HLOC_SIM, 1, &other));
    OK(create_filled(other, 0, &elsewhere));
    OK(create_filled(device, 0, &total));
    OK(create_filled(device, 2, &step));
    OK(hloc_buffer_create(device, 4, &sum));
    OK(hloc_buffer_wrap(device, (char *)hloc_buffer_address(step) + HLOC_ALIGNMENT, 4, &inside));
    OK(hloc_run(executable, LIST(total, step), 2, LIST(total, sum), 2));
    FAILS(hloc_run(executable, LIST(total), 1, LIST(NULL, sum), 2), "must be 2 and 2, not 1 and 2");
    FAILS(hloc_run(executable, NULL, 2, LIST(NULL, sum), 2), "`arguments` is NULL");
    FAILS(hloc_run(executable, LIST(total, step), 2, NULL, 2), "`results` is NULL");
    FAILS(hloc_run(executable, LIST(total, NULL), 2, LIST(NULL, sum), 2), "argument 1 ('step', f32[2,64]) is NULL");
    FAILS(hloc_run(executable, LIST(total, step), 2, LIST(NULL, NULL), 2), "buffer of result 1");
    FAILS(hloc_run(executable, LIST(total, sum), 2, LIST(NULL, sum), 2), "takes 512 bytes, and its buffer has 4");
    FAILS(hloc_run(executable, LIST(total, elsewhere), 2, LIST(NULL, sum), 2), "on another device");
    FAILS(hloc_run(executable, LIST(total, step), 2, LIST(step, sum), 2), "overwrites argument 0");
    for (int again = 0; again < 2; again++)
        FAILS(hloc_run(executable, LIST(total, total), 2, LIST(NULL, sum), 2), "share memory");
    FAILS(hloc_run(executable, LIST(total, step), 2, LIST(NULL, inside), 2), "share memory");

    /* Nothing ran but the first, and the order of freeing is free. */
    hloc_device_free(other);
    OK(hloc_run(executable, LIST(total, step), 2, LIST(NULL, sum), 2));
    hloc_executable_free(executable);
    float value;
    OK(hloc_buffer_read(sum, 0, &value, sizeof value));
    assert_true(value == 2 * ELEMENTS);
    OK(hloc_buffer_read(elsewhere, 0, &value, sizeof value));
    hloc_buffer *all[] = {total, step, sum, inside, elsewhere};
    for (int i = 0; i < COUNT_OF(all); i++)
        hloc_buffer_free(all[i]);
}

static void arguments_may_be_shared_or_empty(void **state)
{
    (void)state;
    hloc_model *compiled;
    hloc_executable *executable;
    hloc_buffer *twice, *empty, *product;
    OK(compile("HloModule m\nENTRY e {\n  a = f32[128] parameter(0)\n  b = f32[128] parameter(1)\n"
               "  c = s8[0] parameter(2)\n  d = f32[128] multiply(a, b)\n  ROOT t = (f32[128], s8[0]) tuple(d, c)\n}",
               &compiled));
    OK(hloc_executable_create(compiled, device, &executable));
    hloc_model_free(compiled);
    OK(create_filled(device, 3, &twice));
    OK(hloc_buffer_create(device, 0, &empty));
    OK(hloc_buffer_create(device, BYTES, &product));
    OK(hloc_run(executable, LIST(twice, twice, empty), 3, LIST(product, empty), 2));
    float last;
    OK(hloc_buffer_read(product, BYTES - sizeof last, &last, sizeof last));
    assert_true(last == 9);
    hloc_buffer_free(twice);
    hloc_buffer_free(empty);
    hloc_buffer_free(product);
    hloc_executable_free(executable);
}

#define CUDA(field, ...) assert_int_equal(simulator_driver()->field(__VA_ARGS__), CUDA_SUCCESS)

/* The simulator runs work as late as it may, and reports two streams that touch memory with no order between them. */
static void runs_on_the_callers_memory_and_stream(void **state)
{
    (void)state;
    CUcontext context;
    CUdeviceptr memory;
    CUstream streams[2] = {0};
    float *host;
    CUDA(context_retain, &context, 0);
    CUDA(context_set_current, context);
    CUDA(allocate, &memory, 2 * BYTES + sizeof(float));
    CUDA(host_allocate, (void **)&host, BYTES, 0);
    CUDA(stream_create, &streams[1], CU_STREAM_NON_BLOCKING);
    hloc_executable *executable;
    hloc_buffer *buffers[3];
    OK(hloc_executable_create(model, device, &executable));
    for (int i = 0; i < 3; i++)
        OK(hloc_buffer_wrap(device, (char *)(uintptr_t)memory + i * BYTES, i < 2 ? BYTES : sizeof(float), &buffers[i]));
    for (int i = 0; i < COUNT_OF(streams); i++) {
        for (int j = 0; j < ELEMENTS; j++)
            host[j] = 3;
        CUDA(set_bytes, memory, 0, BYTES, streams[i]);
        CUDA(copy_to_device, memory + BYTES, host, BYTES, streams[i]);
        for (int run = 0; run < RUNS; run++)
            OK(hloc_enqueue(executable, buffers, 2, LIST(NULL, buffers[2]), 2, streams[i]));
        CUDA(copy_to_host, host, memory + 2 * BYTES, sizeof(float), streams[i]);
        assert_true(host[0] == 3);
        CUDA(stream_synchronize, streams[i]);
        assert_true(host[0] == expected_sum);
    }
    CUgraph graph;
    CUDA(capture_begin, streams[1], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    FAILS(hloc_enqueue(executable, buffers, 2, LIST(NULL, buffers[2]), 2, streams[1]), "the stream is capturing");
    CUDA(capture_end, streams[1], &graph);
    CUDA(graph_destroy, graph);
    CUDA(stream_destroy, streams[1]);
    FAILS(hloc_enqueue(executable, buffers, 2, LIST(NULL, buffers[2]), 2, &memory), "not that of a live stream");
    hloc_executable_free(executable);
    for (int i = 0; i < 3; i++)
        hloc_buffer_free(buffers[i]);
    CUDA(free, memory);
    CUDA(host_free, host);
    CUDA(context_release, 0);
}

static void the_threads_context_is_kept(void **state)
{
    (void)state;
    CUcontext second, found;
    hloc_device *opened;
    CUDA(context_retain, &second, 1);
    CUDA(context_set_current, second);
    OK(hloc_device_open(HLOC_SIM, 0, &opened));
    OK(sum_model(model, opened, &(float){0}));
    hloc_device_free(opened);
    CUDA(context_get_current, &found);
    assert_ptr_equal(found, second);
    CUDA(context_release, 1);
}

/* The locale is made here, from no files, so that none has to be installed. localedef warns of what it lacks. */
static void a_decimal_comma_changes_nothing(void **state)
{
    (void)state;
    char folder[] = "/tmp/hloc-locale-XXXXXX", text[8];
    assert_non_null(mkdtemp(folder));
    setenv("LOCPATH", folder, true);
    assert_true(
        system("cd $LOCPATH && printf '<mb_cur_max> 1\\nCHARMAP\\n<U002C> \\\\x2c\\nEND CHARMAP\\n' >map && "
               "printf 'LC_NUMERIC\\ndecimal_point \",\"\\nthousands_sep \"\"\\ngrouping -1\\nEND LC_NUMERIC\\n' |"
               " localedef -c -f ./map ./comma 2>/dev/null") != -1);
    assert_non_null(setlocale(LC_NUMERIC, "comma"));
    assert_int_equal(system("rm -r $LOCPATH"), 0);
    unsetenv("LOCPATH");
    setenv("XDG_CACHE_HOME", "/dev/null", true);
    hloc_model *compiled;
    OK(compile(accumulate, &compiled));
    assert_true(compiled->cubin.size == model->cubin.size);
    assert_memory_equal(compiled->cubin.data, model->cubin.data, model->cubin.size);
    expect_accumulates(compiled);
    snprintf(text, sizeof text, "%.1f", 0.5);
    assert_string_equal(text, "0,5");
    setlocale(LC_NUMERIC, "C");
}

static uint64_t draw(hloc_executable *executable, hloc_buffer *result)
{
    uint64_t number;
    OK(hloc_run(executable, NULL, 0, &result, 1));
    OK(hloc_buffer_read(result, 0, &number, sizeof number));
    return number;
}

static void a_seed_repeats_what_rng_draws(void **state)
{
    (void)state;
    hloc_model *drawing;
    hloc_executable *first, *second;
    hloc_buffer *result;
    OK(compile("HloModule draw\nENTRY main {\n low = u64[] constant(0)\n high = u64[] constant(9000000000000000000)\n"
               " ROOT number = u64[] rng(low, high), distribution=rng_uniform\n}\n",
               &drawing));
    OK(hloc_executable_create(drawing, device, &first));
    OK(hloc_executable_create(drawing, device, &second));
    OK(hloc_buffer_create(device, sizeof(uint64_t), &result));
    assert_true(draw(first, result) != draw(second, result));
    draw(first, result);
    OK(hloc_executable_set_seed(first, 5));
    OK(hloc_executable_set_seed(second, 5));
    for (uint64_t run = 0, previous = 0; run < RUNS; run++) {
        uint64_t number = draw(first, result);
        assert_true(number == draw(second, result) && number != previous);
        previous = number;
    }
    FAILS(hloc_executable_set_seed(NULL, 5), "`executable` is NULL");
    hloc_buffer_free(result);
    hloc_executable_free(first);
    hloc_executable_free(second);
    hloc_model_free(drawing);
}

/* Two steps, each of which tells the host its number and then asks it for the next value. */
static const char calling[] =
    "ENTRY main {\n"
    "  loop = while(tuple(s32[] constant(0), f32[] parameter(0))), condition={\n"
    "    i = get-tuple-element((s32[], f32[]) parameter(0)), index=0\n"
    "    ROOT more = compare(i, s32[] constant(2)), direction=LT\n"
    "  }, body={\n"
    "    state = (s32[], f32[]) parameter(0)\n"
    "    i = get-tuple-element(state), index=0\n"
    "    x = get-tuple-element(state), index=1\n"
    "    told = token[] custom-call(after-all(), i), custom_call_target=\"xla_ffi_python_gpu_callback\",\n"
    "      custom_call_has_side_effect=true, backend_config={index = 7 : ui64}\n"
    "    asked = (token[], f32[]) custom-call(told, x), custom_call_target=\"xla_ffi_python_gpu_callback\",\n"
    "      custom_call_has_side_effect=true, backend_config={index = 8 : ui64}\n"
    "    y = get-tuple-element(asked), index=1\n"
    "    ROOT next = tuple(add(i, s32[] constant(1)), add(y, y))\n"
    "  }\n"
    "  ROOT last = get-tuple-element(loop), index=1\n"
    "}\n";

/* Appends each step's number, plus one, to the digits of *user. */
static const char *answer(void *user, const hloc_call *call)
{
    int *digits = user;
    if (call->index == 7 && call->argument_count == 1 && !call->result_count && call->arrays[0]->type == HLOC_S32) {
        *digits = 10 * *digits + *(const int *)call->data[0] + 1;
        return NULL;
    }
    *(float *)call->data[1] = *(const float *)call->data[0] + (float)*digits;
    return *digits > 1000 ? "too many" : NULL;
}

static void callbacks_are_answered_in_order(void **state)
{
    (void)state;
    hloc_model *compiled;
    hloc_executable *executable;
    hloc_buffer *buffers[2];
    float value = 1;
    int digits = 0;
    OK(compile(calling, &compiled));
    OK(hloc_executable_create(compiled, device, &executable));
    for (int i = 0; i < 2; i++)
        OK(hloc_buffer_create(device, sizeof value, &buffers[i]));
    OK(hloc_buffer_write(buffers[0], 0, &value, sizeof value));
    FAILS(hloc_run(executable, buffers, 1, buffers + 1, 1), "test.hlo:9: the program has reached a callback");
    OK(hloc_executable_set_callback(executable, answer, &digits));
    OK(hloc_run(executable, buffers, 1, buffers + 1, 1));
    OK(hloc_buffer_read(buffers[1], 0, &value, sizeof value));
    assert_true(digits == 12 && value == 2 * (2 * (1 + 1) + 12));
    FAILS(hloc_run(executable, buffers, 1, buffers + 1, 1), "test.hlo:11: the callback failed: too many");
    for (int i = 0; i < 2; i++)
        hloc_buffer_free(buffers[i]);
    hloc_executable_free(executable);
    hloc_model_free(compiled);
}

/* Each result is inexact, subnormal or a division by zero: the first three in constants, the others in a kernel. */
static const char delicate[] = "HloModule delicate\n"
                               "ENTRY main {\n"
                               "  a = f32[3] constant({0.1, 1e-39, 1})\n"
                               "  b = f32[3] constant({3, 3, 0})\n"
                               "  x = f32[6] parameter(0)\n"
                               "  y = f32[3] slice(x), slice={[0:3]}\n"
                               "  z = f32[3] slice(x), slice={[3:6]}\n"
                               "  folded = f32[3] divide(a, b)\n"
                               "  computed = f32[3] divide(y, z)\n"
                               "  ROOT both = f32[6] concatenate(folded, computed), dimensions={0}\n"
                               "}\n";

static void run_delicate(uint32_t results[6])
{
    static const float input[] = {0.1F, 1e-39F, 1, 3, 3, 0};
    hloc_model *compiled;
    hloc_executable *executable;
    hloc_buffer *buffers[2];
    OK(compile(delicate, &compiled));
    OK(hloc_executable_create(compiled, device, &executable));
    for (int i = 0; i < 2; i++)
        OK(hloc_buffer_create(device, sizeof input, &buffers[i]));
    OK(hloc_buffer_write(buffers[0], 0, input, sizeof input));
    OK(hloc_enqueue(executable, buffers, 1, buffers + 1, 1, NULL));
    hloc_executable_free(executable);
    OK(hloc_buffer_read(buffers[1], 0, results, sizeof input));
    for (int i = 0; i < 2; i++)
        hloc_buffer_free(buffers[i]);
    hloc_model_free(compiled);
}

static void the_floating_point_environment_changes_nothing(void **state)
{
    (void)state;
    uint32_t plain[6], results[6];
    run_delicate(plain);
    fesetround(FE_DOWNWARD);
#ifdef __x86_64__
    enum { DENORMALS_ARE_ZERO = 0x40 };
    unsigned control = (_mm_getcsr() | _MM_FLUSH_ZERO_ON | DENORMALS_ARE_ZERO) & ~_MM_MASK_MASK & ~_MM_EXCEPT_MASK;
    _mm_setcsr(control);
#endif
    run_delicate(results);
    bool is_kept = fegetround() == FE_DOWNWARD;
#ifdef __x86_64__
    is_kept &= _mm_getcsr() == control;
#endif
    fesetenv(FE_DFL_ENV);
    assert_true(is_kept);
    assert_memory_equal(results, plain, sizeof plain);
}

typedef struct {
    pthread_t thread;
    hloc_executable *shared;
    hloc_buffer *step;
    hloc_error *error;
    float sums[2];
} Worker;

static void *work(void *argument)
{
    Worker *worker = argument;
    hloc_model *own;
    hloc_error *error = compile(accumulate, &own);
    error = error ? error : sum_model(own, device, &worker->sums[0]);
    worker->error = error ? error : sum_runs(worker->shared, device, worker->step, &worker->sums[1]);
    hloc_model_free(own);
    return NULL;
}

static void threads_compile_and_run(void **state)
{
    (void)state;
    Worker common = {0}, workers[THREADS];
    OK(hloc_executable_create(model, device, &common.shared));
    OK(create_filled(device, 3, &common.step));
    for (int i = 0; i < THREADS; i++) {
        workers[i] = common;
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        OK(workers[i].error);
        assert_true(workers[i].sums[0] == expected_sum && workers[i].sums[1] == expected_sum);
    }
    hloc_buffer_free(common.step);
    hloc_executable_free(common.shared);
}

/* A call may fail unseen: in a capture, which falls back, or while freeing. */
static void any_driver_call_may_fail(void **state)
{
    (void)state;
    int errors = 0;
    for (int number = 1, calls = 1; number <= calls; number++) {
        hloc_device *watched;
        OK(hloc_device_open(HLOC_SIM, 0, &watched));
        watched->platform = spy_platform();
        spy.fail_at = number;
        float sum = 0;
        hloc_error *error = sum_model(model, watched, &sum);
        assert_true(error ? strstr(hloc_error_message(error), spy.failed) != NULL : sum == expected_sum);
        errors += error != NULL;
        calls = spy.failed ? number + 1 : 0;
        hloc_error_free(error);
        hloc_device_free(watched);
    }
    assert_true(errors > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_are_described),
        cmocka_unit_test(cubins_survive_files_and_memory),
        cmocka_unit_test(compiling_reports_and_takes_options),
        cmocka_unit_test(null_is_an_error_or_harmless),
        cmocka_unit_test(devices_and_buffers_check_their_ranges),
        cmocka_unit_test(wrong_buffers_are_refused),
        cmocka_unit_test(arguments_may_be_shared_or_empty),
        cmocka_unit_test(runs_on_the_callers_memory_and_stream),
        cmocka_unit_test(the_threads_context_is_kept),
        cmocka_unit_test(a_decimal_comma_changes_nothing),
        cmocka_unit_test(a_seed_repeats_what_rng_draws),
        cmocka_unit_test(callbacks_are_answered_in_order),
        cmocka_unit_test(the_floating_point_environment_changes_nothing),
        cmocka_unit_test(threads_compile_and_run),
        cmocka_unit_test(any_driver_call_may_fail),
    };
    return cmocka_run_group_tests(tests, open_all, free_all);
}
