/* Names come first. What has no name, or only a number, then fills the other arguments in order. The rest is spare. */
#include "api/tensors/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "api/tensors/keys.h"
#include "support/map.h"

enum { MAX_LISTED = 40, MAX_NOTED = 5 };

/* A tensor that goes by order. */
typedef struct {
    const Tensor *tensor;
    Numbering numbering;
    bool has_gaps; /* its file's numbers are not 0, 1, 2, ... */
} Ordered;

typedef VEC(const Array *) ArrayList;

typedef struct {
    Arena *arena;
    Diag *diag;
    Arrays arguments;
    const bool *is_read;
    const Tensor **chosen; /* by argument */
    VEC(Ordered) ordered;
    VEC(const Tensor *) spare;
} Matching;

static int compare_numbers(const void *a, const void *b)
{
    return ((const Ordered *)a)->numbering.number - ((const Ordered *)b)->numbering.number;
}

/* Whether no key names an argument, and they differ only in a final number. */
static bool is_numbered_file(const Tensor *tensors, const int *named, int count)
{
    Numbering first = key_numbering(tensors->key);
    for (int i = 0; i < count; i++) {
        Numbering other = key_numbering(tensors[i].key);
        if (named[i] != NO_ARGUMENT || other.number < 0 || other.stem_length != first.stem_length ||
            memcmp(tensors[i].key, tensors->key, first.stem_length) != 0)
            return false;
    }
    return count > 1 || first.is_plain;
}

static bool sort_numbered(Ordered *ordered, int count, Diag *diag)
{
    qsort(ordered, (size_t)count, sizeof *ordered, compare_numbers);
    for (int i = 0; i < count; i++) {
        if (i && ordered[i].numbering.number == ordered[i - 1].numbering.number)
            return diag_error(diag, NO_LOCATION, "'%s' and '%s' have the same number",
                              ordered[i - 1].tensor->array.name, ordered[i].tensor->array.name);
        ordered[i].has_gaps = ordered[count - 1].numbering.number != count - 1;
    }
    return true;
}

/* Makes each tensor of one file named, ordered or spare. */
static bool sort_out_file(Matching *m, const Tensor *tensors, const int *named, int count, bool is_alone)
{
    int first = m->ordered.count;
    bool has_order = !tensors->key || is_alone || is_numbered_file(tensors, named, count);
    for (int i = 0; i < count; i++) {
        Numbering numbering = key_numbering(tensors[i].key ? tensors[i].key : "");
        if (named[i] != NO_ARGUMENT)
            m->chosen[named[i]] = &tensors[i];
        else if (has_order || numbering.is_numpy)
            VEC_PUSH(m->arena, &m->ordered, (Ordered){&tensors[i], numbering, .has_gaps = false});
        else
            VEC_PUSH(m->arena, &m->spare, &tensors[i]);
    }
    bool has_numbers = m->ordered.count > first && m->ordered.at[first].numbering.number >= 0;
    return !has_numbers || sort_numbered(m->ordered.at + first, m->ordered.count - first, m->diag);
}

/* The arguments that have no tensor yet. */
static ArrayList list_vacant(const Matching *m, bool with_unread)
{
    ArrayList list = {0};
    for (int i = 0; i < m->arguments.count; i++)
        if (!m->chosen[i] && (with_unread || m->is_read[i]))
            VEC_PUSH(m->arena, &list, &m->arguments.at[i]);
    return list;
}

/* Item `i` of a list in an error. */
static void write_item(Writer *text, const char *heading, int i, int count, const Array *array, const char *problem)
{
    if (!i)
        writer_format(text, "\n  %s:", heading);
    if (i < MAX_LISTED)
        writer_format(text, "\n    '%s', %s", array->name, problem ? problem : array_text(text->arena, array));
    if (i == MAX_LISTED)
        writer_format(text, "\n    and %d more", count - MAX_LISTED);
}

static bool refuse(const Matching *m, const char *cause)
{
    Writer text = {.arena = m->arena};
    ArrayList vacant = list_vacant(m, true);
    for (int i = 0; i < vacant.count; i++)
        write_item(&text, "arguments that no key names", i, vacant.count, vacant.at[i], NULL);
    for (int i = 0; i < m->spare.count; i++)
        write_item(&text, "keys that name no argument, or several", i, m->spare.count, &m->spare.at[i]->array,
                   m->spare.at[i]->problem);
    for (int i = 0; i < m->ordered.count; i++)
        write_item(&text, "arrays that go by order", i, m->ordered.count, &m->ordered.at[i].tensor->array,
                   m->ordered.at[i].tensor->problem);
    if (m->spare.count || m->ordered.count == vacant.count)
        writer_string(&text, "\n  Name each array after its argument, or number them in the arguments' order: arg_0, "
                             "arg_1, ...\n  JAX keeps the names in StableHLO only with as_text(debug_info=True).");
    return diag_error(m->diag, NO_LOCATION, "%s%s", cause, writer_text(&text));
}

static bool refuse_count(const Matching *m)
{
    int count = m->arguments.count, given = count - list_vacant(m, true).count + m->ordered.count;
    int unread = list_vacant(m, true).count - list_vacant(m, false).count;
    return refuse(m, arena_format(m->arena, "the module takes %d argument%s%s, but the inputs give %d%s", count,
                                  count == 1 ? "" : "s",
                                  unread ? arena_format(m->arena, " (or %d, without the unread)", count - unread) : "",
                                  given, m->spare.count ? " by name or number" : ""));
}

/* Why a tensor's key speaks against the argument that the order gives it, or NULL. */
static const char *find_contradiction(const Matching *m, ArrayList vacant, int i, bool omits_unread)
{
    const Ordered *ordered = &m->ordered.at[i];
    const char *name = ordered->tensor->array.name;
    int position = (int)(vacant.at[i] - m->arguments.at);
    bool follows_own_file = i && ordered[-1].tensor->file == ordered->tensor->file;
    bool is_only_file = m->ordered.at[0].tensor->file == m->ordered.at[vacant.count - 1].tensor->file;
    if (ordered->has_gaps && ordered->numbering.number != position && (!is_only_file || omits_unread))
        return arena_format(m->arena, "by its order '%s' would be argument %d, against its number", name, position);
    if (follows_own_file && !ordered->numbering.is_plain && names_descend(vacant.at[i - 1]->name, vacant.at[i]->name))
        return arena_format(m->arena, "the numbers of the keys are in another order than those of '%s' and '%s'",
                            vacant.at[i - 1]->name, vacant.at[i]->name);
    return NULL;
}

/* The key, or the name of a .npy file without its folder and ending. */
static const char *label_of(const Tensor *tensor, Arena *arena)
{
    const char *slash = strrchr(tensor->file, '/'), *name = slash ? slash + 1 : tensor->file, *dot = strrchr(name, '.');
    return tensor->key ? tensor->key : arena_substring(arena, name, dot ? (size_t)(dot - name) : strlen(name));
}

/* A .npy file goes by order whatever it is called, but arr_N must not be the name of another argument. */
static bool check_label(const Matching *m, const Tensor *tensor, const Array *argument, const Map *by_words)
{
    const Array *namesake = map_get_string(by_words, name_words(m->arena, label_of(tensor, m->arena)));
    if (!namesake || strcmp(name_words(m->arena, namesake->name), name_words(m->arena, argument->name)) == 0)
        return true;
    const char *cause = arena_format(m->arena, "by its order '%s' is the argument '%s', though another is called '%s'",
                                     tensor->array.name, argument->name, namesake->name);
    if (tensor->key && strncmp(namesake->name, tensor->key, strlen(tensor->key)) == 0)
        return refuse(m, cause);
    if (!tensor->key)
        diag_warning(m->diag, NO_LOCATION, "%s", cause);
    return true;
}

/* The arguments that nothing reads are either all among the ordered tensors, or all left out. */
static bool place_in_order(Matching *m)
{
    ArrayList all = list_vacant(m, true), vacant = all.count == m->ordered.count ? all : list_vacant(m, false);
    if (vacant.count != m->ordered.count)
        return refuse_count(m);
    Map by_words = {.arena = m->arena};
    for (int i = 0; i < all.count; i++)
        *map_string_slot(&by_words, name_words(m->arena, all.at[i]->name)) = (void *)all.at[i];
    for (int i = 0; i < vacant.count; i++) {
        const char *contradiction = find_contradiction(m, vacant, i, vacant.count < all.count);
        if (contradiction)
            return refuse(m, contradiction);
        if (!check_label(m, m->ordered.at[i].tensor, vacant.at[i], &by_words))
            return false;
    }
    for (int i = 0; i < vacant.count; i++)
        m->chosen[vacant.at[i] - m->arguments.at] = m->ordered.at[i].tensor;
    return true;
}

bool tensor_fits(const Tensor *tensor, const Array *array, const char *role, int number, Arena *arena, Diag *diag)
{
    Array given = tensor->array;
    if (tensor->problem)
        return diag_error(diag, NO_LOCATION, "cannot read '%s': %s", given.name, tensor->problem);
    if (tensor->is_any_byte && type_bits(array->type) < (type_is_float(array->type) ? 16 : 8))
        given.type = array->type;
    return (given.type == array->type && dims_fit(array->dims, given.dims)) ||
           diag_error(diag, NO_LOCATION, "%s %d ('%s') must be %s, but '%s' is %s", role, number, array->name,
                      array_text(arena, array), given.name, array_text(arena, &given));
}

static void note_list(const Matching *m, const char *heading, ArrayList arrays)
{
    Writer text = {.arena = m->arena};
    for (int i = 0; i < arrays.count && i < MAX_NOTED; i++)
        writer_format(&text, "%s'%s'", i ? ", " : "", arrays.at[i]->name);
    if (arrays.count > MAX_NOTED)
        writer_format(&text, " and %d more", arrays.count - MAX_NOTED);
    if (arrays.count)
        diag_note(m->diag, NO_LOCATION, "%s: %s", heading, writer_text(&text));
}

const Tensor *const *match_tensors(Tensors tensors, Arrays arguments, const bool *is_read, Arena *arena, Diag *diag)
{
    Matching m = {arena, diag, arguments, is_read, .chosen = ARENA_ARRAY(arena, const Tensor *, arguments.count)};
    const int *named = find_named_arguments(tensors, arguments, arena, diag);
    bool ok = named, is_alone = tensors.count == 1 && arguments.count == 1;
    for (int first = 0, end; ok && first < tensors.count; first = end) {
        end = end_of_file(tensors, first);
        ok = sort_out_file(&m, tensors.at + first, named + first, end - first, is_alone);
    }
    ok = ok && place_in_order(&m);
    for (int i = 0; ok && i < arguments.count; i++)
        ok = !m.chosen[i] || tensor_fits(m.chosen[i], &arguments.at[i], "argument", i, arena, diag);
    if (!ok)
        return NULL;
    ArrayList skipped = {0};
    for (int i = 0; i < m.spare.count; i++)
        VEC_PUSH(arena, &skipped, &m.spare.at[i]->array);
    note_list(&m, "skipping the keys that name no argument", skipped);
    note_list(&m, "leaving out the arguments that nothing reads", list_vacant(&m, true));
    return m.chosen;
}
