/* The SSA IR: a module holds computations, and a computation holds instructions in an order in which every operand
 * comes before its users. Everything lives in the module's arena. */
#ifndef HLOC_IR_IR_H
#define HLOC_IR_IR_H

#include "ir/attributes.h"
#include "ir/op.h"
#include "support/arrays/split.h"
#include "support/diag.h"
#include "support/map.h"

typedef struct Computation Computation;
typedef struct Instr Instr;
typedef struct Use Use;

/* What passes have established about a module. The verifier checks each one in every computation. */
typedef enum {
    /* No call, asynchronous wrapper, copy-start or fusion from the input is left. */
    IR_CALLS_INLINED = 1 << 0,
    /* Only ops that the backend has code for are left. */
    IR_EXPANDED = 1 << 1,
    /* No tuple is nested. A tuple is only a root, a while's state, a branch's operand or several results of one op;
     * `tuple` instructions build those, and get-tuple-element alone reads them. The state of a while and the operands
     * and results of branches are always tuples, with a `tuple` instruction of their own. Entry parameters are arrays,
     * and the entry's root is a `tuple` instruction. No token, barrier or copy from the input is left. */
    IR_TUPLES_FLAT = 1 << 2,
    /* Every array is row-major, so a bitcast is a reshape that shares its operand's buffer. */
    IR_LAYOUTS_ASSIGNED = 1 << 3,
    /* Every reduce is over adjacent dimensions. Its elements may be combined in any order, and its init values any
     * number of times. */
    IR_REDUCTIONS_NORMAL = 1 << 4,
    /* Outside fusions, only fusions compute. */
    IR_FUSED = 1 << 5,
    /* The order of instructions is the order of execution. */
    IR_SCHEDULED = 1 << 6,
    /* No buffer that must be overwritten is still needed. */
    IR_COPIES_INSERTED = 1 << 7,
    /* Instr.places is set outside fusions. */
    IR_BUFFERS_ASSIGNED = 1 << 8,
    /* Nothing computes on an array of no elements. One is only an entry parameter or a constant, read by the entry's
     * root or a custom call, or else a custom call's result. */
    IR_NO_EMPTY_ARRAYS = 1 << 9,
    /* Dots, scatters and scalar computations have the forms that the emitters take, and no topk is left. */
    IR_LOWERED = 1 << 10,
    /* Every factorization or solve is a call of a library. */
    IR_SOLVERS_CALLED = 1 << 11,
    /* Every Fourier transform is a call of cuFFT. */
    IR_TRANSFORMS_CALLED = 1 << 15,
    /* Module.device_count and the splits are settled, and the module is the program of one device: no region is left.
     */
    IR_PER_DEVICE = 1 << 16,
    /* Every device is a replica, and groups list them. Collectives split and join dimension 0, and reduce as
     * collective_reduces_natively allows, each operand in its own type. */
    IR_COLLECTIVES_LEGAL = 1 << 17,
    /* Every collective is a start and a done. */
    IR_COLLECTIVES_ASYNCHRONOUS = 1 << 18,
    /* No rng is left. */
    IR_RNG_EXPANDED = 1 << 19,
    /* No array has an emulated type. */
    IR_TYPES_NATIVE = 1 << 20,
} Property;

/* What a pass breaks when it adds or removes instructions with no regard for kernels, order or buffers. */
enum { IR_FUSED_AND_LATER = IR_FUSED | IR_SCHEDULED | IR_COPIES_INSERTED | IR_BUFFERS_ASSIGNED };

/* An attribute with no effect on values, kept as written: metadata, sharding, origin, and any that is unknown. */
typedef struct Annotation {
    const char *name, *text;
    const struct Annotation *next;
} Annotation;

typedef enum { PLACE_TEMP, PLACE_ARGUMENT, PLACE_RESULT, PLACE_CONSTANT } PlaceKind;

/* Where buffer assignment put an array. */
typedef struct {
    PlaceKind kind;
    int64_t position;      /* a byte offset among the temporaries, or the number of an argument or result */
    const Instr *constant; /* PLACE_CONSTANT */
} Place;

/* One operand of one instruction, linked into the list of uses of that operand's value. */
struct Use {
    Instr *user;
    Use *next, *previous;
};

/* What a walk over a computation reads comes first, so that it takes one line of the cache. */
struct Instr {
    Op op;
    int id; /* unique in the computation and below its id_limit: an index for side tables */
    Instr *previous, *next;
    int operand_count, use_count, called_count;
    /* Its only reader may take it before it is rounded, or in a fast form. A clone inherits this, so whoever makes a
     * second copy of a value, or stores it beside a reader, clears it. */
    bool may_be_inexact;
    unsigned char hero_of; /* the KernelShape in which threads compute it together, in a fusion or one to come */
    const Shape *shape;
    const Attributes *attributes;

    Instr **operands; /* change them through instr_set_operand */
    Use *operand_uses;
    Use *first_use;

    /* while: condition, body. conditional: the branches, or true then false. select-and-scatter: select, scatter.
     * Several instructions may call one computation. */
    Computation **called;
    Computation *parent; /* NULL once removed */

    const char *name; /* need not be unique; the printers make it so */
    /* A constant's elements in row-major order, whatever its layout. NULL if the text left them out. */
    const void *literal;
    Location location;
    const Annotation *annotations;
    const Place *places; /* one for each output of instr_results */
};

struct Computation {
    const char *name; /* need not be unique */
    int id;           /* unique in the module and below its id_limit */
    Module *module;
    Location location;
    Instr *first, *last, *root;
    VEC(Instr *) parameters; /* by number */
    int instr_count, id_limit;
    /* Of the body of a fusion that a pass made: what the pass found, which is all that the backend asks. It is the
     * hero, unless the header of that pass names another type. No later pass rewrites such a body. */
    const void *match;
};

typedef VEC(Instr *) InstrList;
typedef VEC(Computation *) ComputationList;

/* `input_output_alias`: the caller gives up an argument so that a result may take its buffer. Both are counted as
 * leaves, depth-first over all the entry's parameters and over its result. */
typedef struct {
    int result, argument;
    bool must_alias;
} Donation;

struct Module {
    Arena arena;
    const char *name;
    Computation *entry;
    int id_limit;
    unsigned properties;

    VEC(Donation) donations;
    int64_t replica_count, partition_count; /* 0 where the header does not say */
    bool is_scheduled;                      /* the header said so; IR_SCHEDULED is for our own schedule */
    const Annotation *annotations;          /* the rest of the header */
    const char *debug_tables;               /* FileNames to StackFrames as written, or NULL */
    int64_t temp_bytes;                     /* with IR_BUFFERS_ASSIGNED */
    double tolerance; /* the floor of its Tolerance before the pipeline, which changes types and hides dots */

    /* With IR_PER_DEVICE. The host's arrays are stacked, or split as these say if they are not NULL. */
    int device_count;
    bool is_stacked;
    Split *argument_splits, *result_splits;

    /* With IR_TYPES_NATIVE, tuples of the arrays as the caller sees them, where the entry has only their bytes. */
    const Shape *declared_arguments, *declared_results; /* NULL if no type was emulated */

    Map array_shapes, tuple_shapes, attributes;
    const Attributes *no_attributes;
    Writer attribute_key;
};

/* The body may remove the current instruction, and insert before it, but must not remove the one that follows. */
#define FOR_EACH_INSTR(instr, computation)                                                       \
    for (Instr *instr = (computation)->first, *instr##_next = instr ? instr->next : NULL; instr; \
         instr = instr##_next, instr##_next = instr ? instr->next : NULL)
#define FOR_EACH_INSTR_IN(instr, computations)                                                                       \
    for (ComputationList instr##_rest = (computations); instr##_rest.count; instr##_rest.at++, instr##_rest.count--) \
        FOR_EACH_INSTR(instr, *instr##_rest.at)
#define FOR_EACH_INSTR_REVERSE(instr, computation)                                                  \
    for (Instr *instr = (computation)->last, *instr##_next = instr ? instr->previous : NULL; instr; \
         instr = instr##_next, instr##_next = instr ? instr->previous : NULL)
/* The body may redirect the current use. */
#define FOR_EACH_USE(use, instr)                                                   \
    for (Use *use = (instr)->first_use, *use##_next = use ? use->next : NULL; use; \
         use = use##_next, use##_next = use ? use->next : NULL)

/* The shape that the caller knows for an argument or a result whose shape in the entry is `own`. */
static inline const Shape *module_declared_shape(const Module *module, bool of_result, int number, const Shape *own)
{
    const Shape *declared = of_result ? module->declared_results : module->declared_arguments;
    return declared ? declared->elements[number] : own;
}

Module *module_create(const char *name);
void module_destroy(Module *module);
/* The computations that the entry reaches, callees before callers. A module has no others. */
ComputationList module_computations(const Module *module, Arena *arena);
/* The same from any computation, which comes last. */
ComputationList computations_under(Computation *top, Arena *arena);
/* Only the entry and the computations of whiles, conditionals and calls: those whose instructions become launches. */
ComputationList module_control_computations(const Module *module, Arena *arena);

Computation *computation_create(Module *module, const char *name);
/* A copy that shares the computations that it calls. */
Computation *computation_clone(const Computation *computation);
/* Restores operands before users, moving as little as it can. Returns an instruction on a cycle, or NULL. */
Instr *computation_sort(Computation *computation);
/* Removes what neither the root nor a side effect needs. Parameters stay. */
void computation_remove_dead(Computation *computation);

/* Makes an instruction and places it before `before`, or last. Operands may be NULL until instr_set_operand.
 * The caller lists a parameter in computation->parameters, as build_parameter does. */
Instr *instr_create(Computation *computation, Instr *before, Op op, const Shape *shape, Instr *const *operands,
                    int operand_count);
void instr_set_operand(Instr *instr, int position, Instr *operand);
void instr_set_called(Instr *instr, Computation *const *called, int count);
/* A get-tuple-element that reads that element, or NULL. Nothing else may read the tuple. */
Instr *instr_find_output(const Instr *tuple, int element);
/* Redirects every use, and the root, to `replacement`, but for the uses by `replacement` itself. */
void instr_replace_uses(Instr *instr, Instr *replacement);
/* The same, and removes the instruction. */
void instr_replace(Instr *instr, Instr *replacement);
/* The instruction must have no uses. */
void instr_remove(Instr *instr);
/* Moves it before `before`, or last. */
void instr_move(Instr *instr, Instr *before);
/* Looks inside called computations too. */
bool instr_has_side_effect(const Instr *instr);
/* Whether it works element by element and calls nothing. */
bool instr_is_elementwise(const Instr *instr);
/* Whether each element of the result is one element of the only operand. */
bool instr_is_view(const Instr *instr);
/* The value of an array that repeats one real constant, else NaN. */
double uniform_value(const Instr *instr);
/* Whether a scalar computation is made of elementwise ops alone, so that it could be applied to whole arrays. */
bool is_elementwise_computation(const Computation *computation);
/* The op, if the computation only applies one commutative op to its two parameters; or else OP_COUNT. */
Op sole_operation(const Computation *computation);

/* The text of an annotation, or NULL. */
const char *annotation_find(const Annotation *list, const char *name);
/* A list with that annotation replaced, added at the end, or removed if `text` is NULL. Lists are immutable. */
const Annotation *annotation_set(Module *module, const Annotation *list, const char *name, const char *text);

static inline int use_position(const Use *use)
{
    return (int)(use - use->user->operand_uses);
}

/* The user of an instruction that has one use and is not the root, or NULL. */
static inline Instr *instr_only_user(const Instr *instr)
{
    return instr->use_count == 1 && instr != instr->parent->root ? instr->first_use->user : NULL;
}

static inline ElementType instr_type(const Instr *instr)
{
    return instr->shape->type;
}

/* The shape of what an instruction makes. Most starts have a shape that pairs that with their operands. */
static inline const Shape *instr_results(const Instr *instr)
{
    bool is_paired =
        instr->op == OP_ASYNC_START || instr->op == OP_ALL_GATHER_START || instr->op == OP_COLLECTIVE_PERMUTE_START;
    return is_paired ? instr->shape->elements[1] : instr->shape;
}

static inline int instr_rank(const Instr *instr)
{
    return instr->shape->dims.count;
}

#endif
