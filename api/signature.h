/* The arrays that a program takes and gives, in order. Tokens are neither. */
#ifndef HLOC_API_SIGNATURE_H
#define HLOC_API_SIGNATURE_H

#include "runtime/plan.h"

typedef struct {
    const Array *at;
    int count;
} Arrays;

typedef struct {
    Arrays arguments, results;
} Signature;

static inline Signature plan_signature(const Plan *plan)
{
    return (Signature){{plan->arguments.at, plan->arguments.count}, {plan->results.at, plan->results.count}};
}

#endif
