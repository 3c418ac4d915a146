/* Matrix products through cuBLASLt. It is column-major, so the row-major D = A B is given to it as D' = B' A'. */
#include <inttypes.h>

#include "runtime/step.h"
#include "support/element.h"
#include "support/integer.h"
#include "support/library.h"

enum { SMALL_WORKSPACE = 4 << 20, SM_90_WORKSPACE = 32 << 20 };

#define SYMBOL(field, function, symbol) {symbol, offsetof(BlasCalls, field)},
static const LibrarySymbol symbols[] = {BLAS_CALLS(SYMBOL)};

static const Library blas_library = {
    .title = "cuBLASLt",
    .files = {"libcublasLt.so.13", "libcublasLt.so.12"},
    .remedy = "install the CUDA 12 or 13 toolkit, or NVIDIA's nvidia-cublas wheel, and set CUDA_HOME to its folder",
    .symbols = symbols,
    .symbol_count = COUNT_OF(symbols),
};

/* `compute` and `scale`, the type of alpha and beta, go by the operands' type. */
static const struct {
    bool is_known;
    cudaDataType_t data;
    cublasComputeType_t compute;
    ElementType scale;
} blas_types[TYPE_COUNT] = {
    [TYPE_S8] = {true, CUDA_R_8I, CUBLAS_COMPUTE_32I, TYPE_S32},
    [TYPE_S32] = {true, CUDA_R_32I, CUBLAS_COMPUTE_32I, TYPE_S32},
    [TYPE_F8E4M3FN] = {true, CUDA_R_8F_E4M3, CUBLAS_COMPUTE_32F, TYPE_F32},
    [TYPE_F8E5M2] = {true, CUDA_R_8F_E5M2, CUBLAS_COMPUTE_32F, TYPE_F32},
    [TYPE_F16] = {true, CUDA_R_16F, CUBLAS_COMPUTE_32F, TYPE_F32},
    [TYPE_BF16] = {true, CUDA_R_16BF, CUBLAS_COMPUTE_32F, TYPE_F32},
    [TYPE_F32] = {true, CUDA_R_32F, CUBLAS_COMPUTE_32F, TYPE_F32},
    [TYPE_F64] = {true, CUDA_R_64F, CUBLAS_COMPUTE_64F, TYPE_F64},
    [TYPE_C64] = {true, CUDA_C_32F, CUBLAS_COMPUTE_32F, TYPE_C64},
    [TYPE_C128] = {true, CUDA_C_64F, CUBLAS_COMPUTE_64F, TYPE_C128},
};

/* What an executable's products share. They run on one stream, so one workspace serves. */
typedef struct {
    const Device *device;
    BlasCalls calls;
    cublasLtHandle_t handle;
    CUdeviceptr workspace;
    uint64_t workspace_bytes;
} Blas;

typedef struct {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
    cublasLtMatmulHeuristicResult_t choice;
    _Alignas(16) char alpha[16], beta[16];
} Product;

static bool check(const Blas *blas, size_t field, cublasStatus_t status, Diag *diag)
{
    return status == CUBLAS_STATUS_SUCCESS || device_report(blas->device, symbols[field / sizeof(void (*)(void))].name,
                                                            blas->calls.status_name(status), diag);
}

#define BLAS_CALL(blas, diag, field, ...) \
    check(blas, offsetof(BlasCalls, field), (blas)->calls.field(__VA_ARGS__), diag)
/* The library checks the size of each attribute's value. */
#define BLAS_SET(blas, diag, field, object, attribute, Type, value) \
    BLAS_CALL(blas, diag, field, object, attribute, &(Type){value}, sizeof(Type))

static bool matrix_fits(Matrix matrix, int64_t batch, int64_t rows, int64_t columns, Buffer buffer)
{
    int64_t lines = matrix.transposed ? columns : rows, length = matrix.transposed ? rows : columns;
    int64_t room = buffer.bytes / type_bytes(matrix.type) - length;
    if (room < 0 || matrix.leading < length || matrix.batch_stride < 0 || matrix.batch_stride > MAX_PLAN_BYTES ||
        lines - 1 > room / matrix.leading)
        return false;
    room -= (lines - 1) * matrix.leading;
    return buffer.offset % type_bytes(matrix.type) == 0 &&
           (!matrix.batch_stride || batch - 1 <= room / matrix.batch_stride);
}

static bool is_known(ElementType type)
{
    return type < TYPE_COUNT && blas_types[type].is_known;
}

static const char *validate(const Plan *plan, const Step *step)
{
    (void)plan;
    const Matmul *matmul = &step->matmul;
    const Buffer *buffers = step->buffers.at;
    int64_t batch = matmul->batch, m = matmul->m, n = matmul->n, k = matmul->k;
    if (step->buffers.count != MATMUL_BUFFER_COUNT || step->bodies.count)
        return "has the wrong number of buffers or bodies";
    if (!is_known(matmul->a.type) || !is_known(matmul->b.type) || !is_known(matmul->d.type) ||
        matmul->activation > ACTIVATION_GELU)
        return "has a type or an activation that is unknown";
    if (batch < 1 || batch > INT32_MAX || m < 1 || n < 1 || k < 1)
        return "has a size that is out of range";
    if (matmul->d.transposed || !(buffers[MATMUL_D].access & ACCESS_WRITE))
        return "has a result that is transposed or not writable";
    Matrix bias = {matmul->d.type, .leading = n};
    if (!matrix_fits(matmul->a, batch, m, k, buffers[MATMUL_A]) ||
        !matrix_fits(matmul->b, batch, k, n, buffers[MATMUL_B]) ||
        !matrix_fits(matmul->d, batch, m, n, buffers[MATMUL_D]) ||
        (buffers[MATMUL_C].space && !matrix_fits(matmul->d, batch, m, n, buffers[MATMUL_C])) ||
        (buffers[MATMUL_BIAS].space && !matrix_fits(bias, 1, 1, n, buffers[MATMUL_BIAS])))
        return "has a matrix that does not fit its buffer";
    return NULL;
}

static void describe(const Plan *plan, const Step *step, Writer *writer)
{
    (void)plan;
    const Matmul *matmul = &step->matmul;
    writer_format(writer, " batch=%" PRId64 " m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " %s%s*%s%s->%s", matmul->batch,
                  matmul->m, matmul->n, matmul->k, type_name(matmul->a.type), matmul->a.transposed ? "'" : "",
                  type_name(matmul->b.type), matmul->b.transposed ? "'" : "", type_name(matmul->d.type));
    if (matmul->alpha != 1)
        writer_format(writer, " alpha=%g", matmul->alpha);
    writer_format(writer, "%s%s%s%s", step->buffers.at[MATMUL_C].space ? " +c" : "",
                  step->buffers.at[MATMUL_BIAS].space ? " +bias" : "", matmul->activation ? " gelu" : "",
                  matmul->tf32 ? " tf32" : "");
}

static bool open_blas(Blas *blas, const Device *device, Diag *diag)
{
    blas->device = device;
    if (device->platform->blas)
        blas->calls = *device->platform->blas;
    else if (!library_open(&blas_library, &blas->calls, diag))
        return false;
    blas->workspace_bytes = device->architecture >= 90 ? SM_90_WORKSPACE : SMALL_WORKSPACE;
    cublasStatus_t status = blas->calls.create(&blas->handle);
    if (status == CUBLAS_STATUS_NOT_INITIALIZED)
        return diag_error(diag, NO_LOCATION,
                          "cuBLASLt cannot start on this driver, which runs CUDA %d: update the driver, or set "
                          "CUDA_HOME to a toolkit of that version",
                          device->driver_version / 1000);
    return check(blas, offsetof(BlasCalls, create), status, diag) &&
           device_allocate(device, (int64_t)blas->workspace_bytes, "cuBLASLt's workspace", &blas->workspace, diag);
}

static bool close_blas(Executable *executable, void *shared, Diag *diag)
{
    const Blas *blas = shared;
    bool ok = !blas->handle || BLAS_CALL(blas, diag, destroy, blas->handle);
    return device_free(executable->device, blas->workspace, diag) && ok;
}

static bool create_layout(const Blas *blas, Matrix matrix, int64_t batch, int64_t rows, int64_t columns,
                          cublasLtMatrixLayout_t *layout, Diag *diag)
{
    if (!BLAS_CALL(blas, diag, layout_create, layout, blas_types[matrix.type].data,
                   (uint64_t)(matrix.transposed ? rows : columns), (uint64_t)(matrix.transposed ? columns : rows),
                   matrix.leading))
        return false;
    return batch == 1 ||
           (BLAS_SET(blas, diag, layout_set, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch) &&
            BLAS_SET(blas, diag, layout_set, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
                     matrix.batch_stride));
}

static bool set_bias(const Blas *blas, const Product *product, CUdeviceptr address, Diag *diag)
{
    return BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *,
                    as_pointer(address));
}

static bool create_operation(const Blas *blas, const Step *step, Product *product, Diag *diag)
{
    const Matmul *matmul = &step->matmul;
    Buffer bias = step->buffers.at[MATMUL_BIAS];
    ElementType scale = blas_types[matmul->a.type].scale;
    element_store_double(type_real_part(scale), product->alpha, 0, matmul->alpha);
    element_store_double(type_real_part(scale), product->beta, 0, step->buffers.at[MATMUL_C].space != SPACE_NONE);
    bool tf32 = matmul->tf32 && type_real_part(matmul->a.type) == TYPE_F32;
    uint32_t epilogue = matmul->activation ? (bias.space ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU)
                                           : (bias.space ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT);
    /* The heuristic reads the bias pointer only for its alignment, which is known before its address is. */
    return BLAS_CALL(blas, diag, operation_create, &product->operation,
                     tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : blas_types[matmul->a.type].compute,
                     blas_types[scale].data) &&
           BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
                    matmul->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
                    matmul->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, epilogue) &&
           (!bias.space ||
            set_bias(blas, product, blas->workspace + (CUdeviceptr)bias.offset % BUFFER_ALIGNMENT, diag));
}

/* The library wants a C even when beta is zero. */
static Buffer buffer_or_result(const Step *step, int which)
{
    return step->buffers.at[step->buffers.at[which].space ? which : MATMUL_D];
}

static bool set_alignments(const Blas *blas, const Step *step, cublasLtMatmulPreference_t preference, Diag *diag)
{
    const Matmul *matmul = &step->matmul;
    const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        int buffer;
        Matrix matrix;
    } operands[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, MATMUL_B, matmul->b},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, MATMUL_A, matmul->a},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, MATMUL_C, matmul->d},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, MATMUL_D, matmul->d},
    };
    for (int i = 0; i < COUNT_OF(operands); i++) {
        Matrix matrix = operands[i].matrix;
        int64_t alignment =
            greatest_common_divisor(BUFFER_ALIGNMENT, buffer_or_result(step, operands[i].buffer).offset);
        if (matmul->batch > 1)
            alignment = greatest_common_divisor(alignment, matrix.batch_stride * type_bytes(matrix.type));
        if (!BLAS_SET(blas, diag, preference_set, preference, operands[i].attribute, uint32_t, (uint32_t)alignment))
            return false;
    }
    return true;
}

static bool ask_heuristic(const Blas *blas, const Step *step, Product *product, cublasLtMatmulPreference_t preference,
                          Diag *diag)
{
    int found = 0;
    cublasStatus_t status = blas->calls.heuristic(blas->handle, product->operation, product->b, product->a, product->d,
                                                  product->d, preference, 1, &product->choice, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED && !check(blas, offsetof(BlasCalls, heuristic), status, diag))
        return false;
    if (status == CUBLAS_STATUS_SUCCESS && found && product->choice.state == CUBLAS_STATUS_SUCCESS)
        return true;
    Writer what = {.arena = &diag->arena};
    describe(NULL, step, &what);
    const Monitor *monitor = blas->device->platform->monitor;
    if (status != CUBLAS_STATUS_SUCCESS && monitor && monitor->explain())
        writer_format(&what, "; %s", monitor->explain());
    return diag_error(diag, NO_LOCATION,
                      "cuBLASLt has no algorithm for '%s' (%s): --disable-passes=library-calls compiles without it",
                      step->name, writer_text(&what) + 1);
}

/* By default the library may add the partial sums of a split k in the result's type, however narrow. */
static bool choose_algorithm(const Blas *blas, const Step *step, Product *product, Diag *diag)
{
    cublasLtMatmulPreference_t preference = NULL;
    if (!BLAS_CALL(blas, diag, preference_create, &preference))
        return false;
    bool ok = BLAS_SET(blas, diag, preference_set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
                       blas->workspace_bytes) &&
              (!type_is_small_float(step->matmul.d.type) ||
               BLAS_SET(blas, diag, preference_set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
                        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)) &&
              set_alignments(blas, step, preference, diag) && ask_heuristic(blas, step, product, preference, diag);
    return BLAS_CALL(blas, diag, preference_destroy, preference) && ok;
}

static bool prepare(Executable *executable, Task *task, Diag *diag)
{
    Blas *blas = executable_shared(executable, STEP_MATMUL, sizeof(Blas));
    if (!blas->handle && !open_blas(blas, executable->device, diag))
        return false;
    const Matmul *matmul = &task->step->matmul;
    Product *product = task->state = ARENA_NEW(&executable->arena, Product);
    return create_operation(blas, task->step, product, diag) &&
           create_layout(blas, matmul->a, matmul->batch, matmul->m, matmul->k, &product->a, diag) &&
           create_layout(blas, matmul->b, matmul->batch, matmul->k, matmul->n, &product->b, diag) &&
           create_layout(blas, matmul->d, matmul->batch, matmul->m, matmul->n, &product->d, diag) &&
           choose_algorithm(blas, task->step, product, diag);
}

static bool enqueue(Executable *executable, Task *task, Diag *diag)
{
    const Blas *blas = executable->shared[STEP_MATMUL];
    const Product *product = task->state;
    CUdeviceptr at[MATMUL_BUFFER_COUNT];
    for (int i = 0; i < MATMUL_BUFFER_COUNT; i++)
        at[i] = executable_address(executable, buffer_or_result(task->step, i));
    return (!task->step->buffers.at[MATMUL_BIAS].space || set_bias(blas, product, at[MATMUL_BIAS], diag)) &&
           BLAS_CALL(blas, diag, matmul, blas->handle, product->operation, product->alpha, as_pointer(at[MATMUL_B]),
                     product->b, as_pointer(at[MATMUL_A]), product->a, product->beta, as_pointer(at[MATMUL_C]),
                     product->d, as_pointer(at[MATMUL_D]), product->d, &product->choice.algo,
                     as_pointer(blas->workspace), blas->workspace_bytes, executable->device->stream);
}

static bool release(Executable *executable, Task *task, Diag *diag)
{
    const Blas *blas = executable->shared[STEP_MATMUL];
    const Product *product = task->state;
    bool ok = !product->operation || BLAS_CALL(blas, diag, operation_destroy, product->operation);
    ok &= !product->a || BLAS_CALL(blas, diag, layout_destroy, product->a);
    ok &= !product->b || BLAS_CALL(blas, diag, layout_destroy, product->b);
    ok &= !product->d || BLAS_CALL(blas, diag, layout_destroy, product->d);
    return ok;
}

const StepType matmul_step = {
    .name = "matmul",
    .launch_kind = "library",
    .validate = validate,
    .prepare = prepare,
    .enqueue = enqueue,
    .release = release,
    .release_shared = close_blas,
    .describe = describe,
};
