/* cuBLASLt's calls, refusing what its manual forbids. A call's status is made from the driver's, so that both share the
 * lock and Monitor.explain. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/driver/state.h"
#include "simulator/libraries/matmul.h"
#include "simulator/simulator.h"
#include "support/element.h"
#include "support/integer.h"

#define INVALID(...) call_fail(CUDA_ERROR_INVALID_VALUE, "cuBLASLt: " __VA_ARGS__)
#define UNSUPPORTED(...) call_fail(CUDA_ERROR_NOT_SUPPORTED, "cuBLASLt: " __VA_ARGS__)

enum { FULL_ALIGNMENT = 256, WANTED_WORKSPACE = 1 << 20, ALGORITHM_MARK = 0x51a1a160 };

typedef struct {
    int device;
} Handle;

typedef struct {
    int32_t compute, scale_type, pointer_mode, transposes[3], epilogue, bias_type;
    uint64_t bias;
    int64_t bias_step;
} Description;

typedef struct {
    int32_t type, order, batches;
    int64_t rows, columns, leading, batch_step;
} Layout;

typedef struct {
    uint64_t workspace_bytes;
    uint32_t reduction_schemes, alignments[4];
} Preference;

/* What a heuristic's result assumes. It may use all the alignment that it was promised. */
typedef struct {
    uint32_t mark, alignments[4], bias_alignment;
    uint64_t workspace_bytes;
} Algorithm;

typedef struct {
    int attribute;
    size_t offset, bytes;
} Field;

typedef struct {
    Operation operation;
    Matmul matmul;
} MatmulRun;

#define FIELD(Type, attribute, member)                                            \
    {                                                                             \
        CUBLASLT_##attribute, offsetof(Type, member), sizeof(((Type *)0)->member) \
    }

static const Field description_fields[] = {
    FIELD(Description, MATMUL_DESC_COMPUTE_TYPE, compute),
    FIELD(Description, MATMUL_DESC_SCALE_TYPE, scale_type),
    FIELD(Description, MATMUL_DESC_POINTER_MODE, pointer_mode),
    FIELD(Description, MATMUL_DESC_TRANSA, transposes[0]),
    FIELD(Description, MATMUL_DESC_TRANSB, transposes[1]),
    FIELD(Description, MATMUL_DESC_TRANSC, transposes[2]),
    FIELD(Description, MATMUL_DESC_EPILOGUE, epilogue),
    FIELD(Description, MATMUL_DESC_BIAS_POINTER, bias),
    FIELD(Description, MATMUL_DESC_BIAS_BATCH_STRIDE, bias_step),
    FIELD(Description, MATMUL_DESC_BIAS_DATA_TYPE, bias_type),
};

static const Field layout_fields[] = {
    FIELD(Layout, MATRIX_LAYOUT_TYPE, type),
    FIELD(Layout, MATRIX_LAYOUT_ORDER, order),
    FIELD(Layout, MATRIX_LAYOUT_ROWS, rows),
    FIELD(Layout, MATRIX_LAYOUT_COLS, columns),
    FIELD(Layout, MATRIX_LAYOUT_LD, leading),
    FIELD(Layout, MATRIX_LAYOUT_BATCH_COUNT, batches),
    FIELD(Layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_step),
};

static const Field preference_fields[] = {
    FIELD(Preference, MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes),
    FIELD(Preference, MATMUL_PREF_REDUCTION_SCHEME_MASK, reduction_schemes),
    FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments[0]),
    FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments[1]),
    FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignments[2]),
    FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignments[3]),
};

/* The manual's combinations of types, each for a set of compute types. */
#define COMPUTE(name) (1U << (CUBLAS_COMPUTE_##name - CUBLAS_COMPUTE_16F))
#define PLAIN(name) (COMPUTE(name) | COMPUTE(name##_PEDANTIC))
#define FAST (COMPUTE(32F_FAST_16F) | COMPUTE(32F_FAST_16BF) | COMPUTE(32F_FAST_TF32))
static const struct {
    unsigned computes;
    ElementType scale, input, output;
    bool has_epilogues;
} combinations[] = {
    {PLAIN(16F), TYPE_F16, TYPE_F16, TYPE_F16, true},        {PLAIN(32I), TYPE_S32, TYPE_S8, TYPE_S32, false},
    {PLAIN(32I), TYPE_F32, TYPE_S8, TYPE_S8, true},          {PLAIN(32F), TYPE_F32, TYPE_F16, TYPE_F16, true},
    {PLAIN(32F), TYPE_F32, TYPE_BF16, TYPE_BF16, true},      {PLAIN(32F), TYPE_F32, TYPE_F16, TYPE_F32, true},
    {PLAIN(32F), TYPE_F32, TYPE_BF16, TYPE_F32, true},       {PLAIN(32F), TYPE_F32, TYPE_S8, TYPE_F32, false},
    {PLAIN(32F) | FAST, TYPE_F32, TYPE_F32, TYPE_F32, true}, {PLAIN(32F) | FAST, TYPE_C64, TYPE_C64, TYPE_C64, false},
    {PLAIN(64F), TYPE_F64, TYPE_F64, TYPE_F64, true},        {PLAIN(64F), TYPE_C128, TYPE_C128, TYPE_C128, false},
};

/* The place in a Matmul of each of a call's four layouts. */
static const int places[] = {MATRIX_A, MATRIX_B, MATRIX_C, MATRIX_D};

static ElementType element_type(int32_t type)
{
    switch (type) {
    case CUDA_R_16F: return TYPE_F16;
    case CUDA_R_16BF: return TYPE_BF16;
    case CUDA_R_32F: return TYPE_F32;
    case CUDA_R_64F: return TYPE_F64;
    case CUDA_C_32F: return TYPE_C64;
    case CUDA_C_64F: return TYPE_C128;
    case CUDA_R_8I: return TYPE_S8;
    case CUDA_R_32I: return TYPE_S32;
    default: return TYPE_TOKEN;
    }
}

static cublasStatus_t blas_status(CUresult status)
{
    switch (status) {
    case CUDA_SUCCESS: return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_INVALID_VALUE: return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED: return CUBLAS_STATUS_NOT_SUPPORTED;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT: return CUBLAS_STATUS_NOT_INITIALIZED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
    }
}

static const char *blas_status_name(cublasStatus_t status)
{
#define NAME(name) \
    case CUBLAS_STATUS_##name: return "CUBLAS_STATUS_" #name
    switch (status) {
        NAME(SUCCESS);
        NAME(NOT_INITIALIZED);
        NAME(ALLOC_FAILED);
        NAME(INVALID_VALUE);
        NAME(EXECUTION_FAILED);
        NAME(NOT_SUPPORTED);
    default: return "CUBLAS_STATUS_INTERNAL_ERROR";
    }
}

static void *duplicate(const void *data, size_t bytes)
{
    return memcpy(allocate_zeroed(bytes), data, bytes);
}

static CUresult create_handle(cublasLtHandle_t *handle)
{
    ENTER(NEED_NO_CAPTURE);
    *handle = duplicate(&(Handle){current_context()->device}, sizeof(Handle));
    return CUDA_SUCCESS;
}

static cublasStatus_t blas_create(cublasLtHandle_t *handle)
{
    return blas_status(create_handle(handle));
}

static cublasStatus_t blas_operation_create(cublasLtMatmulDesc_t *result, cublasComputeType_t compute,
                                            cudaDataType_t scale)
{
    Description description = {(int32_t)compute, (int32_t)scale, .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
                               .bias_type = -1};
    *result = duplicate(&description, sizeof(description));
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t blas_layout_create(cublasLtMatrixLayout_t *result, cudaDataType type, uint64_t rows,
                                         uint64_t columns, int64_t leading)
{
    Layout layout = {(int32_t)type, CUBLASLT_ORDER_COL, 1, (int64_t)rows, (int64_t)columns, leading, 0};
    *result = duplicate(&layout, sizeof(layout));
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t blas_preference_create(cublasLtMatmulPreference_t *result)
{
    Preference preference = {.alignments = {FULL_ALIGNMENT, FULL_ALIGNMENT, FULL_ALIGNMENT, FULL_ALIGNMENT}};
    *result = duplicate(&preference, sizeof(preference));
    return CUBLAS_STATUS_SUCCESS;
}

static CUresult set_field(void *object, const Field *fields, int count, int attribute, const void *value, size_t bytes)
{
    for (const Field *field = fields; object && value && field < fields + count; field++) {
        if (field->attribute != attribute)
            continue;
        if (bytes != field->bytes)
            return INVALID("attribute %d takes %zu bytes, not %zu", attribute, field->bytes, bytes);
        memcpy((char *)object + field->offset, value, bytes);
        return CUDA_SUCCESS;
    }
    return INVALID("attribute %d is not simulated, or a pointer is NULL", attribute);
}

#define DESTROY(name, Type)                        \
    static cublasStatus_t blas_##name(Type object) \
    {                                              \
        free(object);                              \
        return CUBLAS_STATUS_SUCCESS;              \
    }
#define SET(name, Type, Attribute, fields)                                                                     \
    DESTROY(name##_destroy, Type)                                                                              \
    static cublasStatus_t blas_##name##_set(Type object, Attribute attribute, const void *value, size_t bytes) \
    {                                                                                                          \
        return blas_status(set_field(object, fields, COUNT_OF(fields), attribute, value, bytes));              \
    }
DESTROY(destroy, cublasLtHandle_t)
SET(operation, cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t, description_fields)
SET(layout, cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t, layout_fields)
SET(preference, cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t, preference_fields)

static CUresult describe_matrix(const Layout *layout, int32_t transpose, const char *name, Matrix *matrix)
{
    if (!layout || (unsigned)transpose > CUBLAS_OP_C)
        return INVALID("%s has no layout, or a bad transposition", name);
    bool by_rows = layout->order == CUBLASLT_ORDER_ROW;
    if (!by_rows && layout->order != CUBLASLT_ORDER_COL)
        return UNSUPPORTED("the order of %s is not simulated", name);
    if (layout->rows < 1 || layout->columns < 1 || layout->batches < 1 || layout->batch_step < 0)
        return INVALID("%s is empty, or has a negative batch stride", name);
    if (max_of(max_of(layout->rows, layout->columns), layout->leading) > INT32_MAX || layout->batch_step >> 40)
        return UNSUPPORTED("a size or stride of %s is too large", name);
    if (layout->leading < (by_rows ? layout->columns : layout->rows))
        return INVALID("the leading dimension %" PRId64 " of %s is too small for %" PRId64 " x %" PRId64,
                       layout->leading, name, layout->rows, layout->columns);
    bool swapped = transpose != CUBLAS_OP_N;
    *matrix = (Matrix){.type = element_type(layout->type),
                       .rows = swapped ? layout->columns : layout->rows,
                       .columns = swapped ? layout->rows : layout->columns,
                       .row_step = by_rows != swapped ? layout->leading : 1,
                       .column_step = by_rows != swapped ? 1 : layout->leading,
                       .batch_step = layout->batch_step,
                       .conjugated = transpose == CUBLAS_OP_C};
    return CUDA_SUCCESS;
}

static CUresult check_types(const Description *description, const Matrix *matrices, bool *has_epilogues)
{
    ElementType a = matrices[MATRIX_A].type, b = matrices[MATRIX_B].type, c = matrices[MATRIX_C].type,
                d = matrices[MATRIX_D].type, scale = element_type(description->scale_type);
    unsigned position = (unsigned)description->compute - CUBLAS_COMPUTE_16F;
    for (int i = 0; position < 32 && a == b && c == d && i < COUNT_OF(combinations); i++)
        if (combinations[i].computes >> position & 1 && combinations[i].scale == scale && combinations[i].input == a &&
            combinations[i].output == d) {
            *has_epilogues = combinations[i].has_epilogues;
            return CUDA_SUCCESS;
        }
    return UNSUPPORTED("compute type %d with %s scales does not combine the types %s x %s + %s -> %s",
                       description->compute, type_name(scale), type_name(a), type_name(b), type_name(c), type_name(d));
}

static CUresult describe_epilogue(const Description *description, const Layout *d, bool allowed, Matmul *matmul)
{
    int32_t epilogue = description->epilogue, activation = epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    if (epilogue == CUBLASLT_EPILOGUE_DEFAULT)
        return CUDA_SUCCESS;
    matmul->relu = activation == CUBLASLT_EPILOGUE_RELU;
    matmul->gelu = activation == CUBLASLT_EPILOGUE_GELU;
    if (!matmul->relu && !matmul->gelu && epilogue != CUBLASLT_EPILOGUE_BIAS)
        return UNSUPPORTED("epilogue %d is not simulated", epilogue);
    if (!allowed || d->order != CUBLASLT_ORDER_COL)
        return UNSUPPORTED("there is no epilogue for these types, or for a row-major D");
    if (epilogue == activation)
        return CUDA_SUCCESS;
    ElementType type = element_type(d->type) == TYPE_S8 ? TYPE_F32 : element_type(d->type);
    if (description->bias_type != -1 && element_type(description->bias_type) != type)
        return UNSUPPORTED("the bias must be %s", type_name(type));
    if (!description->bias || description->bias_step < 0 || description->bias % (uint64_t)type_bytes(type))
        return INVALID("the bias pointer is missing or misaligned");
    matmul->matrices[MATRIX_BIAS] =
        (Matrix){description->bias, type, d->rows, 1, 1, .batch_step = description->bias_step};
    return CUDA_SUCCESS;
}

/* Everything that the descriptors alone decide. */
static CUresult describe(const Handle *handle, const Description *description, const Layout *const layouts[4],
                         Matmul *matmul)
{
    if (!handle || !description)
        return INVALID("the handle or the operation is NULL");
    if (handle->device != current_context()->device)
        return INVALID("the handle is of device %d, which is not current", handle->device);
    if (description->pointer_mode != CUBLASLT_POINTER_MODE_HOST || description->transposes[2] != CUBLAS_OP_N)
        return UNSUPPORTED("alpha and beta must be on the host, and C not transposed");
    *matmul = (Matmul){handle->device, .tf32 = description->compute == CUBLAS_COMPUTE_32F_FAST_TF32,
                       .input_precision = description->compute == CUBLAS_COMPUTE_32F_FAST_16F    ? TYPE_F16
                                          : description->compute == CUBLAS_COMPUTE_32F_FAST_16BF ? TYPE_BF16
                                                                                                 : TYPE_COUNT};
    for (int i = 0; i < 4; i++) {
        TRY(describe_matrix(layouts[i], i < 2 ? description->transposes[i] : CUBLAS_OP_N, matrix_names[places[i]],
                            &matmul->matrices[places[i]]));
        if (layouts[i]->batches != layouts[0]->batches)
            return INVALID("the batch counts of A and of %s differ", matrix_names[places[i]]);
    }
    matmul->batches = layouts[0]->batches;
    const Matrix *a = &matmul->matrices[MATRIX_A], *b = a + MATRIX_B, *c = a + MATRIX_C, *d = a + MATRIX_D;
    if (a->columns != b->rows || a->rows != d->rows || b->columns != d->columns || c->rows != d->rows ||
        c->columns != d->columns || layouts[2]->order != layouts[3]->order)
        return INVALID("the shapes of A, B, C and D do not agree");
    if (matmul->batches > 1 && d->batch_step < min_of(d->rows, d->columns))
        return INVALID("the batches of D overlap");
    bool has_epilogues = false;
    TRY(check_types(description, matmul->matrices, &has_epilogues));
    if (a->type == TYPE_S8 && d->type != TYPE_F32 &&
        (a->column_step != 1 || b->row_step != 1 ||
         (layouts[0]->leading | layouts[1]->leading | layouts[3]->leading | a->rows | a->columns) % 4))
        return UNSUPPORTED("int8 needs k minor in A and B, and m, k and leading dimensions in multiples of 4");
    return describe_epilogue(description, layouts[3], has_epilogues, matmul);
}

static CUresult choose_algorithm(const Handle *handle, const Description *description, const Layout *const layouts[4],
                                 const Preference *preference, int wanted, cublasLtMatmulHeuristicResult_t *result)
{
    ENTER(NEED_HEALTHY);
    Matmul matmul;
    if (!preference || wanted < 1)
        return INVALID("the heuristic needs a preference and room for a result");
    TRY(describe(handle, description, layouts, &matmul));
    uint64_t bias = description->bias | FULL_ALIGNMENT;
    Algorithm algorithm = {ALGORITHM_MARK, .bias_alignment = (uint32_t)(bias & -bias),
                           .workspace_bytes = preference->workspace_bytes < WANTED_WORKSPACE ? 0 : WANTED_WORKSPACE};
    for (int i = 0; i < 4; i++) {
        uint32_t promised = algorithm.alignments[i] = preference->alignments[i];
        if (!promised || promised & (promised - 1))
            return INVALID("the alignment %u of %s is not a power of two", promised, matrix_names[places[i]]);
    }
    *result = (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.workspace_bytes, .wavesCount = 1};
    memcpy(&result->algo, &algorithm, sizeof(algorithm));
    return CUDA_SUCCESS;
}

static cublasStatus_t blas_heuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                                     cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                     cublasLtMatmulPreference_t preference, int wanted,
                                     cublasLtMatmulHeuristicResult_t results[], int *count)
{
    const Layout *layouts[] = {(Layout *)a, (Layout *)b, (Layout *)c, (Layout *)d};
    CUresult status = choose_algorithm((Handle *)handle, (Description *)operation, layouts, (Preference *)preference,
                                       wanted, results);
    *count = status == CUDA_SUCCESS;
    return blas_status(status);
}

/* The arguments of cublasLtMatmul. */
typedef struct {
    const Handle *handle;
    const Description *description;
    const Layout *layouts[4];
    const void *pointers[4], *alpha, *beta;
    const cublasLtMatmulAlgo_t *algorithm;
    Permission workspace;
    CUstream stream;
} Call;

static double complex read_scale(ElementType type, const void *value)
{
    ElementType part = type_real_part(type);
    return CMPLX(element_load_double(part, value, 0), part != type ? element_load_double(part, value, 1) : 0);
}

static CUresult check_algorithm(const Call *call, const Matmul *matmul)
{
    Algorithm algorithm = {ALGORITHM_MARK, {1, 1, 1, 1}, 1, 0};
    if (call->algorithm)
        memcpy(&algorithm, call->algorithm, sizeof(algorithm));
    if (algorithm.mark != ALGORITHM_MARK)
        return INVALID("the algorithm did not come from the heuristic");
    if (call->workspace.bytes < algorithm.workspace_bytes || call->workspace.address % FULL_ALIGNMENT)
        return INVALID("the workspace must have %" PRIu64 " bytes, aligned to 256", algorithm.workspace_bytes);
    if (matmul->matrices[MATRIX_BIAS].address % algorithm.bias_alignment)
        return UNSUPPORTED("the bias is less aligned than the one that the heuristic saw");
    for (int i = 0; i < 4; i++) {
        const Matrix *matrix = &matmul->matrices[places[i]];
        int64_t needed = max_of(algorithm.alignments[i], matrix->type == TYPE_S8 ? 4 : type_bytes(matrix->type));
        if (matrix->address % (uint64_t)needed)
            return UNSUPPORTED("%s at 0x%llx is not aligned to the %" PRId64
                               " bytes that its type or the heuristic needs",
                               matrix_names[places[i]], matrix->address, needed);
    }
    return CUDA_SUCCESS;
}

/* The ranges are those of the matrices, then the workspace. Only C may be where D is, and then exactly. */
static CUresult check_ranges(const Call *call, const Matmul *matmul, const Permission *ranges)
{
    bool in_place = call->pointers[2] == call->pointers[3] && call->layouts[2]->leading == call->layouts[3]->leading &&
                    call->layouts[2]->batch_step == call->layouts[3]->batch_step;
    for (int i = 0; i <= MATRIX_COUNT; i++) {
        const char *name = i < MATRIX_COUNT ? matrix_names[i] : "the workspace";
        Fault fault;
        if (ranges[i].bytes && !allocation_require(matmul->device, ranges[i].address, ranges[i].bytes, name, &fault))
            return INVALID("%s", fault.message);
        for (int j = 0; ranges[i].written && j < i; j++)
            if (ranges_overlap(ranges[i], ranges[j]) && !(i == MATRIX_D && j == MATRIX_C && in_place))
                return INVALID("%s overlaps %s", name, matrix_names[j]);
    }
    return CUDA_SUCCESS;
}

static bool run_matmul(Operation *operation, Outcome *outcome)
{
    Permission workspace = operation->ranges[MATRIX_COUNT];
    const Allocation *allocation = allocation_find(workspace.address, workspace.bytes);
    if (allocation)
        memory_mark(allocation, workspace.address, (uint64_t)min_of((int64_t)workspace.bytes, WANTED_WORKSPACE), false);
    matmul_run(&((MatmulRun *)operation)->matmul, &outcome->fault);
    return true;
}

static CUresult submit_matmul(const Call *call)
{
    ENTER(NEED_HEALTHY);
    Matmul matmul;
    Stream *stream;
    TRY(stream_find(call->stream, &stream));
    TRY(describe(call->handle, call->description, call->layouts, &matmul));
    if (!call->alpha || !call->beta)
        return INVALID("alpha or beta is NULL");
    matmul.alpha = read_scale(element_type(call->description->scale_type), call->alpha);
    matmul.beta = read_scale(element_type(call->description->scale_type), call->beta);
    for (int i = 0; i < 4; i++) {
        if (!call->pointers[i] && (places[i] != MATRIX_C || matmul.beta != 0))
            return INVALID("%s is NULL", matrix_names[places[i]]);
        matmul.matrices[places[i]].address = (uintptr_t)call->pointers[i];
    }
    TRY(check_algorithm(call, &matmul));
    if (matmul.beta == 0)
        matmul.matrices[MATRIX_C].address = 0;
    Permission ranges[MATRIX_COUNT + 1] = {[MATRIX_COUNT] = call->workspace};
    for (int i = 0; i < MATRIX_COUNT; i++)
        ranges[i] = (Permission){matmul.matrices[i].address, matrix_bytes(&matmul.matrices[i], matmul.batches),
                                 i != MATRIX_D, i == MATRIX_D};
    TRY(check_ranges(call, &matmul, ranges));
    MatmulRun *run = operation_create(sizeof(MatmulRun), "cublasLtMatmul", COUNT_OF(ranges), run_matmul);
    run->matmul = matmul;
    memcpy(run->operation.ranges, ranges, sizeof(ranges));
    return stream_submit(stream, &run->operation);
}

static cublasStatus_t blas_matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha,
                                  const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                                  cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                                  cublasLtMatrixLayout_t c_layout, void *d, cublasLtMatrixLayout_t d_layout,
                                  const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t workspace_bytes,
                                  cudaStream_t stream)
{
    Call call = {(Handle *)handle,
                 (Description *)operation,
                 {(Layout *)a_layout, (Layout *)b_layout, (Layout *)c_layout, (Layout *)d_layout},
                 {a, b, c, d},
                 alpha,
                 beta,
                 algorithm,
                 {(uintptr_t)workspace, workspace_bytes, .written = true},
                 stream};
    return blas_status(submit_matmul(&call));
}

const BlasCalls *simulator_blas(void)
{
#define CALL_ENTRY(field, function, symbol) .field = blas_##field,
    static const BlasCalls calls = {BLAS_CALLS(CALL_ENTRY)};
    return &calls;
}
