/* Makes a fusion of each attention, and one for each side of its gradient. Nothing in the program changes until all of
 * them are known to work. */
#include <math.h>

#include "ir/composite/formula.h"
#include "passes/fusion/attention/body.h"

/* The forward kernel and one for the rows' gradients; and one for the keys', or two if they are wide. */
enum { MOST_BODIES = 4 };

typedef struct {
    Match *m;
    const CompileOptions *options;
    Body rows, bodies[MOST_BODIES];
    int count;
    bool failed;
} Fusions;

/* In f32, with the precision of the program's dot. The first `batch` dimensions of both sides are the batch. */
static Instr *build_product(Fusions *f, Body *body, const Instr *like, Instr *const *operands, int batch,
                            const Dims *contracting)
{
    f->failed |= !suits_tensor_cores(like, f->options);
    Builder *b = body_builder(body);
    Attributes numbers = *like->attributes;
    for (int side = 0; side < 2; side++) {
        numbers.batch_dims[side] = dims_range(0, batch);
        numbers.contracting_dims[side] = contracting[side];
    }
    ElementType type = instr_type(like->operands[0]);
    return build_dot(b, build_convert(b, operands[0], type), build_convert(b, operands[1], type), TYPE_F32, &numbers);
}

/* A dot in the shape of the scores, of the panels of that number. */
static void add_dot(Fusions *f, Body *body, int number, Element dot, const Panel *rows, const Panel *keys)
{
    Attention *a = body->attention;
    Instr *panels[] = {body_panel(body, rows), body_panel(body, keys)};
    bool streams_keys = a->streamed_axis == AXIS_KEY;
    a->resident[number] = panels[!streams_keys];
    a->streamed[number] = panels[streams_keys];
    Dims features[] = {DIMS(AXIS_COUNT - 1), DIMS(AXIS_COUNT - 1)};
    a->dots[number] = body_define(body, dot, build_product(f, body, dot.instr, panels, AXIS_ROW, features));
}

/* Weighs the streamed panel of that number. */
static Instr *add_product(Fusions *f, Body *body, const Weighing *w, Instr *weights, int panel)
{
    Attention *a = body->attention;
    Dims group = a->sums_groups ? DIMS(AXIS_GROUP) : (Dims){0};
    Dims lines[] = {dims_join(group, DIMS(a->streamed_axis)), dims_join(group, DIMS(AXIS_ROW))};
    Instr *dot = build_product(f, body, w->use->user, (Instr *[]){weights, a->streamed[panel]},
                               a->sums_groups ? AXIS_GROUP : AXIS_ROW, lines);
    a->products[a->product_count++] = (Product){dot, weights, panel};
    return dot;
}

static Body *begin_with_scores(Fusions *f, const Instr *source, Axis streamed)
{
    Body *body = &f->bodies[f->count++];
    *body = body_begin(&f->rows, source);
    body->attention->streamed_axis = streamed;
    body->attention->resident_axis = streamed == AXIS_KEY ? AXIS_ROW : AXIS_KEY;
    add_dot(f, body, 0, f->m->first, &f->m->queries, &f->m->keys);
    body->rounds = true;
    body->attention->scores = body_value(body, f->m->scores);
    body->rounds = false;
    return body;
}

static Instr *build_exponential(Body *body, Instr *peaks)
{
    Builder *b = body_builder(body);
    Attention *a = body->attention;
    a->peaks = peaks;
    return a->exponential = build_unary(b, OP_EXPONENTIAL, SUB(a->scores, build_for_each_key(body, peaks)));
}

/* `product` may be NULL, for 1. */
static Instr *apply_factor(Builder *b, Instr *product, Instr *factor, Effect effect)
{
    if (effect == OVER)
        return product ? DIV(product, factor) : DIV(1, factor);
    return product ? build_binary(b, effect == TIMES ? OP_MULTIPLY : OP_AND, product, factor) : factor;
}

static Instr *apply_dropout(Body *body, Instr *weights)
{
    Builder *b = body_builder(body);
    Attention *a = body->attention;
    Factors dropout = body->m->dropout;
    a->factor = dropout.constant == 1 ? NULL : build_like(b, weights, dropout.constant);
    for (int i = 0; i < dropout.list.count; i++) {
        Factor factor = dropout.list.at[i];
        Instr **product = factor.effect == ONLY_WHERE ? &a->gate : &a->factor;
        *product = apply_factor(b, *product, body_input(body, factor.element), factor.effect);
    }
    weights = a->factor ? MUL(weights, a->factor) : weights;
    return a->gate ? SELECT(a->gate, weights, 0) : weights;
}

static void finish(Fusions *f, Body *body)
{
    Tiling tiling;
    body_finish(body);
    f->failed |= !attention_tiling(body->attention, &f->options->gpu, NULL, &tiling);
}

/* The kernel's peak passes over a NaN, and its total is zero where the program would subtract -inf from itself. */
static void show_statistics(Body *body)
{
    Builder *b = body_builder(body->rows);
    Instr *peaks = body->results.at[OUTPUT_PEAKS].outside, *totals = body->results.at[OUTPUT_TOTALS].outside;
    show_statistic(body, SELECT(AND(IS(totals, NE, totals), IS(peaks, LT, INFINITY)), NAN, peaks), body->m->peak);
    show_statistic(body, body->m->empty_rows_are_zero ? totals : SELECT(IS(peaks, EQ, -INFINITY), NAN, totals),
                   body->m->total);
}

static void add_forward(Fusions *f)
{
    Match *m = f->m;
    Body *body = begin_with_scores(f, m->forward.use->user, AXIS_KEY);
    Builder *b = body_builder(body);
    Attention *a = body->attention;
    a->least_peak = m->least_peak;
    a->empty_rows_are_zero = m->empty_rows_are_zero;
    a->keeps_statistics = m->gradients.count || m->shows_statistics;
    Instr *peaks = build_reduction(b, OP_MAXIMUM, a->scores, AXIS_KEY, m->least_peak);
    Instr *totals = build_reduction(b, OP_ADD, build_exponential(body, peaks), AXIS_KEY, 0);
    Instr *weights = DIV(a->exponential, build_for_each_key(body, totals));
    if (a->empty_rows_are_zero)
        weights = SELECT(IS(a->scores, EQ, -INFINITY), 0, weights);
    a->streamed[1] = body_panel(body, &m->values);
    Instr *dot = add_product(f, body, &m->forward, apply_dropout(body, weights), 1);
    Panel result = {.axis = AXIS_ROW, .feature = m->values.feature};
    add_attention_result(body, dot, m->forward.result, panel_axes(m, &result));
    Instr *statistics[] = {[OUTPUT_PEAKS] = peaks, [OUTPUT_TOTALS] = totals, [OUTPUT_UNROUNDED] = dot};
    for (int i = OUTPUT_PEAKS; a->keeps_statistics && i < COUNT_OF(statistics); i++)
        VEC_PUSH(m->arena, &body->results, (Result){.inside = statistics[i]});
    finish(f, body);
    if (m->shows_statistics)
        show_statistics(body);
}

/* From what the forward kernel leaves. */
static void define_row_values(Fusions *f)
{
    Match *m = f->m;
    Body *rows = &f->rows;
    Builder *b = body_builder(rows);
    const Result *results = f->bodies[0].results.at;
    body_define(rows, m->total, results[OUTPUT_TOTALS].outside);
    Instr *gradient = build_convert(b, body_array(rows, m->result_gradient.element, results[0].axes), TYPE_F32);
    /* The alignment is taken from the slopes, so it must see the gradient as their dot does, in TF32. */
    if (instr_type(m->result_gradient.element.instr) == TYPE_F32)
        gradient = build(b, OP_REDUCE_PRECISION, gradient->shape, &gradient, 1,
                         &(Attributes){.exponent_bits = 8, .mantissa_bits = 10});
    Instr *products = MUL(results[OUTPUT_UNROUNDED].outside, gradient);
    rows->alignments = build_reduction(b, OP_ADD, products, AXIS_COUNT - 1, 0);
}

/* Whether one block can add up the gradients of a group, and the GPU is still full. */
static bool should_sum_groups(const Fusions *f)
{
    Dims sizes = axes_sizes(f->m->axes);
    bool is_shared = !varies_with(f->m, f->m->keys.element, AXIS_GROUP) &&
                     !varies_with(f->m, f->m->slope_values.element, AXIS_GROUP);
    return is_shared && sizes.at[AXIS_BATCH] * sizes.at[AXIS_KEY] >= LEAST_RESIDENT_LINES * gpu_wave(&f->options->gpu);
}

static bool is_summed_over_group(const Match *m, const Weighing *w)
{
    return m->axes.at[AXIS_GROUP]->count && !varies_with(m, w->result, AXIS_GROUP);
}

static Body *begin_gradient(Fusions *f, const Weighing *w)
{
    Match *m = f->m;
    Body *body = begin_with_scores(f, w->use->user, w->panel->axis);
    body->attention->is_gradient = true;
    body->attention->sums_groups = w->panel->axis == AXIS_ROW && is_summed_over_group(m, w) && should_sum_groups(f);
    body_define(
        body, m->exponential,
        build_exponential(body, body_row_input(body, m->forward.use ? f->bodies[0].results.at[OUTPUT_PEAKS].outside
                                                                    : body_value(&f->rows, m->peak))));
    add_dot(f, body, 1, m->slopes, &m->result_gradient, &m->slope_values);
    return body;
}

static void add_gradient(Fusions *f, Body *body, const Weighing *w)
{
    Match *m = f->m;
    Attention *a = body->attention;
    Instr *dot = add_product(f, body, w, body_value(body, w->weights), w->panel != &m->queries && w->panel != &m->keys);
    Axes axes = panel_axes(m, &(Panel){.axis = a->resident_axis, .feature = w->panel->feature});
    if (is_summed_over_group(m, w))
        axes = (Axes){AXIS_COUNT - 1, {axes.at[AXIS_BATCH], axes.at[AXIS_ROW], w->panel->feature}};
    add_attention_result(body, dot, w->result, axes);
}

static void finish_gradient(Fusions *f, Body *body, bool stores)
{
    Match *m = f->m;
    Attention *a = body->attention;
    if (stores) {
        a->stored = build_convert(body_builder(body), body_value(body, m->stored), instr_type(m->stored.instr));
        VEC_PUSH(m->arena, &body->results, (Result){a->stored, m->stored, m->stored, m->axes, .is_arranged = true});
    }
    finish(f, body);
    if (!a->dots[1]->parent)
        a->dots[1] = a->resident[1] = NULL;
    f->failed |= !a->streamed[1]->parent || !a->dots[0]->parent;
}

/* Whether a kernel has the registers for one more product. */
static bool has_room(const Fusions *f, const Body *body, const Weighing *first, const Weighing *next)
{
    return body->attention->product_count < MOST_PANELS &&
           is_summed_over_group(f->m, first) == is_summed_over_group(f->m, next) &&
           first->panel->feature->greatest + next->panel->feature->greatest < LARGEST_HEAD;
}

static void add_gradients(Fusions *f)
{
    Match *m = f->m;
    bool *is_taken = ARENA_ARRAY(m->arena, bool, m->gradients.count), stores = m->stored.instr;
    for (Axis axis = AXIS_KEY; axis >= AXIS_ROW; axis--)
        for (int i = 0; i < m->gradients.count; i++) {
            const Weighing *first = &m->gradients.at[i];
            if (is_taken[i] || first->panel->axis != axis || (f->failed |= f->count == MOST_BODIES))
                continue;
            Body *body = begin_gradient(f, first);
            for (int j = i; j < m->gradients.count; j++) {
                const Weighing *next = &m->gradients.at[j];
                if (j == i || (!is_taken[j] && next->panel->axis == axis && has_room(f, body, first, next))) {
                    add_gradient(f, body, next);
                    is_taken[j] = true;
                }
            }
            finish_gradient(f, body, stores);
            stores = false;
        }
}

/* Whether a gradient's kernel would need one of the gradients. */
static bool would_form_cycle(const Fusions *f)
{
    Arena *arena = f->m->arena;
    bool *is_reached = ARENA_ARRAY(arena, bool, f->m->first.instr->parent->id_limit), cycles = false;
    InstrList pending = {0};
    for (int i = f->m->forward.use != NULL; i < f->count; i++)
        for (int j = 0; j < f->bodies[i].results.count; j++)
            VEC_PUSH(arena, &pending, f->bodies[i].results.at[j].replaced.instr);
    while (pending.count) {
        const Instr *value = VEC_POP(&pending);
        FOR_EACH_USE(use, value)
            if (!is_reached[use->user->id]) {
                is_reached[use->user->id] = true;
                VEC_PUSH(arena, &pending, use->user);
            }
    }
    for (int i = 0; i < f->count; i++)
        cycles |= is_reached[f->bodies[i].fusion->id];
    return cycles;
}

static void prepare_panels(Match *m)
{
    /* The second dot widens values as it goes. */
    const Instr *values = m->values.element.instr;
    if (values->op == OP_CONVERT && keeps_value(values) && instr_type(values) == TYPE_F32)
        m->values.element = element_operand(&m->algebra, m->values.element, 0);
    bool are_same = m->slopes.instr && elements_equal(m->values.element, m->slope_values.element);
    Panel *panels[] = {&m->queries, &m->keys, &m->values, &m->result_gradient, &m->slope_values};
    for (int i = 0; i < COUNT_OF(panels); i++)
        if (panels[i] == &m->slope_values && are_same)
            m->slope_values = m->values;
        else if (panels[i]->element.instr)
            make_features_adjacent(m, panels[i]);
}

static bool fuse_match(Match *m, const CompileOptions *options)
{
    Fusions f = {.m = m, .options = options};
    f.rows = rows_begin(m, &f.failed);
    prepare_panels(m);
    if (m->forward.use)
        add_forward(&f);
    if (m->forward.use && m->gradients.count && !f.failed)
        define_row_values(&f);
    if (!f.failed)
        add_gradients(&f);
    if (f.failed || would_form_cycle(&f))
        return false;
    for (int i = 0; i < f.count; i++)
        for (int j = 0; j < f.bodies[i].results.count; j++)
            if (f.bodies[i].results.at[j].replaced.instr)
                instr_replace_uses(f.bodies[i].results.at[j].replaced.instr, f.bodies[i].results.at[j].outside);
    return true;
}

static bool fuse_attention(void *context, Instr *dot)
{
    Arena arena = {0};
    Match m;
    bool is_fused =
        match_attention(&arena, dot, &m) && match_gradient(&m) && fuse_match(&m, ((PassContext *)context)->options);
    arena_release(&arena);
    return is_fused;
}

static void fuse_lone_gradient(const CompileOptions *options, Instr *dot)
{
    Arena arena = {0};
    Match m;
    if (match_lone_gradient(&arena, dot, &m) && match_gradient(&m))
        fuse_match(&m, options);
    arena_release(&arena);
}

static void fuse_computation(PassContext *context, Computation *computation)
{
    InstrList dots = {0};
    FOR_EACH_INSTR(instr, computation)
        if (instr->op == OP_DOT && !context->options->strict)
            VEC_PUSH(context->scratch, &dots, instr);
    enum { WHOLE, WITHOUT_FORWARD_DOT, LONE_GRADIENT, ROUND_COUNT };
    for (int round = 0; round < ROUND_COUNT && dots.count; round++) {
        for (int i = 0; i < dots.count; i++) {
            Instr *dot = dots.at[i];
            if (round == WHOLE)
                fuse_attention(context, dot);
            else if (round == WITHOUT_FORWARD_DOT && dot->parent && dot->use_count)
                try_missing_forward(dot, fuse_attention, context);
            else if (dot->parent && dot->use_count)
                fuse_lone_gradient(context->options, dot);
        }
        computation_sort(computation);
        computation_remove_dead(computation);
    }
}

const Pass pass_fuse_attention = {
    .name = "fuse-attention",
    .summary = "make kernels of attention and of its gradient, so that the scores stay on chip",
    .requires = IR_LOWERED | IR_REDUCTIONS_NORMAL,
    .breaks = IR_FUSED_AND_LATER,
    .each_computation = fuse_computation,
};
