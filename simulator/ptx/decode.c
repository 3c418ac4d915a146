/* Decoding the statements of a kernel. Calls are inlined, with their arguments in local memory. */
#include "simulator/ptx/decoder.h"
#include "support/integer.h"

enum {
    MAX_DEPTH = 200,
    MAX_INSTRUCTIONS = 1 << 21,
    MAX_REGISTERS = 1 << 22,
    MAX_PARAMETER_BYTES = 32764,
    MAX_LOCAL_BYTES = 512 << 10,
};

/* What a spelling decides. */
typedef struct {
    Instruction instruction;
    const Form *form;
} Spelling;

static void read_block(Decoder *decoder, Symbol *return_label);

static Symbol *define(Decoder *decoder, Token name, Symbol symbol)
{
    return *map_slot(&decoder->scope->symbols, name.text, (size_t)name.length) =
               arena_copy(decoder->scratch, &symbol, sizeof(symbol));
}

static void enter_scope(Decoder *decoder, const Scope *parent)
{
    decoder->scope = ARENA_NEW(decoder->scratch, Scope);
    *decoder->scope = (Scope){{.arena = decoder->scratch}, parent};
}

static const Spelling *match(Decoder *decoder, const char *text, size_t length)
{
    Arena *arena = &decoder->module->arena;
    Spelling **slot = (Spelling **)map_slot(&decoder->module->spellings, text, length);
    if (!*slot) {
        *slot = ARENA_NEW(arena, Spelling);
        (*slot)->form = form_match(arena_substring(arena, text, length), &(*slot)->instruction);
    }
    if (!(*slot)->form)
        reader_fail(&decoder->reader, "unknown instruction or modifier in '%.*s'", (int)length, text);
    return *slot;
}

static Instruction synthesise(Decoder *decoder, const char *spelling, Operand guard)
{
    Instruction in = match(decoder, spelling, strlen(spelling))->instruction;
    in.guard = guard;
    in.line = decoder->reader.token.line;
    return in;
}

static void append(Decoder *decoder, const Instruction *in)
{
    if (decoder->code.count == MAX_INSTRUCTIONS || decoder->register_count > MAX_REGISTERS)
        reader_fail(&decoder->reader, "'%s' is too long", decoder->kernel->name);
    VEC_PUSH(decoder->scratch, &decoder->code, *in);
}

static void read_registers(Decoder *decoder)
{
    Reader *reader = &decoder->reader;
    Declaration declaration = reader_declaration(reader);
    for (;; declaration.name = reader_take(reader)) {
        uint64_t count = 0;
        if (reader_accept(reader, "<")) {
            count = reader_number(reader, NULL);
            reader_expect(reader, ">");
        }
        if (count > MAX_REGISTERS || decoder->register_count > MAX_REGISTERS)
            reader_fail(reader, "too many registers");
        define(decoder, declaration.name,
               (Symbol){SYMBOL_REGISTER, declaration, .value = (uint64_t)decoder->register_count, (uint32_t)count});
        decoder->register_count += count ? (int)count : 1;
        if (!reader_accept(reader, ","))
            break;
    }
}

static void read_variable(Decoder *decoder, Space space)
{
    Kernel *kernel = decoder->kernel;
    Declaration declaration = reader_declaration(&decoder->reader);
    uint32_t offset;
    if (space == SPACE_SHARED) {
        offset = decoder_place_shared(decoder, declaration);
    } else {
        uint32_t *top = space == SPACE_LOCAL ? &decoder->local_top : &kernel->parameter_bytes;
        offset = (uint32_t)round_up(*top, declaration.alignment);
        *top = offset + declaration.bytes;
        if (*top > (space == SPACE_LOCAL ? MAX_LOCAL_BYTES : MAX_PARAMETER_BYTES))
            reader_fail(&decoder->reader, "no room for '%.*s'", TOKEN_TEXT(declaration.name));
        kernel->local_bytes = (uint32_t)max_of(kernel->local_bytes, decoder->local_top);
    }
    if (space == SPACE_PARAMETER)
        VEC_PUSH(&decoder->module->arena, &kernel->parameters, (Extent){offset, declaration.bytes});
    define(decoder, declaration.name, (Symbol){.kind = SYMBOL_VARIABLE, .space = space, .value = offset});
}

/* Gives the names in a callee's list, if the reader is at one, to the variables in the call's list. */
static void bind_arguments(Decoder *decoder, Reader *call, const Scope *caller)
{
    Reader *reader = &decoder->reader;
    bool passed = reader_accept(call, "(");
    if (reader_accept(reader, "("))
        for (; !reader_accept(reader, ")"); reader_accept(reader, ","), reader_accept(call, ",")) {
            reader_expect(reader, ".param");
            Token name = reader_declaration(reader).name;
            const Symbol *argument = decoder_find(decoder, caller, reader_take(call));
            if (!argument || argument->space != SPACE_LOCAL)
                reader_fail(call, "the call has no .param variable for '%.*s'", TOKEN_TEXT(name));
            define(decoder, name, *argument);
        }
    if (passed)
        reader_expect(call, ")");
    reader_accept(call, ",");
}

static void inline_call(Decoder *decoder, Operand guard)
{
    Reader *reader = &decoder->reader, call = *reader;
    if (reader_accept(reader, "("))
        reader_skip_past(reader, ",");
    const Symbol *callee = decoder_find(decoder, NULL, reader->token);
    if (!callee || callee->kind != SYMBOL_FUNCTION || callee->is_entry)
        reader_fail(reader, "the module does not define the function '%.*s'", TOKEN_TEXT(reader->token));
    Scope *caller = decoder->scope;
    enter_scope(decoder, NULL);
    Token return_name = {"ret", 3, call.token.line};
    Symbol *return_label = define(decoder, return_name, (Symbol){.kind = SYMBOL_LABEL});
    if (guard.is_register) {
        guard.negated = !guard.negated;
        Instruction skip = synthesise(decoder, "bra", guard);
        VEC_PUSH(decoder->scratch, &decoder->jumps, (Jump){decoder->code.count, return_name, decoder->scope});
        append(decoder, &skip);
    }
    reader->token = callee->start;
    bind_arguments(decoder, &call, caller);
    reader_take(reader);
    reader_take(&call);
    reader_accept(&call, ",");
    bind_arguments(decoder, &call, caller);
    reader_skip_past(reader, "{");
    read_block(decoder, return_label);
    return_label->value = (uint64_t)decoder->code.count;
    decoder->scope = caller;
    *reader = call;
}

/* brx.idx is followed by one branch for each of its targets. */
static void append_indexed_branch(Decoder *decoder, Instruction *in)
{
    Reader *reader = &decoder->reader;
    reader_expect(reader, ",");
    const Symbol *targets = decoder_find(decoder, decoder->scope, reader_take(reader));
    if (!targets || targets->kind != SYMBOL_TARGETS)
        reader_fail(reader, "'%s' needs a list of targets", in->spelling);
    Token resume = reader->token;
    int first = decoder->code.count;
    append(decoder, in);
    reader->token = targets->start;
    do {
        Instruction branch = synthesise(decoder, "bra", in->guard);
        decoder_read_label(decoder);
        append(decoder, &branch);
        decoder->code.at[first].target++;
    } while (reader_accept(reader, ","));
    reader->token = resume;
}

/* A mov with a list packs or unpacks, and the forms know that as a modifier. */
static const Spelling *match_move(Decoder *decoder, Token opcode)
{
    const char *operands = decoder->reader.token.text;
    const char *list = operands + strcspn(operands, "{;");
    if (*list != '{')
        return match(decoder, opcode.text, (size_t)opcode.length);
    int commas = 0;
    for (const char *at = list; *at && *at != '}'; at++)
        commas += *at == ',';
    const char *spelling = arena_format(decoder->scratch, "%.*s.%s.v%d", TOKEN_TEXT(opcode),
                                        list == operands ? "unpack" : "pack", commas + 1);
    return match(decoder, spelling, strlen(spelling));
}

/* Loads and conversions may write a narrow value to a 64-bit register. */
static void extend_results(Decoder *decoder, const Instruction *in)
{
    for (int i = 0; in->result_planes == 1 && i < in->operand_count; i++) {
        if (!in->operands[i].written || !in->operands[i].wide)
            continue;
        bool is_signed = in->type && type_is(in->type->element, CLASS_SIGNED);
        Instruction extension = synthesise(decoder, is_signed ? "cvt.s64.s32" : "cvt.u64.u32", in->guard);
        extension.operands[0] = extension.operands[1] = in->operands[i];
        extension.operands[1].written = false;
        extension.operand_count = extension.result_planes = 2;
        append(decoder, &extension);
    }
}

static void read_instruction(Decoder *decoder, Token opcode, Operand guard, bool in_callee)
{
    Kernel *kernel = decoder->kernel;
    bool is_move = strncmp(opcode.text, "mov.", 4) == 0;
    const Spelling *spelling =
        is_move ? match_move(decoder, opcode) : match(decoder, opcode.text, (size_t)opcode.length);
    Instruction in = spelling->instruction;
    in.guard = guard;
    in.line = opcode.line;
    decoder_read_operands(decoder, &in, spelling->form->operands);
    if (in.flow == FLOW_RETURN) {
        in.flow = in_callee ? FLOW_BRANCH : FLOW_EXIT;
        if (in_callee)
            VEC_PUSH(decoder->scratch, &decoder->jumps, (Jump){decoder->code.count, {"ret", 3, 0}, decoder->scope});
    }
    kernel->has_barrier |= in.flow == FLOW_BARRIER;
    if (strchr(spelling->form->operands, 'a') && (in.space == SPACE_SHARED || in.space == SPACE_GENERIC || !in.type))
        kernel->narrowest_shared_access =
            (int)min_of(kernel->narrowest_shared_access, in.type ? in.type->bytes * in.vector : 4);
    if (in.flow == FLOW_INDEXED)
        append_indexed_branch(decoder, &in);
    else
        append(decoder, &in);
    extend_results(decoder, &in);
}

static void read_statement(Decoder *decoder, Symbol *return_label)
{
    Reader *reader = &decoder->reader;
    Operand guard = {0};
    if (reader_accept(reader, "@")) {
        bool negated = reader_accept(reader, "!");
        guard = decoder_read_operand(decoder, NULL);
        guard.negated = negated;
    }
    Token token = reader_take(reader);
    if (token_is(token, "{")) {
        read_block(decoder, return_label);
        return;
    }
    if (token_is(token, ";"))
        return;
    if (token_is(token, ".loc")) {
        while (reader->token.length && reader->token.line == token.line)
            reader_take(reader);
        return;
    }
    if (reader_accept(reader, ":")) {
        bool is_list = reader_accept(reader, ".branchtargets");
        define(decoder, token,
               (Symbol){is_list ? SYMBOL_TARGETS : SYMBOL_LABEL, .value = (uint64_t)decoder->code.count,
                        .start = reader->token});
        if (is_list)
            reader_skip_past(reader, ";");
        return;
    }
    if (token_is(token, ".reg"))
        read_registers(decoder);
    else if (token_is(token, ".local") || token_is(token, ".param"))
        read_variable(decoder, SPACE_LOCAL);
    else if (token_is(token, ".shared"))
        read_variable(decoder, SPACE_SHARED);
    else if (token_is(token, ".pragma"))
        reader_take(reader);
    else if (token_is(token, "call") || token_is(token, "call.uni"))
        inline_call(decoder, guard);
    else
        read_instruction(decoder, token, guard, return_label != NULL);
    reader_expect(reader, ";");
}

/* Reads from after an opening brace. `return_label` is NULL in the entry itself. */
static void read_block(Decoder *decoder, Symbol *return_label)
{
    Scope *outer = decoder->scope;
    uint32_t local_top = decoder->local_top;
    if (++decoder->depth > MAX_DEPTH)
        reader_fail(&decoder->reader, "calls are recursive or nested too deeply");
    enter_scope(decoder, outer);
    while (!reader_accept(&decoder->reader, "}"))
        read_statement(decoder, return_label);
    decoder->depth--;
    decoder->scope = outer;
    decoder->local_top = local_top;
}

static void read_header(Decoder *decoder)
{
    Reader *reader = &decoder->reader;
    Kernel *kernel = decoder->kernel;
    Token name = reader_take(reader);
    kernel->name = arena_substring(&decoder->module->arena, name.text, (size_t)name.length);
    if (reader_accept(reader, "("))
        for (; !reader_accept(reader, ")"); reader_accept(reader, ",")) {
            reader_expect(reader, ".param");
            read_variable(decoder, SPACE_PARAMETER);
        }
    while (!reader_accept(reader, "{")) {
        Token directive = reader_take(reader);
        uint32_t sizes[3] = {1, 1, 1};
        for (int i = 0; i < 3 && reader_at_number(reader); i++, reader_accept(reader, ","))
            sizes[i] = (uint32_t)reader_number(reader, NULL);
        if (token_is(directive, ".maxntid"))
            kernel->max_threads = sizes[0] * sizes[1] * sizes[2];
        else if (token_is(directive, ".reqntid"))
            memcpy(kernel->required_threads, sizes, sizeof(sizes));
        else if (!token_is(directive, ".minnctapersm") && !token_is(directive, ".maxnreg"))
            reader_fail(reader, "unknown directive '%.*s'", TOKEN_TEXT(directive));
    }
}

static void resolve_jumps(Decoder *decoder)
{
    for (int i = 0; i < decoder->jumps.count; i++) {
        Jump jump = decoder->jumps.at[i];
        const Symbol *label = decoder_find(decoder, jump.scope, jump.label);
        decoder->reader.token = jump.label;
        if (!label || label->kind != SYMBOL_LABEL)
            reader_fail(&decoder->reader, "unknown label '%.*s'", TOKEN_TEXT(jump.label));
        decoder->code.at[jump.instruction].target = (int)label->value;
    }
}

Kernel *decode_kernel(PtxModule *module, Reader reader, Arena *scratch)
{
    Kernel *kernel = ARENA_NEW(&module->arena, Kernel);
    Decoder decoder = {
        reader, module, scratch, kernel, .constant_words.arena = scratch, .placed_shared.arena = scratch};
    kernel->narrowest_shared_access = 16;
    for (int i = 0; i < 2 * LANES; i++)
        VEC_PUSH(scratch, &decoder.constants, 0);
    enter_scope(&decoder, NULL);
    read_header(&decoder);
    read_block(&decoder, NULL);
    Instruction end = synthesise(&decoder, "exit", (Operand){0});
    append(&decoder, &end);
    resolve_jumps(&decoder);
    kernel->register_words =
        assign_registers(scratch, decoder.code.at, decoder.code.count, kernel, decoder.register_count);
    kernel->instruction_count = decoder.code.count;
    kernel->code = arena_copy(&module->arena, decoder.code.at, sizeof(Instruction) * (size_t)decoder.code.count);
    kernel->constants =
        arena_copy(&module->arena, decoder.constants.at, sizeof(uint32_t) * (size_t)decoder.constants.count);
    kernel->dynamic_shared_offset = (uint32_t)round_up(decoder.shared_top, 1024);
    return kernel;
}
