#include "tools/tensors/compare.h"

#include <inttypes.h>
#include <math.h>

#include "support/arrays/element.h"
#include "tools/tensors/values.h"

Tolerance flags_tolerance(const Flags *flags, const Module *module)
{
    return flags_amend_tolerance(flags, computation_tolerance(module->entry, flags->highest_precision));
}

Tolerance flags_amend_tolerance(const Flags *flags, Tolerance tolerance)
{
    /* What run_hlo_module takes for the bound that is not given. */
    const double default_bound = 1e-3;
    tolerance.has_bounds = flags->absolute_bound >= 0 || flags->relative_bound >= 0;
    tolerance.absolute = flags->absolute_bound >= 0 ? flags->absolute_bound : default_bound;
    tolerance.relative = flags->relative_bound >= 0 ? flags->relative_bound : default_bound;
    return tolerance;
}

Dims index_of(Dims sizes, int64_t position)
{
    Dims index = sizes;
    for (int i = sizes.count - 1; i >= 0; position /= sizes.at[i--])
        index.at[i] = position % sizes.at[i];
    return index;
}

bool compare_results(Arrays results, void *const *got, void *const *want, Tolerance tolerance, const char *whose,
                     Diag *diag)
{
    Arena arena = {0};
    Writer lines = {.arena = &arena};
    for (int i = 0; i < results.count; i++) {
        const Array *array = &results.at[i];
        if (!want[i])
            continue;
        Differences differences = compare_elements(array->type, dims_product(array->dims), got[i], want[i], tolerance);
        if (differences.count)
            writer_format(&lines,
                          "\n  %s, %s: %" PRId64 " of %" PRId64
                          " differ; the worst is at [%s], %s for %s %s, where %.3g is allowed",
                          result_label(array, i, &arena), array_text(&arena, array), differences.count,
                          dims_product(array->dims), dims_text(&arena, index_of(array->dims, differences.worst)),
                          element_text(&arena, array->type, got[i], differences.worst), whose,
                          element_text(&arena, array->type, want[i], differences.worst), differences.allowed);
    }
    bool ok = !lines.length || diag_error(diag, NO_LOCATION, "the results differ from %s:%s", whose, lines.data);
    arena_release(&arena);
    return ok;
}

static bool is_unbounded(Tolerance tolerance)
{
    return tolerance.has_bounds && (isinf(tolerance.absolute) || isinf(tolerance.relative));
}

bool comparison_checks(const Array *result, const void *want, Tolerance tolerance)
{
    ElementType type = type_real_part(result->type);
    if (type_is_float(type) && is_unbounded(tolerance))
        return false;
    for (int64_t i = 0, count = array_bytes(result) / type_bytes(type); i < count; i++)
        if (!isnan(element_load_double(type, want, i)))
            return true;
    return false;
}

bool require_checked(Arrays results, const bool *is_checked, Tolerance tolerance, const char *other, Diag *diag)
{
    bool has_checked = false, has_elements = false;
    for (int i = 0; i < results.count; i++) {
        has_checked |= is_checked[i];
        has_elements |= array_bytes(&results.at[i]) > 0;
    }
    const char *reason = !has_elements             ? "the module gives no values"
                         : is_unbounded(tolerance) ? "an infinite bound accepts any number"
                                                   : "every value is NaN on both sides";
    if (!has_checked)
        return diag_error(diag, NO_LOCATION, "the comparison with %s checked nothing: %s", other, reason);
    for (int i = 0; i < results.count; i++)
        if (!is_checked[i] && array_bytes(&results.at[i]))
            diag_warning(diag, NO_LOCATION, "the comparison checked nothing in out_%d: %s", i, reason);
    return true;
}
