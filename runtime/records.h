/* A plan as tagged records. Bulk data stays outside them, and a record holds its place in the file. */
#ifndef HLOC_RUNTIME_RECORDS_H
#define HLOC_RUNTIME_RECORDS_H

#include "runtime/plan.h"

/* Gives bulk data a place in the file and returns its offset. `name` says what it is. */
typedef int64_t PlaceBytes(void *user, const char *name, Bytes bytes);

void records_write(const Plan *plan, Writer *writer, PlaceBytes *place, void *user);
/* Fills a zeroed plan, whose Bytes then point into `file`. Returns NULL, or what is wrong. It checks only the
 * encoding: the meaning is for plan_validate. */
const char *records_read(Bytes records, Bytes file, Plan *plan);

#endif
