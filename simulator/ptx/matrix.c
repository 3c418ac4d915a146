/* Tensor-core instructions. A fragment is made of 8-row tiles, one to a register: lane L holds, of row L / 4, the
 * elements that fill word L % 4. */
#include "simulator/ptx/machine.h"

enum { ROWS = 16, COLUMNS = 8, MAX_DEPTH = 16, ROW_WORDS = 4 };

static void require_whole_warp(Warp *warp, const Instruction *in, uint32_t mask)
{
    if (mask != ALL_LANES)
        warp_fail(warp, in, (u32)__builtin_ctz(mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "it needs all 32 lanes, but only 0x%08x take part", mask);
}

/* The element at a position of a register, for each lane. TF32 operands lose their low bits, unrounded. */
INLINE void decode_elements(ElementType type, const u32 *plane, int position, f32 *values)
{
    if (type == TYPE_F16)
        FOR_LANES(lane)
            values[lane] = f16_decode(plane[lane] >> 16 * position);
    else if (type == TYPE_BF16)
        FOR_LANES(lane)
            values[lane] = bf16_decode(plane[lane] >> 16 * position);
    else
        FOR_LANES(lane)
            values[lane] = f32_from_bits(plane[lane] & ~0x1fffU);
}

/* D = A B + C in f32. The tiles of A go down before they go across; those of B, which is held transposed, go across. */
VECTORISED static void multiply(Warp *warp, const Instruction *in, uint32_t mask)
{
    require_whole_warp(warp, in, mask);
    ElementType type = in->source_type->element;
    int tiles = (in->operand_count - 8) / 3, packed = 4 / type_bytes(type), depth = ROW_WORDS * packed;
    const Operand *a_tiles = &in->operands[4], *b_tiles = a_tiles + 2L * tiles, *c_tiles = b_tiles + tiles;
    f32 a[ROWS][MAX_DEPTH] = {{0}}, b[MAX_DEPTH][COLUMNS] = {{0}}, values[LANES];
    for (int position = 0; position < packed; position++)
        for (int tile = 0; tile < 3 * tiles; tile++) {
            decode_elements(type, warp_plane(warp, a_tiles[tile]), position, values);
            if (tile < 2 * tiles)
                FOR_LANES(lane)
                    a[tile % 2 * 8 + lane / 4][tile / 2 * depth + lane % 4 * packed + position] = values[lane];
            else
                FOR_LANES(lane)
                    b[(tile - 2 * tiles) * depth + lane % 4 * packed + position][lane / 4] = values[lane];
        }
    f32 product[ROWS][COLUMNS] = {{0}};
    for (int k = 0; k < tiles * depth; k++)
        for (int row = 0; row < ROWS; row++)
            for (int column = 0; column < COLUMNS; column++)
                product[row][column] += a[row][k] * b[k][column];
    u32 results[4][LANES];
    for (int i = 0; i < 4; i++) {
        const u32 *c = warp_plane(warp, c_tiles[i]);
        FOR_LANES(lane)
            put_f32(results[i], lane, product[i / 2 * 8 + lane / 4][lane % 4 * 2 + i % 2] + get_f32(c, lane));
    }
    for (int i = 0; i < 4; i++)
        memcpy(warp_plane(warp, in->operands[i]), results[i], sizeof(results[i]));
}

/* Each group of eight lanes gives the addresses of one tile's rows. */
static void load_tiles(Warp *warp, const Instruction *in, uint32_t mask)
{
    require_whole_warp(warp, in, mask);
    Request request;
    request_start(&request, warp, in, in->vector, 0);
    request.use = USE_READ;
    request.bytes = sizeof(u32) * ROW_WORDS;
    request_run(&request, warp, in->space, ALL_LANES >> (LANES - 8 * in->vector));
    for (size_t tile = 0; tile < in->vector; tile++) {
        u16 rows[8][8];
        u32 *plane = warp_plane(warp, in->operands[tile]);
        memcpy(rows, request.data + tile * sizeof(rows), sizeof(rows));
        if (in->flags & FLAG_TRANS)
            for (size_t lane = 0; lane < LANES; lane++)
                plane[lane] = rows[lane % 4 * 2][lane / 4] | (u32)rows[lane % 4 * 2 + 1][lane / 4] << 16;
        else
            memcpy(plane, rows, sizeof(rows));
    }
}

#define MMA(shape, type, operands)                                                                               \
    {                                                                                                            \
        "mma sync aligned " shape " row col f32 " type " " type " f32", operands, .execute = multiply, FLOW_WARP \
    }

const Form matrix_forms[] = {
    MMA("m16n8k16", "f16", "FFFFuuuuuuffff"),
    MMA("m16n8k16", "bf16", "FFFFuuuuuuffff"),
    MMA("m16n8k8", "tf32", "FFFFuuuuuuffff"),
    MMA("m16n8k8", "f16", "FFFFuuuffff"),
    MMA("m16n8k8", "bf16", "FFFFuuuffff"),
    MMA("m16n8k4", "tf32", "FFFFuuuffff"),
    {"ldmatrix sync aligned m8n8 x1|x2|x4 ?trans ?shared|shared::cta b16", "Va", .execute = load_tiles, FLOW_WARP},
    {0},
};
