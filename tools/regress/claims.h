/* What the comments of a regression report say of a module. docs/regressions.md gives the format. */
#ifndef HLOC_TOOLS_REGRESS_CLAIMS_H
#define HLOC_TOOLS_REGRESS_CLAIMS_H

#include "support/cursor.h"
#include "tools/flags.h"
#include "tools/tensors/formats.h"

/* The start of the warning about a module in which nothing is left to test. */
#define FOLDED_AWAY "the module was folded away"

typedef struct {
    Location location;
    Array array;
    const void *data;
    double tolerance; /* with none, the sign of a zero counts too */
} ClaimedResult;

/* The text of a line that a module may have once, or NULL. */
typedef struct {
    const char *text;
    Location location;
} Claim;

typedef struct {
    Tensors inputs;
    VEC(ClaimedResult) results;
    Claim error, warning, flags, folding;
} Claims;

/* Takes the next line off `text`. If it is `// WORD: rest`, with a word of capitals, gives both. */
bool next_directive(Cursor *text, Cursor *word, Cursor *rest);
/* The rest of the first line that has the `wanted` word and some text, or an empty Cursor. */
Cursor find_directive(const InputFile *file, const char *wanted);
/* Whether a file has the headings of a report, or values. An ERROR line alone is more likely for FileCheck. */
bool is_report(const InputFile *file);

/* Reads the lines of one module, and computes their values unless `skips_values`. The counts are right either way. */
bool claims_read(const InputFile *file, bool skips_values, Claims *claims, Arena *arena, Diag *diag);
/* The words of a line of flags, which may be NULL. */
Words split_words(const char *text, Arena *arena);
/* The error is at the first EXPECT line that does not hold. `platform` is as in "the simulator". */
bool claims_check_results(const Claims *claims, Arrays results, void *const *data, const char *platform, Diag *diag);

#endif
