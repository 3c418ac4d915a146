/* sort and topk, by one stable merge sort. */
#include <string.h>

#include "reference/step.h"

typedef struct {
    Step *step;
    Function comparator; /* topk has none */
    int64_t *order, *spare;
} Sorter;

static bool goes_before(Sorter *sorter, int64_t first, int64_t second, bool *before)
{
    const Step *step = sorter->step;
    if (!sorter->comparator.arguments) {
        const Value *keys = step->operands[0];
        int order = scalar_total_order(keys->shape->type, element_at(keys, first), element_at(keys, second));
        *before = step->attributes->smallest ? order < 0 : order > 0;
        return true;
    }
    for (int i = 0; i < 2 * step->instr->operand_count; i++)
        sorter->comparator.arguments[i] = element_at(step->operands[i / 2], i % 2 ? second : first);
    if (!function_call(&sorter->comparator))
        return false;
    *before = *(const char *)sorter->comparator.results[0];
    return true;
}

static bool merge_sort(Sorter *sorter, int64_t *positions, int64_t count)
{
    int64_t middle = count / 2, left = 0, right = middle;
    if (count < 2)
        return true;
    if (!merge_sort(sorter, positions, middle) || !merge_sort(sorter, positions + middle, count - middle))
        return false;
    for (int64_t i = 0; i < count; i++) {
        bool takes_right = left == middle;
        if (left < middle && right < count && !goes_before(sorter, positions[right], positions[left], &takes_right))
            return false;
        sorter->spare[i] = positions[takes_right ? right++ : left++];
    }
    memcpy(positions, sorter->spare, (size_t)count * sizeof *positions);
    return true;
}

/* Sorts each line along a dimension and keeps as much of it as the result holds. */
static bool sort_lines(Sorter *sorter, int64_t along)
{
    Step *step = sorter->step;
    const Value *input = step->operands[0], *output = value_output(step->result, 0);
    Dims others = dims_complement(DIMS(along), input->shape->dims.count);
    Dims lines = dims_select(input->shape->dims, others);
    Walk from = walk_along(input, others), to = walk_along(output, others);
    int64_t length = input->shape->dims.at[along], stride = walk_all(input).steps.at[along];
    if (!(sorter->order = step_allocate(step, 2 * length, sizeof(int64_t))))
        return false;
    sorter->spare = sorter->order + length;
    FOR_EACH_INDEX(line, lines) {
        int64_t start = walk_position(&from, &line), target = walk_position(&to, &line);
        for (int64_t i = 0; i < length; i++)
            sorter->order[i] = start + i * stride;
        if (!merge_sort(sorter, sorter->order, length))
            return false;
        for (int64_t i = 0; i < output->shape->dims.at[along]; i++, target += stride) {
            for (int k = 0; k < step->instr->operand_count; k++)
                memcpy(element_at(value_output(step->result, k), target),
                       element_at(step->operands[k], sorter->order[i]), element_bytes(step->operands[k]));
            if (step->instr->op == OP_TOPK)
                ((int32_t *)step->result->elements[1]->data)[target] = (int32_t)(sorter->order[i] - start);
        }
    }
    return true;
}

bool evaluate_sort(Step *step)
{
    return sort_lines(&(Sorter){.step = step, .comparator = function_prepare(step, 0)},
                      step->attributes->dimensions.at[0]);
}

bool evaluate_topk(Step *step)
{
    return sort_lines(&(Sorter){.step = step}, step->operands[0]->shape->dims.count - 1);
}
