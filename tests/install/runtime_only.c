/* libhloc-runtime reads the cubin of examples/mlp and a safetensors file, and has no simulator to fall back on. */
#undef NDEBUG
#include <assert.h>
#include <hloc.h>
#include <string.h>

int main(int count, char **words)
{
    hloc_model *model;
    hloc_device *device;
    assert(count == 3);
    hloc_error *error = hloc_model_load(words[1], &model);
    assert(!error && hloc_argument_count(model) == 5 && hloc_result(model, 0)->bytes == 8 * 4 * sizeof(float));
    assert(hloc_find_argument(model, hloc_argument(model, 4)->name) == 4 && hloc_find_result(model, "out_0") == 0);
    /* The file holds the model's result, which is none of its arguments. */
    error = hloc_arguments_load(model, (const char *[]){words[2]}, 1, (hloc_buffer *[5]){NULL}, 5);
    assert(strstr(hloc_error_message(error), "results.safetensors:out_0', f32[8,4]"));
    hloc_error_free(error);
    hloc_model_free(model);
    error = hloc_device_open(HLOC_SIM, 0, &device);
    assert(strstr(hloc_error_message(error), "no simulator"));
    hloc_error_free(error);
    error = hloc_device_open(HLOC_AUTO, 0, &device);
    assert(error || !strstr(hloc_device_name(device), "simulated"));
    hloc_error_free(error);
    hloc_device_free(device);
    return 0;
}
