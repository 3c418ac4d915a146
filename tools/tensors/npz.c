/* Offsets within zip's records are those of PKWARE's APPNOTE, section 4.3. */
#include "tools/tensors/formats.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "support/bytes.h"
#include "support/integer.h"

enum { LOCAL = 0x04034b50, CENTRAL = 0x02014b50, END = 0x06054b50, END64 = 0x06064b50, LOCATOR = 0x07064b50 };
enum { DESCRIPTOR = 0x08074b50, HAS_DESCRIPTOR = 8 };
enum { LOCAL_BYTES = 30, CENTRAL_BYTES = 46, END_BYTES = 22, END64_BYTES = 56, LOCATOR_BYTES = 20 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, ZIP64_EXTRA = 1, ZIP64_VERSION = 45, JANUARY_1980 = 0x21 };
/* Deflate cannot shrink data further than this. */
enum { BEST_RATIO = 1032, PIECE_BYTES = 64 * 1024, DEFAULT_MEMORY_LEVEL = 8 };

typedef struct {
    const char *name;
    uint64_t flags, method, checksum, size, stored_size, offset;
} Member;

/* The record at an offset, if the file holds all of it and it has that signature. */
static const char *record_at(Bytes file, uint64_t offset, uint64_t bytes, uint32_t signature)
{
    if (offset > (uint64_t)file.size || bytes > (uint64_t)file.size - offset)
        return NULL;
    const char *record = (const char *)file.data + offset;
    return load_little(record, 4) == signature ? record : NULL;
}

bool is_npz(Bytes file)
{
    return record_at(file, 0, 4, LOCAL) || record_at(file, 0, 4, END);
}

static bool find_directory(Bytes file, uint64_t *offset, uint64_t *count)
{
    for (int64_t at = file.size - END_BYTES; at >= max_of(0, file.size - END_BYTES - UINT16_MAX); at--) {
        const char *end = record_at(file, (uint64_t)at, END_BYTES, END);
        if (!end)
            continue;
        const char *locator = record_at(file, (uint64_t)(at - LOCATOR_BYTES), LOCATOR_BYTES, LOCATOR);
        const char *end64 = locator ? record_at(file, load_little(locator + 8, 8), END64_BYTES, END64) : NULL;
        *count = end64 ? load_little(end64 + 32, 8) : load_little(end + 10, 2);
        *offset = end64 ? load_little(end64 + 48, 8) : load_little(end + 16, 4);
        return true;
    }
    return false;
}

/* Replaces each 32-bit field that is all ones with its 64-bit value. */
static void read_zip64_extra(const char *extra, uint64_t bytes, Member *member)
{
    for (uint64_t length; bytes >= 4 && (length = 4 + load_little(extra + 2, 2)) <= bytes;
         extra += length, bytes -= length) {
        uint64_t *fields[] = {&member->size, &member->stored_size, &member->offset}, at = 4;
        for (int i = 0; i < COUNT_OF(fields) && load_little(extra, 2) == ZIP64_EXTRA; i++) {
            if (*fields[i] == UINT32_MAX && at + 8 <= length) {
                *fields[i] = load_little(extra + at, 8);
                at += 8;
            }
        }
    }
}

static bool read_entry(Arena *arena, Bytes file, uint64_t *offset, Member *member)
{
    const char *entry = record_at(file, *offset, CENTRAL_BYTES, CENTRAL);
    if (!entry)
        return false;
    uint64_t name_bytes = load_little(entry + 28, 2), extra_bytes = load_little(entry + 30, 2);
    uint64_t bytes = CENTRAL_BYTES + name_bytes + extra_bytes + load_little(entry + 32, 2);
    if (!record_at(file, *offset, bytes, CENTRAL))
        return false;
    *member = (Member){
        .name = arena_substring(arena, entry + CENTRAL_BYTES, name_bytes),
        .flags = load_little(entry + 8, 2),
        .method = load_little(entry + 10, 2),
        .checksum = load_little(entry + 16, 4),
        .stored_size = load_little(entry + 20, 4),
        .size = load_little(entry + 24, 4),
        .offset = load_little(entry + 42, 4),
    };
    read_zip64_extra(entry + CENTRAL_BYTES + name_bytes, extra_bytes, member);
    *offset += bytes;
    return true;
}

/* zlib counts in 32 bits, so both sides are offered a piece at a time. */
static bool inflate_all(Bytes from, unsigned char *to, int64_t bytes)
{
    z_stream stream = {.next_in = from.data, .next_out = to};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return false;
    int status;
    do {
        stream.avail_in = (uInt)min_of(from.size - (stream.next_in - (const unsigned char *)from.data), UINT_MAX);
        stream.avail_out = (uInt)min_of(bytes - (stream.next_out - to), UINT_MAX);
        status = inflate(&stream, Z_NO_FLUSH);
    } while (status == Z_OK);
    inflateEnd(&stream);
    return status == Z_STREAM_END && stream.next_out == to + bytes;
}

/* Returns NULL, or what is wrong. */
static const char *extract(Arena *arena, Bytes file, const Member *member, Bytes *content)
{
    if (member->flags & ENCRYPTED || (member->method != STORED && member->method != DEFLATED))
        return "it is encrypted, or compressed in a way that NumPy does not write";
    const char *local = record_at(file, member->offset, LOCAL_BYTES, LOCAL);
    uint64_t skipped = local ? LOCAL_BYTES + load_little(local + 26, 2) + load_little(local + 28, 2) : 0;
    if (!local || member->stored_size > (uint64_t)file.size || member->size / BEST_RATIO > member->stored_size ||
        !record_at(file, member->offset, skipped + member->stored_size, LOCAL))
        return "the archive is damaged";
    *content = (Bytes){local + skipped, (int64_t)member->stored_size};
    if (member->method == DEFLATED) {
        unsigned char *data = arena_try_allocate(arena, member->size);
        if (!data)
            return "there is not enough memory";
        if (!inflate_all(*content, data, (int64_t)member->size))
            return "its compressed data is damaged";
        *content = (Bytes){data, (int64_t)member->size};
    }
    return crc32_z(0, content->data, (size_t)content->size) == member->checksum
               ? NULL
               : "it is damaged, as its checksum does not match";
}

static const char *key_of(Arena *arena, const char *member)
{
    const char *ending = strrchr(member, '.');
    return ending && strcmp(ending, ".npy") == 0 ? arena_substring(arena, member, (size_t)(ending - member)) : member;
}

bool npz_read(Arena *arena, const char *name, Bytes file, Tensors *tensors, Diag *diag)
{
    uint64_t offset, count;
    if (!find_directory(file, &offset, &count))
        return diag_error(diag, NO_LOCATION, "cannot read '%s': the archive is truncated", name);
    for (; count; count--) {
        Member member;
        Bytes content;
        if (!read_entry(arena, file, &offset, &member))
            return diag_error(diag, NO_LOCATION, "cannot read '%s': the archive is damaged", name);
        const char *place = arena_format(arena, "%s:%s", name, member.name),
                   *problem = extract(arena, file, &member, &content);
        if (problem)
            return diag_error(diag, NO_LOCATION, "cannot read '%s': %s", place, problem);
        Tensor tensor = {.array = {.name = place}, .key = key_of(arena, member.name), .file = name};
        tensor.problem = npy_parse(arena, content, &tensor);
        VEC_PUSH(arena, tensors, tensor);
    }
    return true;
}

typedef struct {
    int bytes;
    uint64_t value;
} Number;

static void write_numbers(Writer *writer, const Number *numbers, int count)
{
    for (int i = 0; i < count; i++)
        write_little(writer, numbers[i].value, numbers[i].bytes);
}

#define WRITE(writer, ...) write_numbers(writer, (Number[]){__VA_ARGS__}, COUNT_OF(((Number[]){__VA_ARGS__})))

/* Sizes and offsets always take the zip64 form, as NumPy's own local headers do, so there is one path for any size. */
static void write_header(Writer *writer, const Member *member, bool is_central)
{
    uint64_t extra_bytes = is_central ? 24 : 16;
    if (is_central)
        WRITE(writer, {4, CENTRAL}, {2, ZIP64_VERSION});
    else
        WRITE(writer, {4, LOCAL});
    WRITE(writer, {2, ZIP64_VERSION}, {2, member->flags}, {2, member->method}, {2, 0}, {2, JANUARY_1980},
          {4, member->checksum}, {4, UINT32_MAX}, {4, UINT32_MAX}, {2, strlen(member->name)}, {2, 4 + extra_bytes});
    if (is_central) /* no comment, first disk, no attributes */
        WRITE(writer, {2, 0}, {2, 0}, {2, 0}, {4, 0}, {4, UINT32_MAX});
    writer_string(writer, member->name);
    WRITE(writer, {2, ZIP64_EXTRA}, {2, extra_bytes}, {8, member->size}, {8, member->stored_size});
    if (is_central)
        WRITE(writer, {8, member->offset});
}

/* NumPy knows an empty archive only by the plain end record at its start. */
static void write_end(Writer *directory, uint64_t count, uint64_t offset)
{
    uint64_t bytes = directory->length, short_count = (uint64_t)min_of((int64_t)count, UINT16_MAX);
    if (count) {
        WRITE(directory, {4, END64}, {8, END64_BYTES - 12}, {2, ZIP64_VERSION}, {2, ZIP64_VERSION}, {4, 0}, {4, 0},
              {8, count}, {8, count}, {8, bytes}, {8, offset});
        WRITE(directory, {4, LOCATOR}, {4, 0}, {8, offset + bytes}, {4, 1});
    }
    WRITE(directory, {4, END}, {2, 0}, {2, 0}, {2, short_count}, {2, short_count}, {4, bytes},
          {4, (uint64_t)min_of((int64_t)offset, UINT32_MAX)}, {2, 0});
}

static void deflate_part(z_stream *stream, OutputFile *file, Bytes part, int flush)
{
    unsigned char piece[PIECE_BYTES];
    int64_t left = part.size;
    stream->next_in = part.data;
    do {
        uInt offered = stream->avail_in = (uInt)min_of(left, UINT_MAX);
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        deflate(stream, offered == left ? flush : Z_NO_FLUSH);
        left -= offered - stream->avail_in;
        output_write(file, piece, sizeof piece - stream->avail_out);
    } while ((left || !stream->avail_out) && !file->error);
}

/* The compressed size is not known in advance, and a pipe cannot seek, so it follows the data in a descriptor. */
static void write_deflated(OutputFile *file, Member *member, Bytes header, Bytes elements, Arena *arena)
{
    Writer local = {.arena = arena}, descriptor = {.arena = arena};
    member->flags = HAS_DESCRIPTOR;
    member->method = DEFLATED;
    write_header(&local, &(Member){member->name, member->flags, .method = member->method}, false);
    output_write(file, local.data, local.length);
    z_stream stream = {0};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, DEFAULT_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        file->error = ENOMEM;
        return;
    }
    deflate_part(&stream, file, header, Z_NO_FLUSH);
    deflate_part(&stream, file, elements, Z_FINISH);
    deflateEnd(&stream);
    member->stored_size = file->position - member->offset - local.length;
    WRITE(&descriptor, {4, DESCRIPTOR}, {4, member->checksum}, {8, member->stored_size}, {8, member->size});
    output_write(file, descriptor.data, descriptor.length);
}

static void write_stored(OutputFile *file, Member *member, Bytes header, Bytes elements, Arena *arena)
{
    Writer local = {.arena = arena};
    member->stored_size = member->size;
    write_header(&local, member, false);
    output_write(file, local.data, local.length);
    output_write(file, header.data, (size_t)header.size);
    output_write(file, elements.data, (size_t)elements.size);
}

bool is_fit_for_key(const char *name)
{
    enum { MOST_KEY_BYTES = 1000 };
    json_t *utf8 = json_string(name);
    json_decref(utf8);
    return utf8 && *name && *name != '/' && !strstr(name, "..") && strlen(name) <= MOST_KEY_BYTES &&
           strcmp(name, "__metadata__") != 0;
}

enum { NAME_IS_UTF8 = 1 << 11 };

static bool has_only_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

void npz_write(OutputFile *file, Arrays arrays, void *const *data, bool is_compressed)
{
    Arena arena = {0};
    Writer directory = {.arena = &arena};
    for (int i = 0; i < arrays.count; i++) {
        Writer header = {.arena = &arena};
        size_t bytes = (size_t)array_bytes(&arrays.at[i]);
        npy_write_header(&arrays.at[i], &header);
        Member member = {
            .name = arena_format(&arena, "%s.npy", arrays.at[i].name),
            .flags = has_only_ascii(arrays.at[i].name) ? 0 : NAME_IS_UTF8,
            .checksum = crc32_z(crc32_z(0, (const Bytef *)header.data, header.length), data[i], bytes),
            .size = header.length + bytes,
            .offset = file->position,
        };
        (is_compressed ? write_deflated : write_stored)(file, &member, (Bytes){header.data, (int64_t)header.length},
                                                        (Bytes){data[i], (int64_t)bytes}, &arena);
        write_header(&directory, &member, true);
    }
    write_end(&directory, (uint64_t)arrays.count, file->position);
    output_write(file, directory.data, directory.length);
    arena_release(&arena);
}
