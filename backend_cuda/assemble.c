#include "backend_cuda/backend.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "backend_cuda/nvrtc.h"

/* The number just before `unit` in a line of the log, or 0. */
static int64_t figure_before(const char *line, const char *unit)
{
    const char *start = strstr(line, unit);
    if (!start)
        return 0;
    while (start > line && isdigit((unsigned char)start[-1]))
        start--;
    return strtoll(start, NULL, 10);
}

/* Maps each entry function's name to a Kernel with its figures. The spills of a function that it calls are its own. */
static Map read_figures(Arena *arena, const char *log)
{
    static const char heading[] = "entry function '";
    Map figures = {.arena = arena};
    Kernel *kernel = NULL;
    char *rest = NULL;
    for (char *line = strtok_r(arena_string(arena, log), "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *name = strstr(line, heading);
        if (name) {
            name += strlen(heading);
            *map_slot(&figures, name, strcspn(name, "'")) = kernel = ARENA_NEW(arena, Kernel);
        } else if (kernel) {
            kernel->registers += figure_before(line, " registers");
            kernel->shared_bytes += figure_before(line, " bytes smem");
            kernel->spill_bytes += figure_before(line, " bytes spill stores");
        }
    }
    return figures;
}

static bool record_figures(Plan *plan, const Map *figures, Diag *diag)
{
    for (int i = 0; i < plan->kernels.count; i++) {
        Kernel *kernel = &plan->kernels.at[i];
        const Kernel *found = map_get(figures, kernel->name, strlen(kernel->name));
        if (!found)
            return diag_error(diag, NO_LOCATION, "ptxas did not report on kernel '%s'", kernel->name);
        kernel->image = plan->images.count;
        kernel->registers = found->registers;
        kernel->shared_bytes = found->shared_bytes;
        kernel->spill_bytes = found->spill_bytes;
    }
    return true;
}

bool backend_assemble(Plan *plan, const char *source, Diag *diag)
{
    Image image;
    const char *log;
    if (!nvrtc_compile(&plan->arena, plan->kernels.count ? source : "", (int)plan->architecture, &image, &log, diag))
        return false;
    Arena scratch = {0};
    Map figures = read_figures(&scratch, log);
    bool ok = record_figures(plan, &figures, diag);
    arena_release(&scratch);
    if (ok)
        VEC_PUSH(&plan->arena, &plan->images, image);
    return ok;
}
