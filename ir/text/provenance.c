#include "ir/text/provenance.h"

#include <inttypes.h>
#include <string.h>

#include "support/cursor.h"

/* Calls that nest deeply would otherwise make names of quadratic size. */
enum { MOST_NAME_BYTES = 1000 };

bool is_package_file(const char *path)
{
    return strstr(path, "site-packages") || strstr(path, "dist-packages");
}

/* The better of two places in one stack. */
static Provenance choose_place(Provenance outer, Provenance inner)
{
    bool prefers_outer = !inner.file || (outer.file && is_package_file(inner.file) && !is_package_file(outer.file));
    return prefers_outer ? outer : inner;
}

/* 0 if it is missing. */
static int64_t entry_number(const char *entries, const char *wanted, Arena *arena)
{
    const char *value = entry_text(entries, wanted, arena);
    Cursor text = cursor_of(value ? value : "");
    int64_t number;
    return cursor_integer(&text, &number) && number > 0 ? number : 0;
}

static Provenance row_of(const StackFrames *table, int64_t id)
{
    return id >= 1 && id <= table->count ? table->at[id - 1] : (Provenance){0};
}

typedef struct {
    Arena *arena;
    StackFrames files, locations, frames;
    /* Some versions of XLA print each parent's id one too high, so that the first frame seems its own parent. */
    int64_t parent_excess;
} Tables;

static void read_row(Tables *tables, Cursor heading, const char *row)
{
    Arena *arena = tables->arena;
    if (cursor_equals(heading, "FileNames")) {
        Writer file = {.arena = arena};
        Cursor text = cursor_of(row);
        cursor_string(&text, &file);
        VEC_PUSH(arena, &tables->files, (Provenance){.file = writer_text(&file)});
    } else if (cursor_equals(heading, "FileLocations")) {
        Provenance place = row_of(&tables->files, entry_number(row, "file_name_id", arena));
        place.line = entry_number(row, "line", arena);
        VEC_PUSH(arena, &tables->locations, place);
    } else if (cursor_equals(heading, "StackFrames")) {
        int64_t parent = entry_number(row, "parent_frame_id", arena);
        if (!tables->frames.count)
            tables->parent_excess = parent;
        Provenance place = choose_place(row_of(&tables->frames, parent - tables->parent_excess),
                                        row_of(&tables->locations, entry_number(row, "file_location_id", arena)));
        VEC_PUSH(arena, &tables->frames, place);
    }
}

/* A table is a heading, and then a line for each row that starts with its id. */
StackFrames module_stack_frames(const Module *module, Arena *arena)
{
    Tables tables = {.arena = arena};
    Cursor text = cursor_of(module->debug_tables ? module->debug_tables : ""), heading = {0};
    while (cursor_peek(&text)) {
        size_t length = strcspn(text.at, "\n");
        Cursor line = {text.at, text.at + length};
        int64_t id;
        if (cursor_integer(&line, &id))
            read_row(&tables, heading, arena_substring(arena, line.at, cursor_length(line)));
        else
            heading = cursor_word(&line, "");
        text.at += length;
    }
    return tables.frames;
}

Provenance provenance_of(const Annotation *annotations, const StackFrames *frames, Arena *arena)
{
    const char *metadata = annotation_find(annotations, "metadata");
    if (!metadata)
        return (Provenance){0};
    Provenance provenance = {0};
    if (frames && (provenance.file = entry_text(metadata, "source_file", arena)))
        provenance.line = entry_number(metadata, "source_line", arena);
    else if (frames)
        provenance = row_of(frames, entry_number(metadata, "stack_frame_id", arena));
    provenance.name = entry_text(metadata, "op_name", arena);
    return provenance;
}

static int weight_of(const Instr *instr)
{
    Op op = instr->op;
    bool only_moves =
        instr_is_view(instr) || op == OP_BITCAST || op == OP_CONVERT || op == OP_TUPLE || op == OP_GET_TUPLE_ELEMENT;
    if (!instr->operand_count || !annotation_find(instr->annotations, "metadata"))
        return 0;
    return op == OP_DOT || op == OP_CONVOLUTION ? 4 : instr->called_count ? 3 : only_moves ? 1 : 2;
}

static const Instr *representative(const Instr *instr)
{
    if (instr->op != OP_FUSION)
        return instr;
    const Instr *best = instr;
    int best_weight = 1;
    FOR_EACH_INSTR(inner, instr->called[0]) {
        const Instr *candidate = representative(inner);
        if (weight_of(candidate) >= best_weight)
            best_weight = weight_of(best = candidate);
    }
    return best;
}

Provenance launch_provenance(const Instr *instr, const StackFrames *frames, Arena *arena)
{
    return provenance_of(representative(instr)->annotations, frames, arena);
}

const char *provenance_metadata(Provenance provenance, Arena *arena)
{
    Writer text = {.arena = arena};
    writer_string(&text, provenance.name ? "{op_name=" : "{");
    if (provenance.name)
        write_quoted(&text, provenance.name);
    if (provenance.file) {
        writer_string(&text, provenance.name ? " source_file=" : "source_file=");
        write_quoted(&text, provenance.file);
        writer_format(&text, " source_line=%" PRId64, provenance.line);
    }
    writer_string(&text, "}");
    return writer_text(&text);
}

/* JAX names what is in a callee from the call on. Older versions start every name at the outermost function. */
Provenance provenance_within(Provenance call, Provenance inner, Arena *arena)
{
    Provenance joined = choose_place(call, inner);
    joined.name = inner.name ? inner.name : call.name;
    if (call.name && inner.name && strlen(call.name) < MOST_NAME_BYTES &&
        strncmp(call.name, inner.name, strcspn(call.name, "/") + 1) != 0)
        joined.name = arena_format(arena, "%s/%s", call.name, inner.name);
    return joined;
}

/* A semicolon parts the names of ops that XLA has merged. */
const char *provenance_scope(Provenance provenance, Arena *arena)
{
    Writer scope = {.arena = arena};
    for (const char *step = provenance.name ? provenance.name : ""; *step && *step != ';';) {
        size_t length = strcspn(step, "/;");
        bool is_last = step[length] != '/';
        if (is_last || strncmp(step, "jit(", strlen("jit(")) != 0)
            writer_bytes(&scope, step, length + !is_last);
        step += length + !is_last;
    }
    return printable_name(arena, writer_text(&scope));
}

const char *provenance_source(Provenance provenance, Arena *arena)
{
    if (!provenance.file)
        return "";
    const char *name = provenance.file + strlen(provenance.file);
    while (name > provenance.file && !strchr("/\\", name[-1]))
        name--;
    return printable_name(arena, arena_format(arena, "%s:%" PRId64, name, provenance.line));
}
