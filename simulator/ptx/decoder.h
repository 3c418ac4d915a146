/* The state shared by decode.c, which reads a kernel's statements, and operands.c, which reads an instruction's. */
#ifndef HLOC_SIMULATOR_PTX_DECODER_H
#define HLOC_SIMULATOR_PTX_DECODER_H

#include "simulator/ptx/reader.h"

typedef struct Scope {
    Map symbols;
    const struct Scope *parent;
} Scope;

/* A branch whose label may not have been seen yet. */
typedef struct {
    int instruction;
    Token label;
    const Scope *scope;
} Jump;

typedef struct {
    Reader reader;
    PtxModule *module;
    Arena *scratch;
    Kernel *kernel;
    Scope *scope;
    VEC(Instruction) code;
    VEC(Jump) jumps;
    VEC(uint32_t) constants;
    Map constant_words;
    Map placed_shared; /* the module's shared arrays that this kernel uses */
    int register_count;
    Operand specials[SPECIAL_COUNT];
    uint32_t local_top, shared_top;
    int depth; /* of scopes and calls */
} Decoder;

/* In the scope and those around it, then in the module. NULL if there is none. */
const Symbol *decoder_find(const Decoder *decoder, const Scope *scope, Token name);
/* Gives a shared array its place in the kernel. */
uint32_t decoder_place_shared(Decoder *decoder, Declaration declaration);
/* Makes the next instruction to be appended branch to the label that the reader is at. */
void decoder_read_label(Decoder *decoder);
Operand decoder_read_operand(Decoder *decoder, const PtxType *type);
/* Reads up to the semicolon, as the letters of a Form say. */
void decoder_read_operands(Decoder *decoder, Instruction *in, const char *letters);

#endif
