/* Nodes are numbered, so a module's own text appears only inside quoted labels. */
#include "tools/graph/dot.h"

#include <string.h>

#include "ir/text/printers.h"
#include "ir/text/provenance.h"
#include "tools/report/report.h"

enum { LINE_BYTES = 48, TOOLTIP_BYTES = 1000 };

typedef struct {
    Arena arena;
    Writer *out, edges; /* an edge inside a frame would pull both its ends in, so all come last */
    int count;          /* of the nodes and frames so far */
    int *roots;         /* by computation: the node of its root, once it has its frame */
    View view;
    StackFrames frames;
} Drawing;

/* Text for a quoted label, in which Graphviz gives a meaning to backslashes and to HTML's entities. */
static const char *escaped(Drawing *drawing, const char *text, size_t most_bytes)
{
    size_t length = strnlen(text, most_bytes);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    json_t *utf8 = json_text(printable_name(&drawing->arena, arena_substring(&drawing->arena, text, length)));
    Writer out = {.arena = &drawing->arena};
    for (const char *c = json_string_value(utf8); c && *c; c++) {
        if (strchr("\"\\&", *c))
            writer_string(&out, *c == '&' ? "&amp;" : *c == '"' ? "&quot;" : "\\\\");
        else
            writer_bytes(&out, c, 1);
    }
    json_decref(utf8);
    writer_string(&out, text[length] ? "..." : "");
    return writer_text(&out);
}

/* One op on the parameters in their order, as most reducers are, is named in its caller's label. */
static bool is_one_op(const Computation *callee)
{
    const Instr *root = callee->root;
    return callee->instr_count == 3 && callee->parameters.count == 2 && root->operand_count == 2 &&
           op_has(root->op, OP_COMMUTATIVE) && root->operands[0] != root->operands[1] && !instr_rank(root);
}

static const char *colour_of(const Instr *instr)
{
    if (instr->op == OP_PARAMETER)
        return "#ffe0b2";
    if (instr->op == OP_FUSION)
        return "#eeeeee";
    if (op_has(instr->op, OP_COLLECTIVE))
        return "#e1bee7";
    if (op_has(instr->op, OP_MOVES_DATA) || instr->op == OP_BITCAST || instr->op == OP_COPY)
        return "#dcedc8";
    bool is_light = op_has(instr->op, OP_ELEMENTWISE) || !instr->operand_count || instr->op == OP_TUPLE ||
                    instr->op == OP_GET_TUPLE_ELEMENT;
    return is_light ? "white" : "#bbdefb";
}

static const char *op_text(Drawing *drawing, const Instr *instr)
{
    Writer text = {.arena = &drawing->arena};
    writer_format(&text, "%s ", op_name(instr->op));
    if (instr->op == OP_FUSION && instr->attributes->kernel)
        writer_string(&text, kernel_names[instr->attributes->kernel]);
    else if (instr->op == OP_PARAMETER)
        writer_format(&text, "%d", (int)instr->attributes->index);
    else if (instr->literal && shape_size(instr->shape) == 1)
        print_hlo_element(&text, instr_type(instr), instr->literal, 0);
    else if (instr->called_count == 1 && is_one_op(instr->called[0]))
        writer_string(&text, op_name(instr->called[0]->root->op));
    return writer_text(&text);
}

/* What a node says under its shape: its attributes, or where a collapsed fusion comes from. */
static const char *details_of(Drawing *drawing, const Instr *instr)
{
    Writer text = {.arena = &drawing->arena};
    if (instr->op != OP_FUSION || !drawing->view.collapses) {
        print_hlo_attributes(instr, &text);
        return writer_text(&text);
    }
    Provenance provenance = launch_provenance(instr, &drawing->frames, &drawing->arena);
    const char *source = provenance_source(provenance, &drawing->arena);
    return arena_format(&drawing->arena, "%s%s%s", source, *source ? " " : "",
                        provenance_scope(provenance, &drawing->arena));
}

/* The number of its operands and users that the focus leaves out. */
static int count_hidden(const Drawing *drawing, const Instr *instr)
{
    const bool *is_shown = drawing->view.is_shown ? drawing->view.is_shown[instr->parent->id] : NULL;
    int hidden = 0;
    for (int i = 0; is_shown && i < instr->operand_count; i++)
        hidden += !is_shown[instr->operands[i]->id];
    FOR_EACH_USE(use, instr)
        hidden += is_shown && !is_shown[use->user->id];
    return hidden;
}

/* In `nodes`, 0 stands for one that is not drawn. */
static int draw_node(Drawing *drawing, const Instr *instr, const int *nodes)
{
    int node = drawing->count++;

    const char *metadata = annotation_find(instr->annotations, "metadata"), *details = details_of(drawing, instr);
    writer_line(drawing->out, "n%d [label=\"%s\\n%s\\n%s%s%s\", tooltip=\"%s %s\", fillcolor=\"%s\", penwidth=%d%s];",
                node, escaped(drawing, instr->name, LINE_BYTES), op_text(drawing, instr),
                escaped(drawing, shape_text(&drawing->arena, instr->shape), LINE_BYTES), *details ? "\\n" : "",
                escaped(drawing, details, LINE_BYTES), escaped(drawing, details, TOOLTIP_BYTES),
                escaped(drawing, metadata ? metadata : "", TOOLTIP_BYTES), colour_of(instr),
                instr == instr->parent->root ? 2 : 1,
                count_hidden(drawing, instr) ? ", style=\"rounded,filled,dashed\"" : "");
    bool shows_order = instr->operand_count > 1 && !op_has(instr->op, OP_COMMUTATIVE);
    for (int i = 0; i < instr->operand_count; i++) {
        if (!nodes[instr->operands[i]->id])
            continue;
        writer_format(&drawing->edges, "    n%d -> n%d", nodes[instr->operands[i]->id], node);
        writer_format(&drawing->edges, shows_order ? " [label=%d];\n" : ";\n", i);
    }
    for (int i = 0; i < instr->called_count; i++)
        if (drawing->roots[instr->called[i]->id])
            writer_format(&drawing->edges, "    n%d -> n%d [style=dashed];\n", drawing->roots[instr->called[i]->id],
                          node);
    return node;
}

/* Draws a computation, or with `fusion` the box of that instruction, whose operands have the nodes in `outer`.
 * Returns the root's node. A fusion inside a box is drawn as a call is. */
static int draw_frame(Drawing *drawing, const Computation *computation, const Instr *fusion, const int *outer)
{
    int *nodes = ARENA_ARRAY(&drawing->arena, int, computation->id_limit);
    writer_open(drawing->out, "subgraph cluster_%d", drawing->count++);
    writer_line(drawing->out, "label=\"%s%s\"; style=\"%s\"; fillcolor=\"#eeeeee\";",
                escaped(drawing, fusion ? fusion->name : computation->name, LINE_BYTES),
                fusion && kernel_table[fusion->attributes->kernel].traits & IS_LIBRARY ? " (library call)" : "",
                fusion ? "filled" : "rounded,dashed");
    FOR_EACH_INSTR(instr, computation) {
        if (!fusion && drawing->view.is_shown && !drawing->view.is_shown[computation->id][instr->id])
            continue;
        if (fusion && instr->op == OP_PARAMETER)
            nodes[instr->id] = outer[fusion->operands[instr->attributes->index]->id];
        else if (!fusion && instr->op == OP_FUSION && !drawing->view.collapses)
            nodes[instr->id] = draw_frame(drawing, instr->called[0], instr, nodes);
        else
            nodes[instr->id] = draw_node(drawing, instr, nodes);
    }
    writer_close(drawing->out);
    return nodes[computation->root->id];
}

enum { IN_FRAME = 1, IN_BOX = 2 };

/* How each computation is drawn, by id. */
static unsigned *choose_places(const Module *module, ComputationList list, View view, Arena *arena)
{
    unsigned *places = ARENA_ARRAY(arena, unsigned, module->id_limit);
    places[module->entry->id] = IN_FRAME;
    for (int i = list.count - 1; i >= 0; i--) {
        unsigned place = places[list.at[i]->id];
        if (view.is_shown)
            places[list.at[i]->id] = view.is_shown[list.at[i]->id] ? IN_FRAME : 0;
        FOR_EACH_INSTR(instr, list.at[i]) {
            if (!place || (instr->op == OP_FUSION && view.collapses))
                continue;
            for (int j = 0; j < instr->called_count; j++) {
                unsigned *callee = &places[instr->called[j]->id];
                if (instr->op == OP_FUSION)
                    *callee |= (place & IN_FRAME ? IN_BOX : 0) | (place & IN_BOX ? IN_FRAME : 0);
                else if (instr->called_count > 1 || !is_one_op(instr->called[j]))
                    *callee |= IN_FRAME;
            }
        }
    }
    return places;
}

void print_dot(const Module *module, View view, Writer *writer)
{
    Drawing drawing = {.out = writer, .edges.arena = &drawing.arena, .view = view};
    drawing.frames = module_stack_frames(module, &drawing.arena);
    drawing.roots = ARENA_ARRAY(&drawing.arena, int, module->id_limit);
    ComputationList list = module_computations(module, &drawing.arena);
    const unsigned *places = choose_places(module, list, view, &drawing.arena);
    writer_open(writer, "digraph module");
    writer_line(writer, "label=\"%s\"; labelloc=t; labeljust=l; fontname=Helvetica; ranksep=0.25;",
                escaped(&drawing, module->name, LINE_BYTES));
    writer_line(writer, "node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=10];");
    writer_line(writer, "edge [arrowsize=0.6, fontname=Helvetica, fontsize=8];");
    for (int i = 0; i < list.count; i++)
        if (places[list.at[i]->id] & IN_FRAME)
            drawing.roots[list.at[i]->id] = draw_frame(&drawing, list.at[i], NULL, NULL);
    writer_string(writer, writer_text(&drawing.edges));
    writer_close(writer);
    arena_release(&drawing.arena);
}
