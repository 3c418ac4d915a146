#include "ir/op.h"

#include <string.h>

const OpInfo op_table[OP_COUNT] = {
#define X(id, name, arity, types, rule, traits) {name, arity, types, traits},
    OPS(X)
#undef X
};

bool op_from_name(const char *name, size_t length, Op *op)
{
    for (int i = 0; length && i < OP_COUNT; i++)
        if (op_table[i].name[0] == name[0] && strlen(op_table[i].name) == length &&
            !memcmp(op_table[i].name, name, length)) {
            *op = (Op)i;
            return true;
        }
    return false;
}
