/* Finding arrays by name, and filling arguments from files. */
#include "api/library/handles.h"
#include "api/tensors/tensor.h"

static int find(const hloc_model *model, const char *name, bool is_result)
{
    ApiCall call = api_begin(__func__);
    volatile int found = -1;
    Rescue rescue;
    RESCUED(&rescue, RESCUE_CATCH, &call.diag)
        if (model && name) {
            Signature signature = plan_signature(&model->plan);
            found = find_array(is_result ? signature.results : signature.arguments, name, is_result, &call.diag.arena);
        }
    rescue_leave(&rescue);
    hloc_error_free(api_end(&call));
    return found;
}

int hloc_find_argument(const hloc_model *model, const char *name)
{
    return find(model, name, false);
}

int hloc_find_result(const hloc_model *model, const char *name)
{
    return find(model, name, true);
}

typedef struct {
    ApiCall call;
    const hloc_model *model;
    hloc_buffer *const *buffers;
    int devices;
    Arena arena;
    VEC(InputFile) files;
    Tensors tensors;
} Loading;

static bool read_file(Loading *l, const char *path)
{
    VEC_PUSH(&l->arena, &l->files, (InputFile){0});
    InputFile *file = &l->files.at[l->files.count - 1];
    if (!API_NEEDS(&l->call, path) || !input_open(file, literal_path(path), &l->call.diag))
        return false;
    Bytes bytes = {file->data, (int64_t)file->size};
    return is_safetensors(bytes)
               ? safetensors_read(&l->arena, file->name, bytes, &l->tensors, &l->call.diag)
               : diag_error(&l->call.diag, NO_LOCATION, "cannot read '%s': it is not a safetensors file", path);
}

/* The buffers of an argument, or NULL if the caller gave none. */
static hloc_buffer *const *shards_of(const Loading *l, int argument)
{
    hloc_buffer *const *shards = l->buffers + (ptrdiff_t)argument * l->devices;
    for (int i = 0; i < l->devices; i++)
        if (shards[i])
            return shards;
    return NULL;
}

static bool fill_arguments(Loading *l)
{
    const Plan *plan = &l->model->plan;
    const bool *is_read = plan_reads_arguments(plan, &l->arena);
    bool *is_wanted = ARENA_ARRAY(&l->arena, bool, plan->arguments.count);
    for (int i = 0; i < plan->arguments.count; i++) {
        if (shards_of(l, i) && !check_shards(&l->call, &l->model->arguments[i], shards_of(l, i), l->devices))
            return false;
        is_wanted[i] = shards_of(l, i) && is_read[i];
    }
    Arrays wholes = host_signature(plan_signature(plan), &l->arena).arguments;
    const Tensor *const *tensors = match_tensors(l->tensors, wholes, is_wanted, &l->arena, &l->call.diag);
    bool ok = tensors;
    for (int i = 0; ok && i < plan->arguments.count; i++)
        ok = !tensors[i] || !shards_of(l, i) ||
             write_unpacked_shards(&l->call, &plan->arguments.at[i], tensors[i]->data, shards_of(l, i), l->devices);
    return ok;
}

static bool load(Loading *l, const char *const *paths, int path_count, int buffer_count)
{
    ApiCall *call = &l->call;
    const hloc_model *model = l->model;
    hloc_buffer *const *arguments = l->buffers;
    if (!API_NEEDS(call, model) || !API_NEEDS(call, paths) || (buffer_count && !API_NEEDS(call, arguments)))
        return false;
    if (buffer_count != (int64_t)model->plan.arguments.count * l->devices)
        return API_MISUSE(call, "the model takes %d arguments on each of %d devices, and not %d buffers",
                          model->plan.arguments.count, l->devices, buffer_count);
    for (int i = 0; i < path_count; i++)
        if (!read_file(l, paths[i]))
            return false;
    bool ok = fill_arguments(l);
    for (int i = 0; ok && i < path_count; i++)
        ok = input_check_unchanged(&l->files.at[i], &call->diag);
    return ok;
}

hloc_error *hloc_arguments_load(const hloc_model *model, const char *const *paths, int path_count,
                                hloc_buffer *const *arguments, int argument_count)
{
    Loading l = {api_begin(__func__), model, arguments, .devices = hloc_model_device_count(model)};
    Rescue rescue;
    RESCUED(&rescue, RESCUE_CATCH, &l.call.diag)
        load(&l, paths, path_count, argument_count);
    rescue_leave(&rescue);
    for (int i = 0; i < l.files.count; i++)
        input_close(&l.files.at[i]);
    arena_release(&l.arena);
    return api_end(&l.call);
}
