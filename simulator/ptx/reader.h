/* Reading PTX text: tokens, declarations and the module's symbols. An error jumps to `escape`. */
#ifndef HLOC_SIMULATOR_PTX_READER_H
#define HLOC_SIMULATOR_PTX_READER_H

#include <setjmp.h>

#include "simulator/ptx/instruction.h"
#include "support/map.h"

/* A word (dots included), a string or one punctuation mark. It is empty at the end of the text. */
typedef struct {
    const char *text;
    int length, line;
} Token;

#define TOKEN_TEXT(token) (token).length, (token).text /* for "%.*s" */

/* Copy one to come back to its place. */
typedef struct {
    Token token;
    Fault *fault;
    jmp_buf *escape;
} Reader;

/* What follows a state space, as in `.align 4 .b8 table[24]`. */
typedef struct {
    const PtxType *type;
    Token name;
    uint32_t alignment, bytes; /* no bytes for `[]` */
} Declaration;

typedef enum { SYMBOL_REGISTER, SYMBOL_VARIABLE, SYMBOL_FUNCTION, SYMBOL_LABEL, SYMBOL_TARGETS } SymbolKind;

typedef struct {
    SymbolKind kind;
    Declaration declaration;
    Space space;
    uint64_t value; /* an address, an instruction's index, or the number of the first register */
    uint32_t count; /* of the registers in `%r<count>` */
    Token start;    /* after a function's `.entry` or `.func`, or the first of a list of targets */
    bool is_entry;
    Kernel *kernel;
} Symbol;

struct PtxModule {
    Arena arena;
    Map symbols;
    Map spellings; /* of instructions, already matched */
    VEC(Allocation *) variables;
};

_Noreturn void reader_fail(const Reader *reader, const char *format, ...) PRINTF_LIKE(2);
/* Returns the current token and moves on. */
Token reader_take(Reader *reader);
bool reader_accept(Reader *reader, const char *text);
void reader_expect(Reader *reader, const char *text);
/* Moves past the next token that is `text`. */
void reader_skip_past(Reader *reader, const char *text);
bool reader_at_number(const Reader *reader);
/* The bits of a literal in a type, or as a 64-bit integer if that is NULL. */
uint64_t reader_number(Reader *reader, const PtxType *type);
Declaration reader_declaration(Reader *reader);

static inline bool token_is(Token token, const char *text)
{
    return *token.text == *text && strncmp(token.text, text, (size_t)token.length) == 0 && !text[token.length];
}

/* Decodes the entry that the reader is at. Whatever outlives the call goes in the module's arena. */
Kernel *decode_kernel(PtxModule *module, Reader reader, Arena *scratch);

#endif
