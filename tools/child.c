#include "tools/child.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/interrupt.h"

void child_stop_after(double seconds)
{
    struct timeval time = {(time_t)seconds, (suseconds_t)(1e6 * (seconds - (double)(time_t)seconds))};
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = time}, NULL);
}

int child_become(const char *const *words, int input_descriptor)
{
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    if (dup2(input_descriptor, STDIN_FILENO) >= 0)
        execvp(words[0], (char *const *)words);
    perror(words[0]);
    return COMMAND_NOT_FOUND;
}

bool child_was_late(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
}

/* The child leads a process group. */
bool child_run(int (*work)(const void *user), const void *user, double seconds, FILE *log, int *status)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setpgid(0, 0);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(fileno(log), STDOUT_FILENO);
        dup2(fileno(log), STDERR_FILENO);
        child_stop_after(seconds < 1e9 ? seconds : 0);
        _exit(work(user));
    }
    if (child < 0)
        return false;
    setpgid(child, child);
    interrupt_reaches(child);
    bool has_ended = waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0;
    interrupt_reaches(0);
    if (!has_ended)
        return false;
    kill(-child, SIGKILL);
    return waitpid(child, status, 0) == child;
}
