// A stable merge sort. An Item holds the keys and the element's `position` in its row. With a comparator that is not
// a strict weak order the result is unspecified, but every position in it is still within the row.

// Sorts each run of TILE items with a bitonic network whose comparisons all ascend, so that the items past the end of
// a row, whose position is at least LENGTH, never move.
template <u32 TILE, u32 LENGTH, int BLOCK, class Item, int COUNT, class Less>
DEVICE void sort_tiles(Shared<Item, COUNT> &items, Less less)
{
    __syncthreads();
#pragma unroll 1
    for (u32 run = 1; run < TILE; run *= 2)
#pragma unroll 1
        for (u32 distance = run; distance; distance /= 2) {
            for (u32 pair = threadIdx.x; pair < COUNT / 2; pair += BLOCK) {
                u32 low = 2 * pair - (pair & (distance - 1));
                u32 high = low ^ (distance == run ? 2 * run - 1 : distance);
                Item a = items.get(low), b = items.get(high);
                if (b.position < LENGTH && (b.position < a.position ? !less(a, b) : less(b, a)))
                    items.put(low, b), items.put(high, a);
            }
            __syncthreads();
        }
}

// Merges pairs of sorted runs of `run` items. Each thread finds where its COUNT results begin by a binary search.
template <u32 LENGTH, int COUNT, class Item, class Less>
DEVICE void merge_runs(const char *from, char *to, u64 row_start, u32 first, u32 run, Less less)
{
    auto item = [&](u32 position) { return load_value<Item>(from, row_start + position); };
    u32 start = first & ~(2 * run - 1), middle = min(start + run, LENGTH), end = min(middle + run, LENGTH);
    u32 rank = first - start, low = rank - min(rank, end - middle), high = min(rank, middle - start);
    while (low < high) {
        u32 taken = (low + high) / 2;
        if (less(item(middle + rank - 1 - taken), item(start + taken)))
            high = taken;
        else
            low = taken + 1;
    }
    u32 left = start + low, right = middle + rank - low;
#pragma unroll 1
    for (u32 position = first; position < min(first + COUNT, end); position++) {
        Item a = item(left < middle ? left : right), b = item(right < end ? right : left);
        bool from_right = left == middle || (right < end && less(b, a));
        store_value(to, row_start + position, from_right ? b : a);
        from_right ? right++ : left++;
    }
}
