/* Factorizations and solves. The libraries may wait for the host within a call, so no graph holds one. */
#include <inttypes.h>

#include "runtime/execute/step.h"
#include "runtime/steps/solver_calls.h"
#include "support/integer.h"
#include "support/os/lapack.h"

/* A batch goes in parts, which keeps within a grid's second dimension and the libraries' 32-bit offsets, and bounds the
 * workspace. That has the lists of matrices, a spare status, and then what the library asks for. */
enum { MOST_AT_ONCE = 16384, MOST_ELEMENTS_AT_ONCE = 1 << 28, PART_ALIGNMENT = 256 };

typedef struct {
    SolverMethod method;
    SolverCall call;
    int64_t list_bytes;
    CUdeviceptr *lists; /* on the host */
} Prepared;

static const char *validate(const Plan *plan, const Step *step)
{
    (void)plan;
    const Solver *s = step->payload;
    if (solver_problem(s))
        return solver_problem(s);
    bool fits = step->buffers.count == solver_array_count(s);
    for (int i = 0; fits && i < step->buffers.count; i++) {
        SolverArray array = solver_array(s, i);
        Buffer buffer = step->buffers.at[i];
        fits = buffer_holds(buffer, array.type, DIMS(s->batch, array.columns, array.rows)) &&
               (!array.is_written || buffer.access & ACCESS_WRITE);
    }
    return fits ? NULL : "has an array that does not fit its buffer";
}

static void describe(const Plan *plan, const Step *step, Writer *writer)
{
    (void)plan;
    const Solver *s = step->payload;
    const LibraryType *library = solver_method(s).library;
    writer_format(writer, " %s batch=%" PRId64 " rows=%" PRId64 " columns=%" PRId64 " %s by %s",
                  routine_names[s->routine], s->batch, s->rows, s->columns, type_name(s->type),
                  library ? library->file.title : "LAPACK on the host");
}

static int64_t matrices_at_once(const Solver *s, SolverMethod method)
{
    int64_t side = max_of(s->rows, s->columns), most = max_of(MOST_ELEMENTS_AT_ONCE / side / side, 1);
    return method.batching == SINGLE ? 1 : min_of(min_of(s->batch, MOST_AT_ONCE), most);
}

/* The last part of a batch is smaller, and the manual does not promise that it needs less. */
static bool ask_for_workspace(Prepared *p)
{
    SolverCall *c = &p->call, last = *c;
    last.count = (int)((c->solver->batch - 1) % c->count) + 1;
    if (p->method.ask && !(p->method.ask(c) && p->method.ask(&last)))
        return false;
    c->work_count = (int)max_of(c->work_count, last.work_count);
    c->work_bytes = (size_t)max_of(max_of((int64_t)c->work_bytes, (int64_t)last.work_bytes),
                                   (int64_t)c->work_count * type_bytes(c->solver->type));
    c->host_bytes = (size_t)max_of((int64_t)c->host_bytes, (int64_t)last.host_bytes);
    return true;
}

static bool prepare(Executable *executable, Task *task, Diag *diag)
{
    const Solver *s = task->step->payload;
    SolverMethod method = solver_method(s);
    if (!method.library)
        return true;
    if (!task_open_library(executable, task, method.library, diag))
        return false;
    Prepared *p = task->state = ARENA_NEW(&executable->arena, Prepared);
    *p = (Prepared){method, .call = {s, task->library, diag, .count = (int)matrices_at_once(s, method)}};
    SolverCall *c = &p->call;
    if (method.library == &solver_library &&
        !(LIBRARY_CALL(SolverCalls, task->library, diag, options_create, &c->options) &&
          LIBRARY_CALL(SolverCalls, task->library, diag, jacobi_create, &c->jacobi)))
        return false;
    if (!ask_for_workspace(p))
        return false;
    p->list_bytes =
        method.batching == BY_LISTS ? round_up(c->count * (int64_t)sizeof *p->lists * 2, PART_ALIGNMENT) : 0;
    p->lists = arena_allocate(&executable->arena, (size_t)p->list_bytes);
    if (!(c->host_work = arena_try_allocate(&executable->arena, c->host_bytes + 1)))
        return diag_error(diag, NO_LOCATION, "not enough host memory for cuSOLVER's workspace");
    return library_reserve(task->library, p->list_bytes + PART_ALIGNMENT + (int64_t)c->work_bytes, diag);
}

/* cuSOLVER has neither QR with pivots nor left eigenvectors. */
static bool solve_on_host(Executable *executable, const Step *step, Diag *diag)
{
    const Solver *s = step->payload;
    Arena arena = {0};
    void *arrays[MOST_SOLVER_ARRAYS];
    bool ok = true;
    for (int i = 0; ok && i < step->buffers.count; i++) {
        int64_t bytes = s->batch * solver_array_bytes(s, i);
        ok = (arrays[i] = arena_try_allocate(&arena, (size_t)bytes)) ||
             diag_error(diag, NO_LOCATION, "not enough host memory for LAPACK");
        ok = ok && (!solver_array(s, i).is_read ||
                    device_download(executable->device, arrays[i], executable_address(executable, step->buffers.at[i]),
                                    bytes, diag));
    }
    ok = ok && lapack_solve(s, arrays, diag);
    for (int i = 0; ok && i < step->buffers.count; i++)
        ok = !solver_array(s, i).is_written ||
             device_upload(executable->device, executable_address(executable, step->buffers.at[i]), arrays[i],
                           s->batch * solver_array_bytes(s, i), diag);
    arena_release(&arena);
    return ok;
}

static bool upload_lists(const Prepared *p, SolverCall *c)
{
    for (int64_t i = 0; i < 2; i++) {
        c->lists[i] = as_pointer(c->library->workspace + (size_t)(i * c->count) * sizeof *p->lists);
        for (int64_t matrix = 0; matrix < c->count; matrix++)
            p->lists[i * c->count + matrix] =
                (uintptr_t)c->at[i] + (size_t)(matrix * solver_array_bytes(c->solver, (int)i));
    }
    return device_upload(c->library->device, c->library->workspace, p->lists, c->count * (int64_t)sizeof *p->lists * 2,
                         c->diag);
}

static bool enqueue(Executable *executable, Task *task, Diag *diag)
{
    const Prepared *p = task->state;
    if (!p)
        return solve_on_host(executable, task->step, diag);
    SolverCall c = p->call;
    c.diag = diag;
    c.spare_status = as_pointer(c.library->workspace + (size_t)p->list_bytes);
    c.work = as_pointer(c.library->workspace + (size_t)p->list_bytes + PART_ALIGNMENT);
    for (int64_t first = 0; first < c.solver->batch; first += c.count) {
        c.count = (int)min_of(c.count, c.solver->batch - first);
        for (int i = 0; i < task->step->buffers.count; i++)
            c.at[i] = as_pointer(executable_address(executable, task->step->buffers.at[i]) +
                                 (size_t)(first * solver_array_bytes(c.solver, i)));
        if ((p->list_bytes && !upload_lists(p, &c)) || !p->method.run(&c))
            return false;
    }
    return true;
}

static bool release(Task *task, Diag *diag)
{
    const SolverCall *c = &((Prepared *)task->state)->call;
    bool ok = !c->options || LIBRARY_CALL(SolverCalls, task->library, diag, options_destroy, c->options);
    return (!c->jacobi || LIBRARY_CALL(SolverCalls, task->library, diag, jacobi_destroy, c->jacobi)) && ok;
}

/* clang-format off */
static const Field solver_fields[] = {
    FIELD(1, Solver, routine, AS_ENUM),
    FIELD(2, Solver, type, AS_ENUM),
    FIELD(3, Solver, batch, AS_WORD),
    FIELD(4, Solver, rows, AS_WORD),
    FIELD(5, Solver, columns, AS_WORD),
    FIELD(6, Solver, inner, AS_WORD),
    FIELD(7, Solver, lower, AS_BOOL),
    FIELD(8, Solver, left, AS_BOOL),
    FIELD(9, Solver, unit_diagonal, AS_BOOL),
    FIELD(10, Solver, with_vectors, AS_BOOL),
    FIELD(11, Solver, with_left_vectors, AS_BOOL),
    FIELD(12, Solver, transpose, AS_ENUM),
    {0},
};
/* clang-format on */

/* Its buffers are the routine's arrays. */
static const char *library_title(const Step *step)
{
    const LibraryType *library = solver_method(step->payload).library;
    return library ? library->file.title : "LAPACK";
}

const StepType solver_step = {"solver",
                              "library",
                              .needs_host = true,
                              .buffer_count = ANY_NUMBER,
                              .payload = PAYLOAD(14, Solver, solver_fields),
                              .validate = validate,
                              .describe = describe,
                              .library = library_title,
                              STEP_RUNNER(enqueue, prepare, release)};
