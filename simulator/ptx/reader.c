#include "simulator/ptx/reader.h"

#include <stdlib.h>

void reader_fail(const Reader *reader, const char *format, ...)
{
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    FAULT(reader->fault, CUDA_ERROR_INVALID_PTX, "PTX line %d: %s", reader->token.line, cause);
    longjmp(*reader->escape, 1);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word_character(char c)
{
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_digit(c) || c == '.' || c == '%' || c == '_' || c == '$';
}

static const char *skip_blanks(const char *at, int *line)
{
    for (bool in_comment = false; *at; at++) {
        *line += *at == '\n';
        if (at[0] == (in_comment ? '*' : '/') && at[1] == (in_comment ? '/' : '*')) {
            in_comment = !in_comment;
            at++;
        } else if (!in_comment && at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n") - 1;
        } else if (!in_comment && (unsigned char)*at > ' ') {
            break;
        }
    }
    return at;
}

Token reader_take(Reader *reader)
{
    Token taken = reader->token;
    const char *start = skip_blanks(taken.text + taken.length, &reader->token.line), *end = start;
    while (is_word_character(*end) || (end[0] == ':' && end[1] == ':'))
        end += *end == ':' ? 2 : 1;
    if (*start == '"')
        end += 1 + strcspn(start + 1, "\"\n");
    if (*end && (end == start || *start == '"'))
        end++;
    reader->token.text = start;
    reader->token.length = (int)(end - start);
    return taken;
}

bool reader_accept(Reader *reader, const char *text)
{
    if (!token_is(reader->token, text))
        return false;
    reader_take(reader);
    return true;
}

void reader_expect(Reader *reader, const char *text)
{
    if (!reader_accept(reader, text))
        reader_fail(reader, "expected '%s' but found '%.*s'", text, TOKEN_TEXT(reader->token));
}

void reader_skip_past(Reader *reader, const char *text)
{
    while (reader->token.length && !token_is(reader->token, text))
        reader_take(reader);
    reader_expect(reader, text);
}

bool reader_at_number(const Reader *reader)
{
    return is_digit(*reader->token.text) || *reader->token.text == '-';
}

static uint64_t float_literal(const PtxType *type, double value)
{
    return type && type->bytes == 4 ? f32_bits((float)value) : f64_bits(value);
}

uint64_t reader_number(Reader *reader, const PtxType *type)
{
    bool negative = reader_accept(reader, "-");
    Token token = reader->token;
    char *end = NULL;
    uint64_t bits = 0;
    int prefix = token.length > 2 && token.text[0] == '0' ? token.text[1] | 32 : 0;
    if (prefix == 'f' || prefix == 'd') {
        bits = strtoull(token.text + 2, &end, 16) ^ (uint64_t)negative << (prefix == 'f' ? 31 : 63);
        if (type && type->bytes != (prefix == 'f' ? 4 : 8))
            bits = float_literal(type, prefix == 'f' ? f32_from_bits((uint32_t)bits) : f64_from_bits(bits));
    } else if (memchr(token.text, '.', (size_t)token.length)) {
        bits = float_literal(type, strtod(token.text, &end) * (negative ? -1 : 1));
    } else if (is_digit(*token.text)) {
        bits = strtoull(token.text, &end, 0) * (negative ? UINT64_MAX : 1);
        end += *end == 'U';
    }
    if (end != token.text + token.length)
        reader_fail(reader, "expected a number but found '%.*s'", TOKEN_TEXT(token));
    reader_take(reader);
    return type && type->element == TYPE_PRED ? -(uint64_t)(bits != 0) : bits;
}

Declaration reader_declaration(Reader *reader)
{
    Declaration result = {0};
    uint64_t alignment = reader_accept(reader, ".align") ? reader_number(reader, NULL) : 0;
    if (*reader->token.text == '.')
        result.type = ptx_type(reader->token.text + 1, (size_t)reader->token.length - 1);
    if (!result.type)
        reader_fail(reader, "unknown type '%.*s'", TOKEN_TEXT(reader->token));
    reader_take(reader);
    /* These describe what a pointer parameter points to. */
    while (*reader->token.text == '.')
        if (token_is(reader_take(reader), ".align"))
            reader_number(reader, NULL);
    result.name = reader_take(reader);
    uint64_t bytes = result.type->bytes;
    while (reader_accept(reader, "[")) {
        uint64_t count = reader_at_number(reader) ? reader_number(reader, NULL) : 0;
        if (count > INT32_MAX || (bytes *= count) > INT32_MAX)
            reader_fail(reader, "'%.*s' is too large", TOKEN_TEXT(result.name));
        reader_expect(reader, "]");
    }
    if (alignment > 1 << 16 || (alignment & (alignment - 1)))
        reader_fail(reader, "'%.*s' has a bad alignment", TOKEN_TEXT(result.name));
    result.alignment = alignment ? (uint32_t)alignment : result.type->bytes;
    result.bytes = (uint32_t)bytes;
    return result;
}
