#include "api/tensors/keys.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/map.h"

enum { MAX_SKIPPED = 4, MAX_DIGITS = 9 };

static const char digits[] = "0123456789";

static bool is_letter(char byte)
{
    return isalnum((unsigned char)byte) || byte & 0x80;
}

Numbering key_numbering(const char *key)
{
    static const char *const plain_stems[] = {"arr_", "", "arg", "arg_", "in", "in_", "input", "input_", "out_"};
    size_t length = strlen(key), stem = length;
    while (stem && isdigit((unsigned char)key[stem - 1]))
        stem--;
    if (stem == length || length - stem > MAX_DIGITS)
        return (Numbering){length, .number = -1};
    int row = 0;
    while (row < COUNT_OF(plain_stems) &&
           (strlen(plain_stems[row]) != stem || memcmp(plain_stems[row], key, stem) != 0))
        row++;
    return (Numbering){stem, (int)strtol(key + stem, NULL, 10), row < COUNT_OF(plain_stems), .is_numpy = row == 0};
}

bool names_descend(const char *first, const char *second)
{
    size_t start = 0;
    while (first[start] && first[start] == second[start])
        start++;
    while (start && isdigit((unsigned char)first[start - 1]))
        start--;
    return isdigit((unsigned char)first[start]) && isdigit((unsigned char)second[start]) &&
           strtoll(first + start, NULL, 10) > strtoll(second + start, NULL, 10);
}

/* The runs of letters and digits, with a space between each two: HLO spells params['h']['w'] as params__h____w__. */
static const char *words_of(Arena *arena, const char *name)
{
    Writer words = {.arena = arena};
    for (const char *at = name; *at; at++) {
        if (!is_letter(*at))
            continue;
        if (words.length && !is_letter(at[-1]))
            writer_string(&words, " ");
        writer_bytes(&words, at, 1);
    }
    return writer_text(&words);
}

static bool is_bare_index(const char *words)
{
    return !words[strspn(words, "0123456789 ")];
}

/* XLA makes names unique with an ending such as ".12". */
static const char *without_id(Arena *arena, const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot[1] && !dot[1 + strspn(dot + 1, digits)] ? arena_substring(arena, name, (size_t)(dot - name))
                                                              : name;
}

const char *name_words(Arena *arena, const char *name)
{
    return words_of(arena, without_id(arena, name));
}

/* What follows the first step of a path. A single underscore is part of a step, as in opt_state. */
static const char *after_step(const char *path)
{
    while (*path && !is_letter(*path))
        path++;
    while (is_letter(*path) || (*path == '_' && is_letter(path[1])))
        path++;
    return path;
}

/* The argument that a spelling names best, which is the one with the least left out of its name. It names none if
 * two tie. */
typedef struct {
    int argument, distance;
    bool is_tied;
} Meaning;

/* From the ways to write a name to their Meaning. */
typedef struct {
    Map exact;
    Map whole;   /* its words, with XLA's ending */
    Map members; /* its words, or those of the path within the Python argument */
    Map endings; /* its words, or all but the first few */
} Meanings;

static void add_meaning(Map *meanings, const char *text, int argument, int distance)
{
    Meaning **slot = (Meaning **)map_string_slot(meanings, text);
    if (*slot && (*slot)->distance <= distance) {
        (*slot)->is_tied |= (*slot)->distance == distance;
        return;
    }
    *slot = ARENA_NEW(meanings->arena, Meaning);
    **slot = (Meaning){argument, distance, .is_tied = false};
}

static int look_up(const Map *meanings, const char *text)
{
    const Meaning *meaning = map_get_string(meanings, text);
    return meaning && !meaning->is_tied ? meaning->argument : NO_ARGUMENT;
}

/* Flax keeps the weights one step further in, under "params". */
static void add_members(Map *members, const char *path, int argument)
{
    for (int skipped = 0; skipped <= 2; skipped++, path = after_step(path)) {
        const char *words = words_of(members->arena, path);
        if (is_bare_index(words))
            return;
        add_meaning(members, words, argument, skipped);
        if (skipped && strncmp(words, "params ", strlen("params ")) != 0)
            return;
    }
}

static void add_endings(Map *endings, const char *words, int argument)
{
    for (int skipped = 0; words && skipped <= MAX_SKIPPED && !is_bare_index(words); skipped++) {
        add_meaning(endings, words, argument, skipped);
        words = strchr(words, ' ') ? strchr(words, ' ') + 1 : NULL;
    }
}

static Meanings list_meanings(Arena *arena, Arrays arguments)
{
    Meanings meanings = {{.arena = arena}, {.arena = arena}, {.arena = arena}, {.arena = arena}};
    for (int i = 0; i < arguments.count; i++) {
        const char *name = arguments.at[i].name, *path = without_id(arena, name);
        add_meaning(&meanings.exact, name, i, 0);
        if (!is_bare_index(words_of(arena, name)))
            add_meaning(&meanings.whole, words_of(arena, name), i, 0);
        add_members(&meanings.members, path, i);
        add_endings(&meanings.endings, words_of(arena, path), i);
    }
    return meanings;
}

/* A plain key such as out_0 is too common to be taken for the end of a long name. */
static int find_argument(const Meanings *meanings, const char *key, Arena *arena)
{
    Numbering numbering = key_numbering(key);
    if (numbering.is_numpy)
        return NO_ARGUMENT;
    const char *words = words_of(arena, key);
    const struct {
        const Map *meanings;
        const char *text;
    } tries[] = {{&meanings->exact, key},
                 {numbering.is_plain ? &meanings->members : &meanings->endings, words},
                 {&meanings->whole, words},
                 {&meanings->whole, name_words(arena, key)}};
    for (int i = 0; i < COUNT_OF(tries); i++)
        if (map_get_string(tries[i].meanings, tries[i].text))
            return look_up(tries[i].meanings, tries[i].text);
    return NO_ARGUMENT;
}

int find_array(Arrays arrays, const char *key, bool are_results, Arena *arena)
{
    Numbering numbering = key_numbering(key);
    if (are_results && numbering.is_plain && strncmp(key, "out_", strlen("out_")) == 0)
        return numbering.number < arrays.count ? numbering.number : NO_ARGUMENT;
    Meanings meanings = list_meanings(arena, arrays);
    return find_argument(&meanings, key, arena);
}

/* What some keys of a file have before the name of an argument, such as "model". */
typedef struct {
    const char *text;
    int count;
    bool is_of_copies; /* one of those arguments is also named without it, as with "ema" */
} Prefix;

typedef struct {
    Prefix *prefix; /* or NULL */
    int argument;
} Prefixed;

typedef struct {
    Arena *arena;
    Diag *diag;
    Tensors tensors;
    Arrays arguments;
    Meanings meanings;
    int *named;             /* by tensor */
    const Tensor **takers;  /* by argument */
    Prefixed *after_prefix; /* by tensor */
} Naming;

static bool refuse_second(const Naming *naming, int tensor, int argument)
{
    return diag_error(naming->diag, NO_LOCATION, "both '%s' and '%s' name argument %d ('%s')",
                      naming->takers[argument]->array.name, naming->tensors.at[tensor].array.name, argument,
                      naming->arguments.at[argument].name);
}

static bool take(Naming *naming, int tensor, int argument)
{
    if (naming->takers[argument])
        return refuse_second(naming, tensor, argument);
    naming->takers[argument] = &naming->tensors.at[tensor];
    naming->named[tensor] = argument;
    return true;
}

/* Drops as little as it can, and no index: layers.3.w is not the w of the whole model. */
static Prefixed drop_prefix(const Naming *naming, const char *key, Map *prefixes)
{
    Arena *arena = naming->arena;
    const char *rest = key;
    for (int skipped = 0; skipped < MAX_SKIPPED; skipped++) {
        const char *step = rest;
        rest = after_step(step);
        if (is_bare_index(words_of(arena, arena_substring(arena, step, (size_t)(rest - step)))))
            break;
        int argument = look_up(&naming->meanings.members, words_of(arena, rest));
        if (argument == NO_ARGUMENT)
            continue;
        const char *text = arena_substring(arena, key, (size_t)(rest - key));
        void **slot = map_string_slot(prefixes, text);
        Prefix *prefix = *slot ? *slot : (*slot = arena_copy(arena, &(Prefix){.text = text}, sizeof(Prefix)));
        prefix->count++;
        prefix->is_of_copies |= naming->takers[argument] != NULL;
        return (Prefixed){prefix, argument};
    }
    return (Prefixed){0};
}

static void find_prefixes(Naming *naming, int first, int end)
{
    Map prefixes = {.arena = naming->arena};
    for (int i = first; i < end; i++)
        if (naming->tensors.at[i].key && naming->named[i] == NO_ARGUMENT)
            naming->after_prefix[i] = drop_prefix(naming, naming->tensors.at[i].key, &prefixes);
}

static bool is_usable(const Prefix *prefix)
{
    return prefix && !prefix->is_of_copies;
}

/* A file has one prefix, the commonest. If another one leads to the same arguments, only the user can choose. */
static bool take_prefixed(Naming *naming, int first, int end)
{
    const Prefixed *found = naming->after_prefix;
    const Prefix *best = NULL;
    for (int i = first; i < end; i++)
        if (is_usable(found[i].prefix) && (!best || found[i].prefix->count > best->count))
            best = found[i].prefix;
    for (int i = first; best && i < end; i++)
        if (found[i].prefix == best && !take(naming, i, found[i].argument))
            return false;
    for (int i = first; i < end; i++)
        if (is_usable(found[i].prefix) && found[i].prefix != best && naming->takers[found[i].argument])
            return refuse_second(naming, i, found[i].argument);
    if (best)
        diag_note(naming->diag, NO_LOCATION, "in '%s', %d %s by what follows '%s'", naming->tensors.at[first].file,
                  best->count, best->count == 1 ? "key names its argument" : "keys name their arguments", best->text);
    return true;
}

const int *find_named_arguments(Tensors tensors, Arrays arguments, Arena *arena, Diag *diag)
{
    Naming naming = {arena,
                     diag,
                     tensors,
                     arguments,
                     list_meanings(arena, arguments),
                     ARENA_ARRAY(arena, int, tensors.count),
                     ARENA_ARRAY(arena, const Tensor *, arguments.count),
                     ARENA_ARRAY(arena, Prefixed, tensors.count)};
    for (int i = 0; i < tensors.count; i++) {
        const char *key = tensors.at[i].key;
        naming.named[i] = key ? find_argument(&naming.meanings, key, arena) : NO_ARGUMENT;
        if (naming.named[i] != NO_ARGUMENT && !take(&naming, i, naming.named[i]))
            return NULL;
    }
    for (int first = 0; first < tensors.count; first = end_of_file(tensors, first))
        find_prefixes(&naming, first, end_of_file(tensors, first));
    for (int first = 0; first < tensors.count; first = end_of_file(tensors, first))
        if (!take_prefixed(&naming, first, end_of_file(tensors, first)))
            return NULL;
    return naming.named;
}
