#include "tools/matching.h"

#include <ctype.h>
#include <string.h>

#include "support/map.h"

/* The runs of letters and digits, with a space between each two: JAX spells params['h']['w'] as params__h____w__. */
static const char *words_of(Arena *arena, const char *name, size_t length)
{
    Writer words = {.arena = arena};
    for (size_t i = 0; i < length; i++) {
        if (!isalnum((unsigned char)name[i]))
            continue;
        if (words.length && !isalnum((unsigned char)name[i - 1]))
            writer_string(&words, " ");
        writer_bytes(&words, &name[i], 1);
    }
    return writer_text(&words);
}

/* XLA makes names unique with an ending such as ".12". */
static size_t length_without_id(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")] ? (size_t)(dot - name) : strlen(name);
}

/* The parameter that a spelling names best, which is the one with the least left out of its name. It names none if
 * two tie. */
typedef struct {
    int parameter, distance;
    bool is_tied;
} Meaning;

static void add_meaning(Map *meanings, const char *words, int parameter, int distance)
{
    Meaning **slot = (Meaning **)map_string_slot(meanings, words);
    if (*slot && (*slot)->distance <= distance) {
        (*slot)->is_tied |= (*slot)->distance == distance;
        return;
    }
    *slot = ARENA_NEW(meanings->arena, Meaning);
    **slot = (Meaning){parameter, distance, .is_tied = false};
}

/* A key may leave out the first words, which name the Python argument. What is left must not be a bare index. */
static Map list_meanings(Arena *arena, Arrays parameters)
{
    enum { MAX_SKIPPED_WORDS = 4 };
    Map meanings = {.arena = arena};
    for (int i = 0; i < parameters.count; i++) {
        const char *name = parameters.at[i].name, *words = words_of(arena, name, length_without_id(name));
        add_meaning(&meanings, words_of(arena, name, strlen(name)), i, 0);
        for (int skipped = 0; words && skipped <= MAX_SKIPPED_WORDS; skipped++) {
            if (words[strspn(words, "0123456789 ")])
                add_meaning(&meanings, words, i, 1 + skipped);
            words = strchr(words, ' ') ? strchr(words, ' ') + 1 : NULL;
        }
    }
    return meanings;
}

/* Places the tensors of one file by their keys, if any key names a parameter. */
static bool match_file(const Map *meanings, const Tensor *tensors, int count, const Tensor **chosen, bool *is_placed,
                       Diag *diag)
{
    const Tensor *named = NULL, *unnamed = NULL;
    for (int i = 0; i < count; i++) {
        const Tensor *tensor = &tensors[i];
        const Meaning *meaning = map_get_string(meanings, words_of(meanings->arena, tensor->key, strlen(tensor->key)));
        is_placed[i] = meaning && !meaning->is_tied;
        *(is_placed[i] ? &named : &unnamed) = tensor;
        if (is_placed[i] && chosen[meaning->parameter])
            return diag_error(diag, NO_LOCATION, "both '%s' and '%s' name argument %d",
                              chosen[meaning->parameter]->array.name, tensor->array.name, meaning->parameter);
        if (is_placed[i])
            chosen[meaning->parameter] = tensor;
    }
    return !named || !unnamed ||
           diag_error(diag, NO_LOCATION,
                      "in '%s', '%s' names an argument and '%s' does not: name every tensor after its argument, or "
                      "number them all, as in in_0, in_1, ...",
                      tensors->file, named->key, unnamed->key);
}

const Tensor **match_tensors(const Tensor *tensors, Arrays parameters, Arena *arena, Diag *diag)
{
    int count = parameters.count;
    const Tensor **chosen = ARENA_ARRAY(arena, const Tensor *, count);
    bool *is_placed = ARENA_ARRAY(arena, bool, count);
    Map meanings = list_meanings(arena, parameters);
    for (int first = 0, end = 1; first < count; first = end++) {
        while (end < count && tensors[end].file == tensors[first].file)
            end++;
        if (tensors[first].key && !match_file(&meanings, tensors + first, end - first, chosen, is_placed + first, diag))
            return NULL;
    }
    for (int i = 0, next = 0; i < count; i++) {
        while (!chosen[i] && is_placed[next])
            next++;
        chosen[i] = chosen[i] ? chosen[i] : &tensors[next++];
    }
    return chosen;
}
