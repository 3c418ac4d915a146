#include "tools/parts.h"

#include <ctype.h>
#include <string.h>

#include "api/compile.h"
#include "runtime/plan/cubin.h"
#include "tools/regress/claims.h"

static const char plain_marker[] = "\n// -----", named_marker[] = "\n//--- ";

static const char *skip_name(const char *at, const char *end)
{
    while (at < end && (isalnum((unsigned char)*at) || *at == '_' || *at == '.' || *at == '-'))
        at++;
    return at;
}

/* The line break before the next marker, or `end`. */
static const char *find_marker(const char *marker, const char *at, const char *end)
{
    while ((at = cursor_find((Cursor){at, end}, marker))) {
        const char *name = at + strlen(marker), *after = marker == named_marker ? skip_name(name, end) : name;
        bool has_name = after > name;
        while (after < end && isblank((unsigned char)*after))
            after++;
        if ((after == end || *after == '\n' || *after == '\r') && (marker == plain_marker || has_name))
            return at;
        at = name;
    }
    return end;
}

bool may_be_text(const InputFile *file)
{
    return file->size && file->size <= MAX_SOURCE_BYTES && !is_cubin((Bytes){file->data, (int64_t)file->size});
}

const char *find_named_part(const InputFile *file)
{
    size_t length = strlen(named_marker + 1);
    bool is_first_line = file->size > length && memcmp(file->data, named_marker + 1, length) == 0;
    return is_first_line ? file->data : find_marker(named_marker, file->data, file->data + file->size);
}

static bool has_named_parts(const InputFile *file)
{
    return find_named_part(file) != file->data + file->size && is_report(file);
}

bool file_has_parts(const InputFile *file)
{
    if (!may_be_text(file))
        return false;
    const char *end = file->data + file->size;
    return has_named_parts(file) || (find_marker(plain_marker, file->data, end) != end &&
                                     cursor_find((Cursor){file->data, end}, "check.expect_"));
}

bool next_part(const InputFile *file, size_t *offset, Arena *arena, Part *part)
{
    const char *marker = has_named_parts(file) ? named_marker : plain_marker;
    while (*offset < file->size) {
        const char *start = file->data + *offset, *end = find_marker(marker, start + 1, file->data + file->size);
        bool is_named = marker == named_marker && (*offset || find_named_part(file) == start);
        *offset = (size_t)(end - file->data);
        if (!is_named && (marker == named_marker || !cursor_peek(&(Cursor){start, end})))
            continue;
        const char *name = is_named ? start + strlen(marker) - (*start != '\n') : NULL;
        part->name = is_named ? arena_substring(arena, name, (size_t)(skip_name(name, end) - name)) : NULL;
        start = is_named ? skip_name(name, end) : start;
        Writer text = {.arena = arena};
        for (const char *at = file->data; at < start; at++)
            writer_bytes(&text, at, *at == '\n');
        writer_bytes(&text, start, (size_t)(end - start));
        writer_string(&text, "\n");
        part->file = (InputFile){.name = file->name, .data = text.data, .size = text.length};
        return true;
    }
    return false;
}
