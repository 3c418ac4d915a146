#define _GNU_SOURCE /* NOLINT: for sched_getaffinity */
#include "support/parallel.h"

#include <pthread.h>
#include <sched.h>

void parallel_run(uint64_t threads, void *(*work)(void *), void *argument)
{
    cpu_set_t cores;
    pthread_t helpers[CPU_SETSIZE];
    int started = 0;
    if (threads > 1 && sched_getaffinity(0, sizeof(cores), &cores) == 0)
        while ((uint64_t)started + 1 < threads && started + 1 < CPU_COUNT(&cores) &&
               pthread_create(&helpers[started], NULL, work, argument) == 0)
            started++;
    work(argument);
    while (started)
        pthread_join(helpers[--started], NULL);
}
