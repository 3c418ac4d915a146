/* libhloc-runtime reads the cubin of examples/mlp, and has no simulator to fall back on. */
#undef NDEBUG
#include <assert.h>
#include <hloc.h>
#include <string.h>

int main(int count, char **words)
{
    hloc_model *model;
    hloc_device *device;
    assert(count == 2);
    hloc_error *error = hloc_model_load(words[1], &model);
    assert(!error && hloc_argument_count(model) == 5 && hloc_result(model, 0)->bytes == 8 * 4 * sizeof(float));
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
