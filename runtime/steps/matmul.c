/* Matrix products through cuBLASLt. It is column-major, so the row-major D = A B is given to it as D' = B' A'.
 * A product that it refuses is split into pieces, and a piece that it refuses gets a plain kernel. */
#include <inttypes.h>
#include <string.h>

#include "runtime/cuda/library_tables.h"
#include "runtime/execute/step.h"
#include "runtime/steps/matmul.h"
#include "runtime/steps/plain_matmul.h"
#include "support/arrays/element.h"
#include "support/integer.h"

enum { MOST_SUGGESTIONS = 8 };
/* Some releases refuse an int8 product of more rows than this. */
enum { PIECE_ROWS = 1 << 16 };
/* A call for each of many small matrices would take longer than the plain kernel. */
enum { FEW_PIECES = 64, LEAST_PIECE_MULTIPLIES = 1 << 18 };
/* Since cuBLAS 12.6.3, and until CUDA 13.4 Update 1, this algorithm can give wrong sums if its splits do not divide k.
 */
enum { UNEVEN_SPLIT_ALGORITHM = 66 };

/* `compute` and `scale`, the type of alpha and beta, go by the operands' type. */
static const struct {
    bool is_known;
    cublasComputeType_t compute;
    ElementType scale;
} blas_types[TYPE_COUNT] = {
    [TYPE_S8] = {true, CUBLAS_COMPUTE_32I, TYPE_S32},       [TYPE_S32] = {true, CUBLAS_COMPUTE_32I, TYPE_S32},
    [TYPE_F8E4M3FN] = {true, CUBLAS_COMPUTE_32F, TYPE_F32}, [TYPE_F8E5M2] = {true, CUBLAS_COMPUTE_32F, TYPE_F32},
    [TYPE_F16] = {true, CUBLAS_COMPUTE_32F, TYPE_F32},      [TYPE_BF16] = {true, CUBLAS_COMPUTE_32F, TYPE_F32},
    [TYPE_F32] = {true, CUBLAS_COMPUTE_32F, TYPE_F32},      [TYPE_F64] = {true, CUBLAS_COMPUTE_64F, TYPE_F64},
    [TYPE_C64] = {true, CUBLAS_COMPUTE_32F, TYPE_C64},      [TYPE_C128] = {true, CUBLAS_COMPUTE_64F, TYPE_C128},
};

typedef enum { BY_LIBRARY, IN_PIECES, BY_PLAIN_KERNEL } Method;

/* A step's product, or a piece of it. */
typedef struct Product {
    const Step *step;
    const OpenLibrary *blas;
    Task *task; /* NULL in a piece, which is not tuned */
    Matmul matmul;
    int64_t alignments[MATMUL_BUFFER_COUNT]; /* in bytes */
    Method method;

    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
    cublasLtMatmulAlgo_t algorithm, first_suggestion;
    _Alignas(16) char alpha[16], beta[16];

    struct Product *piece, *last_piece; /* the second only if it is smaller */
    int64_t piece_count;
    int64_t piece_steps[MATMUL_BUFFER_COUNT]; /* in bytes */

    PlainMatmul kernel;
} Product;

typedef struct {
    cublasLtMatmulHeuristicResult_t at[MOST_SUGGESTIONS];
    int count;
} Suggestions;

/* The library checks the size of each attribute's value. */
#define BLAS_SET(blas, diag, field, object, attribute, Type, value) \
    BLAS_CALL(blas, diag, field, object, attribute, &(Type){value}, sizeof(Type))

static bool matrix_fits(Matrix matrix, int64_t batch, int64_t rows, int64_t columns, Buffer buffer)
{
    int64_t lines = matrix.transposed ? columns : rows, length = matrix.transposed ? rows : columns;
    int64_t room = buffer.bytes / type_bytes(matrix.type) - length;
    bool strides_are_legal = matrix.leading >= length && matrix.batch_stride >= 0 &&
                             max_of(matrix.leading, matrix.batch_stride) <= MAX_PLAN_BYTES;
    if (room < 0 || !strides_are_legal || lines - 1 > room / matrix.leading)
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
    const Matmul *matmul = step->payload;
    const Buffer *buffers = step->buffers.at;
    int64_t batch = matmul->batch, m = matmul->m, n = matmul->n, k = matmul->k;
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
    return batch > buffers[MATMUL_D].bytes / type_bytes(matmul->d.type) / (m * n) ? "has results that overlap" : NULL;
}

static void describe(const Plan *plan, const Step *step, Writer *writer)
{
    (void)plan;
    const Matmul *matmul = step->payload;
    writer_format(writer, " batch=%" PRId64 " m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " %s%s*%s%s->%s", matmul->batch,
                  matmul->m, matmul->n, matmul->k, type_name(matmul->a.type), matmul->a.transposed ? "'" : "",
                  type_name(matmul->b.type), matmul->b.transposed ? "'" : "", type_name(matmul->d.type));
    if (matmul->alpha != 1)
        writer_format(writer, " alpha=%g", matmul->alpha);
    writer_format(writer, "%s%s%s%s", step->buffers.at[MATMUL_C].space ? " +c" : "",
                  step->buffers.at[MATMUL_BIAS].space ? " +bias" : "", matmul->activation ? " gelu" : "",
                  matmul->tf32 ? " tf32" : "");
}

static bool create_layout(const OpenLibrary *blas, Matrix matrix, int64_t batch, int64_t rows, int64_t columns,
                          cublasLtMatrixLayout_t *layout, Diag *diag)
{
    if (!BLAS_CALL(blas, diag, layout_create, layout, cuda_data_type(matrix.type),
                   (uint64_t)(matrix.transposed ? rows : columns), (uint64_t)(matrix.transposed ? columns : rows),
                   matrix.leading))
        return false;
    return batch == 1 ||
           (BLAS_SET(blas, diag, layout_set, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch) &&
            BLAS_SET(blas, diag, layout_set, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
                     matrix.batch_stride));
}

static bool set_bias(const OpenLibrary *blas, const Product *product, CUdeviceptr address, Diag *diag)
{
    return BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *,
                    as_pointer(address));
}

static bool create_operation(const OpenLibrary *blas, Product *product, Diag *diag)
{
    const Step *step = product->step;
    const Matmul *matmul = &product->matmul;
    Buffer bias = step->buffers.at[MATMUL_BIAS];
    ElementType scale = blas_types[matmul->a.type].scale;
    element_store_double(type_real_part(scale), product->alpha, 0, matmul->alpha);
    element_store_double(type_real_part(scale), product->beta, 0, step->buffers.at[MATMUL_C].space != SPACE_NONE);
    bool tf32 = matmul->tf32 && type_real_part(matmul->a.type) == TYPE_F32;
    uint32_t epilogue = matmul->activation ? (bias.space ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU)
                                           : (bias.space ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT);
    /* The heuristic reads the bias pointer only for its alignment, which is known before its address is. */
    return BLAS_CALL(blas, diag, operation_create, &product->operation,
                     tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : blas_types[matmul->a.type].compute, cuda_data_type(scale)) &&
           BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
                    matmul->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
                    matmul->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           BLAS_SET(blas, diag, operation_set, product->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, epilogue) &&
           (!bias.space ||
            set_bias(blas, product, blas->workspace + (CUdeviceptr)product->alignments[MATMUL_BIAS], diag));
}

/* The library wants a C even when beta is zero. */
static int addend_or_result(const Product *product)
{
    return product->step->buffers.at[MATMUL_C].space ? MATMUL_C : MATMUL_D;
}

static bool set_alignments(const OpenLibrary *blas, const Product *product, cublasLtMatmulPreference_t preference,
                           Diag *diag)
{
    const Matmul *matmul = &product->matmul;
    const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        int buffer;
        Matrix matrix;
    } operands[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, MATMUL_B, matmul->b},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, MATMUL_A, matmul->a},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, addend_or_result(product), matmul->d},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, MATMUL_D, matmul->d},
    };
    for (int i = 0; i < COUNT_OF(operands); i++) {
        Matrix matrix = operands[i].matrix;
        int64_t alignment = product->alignments[operands[i].buffer];
        if (matmul->batch > 1)
            alignment = greatest_common_divisor(alignment, matrix.batch_stride * type_bytes(matrix.type));
        if (!BLAS_SET(blas, diag, preference_set, preference, operands[i].attribute, uint32_t, (uint32_t)alignment))
            return false;
    }
    return true;
}

static bool read_setting(const OpenLibrary *blas, const cublasLtMatmulAlgo_t *algorithm,
                         cublasLtMatmulAlgoConfigAttributes_t attribute, int32_t *value, Diag *diag)
{
    return BLAS_CALL(blas, diag, algorithm_get, algorithm, attribute, value, sizeof *value, &(size_t){0});
}

/* The library's suggestions, best first, less those that some release of it computes wrongly. A refusal gives none. */
static bool list_acceptable(const OpenLibrary *blas, const Product *product, cublasLtMatmulPreference_t preference,
                            Suggestions *acceptable, Diag *diag)
{
    Suggestions all = {0};
    acceptable->count = 0;
    cublasStatus_t status = LIBRARY_CALLS(BlasCalls, blas)
                                ->heuristic(blas->handle, product->operation, product->b, product->a, product->d,
                                            product->d, preference, MOST_SUGGESTIONS, all.at, &all.count);
    if (status != CUBLAS_STATUS_SUCCESS)
        return status == CUBLAS_STATUS_NOT_SUPPORTED ||
               library_check(blas, offsetof(BlasCalls, heuristic), status, diag);
    for (int i = 0; i < all.count; i++) {
        int32_t id, splits;
        if (all.at[i].state != CUBLAS_STATUS_SUCCESS)
            continue;
        if (!read_setting(blas, &all.at[i].algo, CUBLASLT_ALGO_CONFIG_ID, &id, diag) ||
            !read_setting(blas, &all.at[i].algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &splits, diag))
            return false;
        bool splits_unevenly = splits > 1 && product->matmul.k % splits != 0;
        if (id != UNEVEN_SPLIT_ALGORITHM || !splits_unevenly)
            acceptable->at[acceptable->count++] = all.at[i];
    }
    return true;
}

static bool allow_reductions(const OpenLibrary *blas, cublasLtMatmulPreference_t preference, uint32_t schemes,
                             Diag *diag)
{
    return BLAS_SET(blas, diag, preference_set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
                    schemes);
}

/* By default the library may add the partial sums of a split k in the result's type, however narrow. If no suggestion
 * is acceptable, it is asked again for ones that do not split k. */
static bool ask_library(const OpenLibrary *blas, const Product *product, Suggestions *suggestions, Diag *diag)
{
    cublasLtMatmulPreference_t preference = NULL;
    if (!BLAS_CALL(blas, diag, preference_create, &preference))
        return false;
    bool ok = BLAS_SET(blas, diag, preference_set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
                       blas->workspace_bytes) &&
              (!type_is_small_float(product->matmul.d.type) ||
               allow_reductions(blas, preference, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, diag)) &&
              set_alignments(blas, product, preference, diag) &&
              list_acceptable(blas, product, preference, suggestions, diag);
    if (ok && !suggestions->count)
        ok = allow_reductions(blas, preference, CUBLASLT_REDUCTION_SCHEME_NONE, diag) &&
             list_acceptable(blas, product, preference, suggestions, diag);
    return BLAS_CALL(blas, diag, preference_destroy, preference) && ok;
}

/* From CUDA 12.6 Update 2 until 13.2, the library's results on Hopper are wrong if a leading dimension in bytes
 * overflows 32 bits. NVIDIA does not say whether those have a sign. */
static bool overflows_library(const Device *device, const Matmul *matmul)
{
    const Matrix matrices[] = {matmul->a, matmul->b, matmul->d};
    bool overflows = false;
    for (int i = 0; i < COUNT_OF(matrices); i++)
        overflows |= matrices[i].leading > INT32_MAX / type_bytes(matrices[i].type);
    return overflows && device->gpu.architecture / 10 == 9;
}

static bool use_plain_kernel(Executable *executable, Product *product, Diag *diag)
{
    const Step *step = product->step;
    Writer what = {.arena = &diag->arena};
    describe(NULL, step, &what);
    if (!plain_matmul_takes(&product->matmul))
        return diag_error(diag, NO_LOCATION, "cuBLASLt has no algorithm for '%s' (%s)", step->name,
                          writer_text(&what) + 1);
    diag_note(diag, NO_LOCATION, "cuBLASLt cannot compute '%s' (%s), so a slower kernel does", step->name,
              writer_text(&what) + 1);
    if (!plain_matmul_load(&product->kernel, executable->device, &product->matmul, step->buffers.at, &executable->arena,
                           diag))
        return false;
    product->method = BY_PLAIN_KERNEL;
    return true;
}

static bool prepare_product(Executable *executable, Product *product, Diag *diag);

static bool prepare_piece(Executable *executable, const Product *whole, int64_t rows, Product **place, Diag *diag)
{
    Product *piece = *place = ARENA_NEW(&executable->arena, Product);
    *piece = (Product){whole->step, whole->blas, .matmul = whole->matmul};
    piece->matmul.batch = 1;
    piece->matmul.m = rows;
    for (int i = 0; i < MATMUL_BUFFER_COUNT; i++)
        piece->alignments[i] = greatest_common_divisor(whole->alignments[i], whole->piece_steps[i]);
    return prepare_product(executable, piece, diag);
}

/* Into its batches, or else into runs of rows. */
static bool split(Executable *executable, Product *product, Diag *diag)
{
    const Matmul *matmul = &product->matmul;
    Matrix a = matmul->a, b = matmul->b, d = matmul->d;
    bool by_batch = matmul->batch > 1;
    int64_t rows = by_batch ? matmul->m : PIECE_ROWS, rest = matmul->m % rows, *steps = product->piece_steps;
    steps[MATMUL_A] = type_bytes(a.type) * (by_batch ? a.batch_stride : a.transposed ? rows : rows * a.leading);
    steps[MATMUL_B] = type_bytes(b.type) * (by_batch ? b.batch_stride : 0);
    steps[MATMUL_D] = type_bytes(d.type) * (by_batch ? d.batch_stride : rows * d.leading);
    steps[MATMUL_C] = product->step->buffers.at[MATMUL_C].space ? steps[MATMUL_D] : 0;
    product->piece_count = by_batch ? matmul->batch : ceiling_divide(matmul->m, rows);
    if (!prepare_piece(executable, product, rows, &product->piece, diag) ||
        (rest && !prepare_piece(executable, product, rest, &product->last_piece, diag)))
        return false;
    product->method = IN_PIECES;
    return true;
}

static bool is_worth_splitting(const Matmul *matmul)
{
    bool are_pieces_large = matmul->m * matmul->n >= LEAST_PIECE_MULTIPLIES / matmul->k;
    return matmul->batch > 1 ? matmul->batch <= FEW_PIECES || are_pieces_large : matmul->m > PIECE_ROWS;
}

/* Some releases refuse an int8 product that is batched or has many rows, and on Hopper a bias for a batch. */
static bool work_around_refusal(Executable *executable, Product *product, Diag *diag)
{
    if (product->piece || product->kernel.module)
        return diag_error(diag, NO_LOCATION, "'%s' cannot run after its earlier failure: load the model again",
                          product->step->name);
    return (is_worth_splitting(&product->matmul) ? split : use_plain_kernel)(executable, product, diag);
}

/* A plan names an algorithm by its settings, since another release of the library may suggest others, in any order. */
static bool choose_algorithm(Executable *executable, Product *product, const Suggestions *suggestions, Diag *diag)
{
    static const struct {
        const char *key;
        cublasLtMatmulAlgoConfigAttributes_t attribute;
    } settings[] = {{"{algorithm", CUBLASLT_ALGO_CONFIG_ID},
                    {",tile", CUBLASLT_ALGO_CONFIG_TILE_ID},
                    {",stages", CUBLASLT_ALGO_CONFIG_STAGES_ID},
                    {",splits", CUBLASLT_ALGO_CONFIG_SPLITK_NUM},
                    {",option", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION}};
    product->algorithm = product->first_suggestion = suggestions->at[0].algo;
    for (int i = 0; product->task && i < suggestions->count; i++) {
        Writer config = {.arena = &executable->arena};
        for (int j = 0; j < COUNT_OF(settings); j++) {
            int32_t value;
            if (!read_setting(product->blas, &suggestions->at[i].algo, settings[j].attribute, &value, diag))
                return false;
            writer_format(&config, "%s=%" PRId32, settings[j].key, value);
        }
        writer_string(&config, "}");
        if (task_offer(executable, product->task, writer_text(&config)))
            product->algorithm = suggestions->at[i].algo;
    }
    return true;
}

static bool prepare_product(Executable *executable, Product *product, Diag *diag)
{
    const OpenLibrary *blas = product->blas;
    const Matmul *matmul = &product->matmul;
    Suggestions suggestions;
    if (overflows_library(executable->device, matmul))
        return use_plain_kernel(executable, product, diag);
    if (!create_operation(blas, product, diag) ||
        !create_layout(blas, matmul->a, matmul->batch, matmul->m, matmul->k, &product->a, diag) ||
        !create_layout(blas, matmul->b, matmul->batch, matmul->k, matmul->n, &product->b, diag) ||
        !create_layout(blas, matmul->d, matmul->batch, matmul->m, matmul->n, &product->d, diag) ||
        !ask_library(blas, product, &suggestions, diag))
        return false;
    return suggestions.count ? choose_algorithm(executable, product, &suggestions, diag)
                             : work_around_refusal(executable, product, diag);
}

static bool prepare(Executable *executable, Task *task, Diag *diag)
{
    if (!task_open_library(executable, task, &blas_library, diag))
        return false;
    Product *product = task->state = ARENA_NEW(&executable->arena, Product);
    *product = (Product){task->step, task->library, task, .matmul = *(const Matmul *)task->step->payload};
    for (int i = 0; i < MATMUL_BUFFER_COUNT; i++)
        product->alignments[i] = greatest_common_divisor(BUFFER_ALIGNMENT, task->step->buffers.at[i].offset);
    return prepare_product(executable, product, diag);
}

static bool enqueue_product(Executable *executable, Product *product, const CUdeviceptr *at, Diag *diag);

/* The library may refuse a call for which it suggested an algorithm. It has then launched nothing. */
static bool call_library(Executable *executable, Product *product, const CUdeviceptr *at, Diag *diag)
{
    const OpenLibrary *blas = product->blas;
    if (at[MATMUL_BIAS] && !set_bias(blas, product, at[MATMUL_BIAS], diag))
        return false;
    cublasStatus_t status =
        LIBRARY_CALLS(BlasCalls, blas)
            ->matmul(blas->handle, product->operation, product->alpha, as_pointer(at[MATMUL_B]), product->b,
                     as_pointer(at[MATMUL_A]), product->a, product->beta, as_pointer(at[addend_or_result(product)]),
                     product->d, as_pointer(at[MATMUL_D]), product->d, &product->algorithm, as_pointer(blas->workspace),
                     blas->workspace_bytes, executable->device->stream);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED)
        return library_check(blas, offsetof(BlasCalls, matmul), status, diag);
    bool was_tuned = memcmp(&product->algorithm, &product->first_suggestion, sizeof product->algorithm) != 0;
    product->algorithm = product->first_suggestion;
    return (was_tuned || work_around_refusal(executable, product, diag)) &&
           enqueue_product(executable, product, at, diag);
}

static bool enqueue_pieces(Executable *executable, const Product *product, const CUdeviceptr *at, Diag *diag)
{
    for (int64_t number = 0; number < product->piece_count; number++) {
        CUdeviceptr moved[MATMUL_BUFFER_COUNT];
        for (int i = 0; i < MATMUL_BUFFER_COUNT; i++)
            moved[i] = at[i] + (CUdeviceptr)(number * product->piece_steps[i]);
        bool is_smaller = product->last_piece && number == product->piece_count - 1;
        if (!enqueue_product(executable, is_smaller ? product->last_piece : product->piece, moved, diag))
            return false;
    }
    return true;
}

static bool enqueue_product(Executable *executable, Product *product, const CUdeviceptr *at, Diag *diag)
{
    switch (product->method) {
    case BY_LIBRARY: return call_library(executable, product, at, diag);
    case IN_PIECES: return enqueue_pieces(executable, product, at, diag);
    default: return plain_matmul_launch(&product->kernel, executable->device, &product->matmul, at, diag);
    }
}

static bool enqueue(Executable *executable, Task *task, Diag *diag)
{
    CUdeviceptr at[MATMUL_BUFFER_COUNT];
    for (int i = 0; i < MATMUL_BUFFER_COUNT; i++)
        at[i] = executable_address(executable, task->step->buffers.at[i]);
    return enqueue_product(executable, task->state, at, diag);
}

static bool release_product(const OpenLibrary *blas, const Product *product, Diag *diag)
{
    if (!product)
        return true;
    bool ok = !product->operation || BLAS_CALL(blas, diag, operation_destroy, product->operation);
    ok &= !product->a || BLAS_CALL(blas, diag, layout_destroy, product->a);
    ok &= !product->b || BLAS_CALL(blas, diag, layout_destroy, product->b);
    ok &= !product->d || BLAS_CALL(blas, diag, layout_destroy, product->d);
    ok &= release_product(blas, product->piece, diag);
    ok &= release_product(blas, product->last_piece, diag);
    return plain_matmul_unload(&product->kernel, blas->device, diag) && ok;
}

static bool release(Task *task, Diag *diag)
{
    return release_product(task->library, task->state, diag);
}

/* clang-format off */
static const Field matrix_fields[] = {
    FIELD(1, Matrix, type, AS_ENUM),
    FIELD(2, Matrix, transposed, AS_BOOL),
    FIELD(3, Matrix, leading, AS_WORD),
    FIELD(4, Matrix, batch_stride, AS_WORD),
    {0},
};

static const Field matmul_fields[] = {
    FIELD(1, Matmul, batch, AS_WORD),
    FIELD(2, Matmul, m, AS_WORD),
    FIELD(3, Matmul, n, AS_WORD),
    FIELD(4, Matmul, k, AS_WORD),
    RECORD(5, Matmul, a, matrix_fields),
    RECORD(6, Matmul, b, matrix_fields),
    RECORD(7, Matmul, d, matrix_fields),
    FIELD(8, Matmul, alpha, AS_WORD),
    FIELD(9, Matmul, activation, AS_ENUM),
    FIELD(10, Matmul, tf32, AS_BOOL),
    {0},
};
/* clang-format on */

static const char *library_title(const Step *step)
{
    (void)step;
    return blas_library.file.title;
}

const StepType matmul_step = {"matmul",
                              "library",
                              .buffer_count = MATMUL_BUFFER_COUNT,
                              .payload = PAYLOAD(8, Matmul, matmul_fields),
                              .validate = validate,
                              .describe = describe,
                              .library = library_title,
                              STEP_RUNNER(enqueue, prepare, release)};
