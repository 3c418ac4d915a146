/* What the key of a tensor says: the name of an argument, or a place in an order. */
#ifndef HLOC_API_TENSORS_KEYS_H
#define HLOC_API_TENSORS_KEYS_H

#include "api/tensors/tensor.h"

enum { NO_ARGUMENT = -1 };

/* A key such as in_12. */
typedef struct {
    size_t stem_length;
    int number;    /* negative if the key does not end in one */
    bool is_plain; /* the stem says no more than "argument" */
    bool is_numpy; /* arr_N, which np.savez makes up */
} Numbering;

Numbering key_numbering(const char *key);
/* Whether two names differ first in a number, and the first one's is the greater. */
bool names_descend(const char *first, const char *second);
/* A name without its punctuation and the ending that makes it unique. */
const char *name_words(Arena *arena, const char *name);
/* For each tensor, the argument that its key names, or NO_ARGUMENT. NULL if two name the same one. */
const int *find_named_arguments(Tensors tensors, Arrays arguments, Arena *arena, Diag *diag);

/* Where the tensors of the file that starts at `first` end. */
static inline int end_of_file(Tensors tensors, int first)
{
    int end = first + 1;
    while (end < tensors.count && tensors.at[end].file == tensors.at[first].file)
        end++;
    return end;
}

#endif
