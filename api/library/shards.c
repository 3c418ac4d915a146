/* Whole arrays on the host, and their shards on the devices. */
#include <stdlib.h>

#include "api/library/handles.h"

/* Splits count in whole elements, so both of these hold one that is narrower than a byte in a byte of its own. */
typedef struct {
    const Array *array;
    int64_t whole_count;
    char *whole, *shard;
} Staging;

bool check_shards(ApiCall *call, const hloc_array *array, hloc_buffer *const *shards, int count)
{
    int devices = ((const Array *)array->internal)->split.pieces.count;
    if (count < 1 || (devices && count != devices))
        return API_MISUSE(call, "'%s' has a shard for each of the model's devices, and not %d", array->name, count);
    for (int i = 0; i < count; i++)
        if (!shards[i] || shards[i]->bytes != array->bytes)
            return API_MISUSE(call, "shard %d of '%s' must be a buffer of %zu bytes", i, array->name, array->bytes);
    return true;
}

static bool check_copy(ApiCall *call, const hloc_array *array, hloc_buffer *const *shards, int count, const void *whole,
                       size_t bytes)
{
    return API_NEEDS(call, array) && API_NEEDS(call, shards) && (!bytes || API_NEEDS(call, whole)) &&
           check_shards(call, array, shards, count) &&
           (bytes == array->whole_bytes ||
            API_MISUSE(call, "the whole of '%s' takes %zu bytes, not %zu", array->name, array->whole_bytes, bytes));
}

/* The whole is staged only if it is packed. The caller frees `shard`. */
static bool stage(ApiCall *call, const hloc_array *described, const void *whole, Staging *staging)
{
    const Array *array = described->internal;
    int64_t count = dims_product(split_whole(&array->split, array->dims));
    bool is_packed = type_is_sub_byte(array->type);
    char *shard = allocate_handle((size_t)(array_bytes(array) + (is_packed ? count : 0)), &call->diag);
    *staging = (Staging){array, count, shard && is_packed ? shard + array_bytes(array) : (char *)whole, shard};
    return shard;
}

/* An array that is neither split nor packed goes to the device from where it is. */
bool write_unpacked_shards(ApiCall *call, const Array *array, const void *whole, hloc_buffer *const *shards, int count)
{
    bool is_staged = (array->split.counts.count || type_is_sub_byte(array->type)) && array_bytes(array);
    char *shard = is_staged ? allocate_handle((size_t)array_bytes(array), &call->diag) : NULL;
    for (int i = 0; i < count && !call->diag.error; i++) {
        const Device *device = &shards[i]->owner->device;
        if (shard) {
            split_take(&array->split, i, array->dims, type_bytes(array->type), whole, shard);
            pack_elements(array->type, dims_product(array->dims), shard, shard);
        }
        if (api_select(call, device))
            device_upload(device, shards[i]->address, shard ? shard : whole, array_device_bytes(array), &call->diag);
    }
    free(shard);
    return !call->diag.error;
}

static bool read_shards(ApiCall *call, const Staging *staging, hloc_buffer *const *shards, int count)
{
    const Array *array = staging->array;
    for (int i = 0; i < count; i++) {
        const Device *device = &shards[i]->owner->device;
        if (!split_is_first_holder(&array->split, i))
            continue;
        if (!api_select(call, device) ||
            !device_download(device, staging->shard, shards[i]->address, array_device_bytes(array), &call->diag))
            return false;
        unpack_elements(array->type, dims_product(array->dims), staging->shard, staging->shard);
        split_place(&array->split, i, array->dims, type_bytes(array->type), staging->whole, staging->shard);
    }
    return true;
}

hloc_error *hloc_shards_write(const hloc_array *array, hloc_buffer *const *shards, int count, const void *whole,
                              size_t bytes)
{
    ApiCall call = api_begin(__func__);
    Staging staging = {0};
    if (check_copy(&call, array, shards, count, whole, bytes) && bytes && stage(&call, array, whole, &staging)) {
        if (staging.whole != whole)
            unpack_elements(staging.array->type, staging.whole_count, whole, staging.whole);
        write_unpacked_shards(&call, staging.array, staging.whole, shards, count);
    }
    free(staging.shard);
    return api_end(&call);
}

hloc_error *hloc_shards_read(const hloc_array *array, hloc_buffer *const *shards, int count, void *whole, size_t bytes)
{
    ApiCall call = api_begin(__func__);
    Staging staging = {0};
    if (check_copy(&call, array, shards, count, whole, bytes) && bytes && stage(&call, array, whole, &staging) &&
        read_shards(&call, &staging, shards, count) && staging.whole != whole)
        pack_elements(staging.array->type, staging.whole_count, staging.whole, whole);
    free(staging.shard);
    return api_end(&call);
}
