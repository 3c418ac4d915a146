#include "tools/regress/regress.h"

#include <string.h>

#include "support/os/file.h"
#include "tools/report/report.h"

/* XML holds only UTF-8, and no control character but for white space. */
static const char *xml_text(const char *text, size_t length, Arena *arena)
{
    Writer out = {.arena = arena};
    json_t *utf8 = json_text(arena_substring(arena, text, length));
    for (const char *c = json_string_value(utf8); c && *c; c++)
        if (strchr("<>&\"", *c))
            writer_format(&out, "&#%d;", *c);
        else
            writer_bytes(&out, (unsigned char)*c < ' ' && *c != '\n' && *c != '\t' ? "?" : c, 1);
    json_decref(utf8);
    return writer_text(&out);
}

static void write_case(Writer *xml, const Outcome *outcome)
{
    const char *cause = outcome->cause, *tag = outcome->kind == OUTCOME_FAIL ? "failure" : "skipped";
    writer_format(xml, "<testcase classname=\"regressions\" name=\"%s\" time=\"%.2f\">",
                  xml_text(outcome->path, strlen(outcome->path), xml->arena), outcome->seconds);
    if (outcome->kind != OUTCOME_PASS)
        writer_format(xml, "<%s message=\"%s\">%s</%s>", tag, xml_text(cause, strcspn(cause, "\n"), xml->arena),
                      xml_text(cause, strlen(cause), xml->arena), tag);
    writer_string(xml, "</testcase>\n");
}

bool junit_write(const Outcome *outcomes, int count, const char *path, Diag *diag)
{
    Writer xml = {.arena = &(Arena){0}};
    int counts[OUTCOME_COUNT] = {0};
    double seconds = 0;
    for (int i = 0; i < count; i++)
        counts[outcomes[i].kind]++, seconds += outcomes[i].seconds;
    writer_string(&xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    writer_format(&xml, "<testsuite name=\"regressions\" tests=\"%d\" failures=\"%d\" skipped=\"%d\" time=\"%.2f\">\n",
                  count, counts[OUTCOME_FAIL], counts[OUTCOME_SKIP], seconds);
    for (int i = 0; i < count; i++)
        write_case(&xml, &outcomes[i]);
    writer_string(&xml, "</testsuite>\n</testsuites>\n");
    bool ok = file_write(path, xml.data, xml.length, diag);
    arena_release(xml.arena);
    return ok;
}
