/* One module's run under hlorun. */
#ifndef HLOC_TOOLS_JOB_H
#define HLOC_TOOLS_JOB_H

#include "api/cluster.h"
#include "api/platform.h"
#include "tools/flags.h"
#include "tools/tensors/values.h"

/* What all the modules of a command line share. */
typedef struct {
    const Flags *flags;
    const Target *target;
    const Inputs *inputs, *saved; /* the files of --input and of --expected */
    Ranks ranks;
    FILE *report; /* standard output, unless the results go there */
} Setup;

/* Runs a cubin, or one module's text. If it is from a report, the report's lines apply. */
bool job_run(const Setup *setup, const InputFile *file, bool is_in_report, Diag *diag);

#endif
