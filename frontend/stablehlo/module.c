/* The top of a file: aliases, resources, the module's attributes and its functions. Only what the entry reaches is
 * lowered. */
#include "frontend/common.h"
#include "frontend/stablehlo/reader.h"
#include "ir/text/arguments.h"

enum { MAX_INLINED_DEPTH = 64, MAX_INLINED_INSTRUCTIONS = 1 << 22 };

typedef struct {
    Reader *reader;
    Function *first_public;
    const Term *second_public;
    Dictionary attributes; /* of the module */
    Writer meshes;
} Top;

void give_up(Reader *reader)
{
    longjmp(reader->refused, 1);
}

void refuse(Reader *reader, Location location, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_record_error(reader->diag, location, "%s", arena_format_list(reader->arena, format, arguments));
    va_end(arguments);
    give_up(reader);
}

void refuse_site(const Site *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *cause = arena_format_list(site->reader->arena, format, arguments);
    va_end(arguments);
    refuse(site->reader, site->statement->location, "'%s' %s", site->statement->name, cause);
}

static Dictionary attributes_of(Reader *reader, const Statement *statement)
{
    Dictionary attributes = {0};
    FOR_EACH_TERM(clause, statement->clauses)
    if (term_is(clause, "{") || term_is(clause, "<"))
        dictionary_add_terms(reader, &attributes, clause->first);
    return attributes;
}

/* The name that a module, function or mesh defines, or NULL. */
static const Term *symbol_of(Reader *reader, const Statement *statement)
{
    Dictionary attributes = attributes_of(reader, statement);
    const Term *symbol = find_clause(statement, TERM_SYMBOL, NULL);
    return symbol ? symbol : dictionary_find(&attributes, "sym_name");
}

static const Term *region_of(const Statement *statement)
{
    FOR_EACH_TERM(clause, statement->clauses)
    {
        const Term *term = term_is(clause, "(") ? clause->first : clause;
        if (term && term->kind == TERM_REGION)
            return term;
    }
    return NULL;
}

static Computation *request(Reader *reader, Function *function)
{
    if (!function->computation) {
        function->computation = computation_create(reader->module, symbol_of(reader, function->statement)->text);
        function->computation->location = function->statement->location;
        VEC_PUSH(reader->arena, &reader->called, function);
    }
    return function->computation;
}

static Function *named_function(Reader *reader, const Term *symbol)
{
    Function *function = map_get_string(&reader->functions, read_string(reader, symbol));
    if (!function)
        refuse(reader, symbol->location, "the function '@%s' is not defined", symbol->text);
    return function;
}

static void lower_function(Reader *reader, Function *function);

static void enter_call(Reader *reader, const Term *symbol)
{
    if (++reader->call_depth > MAX_INLINED_DEPTH)
        refuse(reader, symbol->location, "with symbolic sizes, calls may nest at most %d deep", MAX_INLINED_DEPTH);
}

/* Shapes are inferred at once where there are sizes, and need the callee's. */
Computation *find_function(Reader *reader, const Term *symbol)
{
    Function *function = named_function(reader, symbol);
    Computation *computation = request(reader, function);
    if (reader->has_sizes) {
        enter_call(reader, symbol);
        lower_function(reader, function);
        reader->call_depth--;
        if (!computation->root || computation == reader->module->entry)
            refuse(reader, symbol->location, "the function '@%s' calls itself", symbol->text);
    }
    return computation;
}

static void declare_function(Top *top, const Statement *statement)
{
    Reader *reader = top->reader;
    const Term *symbol = symbol_of(reader, statement);
    if (!symbol)
        refuse(reader, statement->location, "this function has no name");
    void **slot = map_string_slot(&reader->functions, symbol->text);
    if (*slot)
        refuse(reader, symbol->location, "the function '@%s' is defined twice", symbol->text);
    *slot = arena_copy(reader->arena, &(Function){.statement = statement}, sizeof(Function));
    Dictionary attributes = attributes_of(reader, statement);
    const Term *visibility = dictionary_find(&attributes, "sym_visibility");
    if (strcmp((visibility ? visibility : statement->clauses)->text, "private") == 0)
        return;
    if (!top->first_public)
        top->first_public = *slot;
    else if (!top->second_public)
        top->second_public = symbol;
}

static void declare_mesh(Top *top, const Statement *statement)
{
    Reader *reader = top->reader;
    Dictionary attributes = attributes_of(reader, statement);
    const Term *mesh = statement->clauses, *symbol = mesh ? mesh->key : NULL;
    if (!symbol) {
        mesh = dictionary_find(&attributes, "mesh");
        symbol = symbol_of(reader, statement);
    }
    if (!symbol || !mesh || mesh->kind != TERM_GROUP)
        refuse(reader, statement->location, "expected a mesh, such as @mesh = <[\"x\"=2]>");
    *map_string_slot(&reader->meshes, symbol->text) = (void *)mesh;
    writer_format(&top->meshes, "%s%s = #sdy.mesh<%s", top->meshes.length ? ", " : "{", symbol->text,
                  term_source(reader, mesh) + strlen(mesh->text));
}

/* `dialect_resources: {builtin: {name: "0x..."}}` */
static void declare_resources(Reader *reader, const Term *entries)
{
    FOR_EACH_TERM(entry, entries)
    if (entry->type && entry->type->kind == TERM_STRING)
        *map_slot(&reader->resources, entry->text, strlen(entry->text)) = (void *)entry->type;
    else if (entry->type)
        declare_resources(reader, entry->type->first);
}

static void declare(Top *top, const Statement *statements)
{
    Reader *reader = top->reader;
    for (const Statement *statement = statements; statement; statement = statement->next) {
        const char *name = statement->name;
        if (name[0] == '#' || name[0] == '!') {
            *map_string_slot(&reader->aliases, name) = (void *)statement->clauses;
        } else if (name[0] == '{') {
            declare_resources(reader, statement->clauses);
        } else if (!strcmp(name, "func.func")) {
            declare_function(top, statement);
        } else if (!strcmp(name, "sdy.mesh")) {
            declare_mesh(top, statement);
        } else if (!strcmp(name, "module") || !strcmp(name, "builtin.module")) {
            const Term *symbol = symbol_of(reader, statement), *region = region_of(statement);
            if (symbol)
                reader->module->name = arena_string(&reader->module->arena, symbol->text);
            top->attributes = attributes_of(reader, statement);
            declare(top, region ? region->statements : NULL);
        } else if (name[0] != '^') {
            refuse(reader, statement->location, "expected a module or a function, not '%s'", name);
        }
    }
}

/* A function's result types, and the attributes of its arguments and results, from either form. */
typedef struct {
    Terms arguments; /* none in the generic form */
    ShapeList results;
    VEC(Dictionary) argument_attributes, result_attributes;
} FunctionType;

static Dictionary entries_of(Reader *reader, const Term *group)
{
    Dictionary attributes = {0};
    dictionary_add_terms(reader, &attributes, group->first);
    return attributes;
}

static FunctionType read_function_type(Reader *reader, const Statement *statement)
{
    FunctionType type = {0};
    Dictionary attributes = attributes_of(reader, statement);
    const Term *generic = dictionary_find(&attributes, "function_type");
    const Term *inputs = generic ? generic : find_clause(statement, TERM_GROUP, "(");
    const Term *outputs = inputs && term_is(inputs->next, "->") ? inputs->next->next : NULL;
    bool is_list = outputs && term_is(outputs, "(");
    for (const Term *term = is_list ? outputs->first : outputs; term; term = is_list ? term->next : NULL)
        if (!term_is(term, "{")) {
            VEC_PUSH(reader->arena, &type.results, read_pattern(reader, term));
            if (!generic)
                VEC_PUSH(reader->arena, &type.result_attributes, trailing_attributes(reader, term));
        }
    if (!generic)
        type.arguments = read_arguments(reader, inputs);
    for (int i = 0; i < type.arguments.count; i++)
        VEC_PUSH(reader->arena, &type.argument_attributes, trailing_attributes(reader, type.arguments.at[i]));
    const Term *arguments = dictionary_find(&attributes, "arg_attrs"),
               *results = dictionary_find(&attributes, "res_attrs");
    FOR_EACH_TERM(group, arguments ? arguments->first : NULL)
    VEC_PUSH(reader->arena, &type.argument_attributes, entries_of(reader, group));
    FOR_EACH_TERM(group, results ? results->first : NULL)
    VEC_PUSH(reader->arena, &type.result_attributes, entries_of(reader, group));
    return type;
}

/* Counts the leaves that come before each of the shapes, and after the last all of them. */
static int *leaf_starts(Reader *reader, ShapeList shapes)
{
    int *starts = ARENA_ARRAY(reader->arena, int, shapes.count + 1);
    for (int i = 0; i < shapes.count; i++)
        starts[i + 1] = starts[i] + shape_leaf_count(shapes.at[i]);
    return starts;
}

static void donate(Reader *reader, bool *taken, int result, int argument, bool must_alias)
{
    taken[result] = true;
    VEC_PUSH(&reader->module->arena, &reader->module->donations, (Donation){result, argument, must_alias});
}

/* The results of one shape that no argument has claimed yet. */
typedef struct {
    VEC(int) leaves;
    int next;
} FreeResults;

static FreeResults *results_of_shape(Map *by_shape, const Shape *shape)
{
    void **slot = map_slot(by_shape, &shape, sizeof(Shape *));
    return *slot ? *slot : (*slot = ARENA_NEW(by_shape->arena, FreeResults));
}

static int read_position(Reader *reader, const Term *term, int count, const char *what)
{
    int64_t position = read_integer(reader, term);
    if (position < 0 || position >= count)
        refuse(reader, term->location, "the entry function has no such %s", what);
    return (int)position;
}

/* `tf.aliasing_output` names its result. A `jax.buffer_donor` takes the first one of its shape that is left. */
static void read_donations(Reader *reader, const FunctionType *type)
{
    const Computation *entry = reader->module->entry;
    ShapeList shapes = {0};
    for (int i = 0; i < entry->parameters.count; i++)
        VEC_PUSH(reader->arena, &shapes, entry->parameters.at[i]->shape);
    int *arguments = leaf_starts(reader, shapes), *results = leaf_starts(reader, type->results);
    bool *taken = ARENA_ARRAY(reader->arena, bool, results[type->results.count] + 1);
    VEC(int) donors = {0};
    for (int i = 0; i < shapes.count && i < type->argument_attributes.count; i++) {
        const Term *output = dictionary_find(&type->argument_attributes.at[i], "tf.aliasing_output");
        const Term *donor = dictionary_find(&type->argument_attributes.at[i], "jax.buffer_donor");
        if (output && shape_is_array(shapes.at[i]))
            donate(reader, taken, results[read_position(reader, output, type->results.count, "result")], arguments[i],
                   false);
        else if (donor && !term_is(donor, "false") && shape_is_array(shapes.at[i]))
            VEC_PUSH(reader->arena, &donors, i);
    }
    Map by_shape = {.arena = reader->arena};
    for (int i = 0; i < type->results.count; i++) {
        FreeResults *left = results_of_shape(&by_shape, type->results.at[i]);
        if (!taken[results[i]])
            VEC_PUSH(reader->arena, &left->leaves, results[i]);
    }
    for (int i = 0; i < donors.count; i++) {
        FreeResults *left = results_of_shape(&by_shape, shapes.at[donors.at[i]]);
        if (left->next < left->leaves.count)
            donate(reader, taken, left->leaves.at[left->next++], arguments[donors.at[i]], false);
    }
}

static void mark_result_shardings(Reader *reader, Computation *computation, const FunctionType *type)
{
    Instr *root = computation->root;
    Builder builder = type->results.count == 1 ? builder_for(computation, root) : builder_at(root);
    for (int i = 0; i < type->results.count && i < type->result_attributes.count; i++) {
        const Term *sharding = dictionary_find(&type->result_attributes.at[i], "sdy.sharding");
        if (sharding && type->results.count == 1)
            computation->root = build_result_sharding(reader, &builder, root, sharding);
        else if (sharding && root->op == OP_TUPLE)
            instr_set_operand(root, i, build_result_sharding(reader, &builder, root->operands[i], sharding));
    }
}

/* JAX gives each result's path in `jax.result_info`. */
static void read_result_paths(Reader *reader, const FunctionType *type)
{
    Writer paths = {.arena = reader->arena};
    bool has_name = false;
    for (int i = 0; i < type->results.count && i < type->result_attributes.count; i++) {
        const Term *path = dictionary_find(&type->result_attributes.at[i], "jax.result_info");
        if (type->results.at[i]->type != TYPE_TOKEN)
            writer_format(&paths, "%s\n", path ? path->text : "");
        has_name |= path && is_path_with_name(path->text);
    }
    Module *module = reader->module;
    if (has_name)
        module->annotations = add_frontend_attribute(reader, module->annotations, RESULT_PATHS, writer_text(&paths));
}

static const Term *body_of(Reader *reader, const Statement *function)
{
    const Term *region = region_of(function);
    if (!region)
        refuse(reader, function->location, "the function '@%s' has no body", symbol_of(reader, function)->text);
    return region;
}

Instr *inline_function(Site *site, const Term *symbol)
{
    Reader *reader = site->reader;
    const Statement *function = named_function(reader, symbol)->statement;
    const Term *region = body_of(reader, function);
    enter_call(reader, symbol);
    Scope scope = open_inlined_body(site, region, read_function_type(reader, function).arguments);
    for (const Statement *statement = region->statements; statement; statement = statement->next)
        if (++reader->inlined_count > MAX_INLINED_INSTRUCTIONS)
            refuse_site(site, "makes more than %d instructions when it is inlined", MAX_INLINED_INSTRUCTIONS);
    Instr *result = lower_body(reader, &scope, region);
    reader->call_depth--;
    return result;
}

static void lower_function(Reader *reader, Function *function)
{
    if (function->is_lowered)
        return;
    function->is_lowered = true;
    Computation *computation = function->computation;
    const Term *region = body_of(reader, function->statement);
    FunctionType type = read_function_type(reader, function->statement);
    Scope scope = open_body(reader, NULL, computation, region, type.arguments);
    for (int i = 0; i < computation->parameters.count && i < type.argument_attributes.count; i++) {
        Instr *parameter = computation->parameters.at[i];
        parameter->annotations = read_annotations(reader, &type.argument_attributes.at[i], parameter->annotations);
    }
    if (computation == reader->module->entry)
        fix_entry_sizes(reader);
    computation->root = lower_body(reader, &scope, region);
    const Shape *returned = computation->root->shape,
                *declared = type.results.count == 1 ? type.results.at[0]
                                                    : shape_tuple(reader->module, type.results.at, type.results.count);
    if (!fits_pattern(declared, returned))
        refuse(reader, computation->location, "'@%s' declares the result type %s, but returns %s", computation->name,
               shape_text(reader->arena, declared), shape_text(reader->arena, returned));
    for (int i = 0; i < type.results.count; i++)
        type.results.at[i] = type.results.count == 1 ? returned : returned->elements[i];
    mark_result_shardings(reader, computation, &type);
    if (computation == reader->module->entry) {
        read_donations(reader, &type);
        read_result_paths(reader, &type);
    }
}

/* JAX writes these attributes in the dialect `mhlo`, and other producers in `stablehlo`. */
static int64_t read_device_count(const Top *top, const char *name)
{
    Reader *reader = top->reader;
    int64_t count = 0;
    for (int i = 0; i < 2; i++) {
        const char *key = arena_format(reader->arena, "%s.%s", i ? "stablehlo" : "mhlo", name);
        const Term *term = dictionary_find(&top->attributes, key);
        if (!term)
            continue;
        int64_t given = read_integer(reader, term);
        if (given < 1 || given > INT32_MAX)
            refuse(reader, term->location, "'%s' must be a positive 32-bit integer", key);
        if (count && given != count)
            refuse(reader, term->location, "'%s' contradicts 'mhlo.%s'", key, name);
        count = given;
    }
    return count;
}

static void lower_module(Reader *reader, const Statement *statements)
{
    Module *module = reader->module;
    Top top = {reader, .meshes = {.arena = reader->arena}};
    index_lowerings(reader);
    declare(&top, statements);
    module->replica_count = read_device_count(&top, "num_replicas");
    module->partition_count = read_device_count(&top, "num_partitions");
    module->is_scheduled = term_is(dictionary_find(&top.attributes, "mhlo.is_scheduled"), "true");
    module->annotations = read_annotations(reader, &top.attributes, NULL);
    if (top.meshes.length) {
        writer_string(&top.meshes, "}");
        module->annotations =
            add_frontend_attribute(reader, module->annotations, "xla.sdy.meshes", writer_text(&top.meshes));
    }

    Function *entry = map_get_string(&reader->functions, "main");
    if (!entry && top.second_public)
        diag_warning(reader->diag, top.second_public->location,
                     "there is no @main, so the first public function is the one to run, and not this one");
    if (!entry && !(entry = top.first_public))
        refuse(reader, (Location){reader->text.source, reader->text.offset, 0},
               "there is no function to run: name one @main, or make one public");
    module->entry = request(reader, entry);
    for (int i = 0; i < reader->called.count; i++)
        lower_function(reader, reader->called.at[i]);
    if (!transfers_match(&reader->transfers, reader->diag))
        give_up(reader);
}

static bool try_lower_module(Reader *reader, const Statement *statements)
{
    if (setjmp(reader->refused))
        return false;
    lower_module(reader, statements);
    return true;
}

bool parse_stablehlo(Module *module, Location text, const ReadOptions *options, Diag *diag)
{
    Arena arena = {0};
    Reader reader = {
        .arena = &arena, .module = module, .diag = diag, .text = text, .options = options, .transfers.arena = &arena};
    reader.aliases = reader.resources = reader.functions = reader.meshes = (Map){.arena = &arena};
    reader.lowerings = reader.tensors = reader.metadata = (Map){.arena = &arena};
    const Statement *statements = NULL;
    bool lowered =
        parse_statements(&arena, text, diag, &statements, &reader.has_sizes) && try_lower_module(&reader, statements);
    arena_release(&arena);
    return lowered;
}
