#include "passes/pass.h"
#include "passes/simplify/rewrite.h"

static bool simplify(PassContext *context)
{
    static const Rule *const tables[] = {algebra_rules,      movement_rules,       slicing_rules,
                                         control_flow_rules, unused_element_rules, NULL};
    rewrite_module(context->module, &(RuleSet){tables, .merges_and_folds = true});
    return true;
}

const Pass pass_simplify = {
    .name = "simplify",
    .summary = "apply exact identities, merge equal instructions, fold small constants and remove dead code",
    .requires = IR_TUPLES_FLAT | IR_NO_EMPTY_ARRAYS,
    .breaks = IR_REDUCTIONS_NORMAL | IR_FUSED_AND_LATER,
    .run = simplify,
};
