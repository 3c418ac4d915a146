#include "runtime/plan/records.h"

#include <limits.h>
#include <string.h>

#include "runtime/plan/step_type.h"
#include "support/bytes.h"

enum { TAG_BYTES = 4, LENGTH_BYTES = 4, HEAD_BYTES = TAG_BYTES + LENGTH_BYTES, WORD_BYTES = 8, MAX_DEPTH = 2048 };

typedef VEC(char) AnyList;

_Static_assert(sizeof(Space) == sizeof(int) && sizeof(double) == WORD_BYTES, "AS_ENUM and AS_WORD rely on these sizes");

/* clang-format off */
static const Field buffer_fields[] = {
    FIELD(1, Buffer, space, AS_ENUM),
    FIELD(2, Buffer, index, AS_WORD),
    FIELD(3, Buffer, offset, AS_WORD),
    FIELD(4, Buffer, bytes, AS_WORD),
    FIELD(5, Buffer, access, AS_ENUM),
    {0},
};

static const Field array_fields[] = {
    FIELD(1, Array, name, AS_STRING),
    FIELD(2, Array, type, AS_ENUM),
    FIELD(3, Array, dims, AS_DIMS),
    FIELD(4, Array, is_donated, AS_BOOL),
    FIELD(5, Array, donor, AS_WORD),
    FIELD(6, Array, split.counts, AS_DIMS),
    FIELD(7, Array, split.pieces, AS_WORDS),
    {0},
};

static const Field image_fields[] = {
    FIELD(1, Image, cubin, AS_BYTES),
    FIELD(2, Image, ptx, AS_BYTES),
    {0},
};

static const Field kernel_fields[] = {
    FIELD(1, Kernel, name, AS_STRING),
    FIELD(2, Kernel, image, AS_WORD),
    FIELD(3, Kernel, blocks, AS_WORD),
    FIELD(4, Kernel, threads, AS_WORD),
    FIELD(5, Kernel, dynamic_shared_bytes, AS_WORD),
    FIELD(6, Kernel, registers, AS_WORD),
    FIELD(7, Kernel, shared_bytes, AS_WORD),
    FIELD(8, Kernel, spill_bytes, AS_WORD),
    {0},
};

static const Field body_fields[2];

static const Field step_fields[] = {
    FIELD(1, Step, kind, AS_ENUM),
    FIELD(2, Step, name, AS_STRING),
    FIELD(3, Step, bytes_moved, AS_WORD),
    LIST(4, Step, buffers, buffer_fields),
    LIST(5, Step, bodies, body_fields),
    FIELD(6, Step, kernel, AS_WORD),
    FIELD(7, Step, count, AS_WORD),
    /* The tags between these are for payloads. */
    FIELD(13, Step, config, AS_STRING),
    FIELD(32, Step, scope, AS_STRING),
    FIELD(33, Step, source, AS_STRING),
    {0},
};

static const Field body_fields[2] = {
    {1, AS_LIST, 0, "steps", step_fields, sizeof(Step)},
    {0},
};

static const Field plan_fields[] = {
    FIELD(1, Plan, name, AS_STRING),
    FIELD(2, Plan, architecture, AS_WORD),
    LIST(3, Plan, arguments, array_fields),
    LIST(4, Plan, results, array_fields),
    FIELD(5, Plan, temp_bytes, AS_WORD),
    FIELD(6, Plan, counter_bytes, AS_WORD),
    FIELD(7, Plan, constants, AS_BYTES),
    LIST(8, Plan, images, image_fields),
    LIST(9, Plan, kernels, kernel_fields),
    LIST(10, Plan, steps, step_fields),
    FIELD(11, Plan, extra_devices, AS_WORD),
    FIELD(12, Plan, dependent_launch, AS_BOOL),
    FIELD(13, Plan, tolerance, AS_WORD),
    {0},
};
/* clang-format on */

typedef struct {
    Writer *writer;
    PlaceBytes *place;
    void *user;
} Encoder;

static void write_fields(Encoder *encoder, const Field *fields, const char *object);

/* Writes nothing for zero. */
static void write_value(Encoder *encoder, const Field *field, const void *value)
{
    uint64_t word = 0;
    switch (field->encoding) {
    case AS_WORD: memcpy(&word, value, sizeof word); break;
    case AS_ENUM: word = *(const unsigned *)value; break;
    case AS_BOOL: word = *(const bool *)value; break;
    case AS_STRING:
        if (*(const char *const *)value)
            writer_string(encoder->writer, *(const char *const *)value);
        break;
    case AS_DIMS:
        for (int i = 0; i < ((const Dims *)value)->count; i++)
            write_little(encoder->writer, (uint64_t)((const Dims *)value)->at[i], WORD_BYTES);
        break;
    case AS_WORDS:
        for (int i = 0; i < ((const Integers *)value)->count; i++)
            write_little(encoder->writer, (uint64_t)((const Integers *)value)->at[i], WORD_BYTES);
        break;
    case AS_BYTES:
        word = (uint64_t)((const Bytes *)value)->size;
        if (word) {
            int64_t offset = encoder->place(encoder->user, field->name, *(const Bytes *)value);
            write_little(encoder->writer, (uint64_t)offset, WORD_BYTES);
        }
        break;
    case AS_RECORD:
    case AS_LIST: write_fields(encoder, field->fields, value); break;
    }
    if (word)
        write_little(encoder->writer, word, WORD_BYTES);
}

static void write_record(Encoder *encoder, const Field *field, const void *value)
{
    Writer *writer = encoder->writer;
    write_little(writer, field->tag, TAG_BYTES);
    write_little(writer, 0, LENGTH_BYTES);
    size_t start = writer->length;
    write_value(encoder, field, value);
    store_little(writer->data + start - LENGTH_BYTES, writer->length - start, LENGTH_BYTES);
    if (writer->length == start && field->encoding != AS_LIST)
        writer->length -= HEAD_BYTES;
}

static void write_fields(Encoder *encoder, const Field *fields, const char *object)
{
    for (const Field *field = fields; field->tag; field++) {
        if (field->encoding != AS_LIST) {
            write_record(encoder, field, object + field->offset);
            continue;
        }
        AnyList list;
        memcpy(&list, object + field->offset, sizeof list);
        for (int i = 0; i < list.count; i++)
            write_record(encoder, field, list.at + (size_t)i * field->item_bytes);
    }
    const Step *step = fields == step_fields ? (const Step *)object : NULL;
    if (step && step->payload)
        write_record(encoder, &step_type(step)->payload, step->payload);
}

void records_write(const Plan *plan, Writer *writer, PlaceBytes *place, void *user)
{
    write_fields(&(Encoder){writer, place, user}, plan_fields, (const char *)plan);
}

typedef struct {
    Arena *arena;
    Bytes file;
    int depth;
    const char *problem;
} Decoder;

static bool read_fields(Decoder *decoder, const Field *fields, const char *data, uint64_t size, char *object);

static bool read_dims(Dims *dims, const char *data, uint64_t size)
{
    if (size % WORD_BYTES || size / WORD_BYTES > MAX_RANK)
        return false;
    dims->count = (int)(size / WORD_BYTES);
    for (int i = 0; i < dims->count; i++)
        dims->at[i] = (int64_t)load_little(data + (size_t)i * WORD_BYTES, WORD_BYTES);
    return true;
}

static bool read_words(Arena *arena, Integers *words, const char *data, uint64_t size)
{
    for (uint64_t at = 0; at + WORD_BYTES <= size; at += WORD_BYTES)
        VEC_PUSH(arena, words, (int64_t)load_little(data + at, WORD_BYTES));
    return size % WORD_BYTES == 0;
}

static bool read_bytes(Bytes file, Bytes *bytes, const char *data, uint64_t size)
{
    if (size != 2 * (uint64_t)WORD_BYTES)
        return false;
    uint64_t offset = load_little(data, WORD_BYTES), length = load_little(data + WORD_BYTES, WORD_BYTES);
    if (offset > (uint64_t)file.size || length > (uint64_t)file.size - offset)
        return false;
    *bytes = (Bytes){(const char *)file.data + offset, (int64_t)length};
    return true;
}

static char *append_item(Arena *arena, void *vector, size_t item_bytes)
{
    AnyList list;
    memcpy(&list, vector, sizeof list);
    list.at = vec_grow(arena, list.at, list.count, &list.capacity, item_bytes);
    char *item = memset(list.at + (size_t)list.count++ * item_bytes, 0, item_bytes);
    memcpy(vector, &list, sizeof list);
    return item;
}

static bool read_value(Decoder *decoder, const Field *field, const char *data, uint64_t size, void *value)
{
    bool is_word = size == WORD_BYTES;
    uint64_t word = is_word ? load_little(data, WORD_BYTES) : 0;
    switch (field->encoding) {
    case AS_WORD: memcpy(value, &word, sizeof word); return is_word;
    case AS_ENUM: *(unsigned *)value = (unsigned)word; return is_word && word <= INT_MAX;
    case AS_BOOL: *(bool *)value = word; return is_word && word <= 1;
    case AS_STRING: *(const char **)value = arena_substring(decoder->arena, data, size); return true;
    case AS_DIMS: return read_dims(value, data, size);
    case AS_WORDS: return read_words(decoder->arena, value, data, size);
    case AS_BYTES: return read_bytes(decoder->file, value, data, size);
    case AS_RECORD: return read_fields(decoder, field->fields, data, size, value);
    case AS_LIST:
        return read_fields(decoder, field->fields, data, size, append_item(decoder->arena, value, field->item_bytes));
    }
    return false;
}

static bool refuse(Decoder *decoder, const char *problem)
{
    if (!decoder->problem)
        decoder->problem = problem;
    return false;
}

static bool read_field(Decoder *decoder, const Field *field, const char *record, void *value)
{
    if (load_little(record, TAG_BYTES) != field->tag || !field->tag)
        return refuse(decoder, "its plan has a field that only a newer hloc knows");
    return read_value(decoder, field, record + HEAD_BYTES, load_little(record + TAG_BYTES, LENGTH_BYTES), value) ||
           refuse(decoder, arena_format(decoder->arena, "the field '%s' of its plan is malformed", field->name));
}

/* Only once the step's kind can no longer change. */
static bool read_payload(Decoder *decoder, Step *step, const char *record)
{
    const Field *field = step->kind < STEP_KIND_COUNT ? &step_type(step)->payload : &(Field){0};
    step->payload = arena_allocate(decoder->arena, field->item_bytes);
    return read_field(decoder, field, record, step->payload);
}

static bool read_fields(Decoder *decoder, const Field *fields, const char *data, uint64_t size, char *object)
{
    if (++decoder->depth > MAX_DEPTH)
        return refuse(decoder, "its plan is nested too deeply");
    for (const Field *field = fields; field->tag; field++)
        if (field->encoding == AS_STRING)
            *(const char **)(object + field->offset) = "";
    const char *payload = NULL;
    while (size) {
        if (size < HEAD_BYTES || load_little(data + TAG_BYTES, LENGTH_BYTES) > size - HEAD_BYTES)
            return refuse(decoder, "a record of its plan is cut short");
        uint64_t tag = load_little(data, TAG_BYTES), length = load_little(data + TAG_BYTES, LENGTH_BYTES);
        const Field *field = fields;
        while (field->tag && field->tag != tag)
            field++;
        if (!field->tag && fields == step_fields && !payload)
            payload = data;
        else if (!read_field(decoder, field, data, object + field->offset))
            return false;
        data += HEAD_BYTES + length;
        size -= HEAD_BYTES + length;
    }
    decoder->depth--;
    return !payload || read_payload(decoder, (Step *)object, payload);
}

const char *records_read(Bytes records, Bytes file, Plan *plan)
{
    Decoder decoder = {.arena = &plan->arena, .file = file};
    read_fields(&decoder, plan_fields, records.data, (uint64_t)records.size, (char *)plan);
    return decoder.problem;
}
