#include "tools/regress/claims.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/arrays/element.h"
#include "tools/regress/values/calculator.h"
#include "tools/tensors/compare.h"
#include "tools/tensors/values.h"

/* A report that was pasted from a web page may have no-break spaces, which must not hide a line. */
static void skip_spaces(Cursor *text)
{
    for (size_t width = 1; width && text->at < text->end; text->at += width) {
        bool is_no_break = cursor_length(*text) >= 2 && memcmp(text->at, "\xc2\xa0", 2) == 0;
        width = is_no_break ? 2 : isspace((unsigned char)*text->at) != 0;
    }
}

bool next_directive(Cursor *text, Cursor *word, Cursor *rest)
{
    const char *newline = memchr(text->at, '\n', cursor_length(*text));
    Cursor line = {text->at, newline ? newline : text->end};
    text->at = line.end + (newline != NULL);
    if (cursor_length(line) >= 3 && memcmp(line.at, "\xef\xbb\xbf", 3) == 0)
        line.at += 3;
    skip_spaces(&line);
    if (cursor_length(line) < strlen("//") || memcmp(line.at, "//", strlen("//")) != 0)
        return false;
    line.at += strlen("//");
    skip_spaces(&line);
    for (*word = (Cursor){line.at, line.at}; word->end < line.end && isupper((unsigned char)*word->end);)
        word->end++;
    if (word->end == line.end || *word->end != ':')
        return false;
    *rest = (Cursor){word->end + 1, line.end};
    skip_spaces(rest);
    while (rest->end > rest->at && isspace((unsigned char)rest->end[-1]))
        rest->end--;
    return true;
}

Cursor find_directive(const InputFile *file, const char *wanted)
{
    for (Cursor text = {file->data, file->data + file->size}, word, rest; cursor_length(text);)
        if (next_directive(&text, &word, &rest) && cursor_equals(word, wanted) && cursor_length(rest))
            return rest;
    return (Cursor){0};
}

bool is_report(const InputFile *file)
{
    Cursor input = find_directive(file, "INPUT");
    return find_directive(file, "EXPECT").at ||
           (input.at && cursor_length(cursor_word(&input, "_")) && cursor_peek(&input) == '=') ||
           (find_directive(file, "SOURCE").at && find_directive(file, "FAULT").at);
}

typedef struct {
    Calculator c;
    Claims *claims;
    Arena *arena; /* of the claims, which outlive the calculator's */
    bool skips_values;
} Reading;

static Location location_of(const Reading *r, Cursor text)
{
    return (Location){r->c.source, (size_t)(text.at - r->c.source->text), cursor_length(text)};
}

static const void *keep_array(Reading *r, Datum *value, Array *array)
{
    value = datum_array(&r->c, value);
    array->type = value->type, array->dims = *value->dims;
    return arena_copy(r->arena, datum_bytes(&r->c, value), (size_t)array_bytes(array));
}

/* An input goes by its order, as a .npy file does. */
static void read_input(Reading *r, Cursor text, int line)
{
    const char *label = arena_format(r->arena, "%s:%d", r->c.source->name, line);
    Tensor input = {.array = {.name = label}, .file = label};
    Cursor name = cursor_word(&text, "_");
    if (!cursor_length(name) || !cursor_take(&text, "="))
        calculator_fail(&r->c, "expected a name and a value, as in x = f32([1, 2])");
    if (!r->skips_values) {
        Datum *value = datum_array(&r->c, calculate(&r->c, text));
        input.data = keep_array(r, value, &input.array);
        *map_slot(&r->c.names, name.at, cursor_length(name)) = datum_cast(&r->c, value, value->type);
    }
    VEC_PUSH(r->arena, &r->claims->inputs, input);
}

static void read_result(Reading *r, Cursor text)
{
    ClaimedResult result = {.location = location_of(r, text)};
    if (!r->skips_values) {
        Datum *value = calculate(&r->c, text);
        bool is_near = value->kind == DATUM_NEAR;
        result.data = keep_array(r, is_near ? value->items.at[0] : value, &result.array);
        result.tolerance = is_near ? (double)creall(*value->items.at[1]->at) : 0;
    }
    VEC_PUSH(r->arena, &r->claims->results, result);
}

static void read_line(Reading *r, Cursor word, Cursor text, int line)
{
    static const char *const words[] = {"ERROR", "WARNING", "FLAGS", "FOLDING"};
    Claim *const claims[] = {&r->claims->error, &r->claims->warning, &r->claims->flags, &r->claims->folding},
                 *claim = NULL;
    for (int i = 0; i < COUNT_OF(words); i++)
        claim = cursor_equals(word, words[i]) ? claims[i] : claim;
    r->c.place = text.at;
    if (claim && (claim->text || !cursor_length(text)))
        calculator_fail(&r->c, "a module takes one such line, with some text");
    if (claim)
        *claim = (Claim){arena_substring(r->arena, text.at, cursor_length(text)), location_of(r, text)};
    else if (cursor_equals(word, "INPUT"))
        read_input(r, text, line);
    else if (cursor_equals(word, "EXPECT"))
        read_result(r, text);
    else if (cursor_equals(word, "LET") && !r->skips_values)
        calculate_statements(&r->c, text);
}

static bool read_lines(Reading *r)
{
    if (setjmp(r->c.failed))
        return false;
    Cursor text = {r->c.source->text, r->c.source->text + r->c.source->length}, word, rest;
    for (int line = 1; cursor_length(text); line++)
        if (next_directive(&text, &word, &rest))
            read_line(r, word, rest, line);
    return true;
}

bool claims_read(const InputFile *file, bool skips_values, Claims *claims, Arena *arena, Diag *diag)
{
    Arena scratch = {0};
    Source *source = ARENA_NEW(arena, Source);
    *source = (Source){file->name, arena_substring(arena, file->data, file->size), file->size};
    *claims = (Claims){0};
    Reading r = {{&scratch, diag, source, .names.arena = &scratch}, claims, arena, skips_values};
    bool ok = read_lines(&r);
    arena_release(&scratch);
    return ok;
}

/* No flag's value has a space, so quotes only need dropping. */
Words split_words(const char *text, Arena *arena)
{
    Words words = {0};
    Writer word = {.arena = arena};
    for (const char *at = text; at; at = *at ? at + 1 : NULL) {
        if (*at && !isspace((unsigned char)*at)) {
            writer_bytes(&word, at, *at != '"' && *at != '\'');
        } else if (word.length) {
            VEC_PUSH(arena, &words, writer_text(&word));
            word = (Writer){.arena = arena};
        }
    }
    return words;
}

/* Any NaN stands for any other. */
static bool parts_agree(ElementType type, const void *got, const ClaimedResult *claimed, int64_t index)
{
    double found = element_load_double(type, got, index), wanted = element_load_double(type, claimed->data, index);
    if (element_load_bits(type, got, index) == element_load_bits(type, claimed->data, index) ||
        (isnan(found) && isnan(wanted)))
        return true;
    return type_is_float(type) && claimed->tolerance > 0 && isfinite(wanted) &&
           fabs(found - wanted) <= claimed->tolerance * (1 + fabs(wanted));
}

static bool check_result(const ClaimedResult *claimed, const Array *array, const void *got, const char *platform,
                         Diag *diag)
{
    Arena *arena = &diag->arena;
    if (array->type != claimed->array.type || !dims_equal(array->dims, claimed->array.dims))
        return diag_error(diag, claimed->location, "%s gives %s, not %s", platform, array_text(arena, array),
                          array_text(arena, &claimed->array));
    ElementType part = type_real_part(array->type);
    int64_t parts = part == array->type ? 1 : 2, count = dims_product(array->dims), differing = 0, first = 0;
    for (int64_t i = count - 1; i >= 0; i--)
        if (!parts_agree(part, got, claimed, i * parts) || !parts_agree(part, got, claimed, i * parts + parts - 1))
            differing++, first = i;
    return !differing ||
           diag_error(diag, claimed->location, "%s gives %s at [%s], not %s; %" PRId64 " of %" PRId64 " differ",
                      platform, element_text(arena, array->type, got, first),
                      dims_text(arena, index_of(array->dims, first)),
                      element_text(arena, array->type, claimed->data, first), differing, count);
}

bool claims_check_results(const Claims *claims, Arrays results, void *const *data, const char *platform, Diag *diag)
{
    if (claims->results.count != results.count)
        return diag_error(diag, claims->results.at[0].location, "there are %d results, and %d EXPECT lines",
                          results.count, claims->results.count);
    for (int i = 0; i < results.count; i++)
        if (!check_result(&claims->results.at[i], &results.at[i], data[i], platform, diag))
            return false;
    return true;
}
