/* Loading, saving and describing models. */
#include <stdlib.h>
#include <string.h>

#include "api/library/handles.h"
#include "runtime/plan/cubin.h"

/* A public type has the number that it has in a cubin. No array has either of these two. */
enum { HLOC_TOKEN = TYPE_TOKEN, HLOC_TUPLE = TYPE_TUPLE };
#define X(id, ...) _Static_assert((int)HLOC_##id == (int)TYPE_##id, "hloc_type must follow ELEMENT_TYPES");
ELEMENT_TYPES(X)
#undef X

hloc_array *describe_arrays(Arena *arena, const Array *arrays, int count)
{
    hloc_array *described = ARENA_ARRAY(arena, hloc_array, count);
    for (int i = 0; i < count; i++) {
        Dims *whole = ARENA_NEW(arena, Dims);
        *whole = split_whole(&arrays[i].split, arrays[i].dims);
        described[i] = (hloc_array){
            .name = arrays[i].name,
            .type = (hloc_type)arrays[i].type,
            .rank = arrays[i].dims.count,
            .dims = arrays[i].dims.at,
            .bytes = (size_t)array_device_bytes(&arrays[i]),
            .donor = arrays[i].is_donated ? (int)arrays[i].donor : -1,
            .whole_rank = whole->count,
            .whole_dims = whole->at,
            .whole_bytes = (size_t)packed_bytes(arrays[i].type, dims_product(*whole)),
            .internal = &arrays[i],
        };
    }
    return described;
}

static void read_model(ApiCall *call, hloc_model *model)
{
    const InputFile *cubin = &model->cubin;
    Plan *plan = &model->plan;
    if (!cubin_read(cubin->name, (Bytes){cubin->data, (int64_t)cubin->size}, plan, &call->diag))
        return;
    model->arguments = describe_arrays(&plan->arena, plan->arguments.at, plan->arguments.count);
    model->results = describe_arrays(&plan->arena, plan->results.at, plan->results.count);
    model->warnings = arena_string(&plan->arena, writer_text(&call->diag.remarks));
}

void model_adopt(ApiCall *call, InputFile cubin, hloc_model **model)
{
    hloc_model *made = allocate_handle(sizeof *made, &call->diag);
    if (!made) {
        input_close(&cubin);
        return;
    }
    *made = (hloc_model){.references = 1, .cubin = cubin};
    Rescue rescue;
    RESCUED(&rescue, RESCUE_SWEEP, &call->diag)
        read_model(call, made);
    if (!rescue_leave(&rescue))
        made->plan = (Plan){0};
    if (call->diag.error)
        hloc_model_free(made);
    else
        *model = made;
}

const char *hloc_model_warnings(const hloc_model *model)
{
    return model ? model->warnings : "";
}

const char *literal_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "./-" : path;
}

hloc_error *hloc_model_load(const char *path, hloc_model **model)
{
    ApiCall call = api_begin(__func__);
    InputFile cubin;
    if (API_CLEARS(&call, model) && API_NEEDS(&call, path) && input_open(&cubin, literal_path(path), &call.diag))
        model_adopt(&call, cubin, model);
    return api_end(&call);
}

hloc_error *hloc_model_from_bytes(const void *data, size_t size, hloc_model **model)
{
    ApiCall call = api_begin(__func__);
    char *copy = API_CLEARS(&call, model) && API_NEEDS(&call, data) ? allocate_handle(size, &call.diag) : NULL;
    if (copy)
        model_adopt(&call, (InputFile){.name = "<bytes>", .data = memcpy(copy, data, size), .size = size}, model);
    return api_end(&call);
}

hloc_error *hloc_model_save(const hloc_model *model, const char *path)
{
    ApiCall call = api_begin(__func__);
    Rescue rescue;
    RESCUED(&rescue, RESCUE_SWEEP, &call.diag)
        if (API_NEEDS(&call, model) && API_NEEDS(&call, path))
            file_write(literal_path(path), model->cubin.data, model->cubin.size, &call.diag);
    rescue_leave(&rescue);
    return api_end(&call);
}

const void *hloc_model_bytes(const hloc_model *model, size_t *size)
{
    if (size)
        *size = model ? model->cubin.size : 0;
    return model ? model->cubin.data : NULL;
}

void hloc_model_free(hloc_model *model)
{
    if (!model || --model->references)
        return;
    arena_release(&model->plan.arena);
    input_close(&model->cubin);
    free(model);
}

int hloc_model_device_count(const hloc_model *model)
{
    return model ? plan_device_count(&model->plan) : 0;
}

int hloc_argument_count(const hloc_model *model)
{
    return model ? model->plan.arguments.count : 0;
}

int hloc_result_count(const hloc_model *model)
{
    return model ? model->plan.results.count : 0;
}

const hloc_array *hloc_argument(const hloc_model *model, int index)
{
    return index >= 0 && index < hloc_argument_count(model) ? &model->arguments[index] : NULL;
}

const hloc_array *hloc_result(const hloc_model *model, int index)
{
    return index >= 0 && index < hloc_result_count(model) ? &model->results[index] : NULL;
}
