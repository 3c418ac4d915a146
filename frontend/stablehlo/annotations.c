/* Attributes with no effect on values become annotations, in HLO's spelling. A malformed one only warns. */
#include "frontend/stablehlo/reader.h"
#include "ir/text/provenance.h"
#include "ir/text/stablehlo_ops.h"
#include "support/cursor.h"

/* The name in `loc("name")`, `loc("name"(...))`, `loc(callsite(a at b))` or `loc(fused[a, ...])`. */
static const Term *location_name(const Reader *reader, const Term *term)
{
    for (int step = 0; step < MAX_NESTING && (term = resolve_alias(reader, term)); step++) {
        if (term->kind == TERM_STRING)
            return term->type ? NULL : term;
        term = has_prefix(term->text, "fused") || term_is(term, "callsite") ? term->next : term->first;
    }
    return NULL;
}

/* Looks through a stack from its innermost frame, `"file":line:column`, until it meets the user's own code. */
static void find_place(const Reader *reader, const Term *terms, Provenance *place, int *steps_left)
{
    for (; terms && --*steps_left > 0 && (!place->file || is_package_file(place->file)); terms = terms->next) {
        const Term *term = resolve_alias(reader, terms);
        bool is_frame = term && term->kind == TERM_STRING && term->type;
        if (is_frame && (!place->file || !is_package_file(term->text))) {
            Cursor line = cursor_of(term->type->text);
            place->file = cursor_integer(&line, &place->line) ? term->text : NULL;
        } else if (term) {
            find_place(reader, term->first, place, steps_left);
        }
    }
}

const Annotation *read_location(Reader *reader, const Term *terms)
{
    enum { MOST_STEPS = 1024 };
    while (terms && !term_is(terms, "loc("))
        terms = terms->next;
    if (!terms)
        return NULL;
    const Term *name = location_name(reader, terms), *key = name ? name : terms;
    void **slot = map_slot(&reader->metadata, &key, sizeof(Term *));
    if (*slot)
        return *slot;
    Provenance provenance = {.name = name ? name->text : NULL};
    find_place(reader, terms->first, &provenance, &(int){MOST_STEPS});
    if (provenance.name || provenance.file)
        *slot =
            (void *)annotation_set(reader->module, NULL, "metadata", provenance_metadata(provenance, reader->arena));
    return *slot;
}

/* The entries so far, with the closing brace still to come. */
static Writer open_frontend_attributes(Reader *reader, const Annotation *annotations)
{
    Writer text = {.arena = reader->arena};
    const char *present = annotation_find(annotations, "frontend_attributes");
    writer_bytes(&text, present ? present : "{", present ? strlen(present) - 1 : 1);
    return text;
}

static void write_entry(Writer *text, const char *name, const char *value)
{
    writer_format(text, "%s%s=", text->length > 1 ? "," : "", name);
    if (is_braced_text(value))
        writer_string(text, value);
    else
        write_quoted(text, value);
}

static const Annotation *close_frontend_attributes(Reader *reader, const Annotation *annotations, Writer *text)
{
    writer_string(text, "}");
    return text->length > 2 ? annotation_set(reader->module, annotations, "frontend_attributes", writer_text(text))
                            : annotations;
}

const Annotation *add_frontend_attribute(Reader *reader, const Annotation *annotations, const char *name,
                                         const char *value)
{
    Writer text = open_frontend_attributes(reader, annotations);
    write_entry(&text, name, value);
    return close_frontend_attributes(reader, annotations, &text);
}

static const Annotation *read_frontend_attributes(Reader *reader, const Term *entries, const Annotation *annotations)
{
    Writer text = open_frontend_attributes(reader, annotations);
    FOR_EACH_TERM(value, entries)
    {
        Cursor name = cursor_of(value->key ? value->key->text : "");
        Cursor whole = name, word = cursor_word(&name, "_.-");
        if (cursor_length(word) && cursor_length(word) == cursor_length(whole))
            write_entry(&text, whole.at, value->kind == TERM_STRING ? value->text : term_source(reader, value));
        else
            diag_warning(reader->diag, value->location, "dropping a frontend attribute whose name HLO cannot spell");
    }
    return close_frontend_attributes(reader, annotations, &text);
}

/* `<"name", [0, 1]>` or `none`, as `{"name" {0,1}}` or `{}`. */
static void write_origin_leaf(Writer *text, const Term *leaf)
{
    const Term *name = leaf->first, *index = name && name->next ? name->next->first : NULL;
    writer_string(text, "{");
    if (name)
        write_quoted(text, name->text);
    FOR_EACH_TERM(number, index)
    writer_format(text, "%s%s", number == index ? " {" : ",", number->kind == TERM_NUMBER ? number->text : "?");
    writer_string(text, index ? "}}" : "}");
}

static void write_for_each(Writer *text, const Term *terms, const char *mark)
{
    FOR_EACH_TERM(term, terms)
    writer_string(text, mark);
}

/* `#mhlo.original_value<is_synthetic, [<path, leaf>, ...]>`, with the leaves depth-first. */
static const char *structured_origin(Reader *reader, const Term *term)
{
    if (term_is(term->first, "true"))
        return "{[synthetic_call]}";
    if (!term->first || !term_is(term->first->next, "["))
        return "";
    Writer text = {.arena = reader->arena};
    const Term *entries = term->first->next->first, *previous = NULL;
    writer_string(&text, entries ? "{" : "{()");
    FOR_EACH_TERM(entry, entries)
    {
        if (!term_is(entry->first, "[") || !entry->first->next)
            return "";
        /* The paths part within one tuple. Deeper ones close, and open again. */
        const Term *path = entry->first->first;
        while (previous && path && !strcmp(previous->text, path->text))
            previous = previous->next, path = path->next;
        if (previous && path) {
            write_for_each(&text, previous->next, ")");
            writer_string(&text, ", ");
            path = path->next;
        }
        write_for_each(&text, path, "(");
        write_origin_leaf(&text, entry->first->next);
        previous = entry->first->first;
    }
    write_for_each(&text, previous, ")");
    writer_string(&text, "}");
    return writer_text(&text);
}

static const Annotation *set_braced(Reader *reader, const Annotation *annotations, const char *name, const Term *term,
                                    const char *text)
{
    if (is_braced_text(text))
        return annotation_set(reader->module, annotations, name, text);
    diag_warning(reader->diag, term->location, "dropping this %s, which is not in a form that can be read", name);
    return annotations;
}

const Annotation *read_annotations(Reader *reader, const Dictionary *dictionary, const Annotation *annotations)
{
    const Term *term = dictionary_find(dictionary, "mhlo.sharding");
    /* The empty string is the serialised form of a replicated sharding. */
    if (term)
        annotations = set_braced(reader, annotations, "sharding", term, *term->text ? term->text : "{replicated}");
    if ((term = dictionary_find(dictionary, "mhlo.original_value")))
        annotations = set_braced(reader, annotations, "origin", term,
                                 term->kind == TERM_STRING ? term->text : structured_origin(reader, term));
    if ((term = dictionary_find(dictionary, "mhlo.frontend_attributes")))
        annotations = read_frontend_attributes(reader, term->first, annotations);
    if ((term = dictionary_find(dictionary, "sdy.sharding")))
        annotations = add_frontend_attribute(reader, annotations, "xla.sdy.sharding", term_source(reader, term));
    return annotations;
}
