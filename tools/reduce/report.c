#include "tools/reduce/shrink.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "api/compile.h"
#include "api/interpret.h"
#include "support/arrays/element.h"
#include "tools/tensors/compare.h"

/* A test's directives are capitals and a colon, anywhere in a line. A module has those only inside strings, where an
 * escape means the same. */
static void write_inert(Writer *report, const char *text, bool is_one_line)
{
    for (const char *c = text; *c; c++) {
        if (*c == ':' && c > text && isupper((unsigned char)c[-1]))
            writer_string(report, "\\072");
        else
            writer_bytes(report, is_one_line && !isprint((unsigned char)*c) ? "?" : c, 1);
    }
}

static void write_heading(Writer *report, const char *start, const char *text)
{
    writer_string(report, start);
    write_inert(report, text, true);
    writer_string(report, "\n");
}

static const char *flags_text(const Flags *flags, Arena *arena)
{
    Writer text = {.arena = arena};
    writer_format(&text, "%s%s%s", flags->strict ? " --strict" : "", flags->deterministic ? " --deterministic" : "",
                  flags->highest_precision ? " --precision=highest" : "");
    if (flags->architecture)
        writer_format(&text, " --arch=sm_%d", flags->architecture);
    if (flags->devices)
        writer_format(&text, " --devices=%d", flags->devices);
    if (flags->seed)
        writer_format(&text, " --seed=%" PRIu64, flags->seed);
    if (flags->candidate)
        writer_format(&text, " --candidate=%d", flags->candidate);
    if (flags->dependent_launch)
        writer_string(&text, " --dependent-launch");
    if (flags->disabled_passes)
        writer_format(&text, " --disable-passes=%s", flags->disabled_passes);
    return writer_text(&text);
}

static void write_number(Writer *report, ElementType type, const void *data, int64_t index)
{
    const char *text = element_text(report->arena, type, data, index);
    if (type == TYPE_PRED)
        text = *text == 't' ? "1" : "0";
    writer_string(report, strcmp(text, "-0") == 0 ? "-0.0" : text);
}

/* As a Python expression. */
static void write_array(Writer *report, const Array *array, const void *data)
{
    ElementType part = type_real_part(array->type);
    int parts = part == array->type ? 1 : 2;
    writer_format(report, "%s([", type_name(array->type));
    for (int64_t i = 0, count = dims_product(array->dims); i < count; i++) {
        writer_format(report, "%s%s", i ? ", " : "", parts == 2 ? "complex(" : "");
        for (int j = 0; j < parts; j++) {
            write_number(report, part, data, i * parts + j);
            writer_string(report, parts == 1 ? "" : j ? ")" : ", ");
        }
    }
    writer_string(report, "])");
    if (array->dims.count != 1)
        writer_format(report, ".reshape([%s])", dims_text(report->arena, array->dims));
}

static void write_result(Writer *report, const Array *array, const void *data, Tolerance tolerance)
{
    ElementType part = type_real_part(array->type);
    /* `near` allows t * (1 + |value|), which would excuse any error in values that are all small. */
    double scale = 0;
    for (int64_t i = 0, count = array_bytes(array) / type_bytes(part); i < count; i++)
        scale = fmax(scale, fmin(1, fabs(element_load_double(part, data, i))));
    writer_string(report, type_is_float(part) ? "// EXPECT: near(" : "// EXPECT: ");
    write_array(report, array, data);
    if (type_is_float(part))
        writer_format(report, ", %.2g)",
                      tolerance.has_bounds ? fmax(tolerance.absolute, tolerance.relative) : tolerance.floor * scale);
    writer_string(report, "\n");
}

static bool write_values(const Trials *trials, Module *module, Writer *report, Diag *diag)
{
    if (!interpreter_prepare(module, trials->flags->devices, true, diag))
        return false;
    Signature signature = trial_signature(module);
    void **arguments = trial_arguments(trials, signature.arguments, &module->arena, diag);
    void **results = values_allocate(signature.results, &module->arena, diag);
    RandomState random = {.seed = trials->flags->seed};
    if (!arguments || !results || !interpret_module(module, random, (const void *const *)arguments, results, diag))
        return false;
    for (int i = 0; i < signature.arguments.count; i++) {
        writer_format(report, "// INPUT: x%d = ", i);
        write_array(report, &signature.arguments.at[i], arguments[i]);
        writer_string(report, "\n");
    }
    for (int i = 0; i < signature.results.count; i++)
        write_result(report, &signature.results.at[i], results[i], flags_tolerance(trials->flags, module));
    return true;
}

void write_report(const Trials *trials, const char *fault, const char *text, Writer *report)
{
    Diag ignored = {0};
    Verdict verdict;
    const char *flags = flags_text(trials->flags, report->arena);
    write_heading(report, "// SOURCE: reduced from ", trials->flags->modules.at[0]);
    write_heading(report, "// FAULT: ", fault);

    /* A trial with no passes shows that the interpreter will finish. */
    Module *module = load_module("module", text, strlen(text), NULL, &ignored);
    if (!module || !try_compiling(trials, text, -1, &verdict, &ignored) || verdict.kind != VERDICT_PASSES ||
        !write_values(trials, module, report, &ignored))
        write_heading(report, "// RUN: %run %s", flags);
    else if (*flags)
        write_heading(report, "// FLAGS:", flags);
    writer_string(report, "// FOLDING: allowed\n");
    write_inert(report, text, false);
    module_destroy(module);
    diag_release(&ignored);
}
