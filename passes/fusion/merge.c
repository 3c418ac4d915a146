/* Merges a kernel with its producers, and with siblings that read the same array, where one thread or one row of
 * threads can do the work of both. */
#include "passes/fusion/fusion.h"
#include "support/integer.h"

enum {
    /* What one kernel may hold before registers, shared memory or compile time suffer. */
    MOST_OPS = 600,
    MOST_READS = 96,
    MOST_STREAMS = 12,
    MOST_HERO_WORDS = 8,
    /* Bounds on the search, which keep the pass linear. */
    FARTHEST_MERGE = 2048,
    SIBLINGS_TRIED = 4,
};

/* The last few groups that streamed through a value. */
typedef struct {
    const Instr *members[SIBLINGS_TRIED];
    int count;
} Readers;

typedef struct {
    Fuser *fuser;
    KernelShape last_shape; /* that may merge in this round */
    Readers *readers;       /* by instruction id */
    int *seen;              /* by instruction id: the mark of the last search that met it */
    int mark;
    VEC(Group *) pending;
} Merger;

static bool same_tiling(const Instr *a, const Instr *b)
{
    if (a->op == OP_TRANSPOSE) {
        Transposition x = instr_transposition(a), y = instr_transposition(b);
        return dims_equal(x.sizes, y.sizes) && dims_equal(x.permutation, y.permutation);
    }
    Extents x = instr_extents(a), y = instr_extents(b);
    return x.outer == y.outer && x.length == y.length && x.inner == y.inner;
}

/* The number of results of a reduction kernel; for any other kernel, its domain. */
static int64_t narrow_size(const Group *group)
{
    return group->shape == KERNEL_LOOP ? group->domain : shape_size(shape_output(group->hero->shape, 0));
}

static bool shapes_fit(const Group *host, const Group *guest)
{
    if (guest->shape == KERNEL_LOOP)
        return guest->domain == host->domain || guest->domain == narrow_size(host);
    return guest->shape == host->shape && same_tiling(host->hero, guest->hero);
}

/* Whether all that `reader` takes from `writer` is at hand in the same thread of a kernel shaped like `host`. */
static bool reads_stay_local(const Merger *m, const Group *host, const Group *reader, const Group *writer)
{
    bool shares_row = host->shape == KERNEL_ROW && !rows_are_split(instr_extents(host->hero));
    for (int i = 0; i < reader->reads.count; i++) {
        Read read = reader->reads.at[i];
        if (group_of(m->fuser, read.value) != writer)
            continue;
        int64_t size = shape_size(read.value->shape);
        if (!read.aligned || !(size == read.domain || (shares_row && size == narrow_size(host))))
            return false;
    }
    return true;
}

static bool is_streamed(Read read)
{
    return read.aligned && read.domain == shape_size(read.value->shape);
}

/* Each streamed array holds registers for its lanes, unless there is only one element. */
static int count_streams(Merger *m, const Group *host, const Group *guest)
{
    int count = 0;
    m->mark++;
    for (int i = 0; i < host->reads.count + guest->reads.count; i++) {
        Read read = i < host->reads.count ? host->reads.at[i] : guest->reads.at[i - host->reads.count];
        const Group *source = group_of(m->fuser, read.value);
        if (source == host || source == guest || shape_size(read.value->shape) < max_of(host->domain, 2) ||
            m->seen[read.value->id] == m->mark)
            continue;
        m->seen[read.value->id] = m->mark;
        count++;
    }
    return count;
}

static bool is_within_limits(Merger *m, const Group *host, const Group *guest)
{
    return host->body.count + guest->body.count <= MOST_OPS && host->reads.count + guest->reads.count <= MOST_READS &&
           host->hero_words + guest->hero_words <= MOST_HERO_WORDS && count_streams(m, host, guest) <= MOST_STREAMS;
}

/* Marks the groups between the two that `later` depends on. Fails if one of them depends on `earlier`. */
static bool mark_dependences(Merger *m, const Group *earlier, Group *later)
{
    m->mark++;
    m->pending.count = 0;
    VEC_PUSH(m->fuser->arena, &m->pending, later);
    while (m->pending.count) {
        const Group *group = VEC_POP(&m->pending);
        for (int i = 0; i < group->reads.count; i++) {
            Group *source = group_of(m->fuser, group->reads.at[i].value);
            if (source == earlier && group != later)
                return false;
            if (source->order > earlier->order && source->mark != m->mark) {
                source->mark = m->mark;
                VEC_PUSH(m->fuser->arena, &m->pending, source);
            }
        }
    }
    return true;
}

/* Orders the span from `first` to `last` as the marked groups, the merged one, and then the rest. */
static void reorder(Merger *m, int first, int last, Group *merged)
{
    Group **groups = m->fuser->groups.at;
    m->pending.count = 0;
    VEC_PUSH(m->fuser->arena, &m->pending, merged);
    int next = first;
    for (int i = first + 1; i < last; i++)
        if (groups[i] && groups[i]->mark == m->mark)
            groups[next++] = groups[i];
        else if (groups[i])
            VEC_PUSH(m->fuser->arena, &m->pending, groups[i]);
    for (int i = 0; next <= last; i++)
        groups[next++] = i < m->pending.count ? m->pending.at[i] : NULL;
    for (int i = first; i <= last; i++)
        if (groups[i])
            groups[i]->order = i;
}

static void absorb(const Fuser *fuser, Group *host, Group *guest)
{
    guest->merged_into = host;
    host->hero_words += guest->hero_words;
    for (int i = 0; i < guest->members.count; i++)
        VEC_PUSH(fuser->arena, &host->members, guest->members.at[i]);
    for (int i = 0; i < guest->body.count; i++)
        VEC_PUSH(fuser->arena, &host->body, guest->body.at[i]);
    for (int i = 0; i < guest->reads.count; i++)
        VEC_PUSH(fuser->arena, &host->reads, guest->reads.at[i]);
    int kept = 0;
    for (int i = 0; i < host->reads.count; i++)
        if (group_of(fuser, host->reads.at[i].value) != host)
            host->reads.at[kept++] = host->reads.at[i];
    host->reads.count = kept;
}

static bool may_merge_now(const Merger *m, const Group *group)
{
    return shape_merges(group->shape) && group->shape <= m->last_shape;
}

static bool try_merge(Merger *m, Group *a, Group *b)
{
    Group *earlier = a->order < b->order ? a : b, *later = earlier == a ? b : a;
    Group *host = earlier->shape == KERNEL_LOOP && later->shape != KERNEL_LOOP ? later : earlier,
          *guest = host == a ? b : a;
    if (a == b || !may_merge_now(m, a) || !may_merge_now(m, b) || later->order - earlier->order > FARTHEST_MERGE ||
        !shapes_fit(host, guest) || !reads_stay_local(m, host, later, earlier) || !is_within_limits(m, host, guest) ||
        !mark_dependences(m, earlier, later))
        return false;
    reorder(m, earlier->order, later->order, host);
    absorb(m->fuser, host, guest);
    return true;
}

static bool merge_with_neighbour(Merger *m, Group *group, Read read)
{
    if (read.aligned && try_merge(m, group, group_of(m->fuser, read.value)))
        return true;
    const Readers *readers = &m->readers[read.value->id];
    for (int i = 0; is_streamed(read) && i < min_of(readers->count, SIBLINGS_TRIED); i++)
        if (try_merge(m, group, group_of(m->fuser, readers->members[i])))
            return true;
    return false;
}

/* Tries the arrays that the group streams through first, as they save the most. */
static bool merge_once(Merger *m, Group *group)
{
    for (int streamed = 1; streamed >= 0; streamed--)
        for (int i = 0; i < group->reads.count; i++)
            if (is_streamed(group->reads.at[i]) == streamed && merge_with_neighbour(m, group, group->reads.at[i]))
                return true;
    return false;
}

static void merge_round(Merger *m)
{
    const Fuser *fuser = m->fuser;
    m->readers = ARENA_ARRAY(fuser->arena, Readers, fuser->computation->id_limit);
    FOR_EACH_INSTR(instr, fuser->computation) {
        if (!node_of(fuser, instr)->group || !may_merge_now(m, group_of(fuser, instr)))
            continue;
        while (merge_once(m, group_of(fuser, instr)))
            continue;
        const Group *group = group_of(fuser, instr);
        for (int i = 0; i < group->reads.count; i++) {
            Readers *readers = &m->readers[group->reads.at[i].value->id];
            bool listed =
                readers->count && group_of(fuser, readers->members[(readers->count - 1) % SIBLINGS_TRIED]) == group;
            if (is_streamed(group->reads.at[i]) && !listed)
                readers->members[readers->count++ % SIBLINGS_TRIED] = instr;
        }
    }
}

void merge_groups(Fuser *fuser)
{
    /* Row kernels choose first, since only they can keep both a reduction's input and its consumers on chip. */
    Merger m = {.fuser = fuser, .seen = ARENA_ARRAY(fuser->arena, int, fuser->computation->id_limit)};
    m.last_shape = KERNEL_ROW;
    merge_round(&m);
    m.last_shape = KERNEL_TRANSPOSE;
    merge_round(&m);
}
