/* The tokens of HLO text. An attribute's value may be in any language (JSON, MLIR, a sharding), and a literal may
 * hold millions of numbers, so each is one token: a run of text with balanced brackets and quotes. */
%option reentrant bison-bridge bison-locations prefix="hlo_yy" extra-type="HloParser *"
%option 8bit never-interactive nodefault noyywrap noinput nounput noyyalloc noyyrealloc noyyfree warn

%top{
#include "frontend/hlo/hlo_grammar.h"
#define YYSTYPE HLO_YYSTYPE
#define YYLTYPE Location
}

%{
#include <assert.h>

#include "support/integer.h"

/* Memory comes from an arena and some rule matches every byte, so flex has no cause to give up. */
#define YY_FATAL_ERROR(message) assert(!(message))
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Flex scans a token anew after each read. Filling the buffer, which doubles, keeps that linear. */
#define YY_READ_BUF_SIZE MAX_SOURCE_BYTES
#define YY_INPUT(buffer, result, room) ((result) = load_text(yyextra, buffer, room))
#define YY_USER_ACTION                                                            \
    *yylloc = (Location){parser->unread.source, parser->offset, (size_t)yyleng}; \
    parser->offset += (size_t)yyleng;

/* Gives back all but the first `count` characters of the match. Flex's own trailing context would limit a token to
 * the size of the first buffer. */
#define KEEP(count)                                        \
    do {                                                   \
        yylloc->length = (size_t)(count);                  \
        parser->offset = yylloc->offset + yylloc->length; \
        yyless((int)yylloc->length);                       \
    } while (0)
#define FAIL(location, ...) return diag_record_error(parser->diag, location, __VA_ARGS__), HLO_HLO_YYerror
#define FINISH_VALUE() return BEGIN(INITIAL), finish_value(parser, yylloc)

static int load_text(HloParser *parser, char *buffer, int room)
{
    size_t bytes = (size_t)min_of(room, (int64_t)parser->unread.length);
    memcpy(buffer, location_text(parser->unread), bytes);
    parser->unread.offset += bytes;
    parser->unread.length -= bytes;
    return (int)bytes;
}

static Location value_so_far(const HloParser *parser)
{
    return (Location){parser->unread.source, parser->value_offset, parser->offset - parser->value_offset};
}

static int finish_value(const HloParser *parser, Location *location)
{
    *location = value_so_far(parser);
    return HLO_VALUE;
}
%}

%x ATTRIBUTE_NAME BEFORE_VALUE IN_VALUE IN_BRACKETS IN_LITERAL

space    [ \t\r\n\f\v]
comment  "//".*|"/*"([^*]|"*"+[^*/])*"*"+"/"
name     [A-Za-z_][A-Za-z0-9_.-]*
string   \"([^"\\]|\\(.|\n))*\"|'[^'\n"{}]*'
table    FileNames|FunctionNames|FileLocations|StackFrames

%%

%{
    HloParser *parser = yyextra;
    if (parser->diag->error)
        return HLO_HLO_YYerror;
    if (parser->starts_inline)
        return parser->starts_inline = false, *yylloc = NO_LOCATION, HLO_INLINE;
%}

<INITIAL,ATTRIBUTE_NAME,BEFORE_VALUE>{
{space}+|{comment}  {}
"/*"                { FAIL(*yylloc, "this comment is never closed"); }
}

HloModule           { return HLO_MODULE; }
ENTRY               { return HLO_ENTRY; }
ROOT                { return HLO_ROOT; }
"->"                { return HLO_ARROW; }
{table}({space}+[0-9]+[ \t]+["{].*)+ { return HLO_TABLE; }
{table}[ \t\r]*\n   { KEEP(strcspn(yytext, " \t\r\n")); return HLO_TABLE; }
constant{space}*"(" { KEEP(strlen("constant")); BEGIN(IN_LITERAL); return HLO_NAME; }
{name}[ \t]*"["     { KEEP(strcspn(yytext, " \t[")); return HLO_TYPE; }
{name}|"%"[A-Za-z0-9_.-]+ { return HLO_NAME; }
[0-9]+              { return HLO_INTEGER; }
"?"|"<="[0-9]*      { return HLO_DYNAMIC; }
"{"[ \t]*([0-9:]([^{}\n]|"{"[^{}\n]*"}")*)?"}" { return HLO_LAYOUT; }
"["                 { parser->depth++; return '['; }
"("                 {
                        /* A list of operands or parameters is one more level around a shape. */
                        if (++parser->depth > MAX_NESTING + 1)
                            return refuse_nesting(*yylloc, parser->diag), HLO_HLO_YYerror;
                        return '(';
                    }
[)\]]               { parser->depth--; return yytext[0]; }
","                 { BEGIN(parser->depth ? INITIAL : ATTRIBUTE_NAME); return ','; }
[{}=:#]             { return yytext[0]; }
[\xc0-\xff][\x80-\xbf]*|. { return HLO_HLO_YYUNDEF; }

<ATTRIBUTE_NAME>{
entry_computation_layout { BEGIN(INITIAL); return HLO_ENTRY_LAYOUT; }
{name}              { return HLO_ATTRIBUTE; }
"="                 { BEGIN(BEFORE_VALUE); return '='; }
.                   { return HLO_HLO_YYUNDEF; }
}

<BEFORE_VALUE>{
[,)\]}]             { return HLO_HLO_YYUNDEF; }
.                   { KEEP(0); parser->value_offset = parser->offset; BEGIN(IN_VALUE); }
}

<IN_VALUE>{
[^ \t\r\n\f\v,(){}\[\]"'/]+|{string}|['/] {}
[({\[]              { parser->value_depth = 1; BEGIN(IN_BRACKETS); }
    /* A mesh of devices is the one value with spaces and a comma outside its brackets. */
[ ]+"{"[ ]*['"0-9}] { KEEP(strspn(yytext, " ")); }
","[ ]*"device_ids=" {}
{space}|[,)}\]]|"//"|"/*" { KEEP(0); FINISH_VALUE(); }
<<EOF>>             { FINISH_VALUE(); }
}

<IN_BRACKETS>{
[^(){}\[\]"'/]+|{string}|{comment}|['/] {}
"/*"                { FAIL(*yylloc, "this comment is never closed"); }
[({\[]              { parser->value_depth++; }
[)}\]]              { BEGIN(--parser->value_depth ? IN_BRACKETS : IN_VALUE); }
<<EOF>>             { FAIL(value_so_far(parser), "a bracket in this value is never closed"); }
}

<IN_VALUE,IN_BRACKETS>\" { FAIL(*yylloc, "this string is never closed"); }

<IN_LITERAL>{
[^(),/]+|[,/]|{comment} {}
"/*"                { FAIL(*yylloc, "this comment is never closed"); }
"("                 {
                        if (parser->value_depth++ == 0)
                            parser->value_offset = yylloc->offset;
                    }
")"                 {
                        if (--parser->value_depth == 0) {
                            BEGIN(INITIAL);
                            *yylloc = value_so_far(parser);
                            return HLO_LITERAL;
                        }
                    }
<<EOF>>             { FAIL(value_so_far(parser), "this constant's parenthesis is never closed"); }
}

<<EOF>>             { *yylloc = (Location){parser->unread.source, parser->offset, 0}; return HLO_YYEOF; }

%%

/* Each block records its size, for yyrealloc. */
void *yyalloc(yy_size_t bytes, yyscan_t scanner)
{
    size_t *block = arena_allocate(&yyget_extra(scanner)->scratch, sizeof(size_t) + bytes);
    *block = bytes;
    return block + 1;
}

void *yyrealloc(void *old, yy_size_t bytes, yyscan_t scanner)
{
    return memcpy(yyalloc(bytes, scanner), old, ((size_t *)old)[-1]);
}

void yyfree(void *block, yyscan_t scanner)
{
}

bool run_hlo_parser(HloParser *parser)
{
    yyscan_t scanner;
    return !yylex_init_extra(parser, &scanner) && !hlo_yyparse(scanner, parser) && !parser->diag->error;
}
