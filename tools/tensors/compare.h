/* Comparing results with the interpreter's, or with saved ones. */
#ifndef HLOC_TOOLS_TENSORS_COMPARE_H
#define HLOC_TOOLS_TENSORS_COMPARE_H

#include "api/signature.h"
#include "ir/analysis/tolerance.h"
#include "tools/flags.h"

/* The module's own, as the flags amend it. */
Tolerance flags_tolerance(const Flags *flags, const Module *module);
Tolerance flags_amend_tolerance(const Flags *flags, Tolerance tolerance);
/* The index of a row-major position. */
Dims index_of(Dims sizes, int64_t position);
/* The error has a line for each result that differs, with the place of the worst difference. A result whose `want` is
 * NULL is left out. `whose` is as in "the interpreter's". */
bool compare_results(Arrays results, void *const *got, void *const *want, Tolerance tolerance, const char *whose,
                     Diag *diag);
/* Whether a comparison with `want` says anything: that NaN meets NaN does not, nor does an infinite bound. */
bool comparison_checks(const Array *result, const void *want, Tolerance tolerance);
/* An error if no result was checked, and else a warning for each that was not. */
bool require_checked(Arrays results, const bool *is_checked, Tolerance tolerance, const char *other, Diag *diag);

#endif
