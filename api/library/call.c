/* Entering and leaving the library, and errors. */
#include <stdlib.h>
#include <string.h>

#include "api/library/handles.h"
#include "api/version.h"

struct hloc_error {
    Arena arena; /* holds the error itself */
    const char *message;
};

const char *hloc_version(void)
{
    return HLOC_VERSION;
}

/* Asking for the C locale allocates nothing, and so cannot fail. */
ApiCall api_begin(const char *function)
{
    return (ApiCall){function, .locale = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0))};
}

/* Asking fails before the driver has started, when there is no context to keep. */
void api_keep_context(ApiCall *call, const Platform *platform)
{
    if (platform->driver.context_get_current(&call->context) != CUDA_SUCCESS)
        call->context = NULL;
    call->restore_context = platform->driver.context_set_current;
}

bool api_select(ApiCall *call, const Device *device)
{
    api_keep_context(call, device->platform);
    return device_select(device, &call->diag);
}

hloc_error *api_end(ApiCall *call)
{
    if (call->restore_context)
        call->restore_context(call->context);
    freelocale(uselocale(call->locale));
    Diag *diag = &call->diag;
    if (!diag->error) {
        diag_release(diag);
        return NULL;
    }
    hloc_error *error = ARENA_NEW(&diag->arena, hloc_error);
    error->message = arena_substring(&diag->arena, diag->error, strlen(diag->error) - strlen("\n"));
    error->arena = diag->arena;
    return error;
}

void api_record_misuse(ApiCall *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *cause = arena_format_list(&call->diag.arena, format, arguments);
    va_end(arguments);
    diag_record_error(&call->diag, NO_LOCATION, "%s: %s", call->function, cause);
}

void *api_allocate(ApiCall *call, size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        diag_record_error(&call->diag, NO_LOCATION, "not enough host memory for %zu bytes", bytes);
    return memory;
}

const char *hloc_error_message(const hloc_error *error)
{
    return error ? error->message : "no error";
}

void hloc_error_free(hloc_error *error)
{
    Arena own = error ? error->arena : (Arena){0};
    arena_release(&own);
}
