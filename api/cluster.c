#include "api/cluster.h"

#include "api/signature.h"
#include "support/integer.h"

typedef struct Worker Worker;

/* Something that every device of this process does at once. */
typedef struct {
    Cluster *cluster;
    bool (*work)(Worker *worker, Diag *diag);
    const void *const *arguments;
    void *const *results;
    float *times; /* by device of this process */
    Profile *profile;
} Round;

struct Worker {
    Round *round;
    int number;
    Session *session;
    Arena arena;
};

static bool run_worker(void *user, int number, Diag *diag)
{
    Round *round = user;
    Worker worker = {round, number, .session = &round->cluster->sessions[number]};
    bool ok = round->work(&worker, diag);
    arena_release(&worker.arena);
    return ok;
}

static bool run_round(Round *round, Diag *diag)
{
    return team_run(&round->cluster->team, round->cluster->count, run_worker, round, diag);
}

static bool has_other_processes(const Cluster *cluster)
{
    return cluster->count < cluster->team.size;
}

static bool needs_network(const Cluster *cluster)
{
    return has_other_processes(cluster) || steps_include(&cluster->plan->steps, STEP_COLLECTIVE);
}

static bool open_device(Worker *worker, Diag *diag)
{
    const Cluster *cluster = worker->round->cluster;
    Seat seat = {cluster->first_ordinal + worker->number, cluster->first_rank + worker->number, cluster->team.size - 1,
                 needs_network(cluster) ? &cluster->team : NULL};
    return session_open(worker->session, cluster->platform, cluster->plan, seat, diag);
}

/* The local rank picks among the GPUs that this process sees, which may be only its own. */
static bool choose_gpus(Cluster *cluster, Ranks ranks, Diag *diag)
{
    Device device;
    int present;
    if (!device_find(&device, cluster->platform, 0, diag) || !DRIVER_CALL(&device, diag, device_count, &present))
        return false;
    if (has_other_processes(cluster))
        cluster->first_ordinal = (ranks.local_rank >= 0 ? ranks.local_rank : ranks.rank) % present;
    return cluster->count <= present || diag_error(diag, NO_LOCATION,
                                                   "too few GPUs: %d needed and %d present; --devices=1 runs a sharded "
                                                   "module whole, and --platform=sim runs without GPUs",
                                                   cluster->count, present);
}

static bool open_mailbox(Cluster *cluster, Diag *diag)
{
    int64_t bytes = sizeof cluster->seed;
    for (int i = 0; i < cluster->plan->results.count; i++)
        bytes = max_of(bytes, array_device_bytes(&cluster->plan->results.at[i]));
    return device_allocate(&cluster->sessions[0].device, bytes, "the other ranks' results", &cluster->mailbox, diag);
}

/* Brings what one process has on its device to the host of each. */
static bool share(const Cluster *cluster, int root, CUdeviceptr from, void *to, int64_t bytes, Diag *diag)
{
    const Device *device = &cluster->sessions[0].device;
    Transfer transfer = {TRANSFER_BROADCAST, from, cluster->mailbox, bytes, root, .type = TYPE_U8};
    uint64_t ticket;
    return !bytes ||
           (network_start(device->network, network_everyone(device->network), "sharing the results", &transfer, 1,
                          &ticket, diag) &&
            network_wait(device->network, ticket, diag) && device_download(device, to, cluster->mailbox, bytes, diag));
}

/* Gives every process rank 0's value. */
static bool agree_on(const Cluster *cluster, void *value, int64_t bytes, Diag *diag)
{
    return !has_other_processes(cluster) ||
           (device_upload(&cluster->sessions[0].device, cluster->mailbox, value, bytes, diag) &&
            share(cluster, 0, cluster->mailbox, value, bytes, diag));
}

static bool seed_devices(Cluster *cluster, Diag *diag)
{
    if (steps_include(&cluster->plan->steps, STEP_RANDOM_KEY) &&
        !agree_on(cluster, &cluster->seed, sizeof cluster->seed, diag))
        return false;
    for (int i = 0; i < cluster->count; i++)
        executable_set_seed(cluster->sessions[i].executable, cluster->seed);
    return true;
}

bool cluster_open(Cluster *cluster, const Platform *platform, const Plan *plan, ClusterOptions options, Diag *diag)
{
    int size = plan_device_count(plan);
    *cluster = (Cluster){.platform = platform, .plan = plan, .team = {.size = size, .timeout = options.timeout}};
    if (options.rendezvous && options.ranks.size != size)
        return diag_error(diag, NO_LOCATION, "the model runs on %d device%s, so it needs as many ranks, not %d", size,
                          size == 1 ? "" : "s", options.ranks.size);
    cluster->seed = options.seed;
    cluster->count = options.rendezvous ? 1 : size;
    cluster->first_rank = options.rendezvous ? options.ranks.rank : 0;
    NetworkId *id = &cluster->team.id;
    if (!choose_gpus(cluster, options.ranks, diag) ||
        (needs_network(cluster) && !cluster->first_rank && !network_create_id(platform, id, diag)) ||
        (has_other_processes(cluster) && !ranks_share_id(options.ranks, options.rendezvous, options.timeout, id, diag)))
        return false;
    if (!has_other_processes(cluster))
        team_gather(&cluster->team, &cluster->arena);
    cluster->sessions = ARENA_ARRAY(&cluster->arena, Session, cluster->count);
    return run_round(&(Round){cluster, .work = open_device}, diag) &&
           (!has_other_processes(cluster) || open_mailbox(cluster, diag)) && seed_devices(cluster, diag);
}

static bool leave_network(Worker *worker, Diag *diag)
{
    return network_close(&worker->session->device, diag);
}

/* Freeing memory can wait for other GPUs, so all stop communicating first. */
bool cluster_close(Cluster *cluster, Diag *diag)
{
    bool ok = !cluster->sessions || run_round(&(Round){cluster, .work = leave_network}, diag);
    for (int i = 0; cluster->sessions && i < cluster->count; i++) {
        ok &= device_free(&cluster->sessions[i].device, cluster->mailbox, diag);
        ok &= session_close(&cluster->sessions[i], diag);
    }
    arena_release(&cluster->arena);
    *cluster = (Cluster){0};
    return ok;
}

static bool collect_results(Worker *worker, void **pieces, Diag *diag)
{
    const Cluster *cluster = worker->round->cluster;
    bool is_shared = has_other_processes(cluster);
    int first = is_shared ? 0 : worker->number, limit = is_shared ? cluster->team.size : first + 1;
    for (int i = 0; i < cluster->plan->results.count; i++)
        for (int rank = first; rank < limit; rank++) {
            const Array *array = &cluster->plan->results.at[i];
            if (is_shared && split_is_first_holder(&array->split, rank)) {
                if (!share(cluster, rank, worker->session->results[i], pieces[i], array_device_bytes(array), diag))
                    return false;
                unpack_elements(array->type, dims_product(array->dims), pieces[i], pieces[i]);
            }
            piece_place(array, rank, worker->round->results[i], pieces[i]);
        }
    return true;
}

static const void *const *own_arguments(Worker *worker, Diag *diag)
{
    return pieces_take(plan_signature(worker->session->plan).arguments, worker->session->device.rank,
                       worker->round->arguments, &worker->arena, diag);
}

static bool run_device(Worker *worker, Diag *diag)
{
    Session *session = worker->session;
    const void *const *arguments = own_arguments(worker, diag);
    void **results = pieces_allocate(plan_signature(session->plan).results, worker->number, worker->round->results,
                                     &worker->arena, diag);
    return arguments && results && session_run(session, arguments, results, diag) &&
           collect_results(worker, results, diag);
}

bool cluster_run(Cluster *cluster, const void *const *arguments, void *const *results, Diag *diag)
{
    return run_round(&(Round){cluster, run_device, arguments, .results = results}, diag);
}

static bool restore_device(Worker *worker, Diag *diag)
{
    const Plan *plan = worker->session->plan;
    bool donates = false;
    for (int i = 0; i < plan->results.count; i++)
        donates |= plan->results.at[i].is_donated;
    const void *const *arguments = donates ? own_arguments(worker, diag) : NULL;
    return !donates || (arguments && device_select(&worker->session->device, diag) &&
                        session_restore(worker->session, arguments, diag));
}

static bool time_device(Worker *worker, Diag *diag)
{
    const Cluster *cluster = worker->round->cluster;
    Session *session = worker->session;
    float *time = &worker->round->times[worker->number];
    return executable_time(session->executable, session->arguments, session->results, time, diag) &&
           device_is_sound(&session->device, diag) && agree_on(cluster, time, sizeof *time, diag);
}

bool cluster_time(Cluster *cluster, const void *const *arguments, float *milliseconds, Diag *diag)
{
    Arena arena = {0};
    float *times = ARENA_ARRAY(&arena, float, cluster->count);
    bool ok = run_round(&(Round){cluster, restore_device, .arguments = arguments}, diag) &&
              run_round(&(Round){cluster, time_device, .times = times}, diag);
    *milliseconds = 0;
    for (int i = 0; i < cluster->count; i++)
        *milliseconds = times[i] > *milliseconds ? times[i] : *milliseconds;
    arena_release(&arena);
    return ok;
}

static bool profile_device(Worker *worker, Diag *diag)
{
    Session *session = worker->session;
    return executable_profile(session->executable, session->arguments, session->results,
                              worker->number ? &(Profile){0} : worker->round->profile, diag) &&
           device_synchronize(&session->device, diag);
}

bool cluster_profile(Cluster *cluster, const void *const *arguments, Profile *profile, Diag *diag)
{
    return run_round(&(Round){cluster, restore_device, .arguments = arguments}, diag) &&
           run_round(&(Round){cluster, profile_device, .profile = profile}, diag);
}
