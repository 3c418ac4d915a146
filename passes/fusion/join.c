/* Joins two groups, keeping the groups in an order of execution. */
#include "passes/fusion/fusion.h"

/* Bounds each search, which keeps the pass linear. */
enum { FARTHEST_JOIN = 2048 };

static Group *present_group(Group **group)
{
    while ((*group)->merged_into)
        *group = (*group)->merged_into;
    return *group;
}

Group *group_of(const Fuser *fuser, const Instr *instr)
{
    return present_group(&node_of(fuser, instr)->group);
}

/* Joins keep every dependence, so a path through a third group stays until that group joins one of the two. */
static bool has_known_detour(const Group *earlier, const Group *later)
{
    for (int i = 0; i < later->detours.count; i++) {
        Detour *detour = &later->detours.at[i];
        const Group *through = present_group(&detour->through);
        if (present_group(&detour->from) == earlier && through != earlier && through != later)
            return true;
    }
    return false;
}

/* Marks the groups between the two that `later` depends on. Fails if one of them depends on `earlier`. */
static bool mark_dependences(Fuser *fuser, Group *earlier, Group *later)
{
    fuser->mark++;
    fuser->pending.count = 0;
    VEC_PUSH(fuser->arena, &fuser->pending, later);
    while (fuser->pending.count) {
        Group *group = VEC_POP(&fuser->pending);
        for (int i = 0; i < group->reads.count; i++) {
            Group *source = group_of(fuser, group->reads.at[i].value);
            if (source == earlier && group != later) {
                VEC_PUSH(fuser->arena, &later->detours, (Detour){earlier, group});
                return false;
            }
            if (source->order > earlier->order && source->mark != fuser->mark) {
                source->mark = fuser->mark;
                VEC_PUSH(fuser->arena, &fuser->pending, source);
            }
        }
    }
    return true;
}

/* Orders the span from `first` to `last` as the marked groups, the merged one, and then the rest. */
static void reorder(Fuser *fuser, int first, int last, Group *merged)
{
    Group **groups = fuser->groups.at;
    fuser->pending.count = 0;
    VEC_PUSH(fuser->arena, &fuser->pending, merged);
    int next = first;
    for (int i = first + 1; i < last; i++)
        if (groups[i] && groups[i]->mark == fuser->mark)
            groups[next++] = groups[i];
        else if (groups[i])
            VEC_PUSH(fuser->arena, &fuser->pending, groups[i]);
    for (int i = 0; next <= last; i++)
        groups[next++] = i < fuser->pending.count ? fuser->pending.at[i] : NULL;
    for (int i = first; i <= last; i++)
        if (groups[i])
            groups[i]->order = i;
}

static void absorb(const Fuser *fuser, Group *host, Group *guest)
{
    guest->merged_into = host;
    host->hero_words += guest->hero_words;
    host->column_words += guest->column_words;
    append_instrs(fuser, &host->members, guest->members);
    append_instrs(fuser, &host->body, guest->body);
    for (int i = 0; i < guest->reads.count; i++)
        VEC_PUSH(fuser->arena, &host->reads, guest->reads.at[i]);
    int kept = 0;
    for (int i = 0; i < host->reads.count; i++)
        if (group_of(fuser, host->reads.at[i].value) != host)
            host->reads.at[kept++] = host->reads.at[i];
    host->reads.count = kept;
}

bool join_groups(Fuser *fuser, Group *host, Group *guest)
{
    Group *earlier = host->order < guest->order ? host : guest, *later = earlier == host ? guest : host;
    if (host->awaited != guest->awaited || later->order - earlier->order > FARTHEST_JOIN ||
        has_known_detour(earlier, later) || !mark_dependences(fuser, earlier, later))
        return false;
    reorder(fuser, earlier->order, later->order, host);
    absorb(fuser, host, guest);
    return true;
}
