/* Leaving nothing behind after SIGINT, SIGTERM or SIGHUP. This also defines the two hooks of support/os/file.h. */
#ifndef HLOC_TOOLS_INTERRUPT_H
#define HLOC_TOOLS_INTERRUPT_H

#include <sys/types.h>

/* From now on those signals clean up, and then end the process as they would have. An ignored one stays ignored.
 * The SIGBUS of an input that was cut short becomes an error. */
void interrupt_start(void);
/* Adds a file to those removed, until temporary_forget gets the same pointer. Both take NULL. */
void interrupt_removes(const char *path);
/* Passes the signal on to a process group, or with 0 to none. */
void interrupt_reaches(pid_t group);
/* Removes the files now, for a process that is about to end. No thread can make another. Safe in a handler. */
void interrupt_clean_up(void);

#endif
