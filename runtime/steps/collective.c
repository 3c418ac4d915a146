/* The steps that involve other devices. Collectives stay out of CUDA graphs: NCCL's graphs can deadlock when one
 * process drives several GPUs, must be captured by all ranks or none, and cannot be the body of a conditional node. */
#include <inttypes.h>

#include "runtime/cluster/network.h"
#include "runtime/execute/step.h"
#include "runtime/steps/collective.h"
#include "support/integer.h"

static const struct {
    const char *name;
    bool reduces, covers_all;
    TransferKind transfer;
} kinds[] = {
    [COLLECTIVE_ALL_REDUCE] = {"all-reduce", true, true, TRANSFER_ALL_REDUCE},
    [COLLECTIVE_ALL_GATHER] = {"all-gather", false, true, TRANSFER_ALL_GATHER},
    [COLLECTIVE_REDUCE_SCATTER] = {"reduce-scatter", true, true, TRANSFER_REDUCE_SCATTER},
    [COLLECTIVE_ALL_TO_ALL] = {"all-to-all", false, true, TRANSFER_SEND},
    [COLLECTIVE_BROADCAST] = {"broadcast", false, false, TRANSFER_BROADCAST},
    [COLLECTIVE_PERMUTE] = {"permute", false, false, TRANSFER_SEND},
};

static const char *const reductions[] = {"sum", "product", "maximum", "minimum"};

/* One device's part in a collective. A step that waits for it shares this. */
typedef struct {
    Communicator *communicator;
    int position;       /* in Collective.devices, or -1 */
    int source, target; /* of a permute, or -1 */
    VEC(Transfer) transfers;
    uint64_t ticket;
} Part;

/* A device is in one group at most; in a permute, once as a source and once as a target. */
static bool groups_are_legal(const Collective *collective, int device_count)
{
    bool permutes = collective->kind == COLLECTIVE_PERMUTE;
    int64_t size = collective->group_size, members = 0;
    if (size < 1 || !collective->devices.count || collective->devices.count % size || (permutes && size != 2))
        return false;
    Arena arena = {0};
    bool *seen = ARENA_ARRAY(&arena, bool, 2 * device_count), ok = true;
    for (int i = 0; i < collective->devices.count && ok; i++) {
        int64_t device = collective->devices.at[i];
        if (device == -1 && collective->kind == COLLECTIVE_ALL_REDUCE)
            continue;
        ok = device >= 0 && device < device_count && !seen[2 * device + (permutes && i % 2)];
        if (ok)
            seen[2 * device + (permutes && i % 2)] = true;
        members++;
    }
    arena_release(&arena);
    return ok && (members == device_count || !kinds[collective->kind].covers_all);
}

static bool pair_is_legal(const Collective *collective, int pair, Buffer operand, Buffer result)
{
    int64_t size = collective->group_size, unit = collective->kind == COLLECTIVE_ALL_TO_ALL ? size : 1;
    if (kinds[collective->kind].reduces) {
        int64_t type = pair < collective->types.count ? collective->types.at[pair] : -1;
        if (type < 0 || type >= TYPE_COUNT || !network_reduces((ElementType)type))
            return false;
        unit = type_bytes((ElementType)type);
    }
    int64_t smaller = min_of(operand.bytes, result.bytes);
    return smaller && smaller % unit == 0 && operand.bytes % smaller == 0 && result.bytes % smaller == 0 &&
           result.access & ACCESS_WRITE &&
           operand.bytes / smaller == (collective->kind == COLLECTIVE_REDUCE_SCATTER ? size : 1) &&
           result.bytes / smaller == (collective->kind == COLLECTIVE_ALL_GATHER ? size : 1);
}

static const char *validate_collective(const Plan *plan, const Step *step)
{
    const Collective *collective = step->payload;
    if ((int)collective->kind >= COUNT_OF(kinds) || (int)collective->reduction >= COUNT_OF(reductions))
        return "is of a kind that only a newer hloc knows";
    if (!groups_are_legal(collective, plan_device_count(plan)))
        return "has groups that do not fit the devices";
    if (!step->buffers.count || step->buffers.count % 2)
        return "needs pairs of buffers";
    for (int i = 0; i < step->buffers.count; i += 2)
        if (!pair_is_legal(collective, i / 2, step->buffers.at[i], step->buffers.at[i + 1]))
            return "has buffers that do not fit its groups or types";
    return NULL;
}

static Part *part_of(Executable *executable, const Step *step)
{
    void **slot = map_slot(&executable->collectives, &step->count, sizeof step->count);
    return *slot = *slot ? *slot : ARENA_NEW(&executable->arena, Part);
}

/* Sends and receives need no communicator of their own. */
static bool prepare_collective(Executable *executable, Task *task, Diag *diag)
{
    const Collective *collective = task->step->payload;
    const Device *device = executable->device;
    Part *part = task->state = part_of(executable, task->step);
    if (!device->network || part->communicator)
        return diag_error(diag, NO_LOCATION, "the collective '%s' %s", task->step->name,
                          device->network ? "has the number of another" : "needs a device that has joined the others");
    part->position = collective_position(collective, device->rank);
    part->source = part->target = -1;
    for (int i = 0; collective->kind == COLLECTIVE_PERMUTE && i < collective->devices.count; i++)
        if (collective->devices.at[i] == device->rank)
            *(i % 2 ? &part->source : &part->target) = (int)collective->devices.at[i ^ 1];
    part->communicator = kinds[collective->kind].transfer == TRANSFER_SEND
                             ? network_everyone(device->network)
                             : network_split(device->network, collective, diag);
    return part->communicator;
}

static void add_transfer(Executable *executable, Part *part, Transfer transfer, TransferKind kind, int peer)
{
    transfer.kind = kind;
    transfer.peer = peer;
    if (peer >= 0)
        VEC_PUSH(&executable->arena, &part->transfers, transfer);
}

static void add_pair(Executable *executable, Part *part, const Collective *collective, Transfer pair)
{
    if (collective->kind == COLLECTIVE_PERMUTE) {
        add_transfer(executable, part, pair, TRANSFER_SEND, part->target);
        add_transfer(executable, part, pair, TRANSFER_RECEIVE, part->source);
    } else if (collective->kind == COLLECTIVE_ALL_TO_ALL) {
        const int64_t *group = &collective->devices.at[part->position - part->position % collective->group_size];
        pair.bytes /= collective->group_size;
        for (int i = 0; i < collective->group_size; i++, pair.from += pair.bytes, pair.to += pair.bytes) {
            add_transfer(executable, part, pair, TRANSFER_SEND, (int)group[i]);
            add_transfer(executable, part, pair, TRANSFER_RECEIVE, (int)group[i]);
        }
    } else if (part->position >= 0) {
        add_transfer(executable, part, pair, kinds[collective->kind].transfer, 0);
    }
}

static bool enqueue_wait(Executable *executable, Task *task, Diag *diag)
{
    const Part *part = task->state;
    return !part->transfers.count || network_wait(executable->device->network, part->ticket, diag);
}

/* Data that only moves goes as bytes, whatever its type. A profile waits at once, to time the collective alone. */
static bool enqueue_collective(Executable *executable, Task *task, Diag *diag)
{
    const Step *step = task->step;
    const Collective *collective = step->payload;
    const Device *device = executable->device;
    Part *part = task->state;
    bool receives = (collective->kind == COLLECTIVE_PERMUTE ? part->source : part->position) >= 0;
    part->transfers.count = 0;
    for (int i = 0; i < step->buffers.count; i += 2) {
        Buffer operand = step->buffers.at[i], result = step->buffers.at[i + 1];
        Transfer pair = {.from = executable_address(executable, operand),
                         .to = executable_address(executable, result),
                         .bytes = min_of(operand.bytes, result.bytes),
                         .type = kinds[collective->kind].reduces ? (ElementType)collective->types.at[i / 2] : TYPE_U8,
                         .reduction = collective->reduction};
        if (!receives && !DRIVER_CALL(device, diag, set_bytes, pair.to, 0, (size_t)result.bytes, device->stream))
            return false;
        add_pair(executable, part, collective, pair);
    }
    return !part->transfers.count || (network_start(device->network, part->communicator, step->name, part->transfers.at,
                                                    part->transfers.count, &part->ticket, diag) &&
                                      (!executable->is_profiling || enqueue_wait(executable, task, diag)));
}

static void describe_number(const Plan *plan, const Step *step, Writer *writer)
{
    (void)plan;
    writer_format(writer, " #%" PRId64, step->count);
}

static void describe_collective(const Plan *plan, const Step *step, Writer *writer)
{
    const Collective *collective = step->payload;
    describe_number(plan, step, writer);
    writer_format(writer, " %s", kinds[collective->kind].name);
    if (kinds[collective->kind].reduces)
        writer_format(writer, " %s", reductions[collective->reduction]);
    for (int i = 0; i < collective->devices.count; i++)
        if (collective->devices.at[i] >= 0)
            writer_format(writer, "%s%" PRId64,
                          !i                           ? " {"
                          : i % collective->group_size ? ","
                                                       : "}{",
                          collective->devices.at[i]);
    writer_string(writer, "}");
}

static bool prepare_wait(Executable *executable, Task *task, Diag *diag)
{
    const Part *part = task->state = part_of(executable, task->step);
    return part->communicator || diag_error(diag, NO_LOCATION, "'%s' waits for no collective", task->step->name);
}

/* clang-format off */
static const Field collective_fields[] = {
    FIELD(1, Collective, kind, AS_ENUM),
    FIELD(2, Collective, reduction, AS_ENUM),
    FIELD(3, Collective, group_size, AS_WORD),
    FIELD(4, Collective, devices, AS_WORDS),
    FIELD(5, Collective, types, AS_WORDS),
    {0},
};
/* clang-format on */

/* Starts the collective on the communication stream, under the number `count`. */
static const char *library_title(const Step *step)
{
    (void)step;
    return nccl_library.file.title;
}

const StepType collective_step = {"start",
                                  "library",
                                  .needs_host = true,
                                  .buffer_count = ANY_NUMBER,
                                  .payload = PAYLOAD(12, Collective, collective_fields),
                                  .validate = validate_collective,
                                  .describe = describe_collective,
                                  .library = library_title,
                                  STEP_RUNNER(enqueue_collective, prepare_collective)};
/* Holds back later steps until collective `count` has finished. */
const StepType wait_step = {"wait", .needs_host = true, .describe = describe_number,
                            STEP_RUNNER(enqueue_wait, prepare_wait)};
