/* Lets the programs link until simulator/ has its code. Delete it then. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((weak)) void simulator_driver(void)
{
    fputs("error: the simulator is not linked in\n", stderr);
    exit(1);
}
void simulator_blas(void) __attribute__((weak, alias("simulator_driver")));
void simulator_monitor(void) __attribute__((weak, alias("simulator_driver")));
void simulator_set_architecture(void) __attribute__((weak, alias("simulator_driver")));
