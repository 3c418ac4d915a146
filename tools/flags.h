/* The command lines of hloc and hlorun. One table gives every flag's parsing and help. */
#ifndef HLOC_TOOLS_FLAGS_H
#define HLOC_TOOLS_FLAGS_H

#include <stdint.h>

#include "support/diag.h"
#include "support/vec.h"

enum { EXIT_USAGE = 2 };

/* Bits, so that a flag can serve several. */
typedef enum {
    COMMAND_COMPILE = 1,
    COMMAND_VERIFY = 2,
    COMMAND_OPT = 4,
    COMMAND_TRANSLATE = 8,
    COMMAND_RUN = 16,
    COMMAND_REDUCE = 32,
    COMMAND_GRAPH = 64,
    COMMAND_INSPECT = 128,
    COMMAND_REGRESS = 256,
} Command;

/* These follow the order of the choices in the table. */
enum { EMIT_CUBIN, EMIT_HLO, EMIT_CUDA, EMIT_PTX, EMIT_PLAN };
enum { LANGUAGE_UNSET = -1, LANGUAGE_HLO, LANGUAGE_STABLEHLO };
enum { COLLAPSE_AUTO, COLLAPSE_FUSIONS, COLLAPSE_OFF };

typedef VEC(const char *) Words;

typedef struct {
    Arena arena;
    Words words; /* as they were given */
    Words modules, inputs, expected;
    const char *output, *stats, *dump_to, *passes, *disabled_passes, *input_format;
    const char *before, *after, *command, *trace, *shapes, *focus, *junit, *keep;
    const char *module_name; /* the text of --module */
    int architecture;        /* 0 if not given */
    double tuning_seconds;   /* as in api/compile.h */
    int highest_precision, devices, candidate, emit, language, iterations, module_number, collapse, radius;
    int platform; /* a PlatformKind */
    bool strict, deterministic, dependent_launch, list_passes, use_reference, benchmark, profile, print_literals,
        compress, output_names, fill_constants, run_commands, help, version;
    double absolute_bound, relative_bound; /* negative if not given */
    const char *rendezvous;
    double timeout;
    uint64_t seed;            /* of rng */
    const char *compile_flag; /* one that was given and means nothing for a compiled model */
} Flags;

/* Parses the words after the command's name. The caller releases the arena whatever the outcome. */
bool flags_parse(Flags *flags, Command command, int count, char **words, Diag *diag);
/* The flags given to hlorun or hloc reduce, with those of a report before them. A report has only hlorun's, and may
 * name no file. The caller releases the arena. */
bool flags_with_report(Flags *flags, const Flags *given, Words reported, Location location, Diag *diag);
/* A line for each flag of the command. */
void flags_describe(Command command, Writer *writer);

#endif
