// Wide loads and stores. A thread works on several adjacent elements at once, its components.

// Repeats a statement with `v` as each component's number. Plain repetition compiles faster than a loop to unroll.
// clang-format off
#define COMPONENT(n, ...) { constexpr u32 v = n; __VA_ARGS__; }
#define EACH2(...) COMPONENT(0, __VA_ARGS__) COMPONENT(1, __VA_ARGS__)
#define EACH4(...) EACH2(__VA_ARGS__) COMPONENT(2, __VA_ARGS__) COMPONENT(3, __VA_ARGS__)
#define EACH8(...) EACH4(__VA_ARGS__) COMPONENT(4, __VA_ARGS__) COMPONENT(5, __VA_ARGS__) COMPONENT(6, __VA_ARGS__) COMPONENT(7, __VA_ARGS__)
#define EACH16(...) EACH8(__VA_ARGS__) COMPONENT(8, __VA_ARGS__) COMPONENT(9, __VA_ARGS__) COMPONENT(10, __VA_ARGS__) \
    COMPONENT(11, __VA_ARGS__) COMPONENT(12, __VA_ARGS__) COMPONENT(13, __VA_ARGS__) COMPONENT(14, __VA_ARGS__) COMPONENT(15, __VA_ARGS__)
// clang-format on
#define UNROLLED _Pragma("unroll")

extern __shared__ __align__(16) char dynamic_shared[];

// The compiler has to assume that this changes the array.
DEVICE void touch(const void *array)
{
    asm volatile("" ::"l"(array) : "memory");
}

// Under dependent launch a kernel may start early. It then waits, and lets the next kernel start early in turn. An
// array that seemed never to change would be read with ld.global.nc, which ptxas moves across the wait.
template <class... T> DEVICE void await_earlier_kernels(const T *...arrays)
{
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
    (touch(arrays), ...);
}

// Any value as 32-bit words, which is how it crosses a shuffle or shared memory.
template <class T> union Words {
    static constexpr int COUNT = (sizeof(T) + 3) / 4;
    u32 word[COUNT];
    T value;
};

template <class T> DEVICE Words<T> words_of(const T &value)
{
    Words<T> words = {};
    words.value = value;
    return words;
}

// For a struct that goes to memory. The compiler may otherwise skip the store of a word of padding, yet still load it.
template <class T> DEVICE Words<T> all_words_of(const T &value)
{
    Words<T> words = words_of(value);
    if constexpr (alignof(T) > 4)
        UNROLLED for (int i = 0; i < Words<T>::COUNT; i++) asm("" : "+r"(words.word[i]));
    return words;
}

// `address` is a multiple of ALIGNMENT bytes. Each access is as wide as that allows.
template <int ALIGNMENT, int COUNT> DEVICE void load_words(u32 (&word)[COUNT], const void *address)
{
    UNROLLED for (int i = 0; i < COUNT; i += ALIGNMENT / 4)
    {
        if constexpr (ALIGNMENT == 16) {
            uint4 x = static_cast<const uint4 *>(address)[i / 4];
            word[i] = x.x, word[i + 1] = x.y, word[i + 2] = x.z, word[i + 3] = x.w;
        } else if constexpr (ALIGNMENT == 8) {
            uint2 x = static_cast<const uint2 *>(address)[i / 2];
            word[i] = x.x, word[i + 1] = x.y;
        } else {
            word[i] = static_cast<const u32 *>(address)[i];
        }
    }
}

template <int ALIGNMENT, int COUNT> DEVICE void store_words(void *address, const u32 (&word)[COUNT])
{
    UNROLLED for (int i = 0; i < COUNT; i += ALIGNMENT / 4)
    {
        if constexpr (ALIGNMENT == 16)
            static_cast<uint4 *>(address)[i / 4] = uint4{word[i], word[i + 1], word[i + 2], word[i + 3]};
        else if constexpr (ALIGNMENT == 8)
            static_cast<uint2 *>(address)[i / 2] = uint2{word[i], word[i + 1]};
        else
            static_cast<u32 *>(address)[i] = word[i];
    }
}

// Components that are not `wanted` become zero.
template <int ALIGNMENT, class T, int N>
DEVICE void load_vector(T (&components)[N], const T *address, bool wanted = true)
{
    constexpr int SIZE = sizeof(T);
    u32 word[N * SIZE / 4] = {};
    if (wanted)
        load_words<ALIGNMENT>(word, address);
    UNROLLED for (int v = 0; v < N; v++)
    {
        if constexpr (is_same<T, f32>) {
            components[v] = __uint_as_float(word[v]);
        } else if constexpr (SIZE <= 4) {
            components[v] = T(Bits<T>(word[v * SIZE / 4] >> v * SIZE % 4 * 8));
        } else {
            Words<T> element;
            UNROLLED for (int i = 0; i < SIZE / 4; i++) element.word[i] = word[v * SIZE / 4 + i];
            components[v] = element.value;
        }
    }
}

// The element at `offset`, which lies beside this thread's vector. The lane STEP away mostly holds it, as the `edge` of
// its own vector, and only otherwise is it loaded. A thread that holds no edge gives -1 as its offset.
template <int STEP, class T> DEVICE T load_beside(const T *address, s32 offset, bool wanted, T edge, s32 edge_offset)
{
    u32 lanes = __activemask(), neighbour = (threadIdx.x + STEP) % 32;
    u32 source = lanes >> neighbour & 1 ? neighbour : threadIdx.x % 32;
    bool is_held = __shfl_sync(lanes, edge_offset, source) == offset;
    Words<T> held = words_of(edge);
    held.word[0] = __shfl_sync(lanes, held.word[0], source);
    return wanted && !is_held ? *address : held.value;
}

// Each element in memory gives REPEATS components in a row, as a byte does that holds several narrow numbers.
template <int ALIGNMENT, int REPEATS, class T, int N>
DEVICE void load_repeated(T (&components)[N], const T *address, bool wanted)
{
    T elements[N / REPEATS];
    load_vector<ALIGNMENT>(elements, address, wanted);
    UNROLLED for (int v = 0; v < N; v++) components[v] = elements[v / REPEATS];
}

// Components of f32 are rounded to a 16-bit T two at a time.
template <int ALIGNMENT, class T, class Component, int N>
DEVICE void store_vector(T *address, const Component (&components)[N])
{
    constexpr int SIZE = sizeof(T);
    u32 word[N * SIZE / 4] = {};
    UNROLLED for (int v = 0; v < N; v += is_same<T, Component> ? 1 : 2)
    {
        if constexpr (is_same<T, bf16> && is_same<Component, f32>)
            asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word[v / 2]) : "f"(components[v + 1]), "f"(components[v]));
        else if constexpr (is_same<T, f16> && is_same<Component, f32>)
            asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word[v / 2]) : "f"(components[v + 1]), "f"(components[v]));
        else if constexpr (SIZE < 4)
            word[v * SIZE / 4] |= u32(Bits<T>(components[v])) << v * SIZE % 4 * 8;
        else
            UNROLLED for (int i = 0; i < SIZE / 4; i++) word[v * SIZE / 4 + i] = words_of(components[v]).word[i];
    }
    store_words<ALIGNMENT>(address, word);
}

// Element `position` of an array of any T in scratch memory, moved in accesses as wide as its size allows.
template <class T> constexpr int WIDEST_ACCESS = sizeof(Words<T>) % 16 == 0 ? 16 : sizeof(Words<T>) % 8 == 0 ? 8 : 4;

template <class T> DEVICE T load_value(const char *scratch, u64 position)
{
    Words<T> words;
    load_words<WIDEST_ACCESS<T>>(words.word, scratch + position * sizeof(words));
    return words.value;
}

template <class T> DEVICE void store_value(char *scratch, u64 position, const T &value)
{
    store_words<WIDEST_ACCESS<T>>(scratch + position * sizeof(Words<T>), all_words_of(value).word);
}

// SIZE values in shared memory, kept word by word so that adjacent positions lie in adjacent banks for any type.
template <class T, int SIZE> struct Shared {
    u32 word[Words<T>::COUNT][SIZE];

    DEVICE void put(u32 position, const T &value)
    {
        Words<T> words = all_words_of(value);
        UNROLLED for (int i = 0; i < Words<T>::COUNT; i++) word[i][position] = words.word[i];
    }

    DEVICE T get(u32 position) const
    {
        Words<T> words;
        UNROLLED for (int i = 0; i < Words<T>::COUNT; i++) words.word[i] = word[i][position];
        return words.value;
    }
};

// One stretch of shared memory for the tile of each part of a kernel, as a block runs only one part.
constexpr int COMMON_TILE_WORDS = 64 * 65;

DEVICE u32 *common_words()
{
    __shared__ u32 words[COMMON_TILE_WORDS];
    return words;
}

template <class Tile> DEVICE Tile &common_tile()
{
    static_assert(sizeof(Tile) <= COMMON_TILE_WORDS * sizeof(u32));
    return *reinterpret_cast<Tile *>(common_words());
}

// Replaces *address by update(*address), atomically. T has 2, 4 or 8 bytes.
template <class T, class Update> DEVICE void atomic_update(T *address, Update update)
{
    Bits<T> *cell = reinterpret_cast<Bits<T> *>(address);
    Bits<T> seen = *static_cast<volatile Bits<T> *>(cell), assumed;
    do {
        assumed = seen;
        seen = atomicCAS(cell, assumed, bits_of(update(bit_cast<T>(assumed))));
    } while (seen != assumed);
}

template <class T, int N> struct Packed {
    T at[N];
};

// T is f16, or from sm_90 on bf16.
template <class T, int N> DEVICE void atomic_add_pairs(T *address, const T (&components)[N])
{
    UNROLLED for (int v = 0; v < N; v += 2)
    {
        u32 pair = u32(components[v]) | u32(components[v + 1]) << 16;
        if constexpr (is_same<T, f16>)
            asm volatile("red.add.noftz.f16x2 [%0], %1;" ::"l"(address + v), "r"(pair) : "memory");
        else
            asm volatile("red.add.noftz.bf16x2 [%0], %1;" ::"l"(address + v), "r"(pair) : "memory");
    }
}
