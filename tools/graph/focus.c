#include "tools/graph/dot.h"

#include <string.h>

#include "ir/text/provenance.h"

/* Going on from a constant or a tuple that everything touches would bring in the whole module. */
enum { MOST_EDGES_FOLLOWED = 16 };

static bool is_meant(const Instr *instr, const char *wanted, const StackFrames *frames, Arena *arena)
{
    Provenance provenance = provenance_of(instr->annotations, frames, arena);
    bool is_it = strcmp(instr->name, wanted + (*wanted == '%')) == 0 ||
                 strcmp(provenance_scope(provenance, arena), wanted) == 0 ||
                 strcmp(provenance_source(provenance, arena), wanted) == 0;
    if (instr->op == OP_FUSION)
        FOR_EACH_INSTR(inner, instr->called[0])
            is_it = is_it || (inner->op != OP_PARAMETER && is_meant(inner, wanted, frames, arena));
    return is_it && *wanted;
}

static void reach(Instr *instr, bool *is_shown, InstrList *reached, Arena *arena)
{
    if (!is_shown[instr->id])
        VEC_PUSH(arena, reached, instr);
    is_shown[instr->id] = true;
}

static void spread(InstrList reached, int radius, bool *is_shown, Arena *arena)
{
    for (int distance = 0, next = 0; distance < radius && next < reached.count; distance++)
        for (int limit = reached.count; next < limit; next++) {
            const Instr *instr = reached.at[next];
            if (distance && instr->operand_count + instr->use_count > MOST_EDGES_FOLLOWED)
                continue;
            for (int i = 0; i < instr->operand_count; i++)
                reach(instr->operands[i], is_shown, &reached, arena);
            FOR_EACH_USE(use, instr)
                reach(use->user, is_shown, &reached, arena);
        }
}

bool *const *find_neighbourhood(const Module *module, const char *name, int radius, Arena *arena)
{
    bool **is_shown = ARENA_ARRAY(arena, bool *, module->id_limit), is_found = false;
    bool *is_fused = ARENA_ARRAY(arena, bool, module->id_limit);
    ComputationList list = module_computations(module, arena);
    StackFrames frames = module_stack_frames(module, arena);
    for (int i = list.count - 1; i >= 0; i--) {
        const Computation *computation = list.at[i];
        bool *shown = ARENA_ARRAY(arena, bool, computation->id_limit);
        InstrList centres = {0};
        FOR_EACH_INSTR(instr, computation) {
            if (instr->op == OP_FUSION)
                is_fused[instr->called[0]->id] = true;
            if (!is_fused[computation->id] && is_meant(instr, name, &frames, arena))
                reach(instr, shown, &centres, arena);
        }
        spread(centres, radius, shown, arena);
        is_shown[computation->id] = centres.count ? shown : NULL;
        is_found |= centres.count > 0;
    }
    return is_found ? is_shown : NULL;
}
