/* Puts loop kernels that do not depend on each other into one launch, where each gets blocks of its own. */
#include "passes/fusion/fusion.h"
#include "support/integer.h"

enum {
    /* Older drivers take 512 pointers. */
    MOST_ARRAYS = 500,
    MOST_OPS = 3000,
    /* Running a kernel earlier or later keeps temporaries alive for longer. A launch is worth this many bytes. */
    MOST_MOVED_BYTES = 128 << 20,
    /* Every block checks in before a scalar that replaces an operand is written, which must stay cheap. */
    MOST_ELEMENTS_WITH_SCALAR = 1 << 22,
    CANDIDATES = 8,
};

typedef struct {
    Group *group;
    bool is_final; /* only the computation's root reads it */
    bool has_scalar;
    int arrays;
    int64_t elements, temporary_bytes;
} Launch;

static bool is_given(const Instr *value)
{
    return (value->op == OP_GET_TUPLE_ELEMENT ? value->operands[0] : value)->op == OP_PARAMETER;
}

/* `seen` holds, by instruction id, the last group that read it. */
static Launch describe(Group *group, const int *readers, const Group **seen)
{
    Launch launch = {.group = group, .is_final = true, .has_scalar = group->domain == 1, .elements = group->domain};
    for (int i = 0; i < group->members.count; i++) {
        const Instr *member = group->members.at[i];
        launch.is_final &= !readers[member->id];
        launch.temporary_bytes += readers[member->id] ? shape_bytes(output_domain(member)) : 0;
        launch.arrays++;
    }
    for (int i = 0; i < group->reads.count; i++) {
        const Instr *value = group->reads.at[i].value;
        if (seen[value->id] == group)
            continue;
        seen[value->id] = group;
        launch.temporary_bytes += is_given(value) ? 0 : shape_bytes(value->shape);
        launch.arrays++;
    }
    return launch;
}

/* An argument that both read may be one that either is to overwrite, which would then take a copy. */
static bool are_unrelated(const Fuser *fuser, const Group *host, const Group *guest, const Group *const *seen)
{
    for (int i = 0; i < host->reads.count; i++) {
        const Instr *value = host->reads.at[i].value;
        if (group_of(fuser, value) == guest ||
            (seen[value->id] == guest && is_given(value) && shape_size(value->shape) > 1))
            return false;
    }
    for (int i = 0; i < guest->reads.count; i++)
        if (group_of(fuser, guest->reads.at[i].value) == host)
            return false;
    return true;
}

static bool try_beside(Fuser *fuser, Launch *host, const Launch *guest, const Group *const *seen)
{
    Launch both = {host->group,
                   host->is_final,
                   host->has_scalar || guest->has_scalar,
                   host->arrays + guest->arrays,
                   host->elements + guest->elements,
                   host->temporary_bytes + guest->temporary_bytes};
    if (host->is_final != guest->is_final || both.arrays > MOST_ARRAYS || both.temporary_bytes > MOST_MOVED_BYTES ||
        (both.has_scalar && both.elements > MOST_ELEMENTS_WITH_SCALAR) ||
        host->group->body.count + guest->group->body.count > MOST_OPS ||
        !are_unrelated(fuser, host->group, guest->group, seen) || !join_groups(fuser, host->group, guest->group))
        return false;
    *host = both;
    return true;
}

/* For each value, how many groups read it, not counting the root or an alias of it for the root. */
static int *count_readers(const Fuser *fuser)
{
    int *readers = ARENA_ARRAY(fuser->arena, int, fuser->computation->id_limit);
    for (int i = fuser->groups.count - 1; i >= 0; i--) {
        const Group *group = fuser->groups.at[i];
        if (!group || (group->shape == KERNEL_NONE && group->hero == fuser->computation->root))
            continue;
        for (int j = 0; j < group->reads.count; j++)
            readers[group->reads.at[j].value->id] += is_alias(fuser, group->hero) ? readers[group->hero->id] : 1;
    }
    return readers;
}

void place_side_by_side(Fuser *fuser)
{
    const int *readers = count_readers(fuser);
    const Group **seen = ARENA_ARRAY(fuser->arena, const Group *, fuser->computation->id_limit);
    VEC(Group *) loops = {0};
    for (int i = 0; i < fuser->groups.count; i++)
        if (fuser->groups.at[i] && fuser->groups.at[i]->shape == KERNEL_LOOP)
            VEC_PUSH(fuser->arena, &loops, fuser->groups.at[i]);
    VEC(Launch) launches[2] = {{0}}; /* by is_final */
    for (int i = 0; i < loops.count; i++) {
        Launch launch = describe(loops.at[i], readers, seen);
        int next = launches[launch.is_final].count - 1, last = (int)max_of(next - CANDIDATES + 1, 0);
        while (next >= last && !try_beside(fuser, &launches[launch.is_final].at[next], &launch, seen))
            next--;
        if (next < last)
            VEC_PUSH(fuser->arena, &launches[launch.is_final], launch);
    }
}
