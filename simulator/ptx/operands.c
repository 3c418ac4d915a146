/* Decoding operands. A register operand holds the register's number until assign_registers gives it a plane. */
#include <ctype.h>
#include <stdlib.h>

#include "simulator/ptx/decoder.h"
#include "support/integer.h"

/* A whole row of banks, so that the gap between arrays does not change their conflicts. */
enum { SHARED_GAP = 128, MAX_STATIC_SHARED_BYTES = 48 << 10 };

static const char *const special_names[SPECIAL_COUNT] = {
    "%tid.x",
    "%tid.y",
    "%tid.z",
    "%ntid.x",
    "%ntid.y",
    "%ntid.z",
    "%ctaid.x",
    "%ctaid.y",
    "%ctaid.z",
    "%nctaid.x",
    "%nctaid.y",
    "%nctaid.z",
    "%warpid",
    "%dynamic_smem_size",
    "(dynamic shared memory)",
    "%laneid",
    "%lanemask_eq",
    "%lanemask_lt",
    "%lanemask_le",
    "%lanemask_gt",
    "%lanemask_ge",
};

static const Symbol *find_local(const Scope *scope, const char *name, size_t length)
{
    const Symbol *symbol = NULL;
    for (; scope && !symbol; scope = scope->parent)
        symbol = map_get(&scope->symbols, name, length);
    return symbol;
}

const Symbol *decoder_find(const Decoder *decoder, const Scope *scope, Token name)
{
    const Symbol *symbol = find_local(scope, name.text, (size_t)name.length);
    return symbol ? symbol : map_get(&decoder->module->symbols, name.text, (size_t)name.length);
}

uint32_t decoder_place_shared(Decoder *decoder, Declaration declaration)
{
    Kernel *kernel = decoder->kernel;
    Extent extent = {(uint32_t)round_up(decoder->shared_top, declaration.alignment), declaration.bytes};
    kernel->static_shared_bytes = (uint32_t)round_up(kernel->static_shared_bytes, declaration.alignment) + extent.bytes;
    if (kernel->static_shared_bytes > MAX_STATIC_SHARED_BYTES)
        reader_fail(&decoder->reader, "'%s' has more than 48 KiB of static shared memory", kernel->name);
    decoder->shared_top = extent.offset + extent.bytes + SHARED_GAP;
    VEC_PUSH(&decoder->module->arena, &kernel->shared_arrays, extent);
    return extent.offset;
}

void decoder_read_label(Decoder *decoder)
{
    Jump jump = {decoder->code.count, reader_take(&decoder->reader), decoder->scope};
    VEC_PUSH(decoder->scratch, &decoder->jumps, jump);
}

static Operand constant(Decoder *decoder, uint64_t bits)
{
    Operand **slot = (Operand **)map_slot(&decoder->constant_words, &bits, sizeof(bits));
    if (!*slot) {
        *slot = ARENA_NEW(decoder->scratch, Operand);
        **slot = (Operand){.word = (uint32_t)decoder->constants.count, .wide = true};
        for (int i = 0; i < 2 * LANES; i++)
            VEC_PUSH(decoder->scratch, &decoder->constants, (uint32_t)(i < LANES ? bits : bits >> 32));
    }
    return **slot;
}

static Operand new_register(Decoder *decoder, bool wide)
{
    return (Operand){.word = (uint32_t)decoder->register_count++, .is_register = true, .wide = wide};
}

static Operand special_register(Decoder *decoder, int special)
{
    Operand *operand = &decoder->specials[special];
    if (!operand->is_register) {
        *operand = new_register(decoder, true);
        VEC_PUSH(&decoder->module->arena, &decoder->kernel->presets, (Preset){special, operand->word});
    }
    return *operand;
}

/* A shared array of the module gets a place in each kernel that uses it. The one with no size is the dynamic part. */
static Operand variable_address(Decoder *decoder, const Symbol *variable)
{
    if (variable->space != SPACE_SHARED || !variable->declaration.type)
        return constant(decoder, variable->value);
    if (!variable->declaration.bytes)
        return special_register(decoder, SPECIAL_DYNAMIC_OFFSET);
    Token name = variable->declaration.name;
    uint32_t **offset = (uint32_t **)map_slot(&decoder->placed_shared, name.text, (size_t)name.length);
    if (!*offset) {
        *offset = ARENA_NEW(decoder->scratch, uint32_t);
        **offset = decoder_place_shared(decoder, variable->declaration);
    }
    return constant(decoder, **offset);
}

/* `%r7` is declared under that name or by `%r<8>`, whichever is in the nearer scope. */
static bool find_register(const Decoder *decoder, Token name, Operand *operand)
{
    size_t length = (size_t)name.length, stem = length;
    while (stem && isdigit((unsigned char)name.text[stem - 1]))
        stem--;
    uint64_t number = stem < length ? strtoull(name.text + stem, NULL, 10) : UINT64_MAX;
    for (const Scope *scope = decoder->scope; scope; scope = scope->parent) {
        const Symbol *family = map_get(&scope->symbols, name.text, stem);
        bool in_family = family && number < family->count;
        const Symbol *symbol = in_family ? family : map_get(&scope->symbols, name.text, length);
        if (!symbol || (symbol->count && !in_family))
            continue;
        if (symbol->kind != SYMBOL_REGISTER)
            return false;
        *operand = (Operand){.word = (uint32_t)(symbol->value + (in_family ? number : 0)),
                             .is_register = true,
                             .wide = symbol->declaration.bytes == 8};
        return true;
    }
    return false;
}

Operand decoder_read_operand(Decoder *decoder, const PtxType *type)
{
    Reader *reader = &decoder->reader;
    if (reader_at_number(reader))
        return constant(decoder, reader_number(reader, type));
    Token name = reader_take(reader);
    Operand operand;
    if (find_register(decoder, name, &operand))
        return operand;
    if (token_is(name, "_"))
        return new_register(decoder, type && type->bytes == 8);
    if (token_is(name, "WARP_SZ"))
        return constant(decoder, LANES);
    for (int special = 0; special < SPECIAL_COUNT; special++)
        if (token_is(name, special_names[special]))
            return special_register(decoder, special);
    const Symbol *symbol = decoder_find(decoder, decoder->scope, name);
    if (!symbol || symbol->kind != SYMBOL_VARIABLE)
        reader_fail(reader, "unknown operand '%.*s'", TOKEN_TEXT(name));
    return variable_address(decoder, symbol);
}

static void read_address(Decoder *decoder, Instruction *in, int64_t *offset)
{
    Reader *reader = &decoder->reader;
    reader_expect(reader, "[");
    /* The arguments of a call live in local memory. */
    const Symbol *variable = in->space == SPACE_PARAMETER ? decoder_find(decoder, decoder->scope, reader->token) : NULL;
    if (variable && variable->space == SPACE_LOCAL)
        in->space = SPACE_LOCAL;
    in->operands[in->operand_count++] = decoder_read_operand(decoder, NULL);
    *offset = reader_accept(reader, "+") || reader_at_number(reader) ? (int64_t)reader_number(reader, NULL) : 0;
    reader_expect(reader, "]");
}

static const PtxType *letter_type(const Instruction *in, char letter)
{
    switch (tolower(letter)) {
    case 's': return in->source_type;
    case 'w': return ptx_type(in->type->bytes == 4 ? "b64" : "b32", 3);
    case 'u': return ptx_type("b32", 3);
    case 'd': return ptx_type("b64", 3);
    case 'f': return ptx_type("f32", 3);
    case 'p':
    case 'q': return ptx_type("pred", 4);
    default: return in->type;
    }
}

static void read_value(Decoder *decoder, Instruction *in, char letter)
{
    Reader *reader = &decoder->reader;
    const PtxType *type = letter_type(in, letter);
    reader_accept(reader, "{");
    bool negated = letter == 'p' && !in->compute && reader_accept(reader, "!");
    Token token = reader->token;
    Operand operand = decoder_read_operand(decoder, type);
    operand.negated = negated;
    operand.written = isupper(letter) != 0;
    if ((operand.written && !operand.is_register) || (type->bytes == 8 && !operand.wide))
        reader_fail(reader, "'%.*s' does not fit '%s'", TOKEN_TEXT(token), in->spelling);
    if (!in->operand_count)
        in->result_planes = type->bytes == 8 ? 2 : 1;
    in->operands[in->operand_count++] = operand;
    reader_accept(reader, "}");
}

void decoder_read_operands(Decoder *decoder, Instruction *in, const char *letters)
{
    Reader *reader = &decoder->reader;
    bool optional = false;
    int addresses = 0;
    for (; *letters && !(optional && token_is(reader->token, ";")); letters++) {
        if (*letters == '?') {
            optional = true;
        } else if (*letters == 'Q' && reader_accept(reader, "|")) {
            read_value(decoder, in, *letters);
        } else if (*letters == 'Q') {
            in->operands[in->operand_count++] = (Operand){0};
        } else if (*letters == 'l') {
            decoder_read_label(decoder);
        } else {
            for (int i = 0; i < (tolower(*letters) == 'v' ? in->vector : 1); i++) {
                if (in->operand_count)
                    reader_expect(reader, ",");
                if (*letters == 'a')
                    read_address(decoder, in, &in->offsets[addresses++]);
                else
                    read_value(decoder, in, *letters);
            }
        }
    }
}
