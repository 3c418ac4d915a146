#include "tools/flags.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "passes/pass.h"
#include "runtime/cluster/team.h"
#include "support/arrays/random_state.h"

enum { USAGE_WIDTH = 36 };

typedef struct Flag Flag;

typedef struct {
    const Flag *flag;
    const char *text; /* NULL for a switch that was given alone */
    void *field;
    Arena *arena;
} Setting;

struct Flag {
    const char *name;
    const char *value; /* for the help; NULL for a switch */
    unsigned commands;
    const char *(*take)(Setting setting); /* NULL, or what the value should have been */
    size_t offset;
    const char *help;
};

static const char *take_switch(Setting setting)
{
    const char *text = setting.text;
    bool on = !text || strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    *(bool *)setting.field = on;
    return on || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0 ? NULL : "true or false";
}

static const char *take_text(Setting setting)
{
    *(const char **)setting.field = setting.text;
    return NULL;
}

static const char *take_more(Setting setting)
{
    const char **list = setting.field;
    *list = *list ? arena_format(setting.arena, "%s,%s", *list, setting.text) : setting.text;
    return NULL;
}

static const char *take_path(Setting setting)
{
    return *setting.text ? take_text(setting) : "a path";
}

static const char *take_another_path(Setting setting)
{
    VEC_PUSH(setting.arena, (Words *)setting.field, setting.text);
    return *setting.text ? NULL : "a path";
}

/* The position of a word among those separated by '|', in any letter case, or -1. */
static int find_choice(const char *choices, const char *word)
{
    for (int position = 0; *choices; position++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncasecmp(choices, word, length) == 0)
            return position;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

static const char *take_choice(Setting setting)
{
    *(int *)setting.field = find_choice(setting.flag->value, setting.text);
    return *(int *)setting.field < 0 ? setting.flag->value : NULL;
}

static const char *take_count(Setting setting)
{
    char *end;
    long count = strtol(setting.text, &end, 10);
    *(int *)setting.field = (int)count;
    return !isdigit((unsigned char)*setting.text) || *end || count < 1 || count > INT_MAX ? "a positive integer" : NULL;
}

static const char *take_module(Setting setting)
{
    Flags *flags = (Flags *)((char *)setting.field - offsetof(Flags, module_name));
    if (take_count((Setting){.text = setting.text, .field = &flags->module_number}))
        flags->module_number = 0;
    return *setting.text ? take_text(setting) : "a number or a name";
}

static const char *take_seed(Setting setting)
{
    char *end;
    errno = 0;
    *(uint64_t *)setting.field = strtoull(setting.text, &end, 10);
    return !isdigit((unsigned char)*setting.text) || *end || errno ? "an integer from 0 to 2^64 - 1" : NULL;
}

static const char *take_bound(Setting setting)
{
    char *end;
    *(double *)setting.field = strtod(setting.text, &end);
    return *setting.text && !*end && *(double *)setting.field >= 0 ? NULL : "a number that is not negative";
}

static const char *take_seconds(Setting setting)
{
    return take_bound(setting) || !(*(double *)setting.field > 0) ? "a positive number of seconds" : NULL;
}

static const char *take_tuning(Setting setting)
{
    static const double named[] = {-1, INFINITY};
    int choice = find_choice("off|exhaustive", setting.text);
    if (choice < 0)
        return take_seconds(setting) ? "a positive number of seconds, off or exhaustive" : NULL;
    *(double *)setting.field = named[choice];
    return NULL;
}

static const char *take_architecture(Setting setting)
{
    bool has_prefix = strncmp(setting.text, "sm_", strlen("sm_")) == 0;
    setting.text += has_prefix ? strlen("sm_") : 0;
    return !has_prefix || take_count(setting) ? "a name such as sm_80" : NULL;
}

/* The second spellings are run_hlo_module's. */
static const char *take_platform(Setting setting)
{
    if (find_choice("gpu", setting.text) >= 0)
        setting.text = "cuda";
    if (find_choice("cpu|host", setting.text) >= 0)
        setting.text = "interpreter";
    return take_choice(setting);
}

static const char *take_reference(Setting setting)
{
    *(bool *)setting.field = *setting.text;
    return *setting.text && find_choice("interpreter|cpu|host|default", setting.text) < 0 ? "interpreter, or nothing"
                                                                                          : NULL;
}

static const char *take_format(Setting setting)
{
    bool known = !*setting.text || find_choice("hlo|txt|text|stablehlo|mhlo|mlir|pb|pbtxt", setting.text) >= 0;
    return known ? take_text(setting) : setting.flag->value;
}

static const char *take_passes(Setting setting)
{
    for (const char *name = setting.text; *name;) {
        size_t length = strcspn(name, ",");
        const Pass *const *pass = pipeline;
        while (*pass && !pass_is_called(*pass, name, length))
            pass++;
        if (!*pass)
            return arena_format(setting.arena, "names from `hloc opt --list-passes` (unknown pass '%.*s')", (int)length,
                                name);
        name += length + (name[length] == ',');
    }
    return take_text(setting);
}

static const char *take_pass(Setting setting)
{
    return !*setting.text || strchr(setting.text, ',') ? "the name of one pass" : take_passes(setting);
}

static const char *take_direction(Setting setting)
{
    *(int *)setting.field = strcmp(setting.flag->name, "hlo-to-mlir") == 0 ? LANGUAGE_STABLEHLO : LANGUAGE_HLO;
    return setting.text ? "no value" : NULL;
}

enum {
    DUMPERS = COMMAND_COMPILE | COMMAND_OPT | COMMAND_RUN,
    PIPELINE = DUMPERS | COMMAND_REDUCE | COMMAND_GRAPH,
    TUNERS = COMMAND_COMPILE | COMMAND_RUN,
    RUNNERS = COMMAND_RUN | COMMAND_REDUCE,
    WRITERS = COMMAND_COMPILE | COMMAND_OPT | COMMAND_TRANSLATE | COMMAND_REDUCE | COMMAND_GRAPH,
    READERS = PIPELINE | WRITERS | COMMAND_VERIFY,
    EVERY = READERS | COMMAND_INSPECT | COMMAND_REGRESS,
};

#define AT(field) offsetof(Flags, field)

/* clang-format off */
static const Flag table[] = {
    {"o", "FILE", WRITERS, take_path, AT(output), "where to write; text goes to standard output by default"},
    {"emit", "cubin|hlo|cuda|ptx|plan", COMMAND_COMPILE, take_choice, AT(emit), "what to write; cubin by default"},
    {"passes", "A,B", COMMAND_OPT, take_passes, AT(passes), "run only these; an empty list just prints"},
    {"list-passes", NULL, COMMAND_OPT, take_switch, AT(list_passes), "list the pipeline's passes in order"},
    {"to", "hlo|stablehlo", COMMAND_TRANSLATE, take_choice, AT(language), "the language to write"},
    {"hlo-to-mlir", NULL, COMMAND_TRANSLATE, take_direction, AT(language), "the same as --to=stablehlo"},
    {"mlir-to-hlo", NULL, COMMAND_TRANSLATE, take_direction, AT(language), "the same as --to=hlo"},
    {"before", "PASS", COMMAND_GRAPH, take_pass, AT(before), "draw the module as it is before this pass"},
    {"after", "PASS", COMMAND_GRAPH, take_pass, AT(after), "draw it as it is after this pass"},
    {"collapse", "auto|fusions|off", COMMAND_GRAPH, take_choice, AT(collapse), "draw each fusion as one node; auto does so for a large module"},
    {"focus", "NAME", COMMAND_GRAPH, take_text, AT(focus), "draw only the instructions of this name, scope or source line, and their neighbours"},
    {"radius", "N", COMMAND_GRAPH, take_count, AT(radius), "how many edges from --focus to go; 2 by default"},
    {"junit", "FILE.xml", COMMAND_REGRESS, take_path, AT(junit), "also write the results as JUnit XML"},
    {"keep", "DIR", COMMAND_REGRESS, take_path, AT(keep), "keep each report's modules, results and dumps there"},
    {"run-commands", NULL, COMMAND_REGRESS, take_switch, AT(run_commands), "also run the shell commands of RUN lines; only for reports that you trust"},
    {"platform", "auto|cuda|sim|interpreter", COMMAND_REGRESS, take_platform, AT(platform), "auto is the interpreter, the simulator and the GPU if one answers"},
    {"timeout", "SECONDS", COMMAND_REGRESS, take_seconds, AT(timeout), "how long one run may take; 300 by default"},
    {"command", "SHELL", COMMAND_REDUCE, take_text, AT(command), "keep this command failing; it gets the module as $1 and as its input"},

    {"platform", "auto|cuda|sim|interpreter", RUNNERS, take_platform, AT(platform), "auto is cuda if a GPU answers, else sim"},
    {"reference-platform", "interpreter", COMMAND_RUN, take_reference, AT(use_reference), "compare the results with the interpreter's"},
    {"input", "FILE", RUNNERS, take_another_path, AT(inputs), "arguments from a .npy, .npz or safetensors file; may be repeated; seeded random by default"},
    {"output", "FILE", COMMAND_RUN, take_path, AT(output), "write the results as out_0, out_1, ... in a .npz, or in FILE.safetensors"},
    {"output-names", NULL, COMMAND_RUN, take_switch, AT(output_names), "write each result that has a name under that, in place of out_N"},
    {"expected", "FILE", COMMAND_RUN, take_another_path, AT(expected), "compare the results with those saved in a .npy, .npz or safetensors file; may be repeated"},
    {"compress", NULL, COMMAND_RUN, take_switch, AT(compress), "compress the .npz"},
    {"benchmark", NULL, COMMAND_RUN, take_switch, AT(benchmark), "print the median time of a run"},
    {"profile", NULL, COMMAND_RUN, take_switch, AT(profile), "print a table with a row for each launch"},
    {"trace", "FILE.json", COMMAND_RUN, take_path, AT(trace), "with --profile, also write a trace that Perfetto opens"},
    {"iterations", "N", COMMAND_RUN, take_count, AT(iterations), "run N times, with new random arguments each time"},
    {"seed", "N", RUNNERS, take_seed, AT(seed), "the seed of rng; by default a fresh one in hlorun, and 0 in hloc reduce"},
    {"print-literals", NULL, COMMAND_RUN, take_switch, AT(print_literals), "print every element of the arguments and results"},
    {"abs-error-bound", "X", RUNNERS, take_bound, AT(absolute_bound), "accept a difference from the reference of at most X"},
    {"rel-error-bound", "X", RUNNERS, take_bound, AT(relative_bound), "accept one of at most X times the reference's value"},
    {"rendezvous", "FILE", COMMAND_RUN, take_path, AT(rendezvous), "under mpirun or srun, drive one GPU and meet the other ranks through this file"},
    {"timeout", "SECONDS", COMMAND_RUN, take_seconds, AT(timeout), "how long a device waits for the others; 300 by default"},
    {"input-module", "FILE", COMMAND_RUN, take_another_path, AT(modules), "another way to name a module"},
    {"input-format", "hlo|stablehlo", COMMAND_RUN, take_format, AT(input_format), "not needed: the content tells"},

    {"shape", "NAME=N,...", READERS, take_more, AT(shapes), "fix the symbolic sizes of a module from jax.export; may be repeated"},
    {"module", "N|NAME", READERS, take_module, AT(module_name), "take the Nth module of a file, or that module of a dump folder"},
    {"fill-constants", NULL, READERS, take_switch, AT(fill_constants), "give seeded values to the constants that a dump left out"},
    {"arch", "sm_80", PIPELINE, take_architecture, AT(architecture), "the GPU to compile for; by default the one present, else sm_80"},
    {"precision", "default|highest", PIPELINE, take_choice, AT(highest_precision), "highest keeps TF32 out of f32 dots and convolutions"},
    {"strict", NULL, PIPELINE, take_switch, AT(strict), "use no fast forms: round after every 16-bit op, divide as IEEE does"},
    {"deterministic", NULL, PIPELINE, take_switch, AT(deterministic), "make floating-point scatters add in a fixed order, and by default do not tune"},
    {"tune", "SECONDS|off|exhaustive", TUNERS, take_tuning, AT(tuning_seconds), "how long to time candidates on the GPU; 4 seconds by default"},
    {"candidate", "N", TUNERS | COMMAND_REDUCE, take_count, AT(candidate), "do not tune, and give each kernel its Nth other configuration"},
    {"dependent-launch", NULL, TUNERS | COMMAND_REDUCE, take_switch, AT(dependent_launch), "do not tune, and from sm_90 on let each kernel start early"},
    {"devices", "N", PIPELINE, take_count, AT(devices), "the number of devices; by default the module's"},
    {"dump-to", "DIR", DUMPERS, take_path, AT(dump_to), "keep the module after each pass, the CUDA, the PTX and the plan"},
    {"disable-passes", "A,B", PIPELINE, take_passes, AT(disabled_passes), "leave these passes out"},
    {"stats", "FILE.json", COMMAND_COMPILE | COMMAND_RUN, take_path, AT(stats), "write the launches and temporary memory of one run"},

    {"help", NULL, EVERY, take_switch, AT(help), "print this help"},
    {"version", NULL, EVERY, take_switch, AT(version), "print the version"},
};
/* clang-format on */

static const Flag *find_flag(Command command, const char *name)
{
    for (int i = 0; i < COUNT_OF(table); i++)
        if (table[i].commands & command && strcmp(table[i].name, strcmp(name, "h") == 0 ? "help" : name) == 0)
            return &table[i];
    return NULL;
}

/* Takes the flag at words[*at], and moves past its value if that is the next word. */
static bool take_flag(Flags *flags, Command command, int count, char **words, int *at, Diag *diag)
{
    const char *word = words[*at], *equals = strchr(word, '='), *text = equals ? equals + 1 : NULL;
    const char *spelling = arena_substring(&flags->arena, word, strcspn(word, "="));
    char *name = arena_string(&flags->arena, spelling + 1 + (spelling[1] == '-'));
    for (char *underscore = name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    const Flag *flag = find_flag(command, name);
    if (!flag)
        return diag_error(diag, NO_LOCATION, "unknown flag '%s'", spelling);
    if (flag->value && !text) {
        if (*at + 1 == count)
            return diag_error(diag, NO_LOCATION, "%s needs a value: %s", spelling, flag->value);
        text = words[++*at];
    }
    if (flag->commands & COMMAND_COMPILE && (flag->commands & READERS) != READERS && flag->offset != AT(stats))
        flags->compile_flag = spelling;
    const char *wanted = flag->take((Setting){flag, text, (char *)flags + flag->offset, &flags->arena});
    return !wanted || diag_error(diag, NO_LOCATION, "%s takes %s, not '%s'", spelling, wanted, text);
}

static bool is_xla_flag(const char *word)
{
    return strncmp(word, "--xla", strlen("--xla")) == 0 && strspn(word + strlen("--xla"), "_-");
}

bool flags_parse(Flags *flags, Command command, int count, char **words, Diag *diag)
{
    *flags = (Flags){.language = LANGUAGE_UNSET,
                     .words = {(const char **)words, count, count},
                     .iterations = 1,
                     .timeout = DEFAULT_TIMEOUT_SECONDS,
                     .absolute_bound = -1,
                     .relative_bound = -1};
    flags->seed = command == COMMAND_RUN ? random_fresh_seed() : 0;
    bool flags_ended = false, saw_xla_flag = false;
    for (int i = 0; i < count; i++) {
        const char *word = words[i];
        if (flags_ended || word[0] != '-' || !word[1])
            VEC_PUSH(&flags->arena, &flags->modules, word);
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else if (command & COMMAND_RUN && is_xla_flag(word))
            saw_xla_flag = true;
        else if (!take_flag(flags, command, count, words, &i, diag))
            return false;
    }
    if (saw_xla_flag)
        diag_note(diag, NO_LOCATION, "--xla_* flags have no effect");
    return true;
}

/* Its field, or the first of its list, is then a pointer that is set. */
static bool names_a_file(const Flags *flags)
{
    for (int i = 0; i < COUNT_OF(table); i++)
        if ((table[i].take == take_path || table[i].take == take_another_path) &&
            *(void *const *)((const char *)flags + table[i].offset))
            return true;
    return false;
}

bool flags_with_report(Flags *flags, const Flags *given, Words reported, Location location, Diag *diag)
{
    Diag own = {0};
    bool ok = flags_parse(flags, COMMAND_RUN, reported.count, (char **)reported.at, &own) &&
              (!names_a_file(flags) || diag_error(&own, NO_LOCATION, "a report's flags may not name a file"));
    Words words = {0};
    VEC_PUSH(&own.arena, &words, "--seed=0");
    for (int i = 0; i < reported.count + given->words.count; i++)
        VEC_PUSH(&own.arena, &words, i < reported.count ? reported.at[i] : given->words.at[i - reported.count]);
    arena_release(&flags->arena);
    if (ok && flags_parse(flags, COMMAND_RUN | COMMAND_REDUCE, words.count, (char **)words.at, &own)) {
        flags->words = given->words;
        flags->module_number = given->module_number;
    } else {
        ok = diag_error(diag, location, "%.*s", (int)strcspn(own.error + strlen("error: "), "\n"),
                        own.error + strlen("error: "));
    }
    diag_release(&own);
    return ok;
}

void flags_describe(Command command, Writer *writer)
{
    for (int i = 0; i < COUNT_OF(table); i++) {
        const Flag *flag = &table[i];
        if (!(flag->commands & command))
            continue;
        bool is_short = !flag->name[1];
        const char *usage = arena_format(writer->arena, "%s%s%s%s", is_short ? "-" : "--", flag->name,
                                         !flag->value ? ""
                                         : is_short   ? " "
                                                      : "=",
                                         flag->value ? flag->value : "");
        writer_line(writer, "  %-*s %s", USAGE_WIDTH, usage, flag->help);
    }
}
