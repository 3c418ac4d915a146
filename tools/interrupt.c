#include "tools/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/os/file.h"

/* A thread has one or two at a time. */
enum { MAX_FILES = 1024 };

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

/* The lock is held only with signals blocked, so a handler never waits for its own thread. */
static struct {
    atomic_flag lock;
    const char *files[MAX_FILES];
    _Atomic pid_t group;
} leftovers = {.lock = ATOMIC_FLAG_INIT};

/* Returns the signal mask to restore. */
static sigset_t lock(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    while (atomic_flag_test_and_set(&leftovers.lock))
        continue;
    return before;
}

static void unlock(const sigset_t *mask)
{
    atomic_flag_clear(&leftovers.lock);
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

static void replace_file(const char *old, const char *new)
{
    for (int i = 0; i < MAX_FILES; i++)
        if (leftovers.files[i] == old) {
            leftovers.files[i] = new;
            return;
        }
}

int temporary_open(const char *path, int flags)
{
    sigset_t mask = lock();
    int descriptor = open(path, flags, NEW_FILE_MODE), error = errno;
    if (descriptor >= 0)
        replace_file(NULL, path);
    unlock(&mask);
    errno = error;
    return descriptor;
}

void temporary_forget(const char *path)
{
    sigset_t mask = lock();
    replace_file(path, NULL);
    unlock(&mask);
}

void interrupt_removes(const char *path)
{
    sigset_t mask = lock();
    replace_file(NULL, path);
    unlock(&mask);
}

void interrupt_reaches(pid_t group)
{
    leftovers.group = group;
}

void interrupt_clean_up(void)
{
    lock();
    for (int i = 0; i < MAX_FILES; i++)
        if (leftovers.files[i])
            unlink(leftovers.files[i]);
}

static void end_by(int number)
{
    interrupt_clean_up();
    pid_t group = leftovers.group;
    if (group)
        kill(-group, number);
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);
    raise(number);
    /* The first process of a container is spared by signals that it does not handle. */
    _exit(128 + number);
}

/* A mapped file that has been cut short has no page behind the address. Any other cause is a crash. */
static void end_by_bus_error(int number, siginfo_t *cause, void *context)
{
    static const char message[] = "error: an input file was rewritten while it was in use\n";
    (void)context;
    if (cause->si_code != BUS_ADRERR || write(STDERR_FILENO, message, sizeof message - 1) < 0)
        end_by(number);
    interrupt_clean_up();
    _exit(EXIT_FAILURE);
}

void interrupt_start(void)
{
    struct sigaction action = {.sa_handler = end_by}, before;
    sigfillset(&action.sa_mask);
    for (int i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    action.sa_sigaction = end_by_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, NULL);
}
