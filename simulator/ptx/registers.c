/* Giving planes to registers. PTX has a new register for nearly every value, and a plane for each would not stay in the
 * host's cache, so those that live within one basic block share planes. */
#include "simulator/ptx/instruction.h"

typedef struct {
    bool seen, lasting, placed;
    int block, last_use;
    uint32_t word;
} Register;

/* Free planes and pairs of planes. */
typedef VEC(uint32_t) FreeWords;

/* The operands, then the guard. */
static Operand *operand_at(Instruction *in, int position)
{
    return position < in->operand_count ? &in->operands[position] : &in->guard;
}

static void find_lifetimes(Arena *scratch, Instruction *code, int count, Register *registers)
{
    bool *is_target = ARENA_ARRAY(scratch, bool, count);
    for (int i = 0; i < count; i++)
        if (code[i].flow == FLOW_BRANCH)
            is_target[code[i].target] = true;
    /* A branch out of a block does not end it: only a way in matters. Results come first, so go backwards. */
    for (int i = 0, block = 0; i < count; i++) {
        block += is_target[i];
        for (int position = code[i].operand_count; position >= 0; position--) {
            const Operand *operand = operand_at(&code[i], position);
            if (!operand->is_register)
                continue;
            Register *item = &registers[operand->word];
            item->lasting |= item->seen ? item->block != block : !operand->written || code[i].guard.is_register;
            item->seen = true;
            item->block = block;
            item->last_use = i;
        }
    }
}

uint32_t assign_registers(Arena *scratch, Instruction *code, int count, Kernel *kernel, int register_count)
{
    Register *registers = ARENA_ARRAY(scratch, Register, register_count + 1);
    FreeWords free_words[2] = {{0}};
    uint32_t words = 0;
    find_lifetimes(scratch, code, count, registers);
    for (int i = 0; i < count; i++) {
        Instruction *in = &code[i];
        for (int position = 0; position <= in->operand_count; position++) {
            const Operand *operand = operand_at(in, position);
            Register *item = &registers[operand->is_register ? operand->word : 0];
            if (!operand->is_register || item->placed)
                continue;
            bool reuse = !item->lasting && free_words[operand->wide].count;
            item->word = reuse ? VEC_POP(&free_words[operand->wide]) : words;
            item->placed = true;
            words += reuse ? 0 : LANES << operand->wide;
        }
        for (int position = 0; position <= in->operand_count; position++) {
            Operand *operand = operand_at(in, position);
            if (!operand->is_register)
                continue;
            Register *item = &registers[operand->word];
            operand->word = item->word;
            in->in_place |= position && operand->word == in->operands[0].word;
            if (!item->lasting && item->last_use == i)
                VEC_PUSH(scratch, &free_words[operand->wide], item->word);
            item->last_use -= item->last_use == i;
        }
    }
    for (int i = 0; i < kernel->presets.count; i++)
        kernel->presets.at[i].word = registers[kernel->presets.at[i].word].word;
    /* A function may read a plane past a narrow operand, and ignore it. */
    return words + LANES;
}
