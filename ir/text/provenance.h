/* Where an instruction comes from in the program that was exported, as its metadata tells. */
#ifndef HLOC_IR_TEXT_PROVENANCE_H
#define HLOC_IR_TEXT_PROVENANCE_H

#include "ir/ir.h"

/* Either text may be NULL. */
typedef struct {
    const char *name; /* the `op_name`, as in jit(f)/encoder/dot_general; also StableHLO's loc("name") */
    const char *file;
    int64_t line;
} Provenance;

/* For each `stack_frame_id` from 1, the file and line that it stands for. */
typedef VEC(Provenance) StackFrames;

/* A stack stands for its innermost frame in the user's own code, and else for its innermost. */
StackFrames module_stack_frames(const Module *module, Arena *arena);
/* Whether a file belongs to an installed package, such as Flax. */
bool is_package_file(const char *path);

/* `frames` may be NULL if only the name matters. */
Provenance provenance_of(const Annotation *annotations, const StackFrames *frames, Arena *arena);
/* A fusion's is that of its last product, else its last reduction, else its last arithmetic. */
Provenance launch_provenance(const Instr *instr, const StackFrames *frames, Arena *arena);
/* The text of a `metadata` annotation. */
const char *provenance_metadata(Provenance provenance, Arena *arena);
/* That of an instruction of a callee, once it stands in the place of the call. */
Provenance provenance_within(Provenance call, Provenance inner, Arena *arena);

/* Both are safe to print, and "" if unknown. The scope is the name without its jit(...) steps. The source is as in
 * "model.py:12": it has no folder, since it goes into cubins that leave the machine. */
const char *provenance_scope(Provenance provenance, Arena *arena);
const char *provenance_source(Provenance provenance, Arena *arena);

#endif
