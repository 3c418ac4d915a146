/* Loops and branches as CUDA graphs with conditional nodes, so that the host need not wait for a condition.
 * None of this is needed: whatever the driver lacks or refuses, the host drives the same steps. */
#ifndef HLOC_RUNTIME_CONTROL_GRAPH_H
#define HLOC_RUNTIME_CONTROL_GRAPH_H

#include "runtime/step.h"

/* A counted loop is unrolled into a graph up to this many launches. */
enum { MAX_UNROLLED_LAUNCHES = 1024 };

/* How often a step launches the one-thread kernel that sets its node's condition, counting one test for a while. */
int64_t step_condition_launches(const Step *step);

/* At load and unload. */
void control_graphs_prepare(Executable *executable, Diag *diag);
bool control_graphs_release(Executable *executable, Diag *diag);
/* Makes the graph of a loop or branch, or leaves `instance` NULL if the host has to drive it. */
bool control_graph_create(Executable *executable, Task *task, CUgraphExec *instance, Diag *diag);
/* False if the driver refuses, in which case nothing has run. */
bool control_graph_launch(Executable *executable, CUgraphExec instance, Diag *diag);

#endif
