/* What is checked about the files of a command line before any work is done. */
#ifndef HLOC_TOOLS_OUTPUTS_H
#define HLOC_TOOLS_OUTPUTS_H

#include "tools/flags.h"

/* The files of --dump-to, but for those of the passes. */
#define DUMP_OF_PLAN "plan.txt"
#define DUMP_OF_SOURCE "model.cu"
#define DUMP_OF_PTX "model.ptx"

/* Whether each output can be written, and is neither an input nor another output under any name. It makes the folder
 * of --dump-to, and clears it of earlier dumps. */
bool outputs_prepare(const Flags *flags, Diag *diag);

/* With its parents. A failure shows when a file is written there. */
void make_folders(const char *folder, Arena *arena);

#endif
