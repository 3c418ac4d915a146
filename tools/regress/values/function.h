/* The functions that a report's values may call. */
#ifndef HLOC_TOOLS_REGRESS_VALUES_FUNCTION_H
#define HLOC_TOOLS_REGRESS_VALUES_FUNCTION_H

#include "tools/regress/values/calculator.h"

enum { MOST_PARAMETERS = 4 };

typedef struct Function Function;

/* An argument that was left out, or is None, is NULL. */
typedef struct {
    Calculator *c;
    const Function *function;
    Datum *given[MOST_PARAMETERS];
} Call;

struct Function {
    const char *name;
    /* Their names. One after ? may be left out, and one after * takes all that is left. `a` is made an array. */
    const char *parameters;
    Datum *(*run)(Call *call);
    Arithmetic op;
    double (*of_real)(double);
    bool is_bare; /* it needs no `np.` */
};

/* Each ends with a row of zeros. */
extern const Function making_functions[], moving_functions[], computing_functions[];

/* Reading arguments. `otherwise` stands for one that was left out. */
ElementType argument_type(Calculator *c, const Datum *datum, ElementType otherwise);
Dims argument_integers(Calculator *c, Datum *datum);
Dims argument_axes(Calculator *c, Datum *datum, int rank);
int argument_axis(Calculator *c, Datum *datum, int otherwise, int rank);
/* A new array of that type and shape, from a value that broadcasts to it. */
Datum *datum_filled(Calculator *c, Dims dims, Datum *value, ElementType type);

#endif
