/* Compiles y += 2.5 x, and runs it seven times with both arrays left on the device. */
#include <hloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char text[] = "HloModule saxpy, input_output_alias={ {}: (1, {}, may-alias) }\n"
                           "ENTRY main {\n"
                           "  x = f32[4] parameter(0)\n"
                           "  y = f32[4] parameter(1)\n"
                           "  a = f32[] constant(2.5)\n"
                           "  wide = f32[4] broadcast(a), dimensions={}\n"
                           "  ax = f32[4] multiply(wide, x)\n"
                           "  ROOT sum = f32[4] add(ax, y)\n"
                           "}\n";

static void check(hloc_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", hloc_error_message(error));
        exit(1);
    }
}

int main(void)
{
    hloc_model *model;
    hloc_device *device;
    hloc_executable *executable;
    check(hloc_compile("saxpy.hlo", text, strlen(text), NULL, &model));
    check(hloc_device_open(HLOC_AUTO, 0, &device));
    check(hloc_executable_create(model, device, &executable));

    float values[2][4] = {{1, 2, 3, 4}, {0, 0, 0, 0}}, *y = values[1];
    hloc_buffer *arguments[2];
    for (int i = 0; i < 2; i++) {
        check(hloc_buffer_create(device, hloc_argument(model, i)->bytes, &arguments[i]));
        check(hloc_buffer_write(arguments[i], 0, values[i], sizeof values[i]));
    }
    /* y is donated, so its buffer is also the result's. */
    for (int i = 0; i < 7; i++)
        check(hloc_run(executable, arguments, 2, &arguments[1], 1));
    check(hloc_buffer_read(arguments[1], 0, y, sizeof values[1]));
    printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);

    hloc_buffer_free(arguments[0]);
    hloc_buffer_free(arguments[1]);
    hloc_executable_free(executable);
    hloc_device_free(device);
    hloc_model_free(model);
    return 0;
}
