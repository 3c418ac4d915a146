/* A failure as the driver reports it: a code, and the sentence that Monitor.explain gives. */
#ifndef HLOC_SIMULATOR_FAULT_H
#define HLOC_SIMULATOR_FAULT_H

#include <stdio.h>

#include "runtime/driver.h"

/* A zeroed Fault says that all is well. */
typedef struct {
    CUresult status;
    char message[640];
} Fault;

#define NO_HOST_MEMORY "the simulator's host is out of memory"

/* Fills in a Fault from a format, as an expression that is false. */
#define FAULT(fault, code, ...) \
    (snprintf((fault)->message, sizeof((fault)->message), __VA_ARGS__), fault_failed(fault, code))

static inline bool fault_failed(Fault *fault, CUresult status)
{
    fault->status = status;
    return false;
}

#endif
