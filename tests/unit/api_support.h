/* For the tests of hloc.h. */
#ifndef HLOC_TESTS_UNIT_API_SUPPORT_H
#define HLOC_TESTS_UNIT_API_SUPPORT_H

#include <string.h>

#include "api/hloc.h"
#include "tests/unit/runtime_support.h"

static inline void expect_outcome(hloc_error *error, const char *text, int line)
{
    if (text ? !error || !strstr(hloc_error_message(error), text) : error != NULL)
        fail_msg("line %d: wanted \"%s\", and got \"%s\"", line, text ? text : "no error", hloc_error_message(error));
    hloc_error_free(error);
}

#define OK(call) expect_outcome(call, NULL, __LINE__)
#define FAILS(call, text) expect_outcome(call, text, __LINE__)

static inline hloc_error *compile(const char *text, hloc_model **compiled)
{
    hloc_options options = {sizeof options, .architecture = 80};
    return hloc_compile("test.hlo", text, strlen(text), &options, compiled);
}

#endif
