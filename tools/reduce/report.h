#ifndef HLOC_TOOLS_REDUCE_REPORT_H
#define HLOC_TOOLS_REDUCE_REPORT_H

#include "tools/reduce/trial.h"

/* Writes a valid module's HLO as a file for tests/regressions/, with the trials' arguments and the interpreter's
 * results. If the interpreter gives none, the file only asks that the module run. */
void write_report(const Trials *trials, const char *fault, const char *text, Writer *report);

#endif
