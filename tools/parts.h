/* Files of several modules that each run alone: StableHLO's tests, cut at `// -----`, and reports, at `//--- NAME`. */
#ifndef HLOC_TOOLS_PARTS_H
#define HLOC_TOOLS_PARTS_H

#include "support/os/file.h"

typedef struct {
    InputFile file;   /* after enough blank lines to keep its line numbers; it needs no closing */
    const char *name; /* in a report, else NULL */
} Part;

/* Whether the file is worth reading as text: it is no cubin, and not over the limit on a module. */
bool may_be_text(const InputFile *file);
/* Whether the file checks itself and is cut in one of those ways. */
bool file_has_parts(const InputFile *file);
/* The next part from `*offset` on. One of nothing but comments is passed over, unless it has a name. */
bool next_part(const InputFile *file, size_t *offset, Arena *arena, Part *part);
/* Where the first part with a name starts, or else the end. */
const char *find_named_part(const InputFile *file);

#endif
