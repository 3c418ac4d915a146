#include "api/platform.h"

#include "simulator/simulator.h"

const PlatformName platform_names[] = {
    [PLATFORM_CUDA] = {"cuda", "the GPU"},
    [PLATFORM_SIM] = {"sim", "the simulator"},
    [PLATFORM_INTERPRETER] = {"interpreter", "the interpreter"},
};

/* A driver that is too old answers too, so that its error is not hidden behind the simulator. */
static bool gpu_answers(Platform *platform)
{
    Diag ignored = {0};
    int count = 0;
    bool answers = platform_open_cuda(platform, &ignored) && platform->driver.init(0) == CUDA_SUCCESS &&
                   platform->driver.device_count(&count) == CUDA_SUCCESS && count > 0;
    diag_release(&ignored);
    return answers;
}

bool target_choose(Target *target, PlatformKind kind, Diag *diag)
{
    *target = (Target){.kind = kind, .gpu = gpu_of(BASE_ARCHITECTURE)};
    if (kind == PLATFORM_AUTO)
        target->kind = gpu_answers(&target->platform) ? PLATFORM_CUDA : PLATFORM_SIM;
    if (target->kind == PLATFORM_SIM) {
#define STAND_IN(name, Calls) simulator_##name(),
        target->platform =
            (Platform){*simulator_driver(), simulator_monitor(), *simulator_graph_calls(), LIBRARIES(STAND_IN)};
        if (kind == PLATFORM_AUTO)
            diag_note(diag, NO_LOCATION, "no GPU answers, so this runs on the simulator (--platform=sim)");
    } else if (target->kind == PLATFORM_CUDA) {
        Device device;
        if (!platform_open_cuda(&target->platform, diag) || !device_find(&device, &target->platform, 0, diag))
            return false;
        target->gpu = device.gpu;
        if (kind == PLATFORM_AUTO)
            diag_note(diag, NO_LOCATION, "this runs on %s (--platform=cuda)", device.name);
    }
    return true;
}

bool target_prepare(const Target *target, const Plan *plan, Diag *diag)
{
    int architecture = (int)plan->architecture;
    if (target->kind != PLATFORM_SIM)
        return true;
    if (architecture < BASE_ARCHITECTURE || architecture > NEWEST_SIMULATED_ARCHITECTURE)
        return diag_error(diag, NO_LOCATION, "the simulator runs sm_%d to sm_%d, not sm_%d: compile with --arch=sm_%d",
                          BASE_ARCHITECTURE, NEWEST_SIMULATED_ARCHITECTURE, architecture, BASE_ARCHITECTURE);
    if (plan_device_count(plan) > SIMULATOR_MAX_DEVICES)
        return diag_error(diag, NO_LOCATION,
                          "the simulator has up to %d devices, not %d; --platform=interpreter has more",
                          SIMULATOR_MAX_DEVICES, plan_device_count(plan));
    simulator_set_architecture(architecture);
    simulator_set_device_count(plan_device_count(plan));
    return true;
}

Gpu gpu_to_compile_for(int architecture)
{
    Target target;
    Diag ignored = {0};
    bool found = target_choose(&target, PLATFORM_CUDA, &ignored);
    diag_release(&ignored);
    bool suits = found && (architecture ? target.gpu.architecture == architecture
                                        : target.gpu.architecture >= BASE_ARCHITECTURE);
    return suits ? target.gpu : gpu_of(architecture ? architecture : BASE_ARCHITECTURE);
}

void target_limit_simulator(uint64_t bytes)
{
    simulator_set_memory_bytes(bytes);
}
