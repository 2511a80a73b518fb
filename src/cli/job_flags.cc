#include "cli/job_flags.h"

#include <array>

namespace berth::cli {
namespace {

constexpr auto kJobFlags = std::to_array<JobFlag>({
    {"--image", "IMAGE", "image", "The container image", "What runs"},
    {"--sync", "FOLDER", "sync", "Upload this folder, but for what git ignores, and start in it"},
    {"--upload", "ID", "upload", "Start in what an earlier job synced; `berth show` has the id"},
    {"--workdir", "FOLDER", "workdir", "Where the command starts"},
    {"--command", "SCRIPT", "command", "A line for /bin/sh, in place of COMMAND"},
    {"--args", "WORD", "args", "An argument for the image's entrypoint; may be repeated"},
    {"-e,--env", "NAME[=VALUE]", "env", "Set a variable, or pass on your own; may be repeated"},
    {"-i,--stdin", "", "stdin", "Pass your input on to the first replica"},
    {"-t,--tty", "", "tty", "Give the first replica a terminal"},
    {"--port", "PORT", "port", "A replica is ready once it listens here; 0 picks BERTH_PORT"},
    {"--mpi", "", "mpi", "Run it on replica 0 alone, whose mpirun starts processes on all"},
    {"--name", "NAME", "name", "By default, that of the program or the image"},

    {"-r,--replicas", "COUNT", "replicas", "How many copies start together; by default 1",
     "What it needs"},
    {"-g,--gpus", "AMOUNT", "gpus", "GPUs for each replica: whole ones, or a part of one"},
    {"--gpu-type", "TYPES", "gpuType", "In order of preference, as in h100,a100"},
    {"-c,--cpu", "AMOUNT", "cpu", "Cores for each replica, as in 8 or 0.5"},
    {"-m,--memory", "AMOUNT", "memory", "Memory for each replica, as in 16G; also a limit"},
    {"--shm", "AMOUNT", "shm", "The size of /dev/shm, which counts as memory"},
    {"--resources", "NAME=AMOUNT", "resources", "Other resources for each replica"},
    {"--limits", "NAME=AMOUNT", "limits", "Bounds on use, as in cpu=4,memory=32G"},
    {"--exclusive", "", "exclusive", "Ask for all of a node's CPUs, so that no other job joins"},
    {"--time", "DURATION", "time", "The time limit of each attempt, as in 90m, 6h or 1-12:00:00"},

    {"-q,--queue", "QUEUE", "queue", "By default, the queue named default", "When it starts"},
    {"--priority", "NUMBER", "priority", "Higher starts first"},
    {"--preemptible", "", "preemptible",
     "It may be evicted, and so may use lent and reserved room"},
    {"--after", "JOBS", "after", "Once these have succeeded; or failure:JOB, or any:JOB"},
    {"-a,--array", "INDICES", "array", "Once for each index, as in 1,5 or 0-999%20 (20 at a time)"},

    {"--pool", "POOL", "pool", "Only in this pool", "Where it runs"},
    {"--node-selector", "KEY=VALUE", "nodeSelector", "Only nodes with these labels"},
    {"-x,--exclude", "NODES", "exclude", "Never these nodes"},
    {"--tolerations", "TAINTS", "tolerations", "Also nodes with these, each KEY[=VALUE][:EFFECT]"},
    {"--topology-required", "LEVEL", "topology.required", "All replicas share one rack, block..."},
    {"--topology-preferred", "LEVEL", "topology.preferred", "They share one if they can"},
    {"--wait-for-nodes", "", "waitForNodes", "Queue it even if no present node could hold it"},

    {"--retries", "COUNT", "retries", "Start again this often after a failure of its own",
     "How it ends"},
    {"--stall-timeout", "DURATION", "stallTimeout", "Restart it after this long without output"},
    {"--start-timeout", "DURATION", "startTimeout",
     "Give up an attempt that is still starting by then"},
    {"--warn-signal", "SIGNAL", "warnSignal",
     "Sent before the time limit or an eviction, as in USR1"},
    {"--warn-before", "DURATION", "warnBefore", "How long before; by default 1m"},
    {"--complete-when", "ROLES", "completeWhen", "It succeeds once these roles of the file have"},
    {"--notify", "WEBHOOKS", "notify", "Tell these of its end: names from the config, or URLs"},
    {"--notify-on", "STATES", "notifyOn", "Only if it has succeeded, failed or was cancelled"},

    {"--template", "NAME", "template", "A pod template", "From what the queue offers"},
    {"--volumes", "NAME[:FOLDER]", "volumes", "Volumes to mount"},
    {"--secret-env", "NAME=SECRET/KEY", "secretEnv", "Variables from secrets"},
    {"--secret-files", "FOLDER=SECRET", "secretFiles",
     "Folders that hold a secret's keys as files"},
});

}  // namespace

std::span<const JobFlag> JobFlags() { return kJobFlags; }

}  // namespace berth::cli
