/* Work in a child process, so that a crash or a hang is only a result. */
#ifndef HLOC_TOOLS_CHILD_H
#define HLOC_TOOLS_CHILD_H

#include <stdbool.h>
#include <stdio.h>

enum { COMMAND_NOT_FOUND = 127 };

/* Runs `work`, whose result is the exit status, with its output going to `log`. After `seconds`, unless that is 0,
 * SIGALRM ends it. Whatever it started ends with it. `status` is as `wait` gives it. False leaves errno set. */
bool child_run(int (*work)(const void *user), const void *user, double seconds, FILE *log, int *status);
/* In the child: sets the limit anew. */
void child_stop_after(double seconds);
/* In the child: becomes a program, found on the PATH unless it has a slash. Returns only COMMAND_NOT_FOUND. */
int child_become(const char *const *words, int input_descriptor);
bool child_was_late(int status);

#endif
