/* The structure of HLO text. It knows no opcode and no attribute's meaning, and each action is one call. */
%require "3.6"
%expect 0
%define api.pure full
%define api.prefix {hlo_yy}
%define api.token.prefix {HLO_}
%define api.location.type {Location}
%define api.value.type union
%define parse.error custom
%define parse.lac full
%locations
%param {void *scanner}
%parse-param {HloParser *parser}

%code requires {
#include "frontend/hlo/syntax.h"
}

%code provides {
int hlo_yylex(HLO_YYSTYPE *value, Location *location, void *scanner);
}

%code {
#include "support/rescue.h"
#define YYMALLOC rescued_allocate
#define YYFREE rescued_free
/* A rule is at its first symbol, and an empty rule is nowhere. */
#define YYLLOC_DEFAULT(current, symbols, count) ((current) = (count) ? YYRHSLOC(symbols, 1) : NO_LOCATION)

static void hlo_yyerror(const Location *location, void *scanner, HloParser *parser, const char *message);
}

%token YYEOF 0 "the end of the text"
%token MODULE "HloModule" ENTRY "ENTRY" ROOT "ROOT" ARROW "'->'" ENTRY_LAYOUT "entry_computation_layout"
%token NAME "a name" TYPE "a shape" INTEGER "an integer" LAYOUT "a layout" DYNAMIC "a dynamic size"
%token ATTRIBUTE "an attribute" VALUE "a value" LITERAL "a literal" TABLE "a table of source locations"
%token INLINE /* not in the text: it starts the parse of a computation that is an attribute's value */

%type <bool> entry root
%type <int> arguments operands
%type <ShapeSyntax> shape tuple optional_shape signature
%type <ShapeList> shapes

%%

module
    : header tables computations
    | INLINE '{' instructions '}' { syntax_close_inline(parser, @4); YYACCEPT; }
    ;

header
    : %empty
    | MODULE NAME header_attributes { syntax_header(parser, @2); }
    | MODULE NAME ':'               { syntax_header(parser, @2); }
    ;

header_attributes
    : %empty
    | header_attributes ',' attribute
    | header_attributes ',' ENTRY_LAYOUT '=' '{' tuple ARROW shape '}' { syntax_entry_layout(parser, @3, $6, $8); }
    ;

tables
    : %empty
    | tables TABLE { syntax_debug_table(parser, @2); }
    ;

computations
    : computation
    | computations computation
    ;

computation
    : computation_name signature '{' instructions '}' attributes { syntax_close_computation(parser, $2.shape); }
    ;

computation_name
    : entry NAME { syntax_open_computation(parser, $1, @2); }
    ;

entry
    : %empty { $$ = false; }
    | ENTRY  { $$ = true; }
    ;

/* As in XLA, the parameter instructions decide the parameters, so only the result is kept. */
signature
    : %empty                         { $$ = (ShapeSyntax){0}; }
    | '(' ')' ARROW shape            { $$ = $4; }
    | '(' parameters ')' ARROW shape { $$ = $5; }
    ;

parameters
    : NAME ':' shape
    | parameters ',' NAME ':' shape
    ;

instructions
    : instruction
    | instructions instruction
    ;

instruction
    : root NAME '=' optional_shape NAME arguments attributes { syntax_instruction(parser, $1, @2, $4, @5); }
    ;

root
    : %empty { $$ = false; }
    | ROOT   { $$ = true; }
    ;

arguments
    : '(' ')'          { $$ = 0; }
    | '(' operands ')' { $$ = $2; }
    | '(' INTEGER ')'  { syntax_operand(parser, @2, NULL); $$ = 1; }
    | LITERAL          { syntax_operand(parser, @1, NULL); $$ = 1; }
    ;

operands
    : operand              { $$ = 1; }
    | operands ',' operand { $$ = $1 + 1; }
    ;

operand
    : reference
    | optional_shape NAME arguments { syntax_nested_instruction(parser, $1, @2, $3); }
    ;

reference
    : optional_shape NAME   { syntax_operand(parser, @2, $1.shape); }
    | reference '#' INTEGER { syntax_tuple_element(parser, @3); }
    ;

attributes
    : %empty
    | attributes ',' attribute
    ;

attribute
    : ATTRIBUTE '=' VALUE { syntax_attribute(parser, @1, @3); }
    ;

optional_shape
    : %empty { $$ = (ShapeSyntax){0}; }
    | shape
    ;

shape
    : TYPE '[' optional_sizes ']' layout { $$ = syntax_array(parser, @1, @5); }
    | tuple
    ;

tuple
    : '(' ')'        { $$ = syntax_tuple(parser, (ShapeList){0}); }
    | '(' shapes ')' { $$ = syntax_tuple(parser, $2); }
    ;

shapes
    : shape            { $$ = syntax_element(parser, (ShapeList){0}, $1); }
    | shapes ',' shape { $$ = syntax_element(parser, $1, $3); }
    ;

optional_sizes
    : %empty
    | sizes
    ;

sizes
    : size
    | sizes ',' size
    ;

size
    : INTEGER { syntax_dimension(parser, @1); }
    | DYNAMIC { refuse_dynamic_shape(@1, parser->diag); }
    ;

layout
    : %empty
    | LAYOUT
    ;

%%

static void hlo_yyerror(const Location *location, void *scanner, HloParser *parser, const char *message)
{
    (void)scanner;
    diag_record_error(parser->diag, *location, "%s", message);
}

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, HloParser *parser)
{
    yysymbol_kind_t expected[YYNTOKENS];
    int listed = yypcontext_expected_tokens(context, expected, YYNTOKENS), count = 0;
    for (int i = 0; i < listed; i++) /* a literal starts with '(', which is listed too */
        if (expected[i] != YYSYMBOL_INLINE && expected[i] != YYSYMBOL_LITERAL)
            expected[count++] = expected[i];
    Location found = *yypcontext_location(context);
    Writer message = {.arena = &parser->scratch};
    writer_string(&message, "syntax error: expected ");
    for (int i = 0; i < count; i++)
        writer_format(&message, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", yysymbol_name(expected[i]));
    if (found.length)
        writer_format(&message, ", but found '%.*s'", QUOTE(found));
    else
        writer_string(&message, ", but the text ends here");
    hlo_yyerror(&found, scanner, parser, writer_text(&message));
    return 0;
}
