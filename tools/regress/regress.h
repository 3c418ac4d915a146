/* hloc regress: replaying reports, each run in a process of its own. */
#ifndef HLOC_TOOLS_REGRESS_REGRESS_H
#define HLOC_TOOLS_REGRESS_REGRESS_H

#include "tools/flags.h"

typedef enum { OUTCOME_PASS, OUTCOME_FAIL, OUTCOME_SKIP, OUTCOME_COUNT } OutcomeKind;

typedef struct {
    OutcomeKind kind;
    const char *path;
    const char *cause; /* of a failure or a skip: one line, and then perhaps details */
    double seconds;
} Outcome;

typedef struct {
    const Flags *flags;
    const char *programs; /* the folder of hloc and hlorun */
    VEC(int) platforms;   /* each a PlatformKind */
} Harness;

bool regress_check(const Flags *flags, Diag *diag);
bool regress(const Flags *flags, Diag *diag);

/* The cause is in `arena`. */
Outcome replay_report(const Harness *harness, const char *path, Arena *arena);
bool junit_write(const Outcome *outcomes, int count, const char *path, Diag *diag);

#endif
