/* One report. hlorun checks a module's values, and this checks how it ends and what it says. */
#include "tools/regress/regress.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "api/platform.h"
#include "support/os/clock.h"
#include "tools/child.h"
#include "tools/outputs.h"
#include "tools/parts.h"
#include "tools/regress/claims.h"

enum { MOST_LOG_BYTES = 1 << 20 };

typedef struct {
    const Harness *harness;
    const char *path;
    Arena arena;
    Diag diag; /* with the failure */
    InputFile file;
    const char *folder;  /* under --keep, else NULL */
    const char *details; /* what a command said that failed */
    const char *skipped; /* why a part of the report was left out */
    int runs;
} Replay;

typedef struct {
    const char *const *words;
    FILE *input;
} Launch;

typedef struct {
    int status;
    const char *log;
} Ending;

static int launch(const void *user)
{
    const Launch *given = user;
    return child_become(given->words, fileno(given->input));
}

/* `text`, which may be NULL, is its standard input. */
static bool execute(Replay *r, const char *const *words, const InputFile *text, Ending *ending)
{
    FILE *input = tmpfile(), *log = tmpfile();
    char *said = arena_allocate(&r->arena, MOST_LOG_BYTES);
    *ending = (Ending){.log = said};
    bool ok = input && log && (!text || fwrite(text->data, 1, text->size, input) == text->size) &&
              fseek(input, 0, SEEK_SET) == 0 &&
              child_run(launch, &(Launch){words, input}, r->harness->flags->timeout, log, &ending->status) &&
              fseek(log, 0, SEEK_SET) == 0;
    if (ok)
        said[fread(said, 1, MOST_LOG_BYTES - 1, log)] = '\0';
    else
        diag_record_error(&r->diag, NO_LOCATION, "cannot run %s: %s", words[0], strerror(errno));
    if (input)
        fclose(input);
    if (log)
        fclose(log);
    return ok;
}

/* The first message of a severity that holds `text`, or NULL. The line of source that a message quotes does not count.
 */
static const char *find_message(Replay *r, const Ending *ending, const char *severity, const char *text)
{
    const char *start = arena_format(&r->arena, "%s: ", severity), *located = arena_format(&r->arena, ": %s", start);
    int quoted_lines = 0;
    for (const char *at = ending->log; *at; at += strcspn(at, "\n"), at += *at == '\n') {
        Cursor line = {at, at + strcspn(at, "\n")};
        if (quoted_lines && quoted_lines--)
            continue;
        const char *cause = strncmp(at, start, strlen(start)) == 0 ? at : cursor_find(line, located);
        if (cause && cursor_find((Cursor){strstr(cause, start) + strlen(start), line.end}, text))
            return at;
        quoted_lines = cause && cause != at ? 2 : 0;
    }
    return NULL;
}

static bool fail(Replay *r, Location location, const char *who, const char *problem, const Ending *ending)
{
    r->details = ending->log;
    return diag_error(&r->diag, location, "%s %s", who, problem);
}

/* An error of the program's own is the cause as it stands. */
static bool require_success(Replay *r, const char *who, const Ending *ending)
{
    int status = ending->status;
    const char *error =
        WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE ? find_message(r, ending, "error", "") : NULL;
    if (error)
        r->diag.error = error;
    const char *how = child_was_late(status) ? "took longer than --timeout"
                      : WIFSIGNALED(status)  ? arena_format(&r->arena, "crashed (%s)", strsignal(WTERMSIG(status)))
                                             : arena_format(&r->arena, "exited with %d", WEXITSTATUS(status));
    return !status || (!error && fail(r, NO_LOCATION, who, how, ending));
}

static const char *program(Replay *r, const char *name)
{
    return arena_format(&r->arena, "%s/%s", r->harness->programs, name);
}

static const char *platform_flag(Replay *r, int platform)
{
    return arena_format(&r->arena, "--platform=%s", platform_names[platform].word);
}

static bool check_refusal(Replay *r, const char *who, const char *const *words, const Part *part, Claim error)
{
    Ending ending;
    r->runs++;
    if (!execute(r, words, &part->file, &ending))
        return false;
    bool is_refused = WIFEXITED(ending.status) && WEXITSTATUS(ending.status) == EXIT_FAILURE;
    return (is_refused && find_message(r, &ending, "error", error.text)) ||
           fail(r, error.location, who, "should refuse the module with this error", &ending);
}

static bool check_refusals(Replay *r, const Part *part, Claim error)
{
    bool ok = check_refusal(r, "hloc verify", (const char *[]){program(r, "hloc"), "verify", "-", NULL}, part, error);
    for (int i = 0; ok && i < r->harness->platforms.count; i++) {
        int platform = r->harness->platforms.at[i];
        ok = check_refusal(r, platform_names[platform].title,
                           (const char *[]){program(r, "hlorun"), platform_flag(r, platform), "-", NULL}, part, error);
    }
    return ok;
}

static bool check_warnings(Replay *r, const char *who, const Ending *ending, const Claims *claims)
{
    const char *unwanted = find_message(r, ending, "warning", claims->warning.text ? FOLDED_AWAY : "");
    if (unwanted)
        return fail(
            r, NO_LOCATION, who,
            arena_format(&r->arena, "should give no such warning: %.*s", (int)strcspn(unwanted, "\n"), unwanted),
            ending);
    return !claims->warning.text || find_message(r, ending, "warning", claims->warning.text) ||
           fail(r, claims->warning.location, who, "should give this warning", ending);
}

/* Runs hlorun on the report, with more flags. `claims` is NULL if any warnings will do. */
static bool run_on_platforms(Replay *r, Words flags, const char *kept_name, const Claims *claims)
{
    for (int i = 0; i < r->harness->platforms.count; i++) {
        int platform = r->harness->platforms.at[i];
        const char *who = platform_names[platform].title;
        const char *kept = r->folder && kept_name ? arena_format(&r->arena, "%s/%s.%s", r->folder, kept_name,
                                                                 platform_names[platform].word)
                                                  : NULL;
        Words words = {0};
        VEC_PUSH(&r->arena, &words, program(r, "hlorun"));
        for (int j = 0; j < flags.count; j++)
            VEC_PUSH(&r->arena, &words, flags.at[j]);
        if (kept)
            VEC_PUSH(&r->arena, &words, arena_format(&r->arena, "--dump-to=%s", kept));
        const char *last[] = {platform_flag(r, platform),
                              kept ? arena_format(&r->arena, "--output=%s.npz", kept) : "--output=/dev/null", "--",
                              r->path, NULL};
        for (int j = 0; j < COUNT_OF(last); j++)
            VEC_PUSH(&r->arena, &words, last[j]);
        Ending ending;
        if (!execute(r, words.at, NULL, &ending))
            return false;
        if (platform == PLATFORM_CUDA && find_message(r, &ending, "error", "too few GPUs"))
            continue;
        r->runs++;
        if (!require_success(r, who, &ending) || (claims && !check_warnings(r, who, &ending, claims)))
            return false;
    }
    return true;
}

static bool replay_module(Replay *r, const Part *part, int number, bool *has_checks)
{
    Claims claims;
    if (!claims_read(&part->file, true, &claims, &r->arena, &r->diag))
        return false;
    if (r->folder && !file_write(arena_format(&r->arena, "%s/%s", r->folder, part->name), part->file.data,
                                 part->file.size, &r->diag))
        return false;
    *has_checks |= claims.error.text || claims.results.count;
    if (claims.error.text)
        return check_refusals(r, part, claims.error);
    const char *choice = arena_format(&r->arena, "--module=%d", number);
    if (claims.results.count)
        return run_on_platforms(r, (Words){&choice, number > 0, 1}, part->name, &claims);
    return (!claims.inputs.count && !claims.warning.text && !claims.flags.text) ||
           diag_error(&r->diag, NO_LOCATION, "the module '%s' is not run, as it has no EXPECT line", part->name);
}

static const char *shell_word(Replay *r, const char *text)
{
    Writer word = {.arena = &r->arena};
    writer_string(&word, "'");
    for (; *text; text++)
        writer_bytes(&word, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    writer_string(&word, "'");
    return writer_text(&word);
}

/* With the substitutions and the `not` of lit, and this hloc first on the PATH. */
static const char *shell_script(Replay *r, const char *command)
{
    int platform = r->harness->platforms.at[r->harness->platforms.count - 1];
    const char *const meanings[][2] = {
        {"%s", shell_word(r, r->path)},
        {"%S", arena_format(&r->arena, "\"$(dirname %s)\"", shell_word(r, r->path))},
        {"%t", shell_word(r, r->folder)},
        {"%run", arena_format(&r->arena, "hlorun %s", platform_flag(r, platform))},
        {"%build", shell_word(r, program(r, ".."))},
        {"%root", "."},
        {"%python", "python3"},
        {"%%", "%"},
    };
    Writer script = {.arena = &r->arena};
    writer_format(&script, "set -eo pipefail; PATH=%s:$PATH\nnot() { \"$@\" && return 1; (($? < 126)); }\n",
                  shell_word(r, r->harness->programs));
    while (*command) {
        int row = 0;
        while (row < COUNT_OF(meanings) && strncmp(command, meanings[row][0], strlen(meanings[row][0])) != 0)
            row++;
        bool is_known = row < COUNT_OF(meanings);
        writer_bytes(&script, is_known ? meanings[row][1] : command, is_known ? strlen(meanings[row][1]) : 1);
        command += is_known ? strlen(meanings[row][0]) : 1;
    }
    return writer_text(&script);
}

/* `%run %s FLAGS`, which hloc reduce writes for a module that has no values, needs no shell. */
static bool is_plain_run(Replay *r, const char *command, Words *words)
{
    static const char start[] = "%run %s";
    if (strncmp(command, start, strlen(start)) != 0 || strpbrk(command + strlen(start), "|&;<>$`%"))
        return false;
    Flags flags;
    Diag ignored = {0};
    *words = split_words(command + strlen(start), &r->arena);
    bool is_plain = flags_with_report(&flags, &(Flags){0}, *words, NO_LOCATION, &ignored);
    arena_release(&flags.arena);
    diag_release(&ignored);
    return is_plain;
}

static bool run_command(Replay *r, const char *command)
{
    Words words;
    Ending ending;
    if (is_plain_run(r, command, &words))
        return run_on_platforms(r, words, NULL, NULL);
    if (!r->harness->flags->run_commands) {
        r->skipped = "its RUN lines need --run-commands";
        return true;
    }
    r->runs++;
    return execute(r, (const char *[]){"bash", "-c", shell_script(r, command), NULL}, NULL, &ending) &&
           (!ending.status || fail(r, NO_LOCATION, "this command fails:", command, &ending));
}

/* A line that ends in a backslash goes on in the next. */
static bool run_commands(Replay *r)
{
    Writer command = {.arena = &r->arena};
    for (Cursor text = {r->file.data, r->file.data + r->file.size}, word, rest; cursor_length(text);) {
        if (!next_directive(&text, &word, &rest) || !cursor_equals(word, "RUN") || !cursor_length(rest))
            continue;
        bool goes_on = rest.end[-1] == '\\';
        writer_bytes(&command, rest.at, cursor_length(rest) - goes_on);
        if (!goes_on && !run_command(r, writer_text(&command)))
            return false;
        command = goes_on ? command : (Writer){.arena = &r->arena};
    }
    return !command.length || diag_error(&r->diag, NO_LOCATION, "the last RUN line ends in a backslash");
}

static bool check_form(Replay *r)
{
    static const char *const headings[] = {"SOURCE", "FAULT"}, *const lines[] = {"LET",   "INPUT",   "EXPECT",
                                                                                 "ERROR", "WARNING", "FLAGS"};
    for (int i = 0; i < COUNT_OF(headings); i++)
        if (!may_be_text(&r->file) || !find_directive(&r->file, headings[i]).at)
            return diag_error(&r->diag, NO_LOCATION, "a report needs a `// %s:` line", headings[i]);
    InputFile preamble = {.data = r->file.data, .size = (size_t)(find_named_part(&r->file) - r->file.data)};
    for (int i = 0; i < COUNT_OF(lines) && preamble.size < r->file.size; i++)
        if (find_directive(&preamble, lines[i]).at)
            return diag_error(&r->diag, NO_LOCATION, "what is said of a module goes below its `//---` line");
    return true;
}

/* Named by the report's whole path, since reports of two folders may share a name. */
static void make_folder(Replay *r)
{
    char *name = arena_string(&r->arena, r->path);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    r->folder = arena_format(&r->arena, "%s/%s.files", r->harness->flags->keep, name);
    make_folders(r->folder, &r->arena);
}

static bool replay(Replay *r)
{
    if (!input_open(&r->file, r->path, &r->diag) || !check_form(r))
        return false;
    if (r->harness->flags->keep)
        make_folder(r);
    bool has_checks = find_directive(&r->file, "RUN").at, ok = true;
    Part part = {r->file, strrchr(r->path, '/') ? strrchr(r->path, '/') + 1 : r->path};
    size_t offset = 0;
    if (find_named_part(&r->file) == r->file.data + r->file.size)
        ok = replay_module(r, &part, 0, &has_checks);
    else
        for (int number = 1; ok && next_part(&r->file, &offset, &r->arena, &part); number++)
            ok = replay_module(r, &part, number, &has_checks);
    return ok && run_commands(r) &&
           (has_checks ||
            diag_error(&r->diag, NO_LOCATION, "the report checks nothing: it needs an EXPECT, ERROR or RUN line"));
}

Outcome replay_report(const Harness *harness, const char *path, Arena *arena)
{
    double start = clock_seconds();
    Replay r = {harness, path, .details = ""};
    Outcome outcome = {OUTCOME_PASS, path, .cause = ""};
    if (!replay(&r))
        outcome = (Outcome){OUTCOME_FAIL, path, .cause = arena_format(arena, "%s%s", r.diag.error, r.details)};
    else if (r.skipped || !r.runs)
        outcome = (Outcome){OUTCOME_SKIP, path, .cause = r.skipped ? r.skipped : "it needs more GPUs than there are"};
    outcome.seconds = clock_seconds() - start;
    input_close(&r.file);
    diag_release(&r.diag);
    arena_release(&r.arena);
    return outcome;
}
