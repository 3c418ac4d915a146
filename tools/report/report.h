/* What --benchmark, --profile, --trace and --stats write. */
#ifndef HLOC_TOOLS_REPORT_REPORT_H
#define HLOC_TOOLS_REPORT_REPORT_H

#include <jansson.h>
#include <stdio.h>

#include "api/cluster.h"
#include "support/diag.h"

/* What --benchmark and --profile print. Both need a session that has run once on `arguments`. */
bool print_benchmark(FILE *stream, Cluster *cluster, const void *const *arguments, Diag *diag);
/* Also writes a trace to `trace`, unless that is NULL. */
bool print_profile(FILE *stream, const char *trace, Cluster *cluster, const void *const *arguments, Diag *diag);

/* Writes a profile in Chrome's trace format, which Perfetto opens: a slice for each launch, laid end to end.
 * `gpu` names the device that was timed. It is NULL for the simulator, whose slices all have one width. */
bool trace_write(const Plan *plan, Profile profile, const char *gpu, const char *path, Diag *diag);

/* Writes what --stats asks for: the temporary memory and every launch of one run, as JSON. */
bool stats_write(const Plan *plan, const char *path, Diag *diag);

/* A string for any bytes, or for NULL. JSON holds only UTF-8, so text in any other encoding keeps just its ASCII. */
json_t *json_text(const char *text);
/* Writes the value and gives up the reference to it. NULL stands for a lack of memory. */
bool json_write(json_t *value, const char *path, Diag *diag);

#endif
