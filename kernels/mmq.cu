// padgate's own MMQ and MUL_MAT_ID, for CUDA and HIP. `scripts/ptx` compiles it to mmq.ptx.
//
// It includes no header, because hipRTC has none, and it assumes no warp size: threads meet only at barriers. The
// kernels have llama.cpp's names, since that is how the probe knows what a kernel is for.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;

// ggml's numbers for the types.
enum weight_type { Q4_0 = 2, Q8_0 = 8, Q2_K = 10, Q4_K = 12, Q6_K = 14 };

// A block of src1 holds 128 activations: four scales, then 128 signed bytes. src1 is a series of planes, each with one
// block for every column, so a tile's blocks are adjacent.
#define BLOCK_VALUES 128
#define BLOCK_WORDS 36
#define SCALE_WORDS 4

// mul_mat_q's block has THREADS threads, and each computes one row of the result.
#define THREADS 128

static __device__ __forceinline__ u32 load16(const u8 *bytes) {
    return *(const u16 *)bytes;
}

// Weights are aligned only to two bytes.
static __device__ __forceinline__ u32 load32(const u8 *bytes) {
    return load16(bytes) | load16(bytes + 2) << 16;
}

static __device__ __forceinline__ float load_half(const u8 *bytes) {
#ifdef __HIP__
    return (float)*(const _Float16 *)bytes;
#else
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(*(const u16 *)bytes));
    return value;
#endif
}

// Adds the products of four pairs of signed bytes to `sum`.
static __device__ __forceinline__ int dot4(int a, int b, int sum) {
#ifdef __HIP__
    for (int shift = 0; shift < 32; shift += 8) {
        sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    }
    return sum;
#else
    return __dp4a(a, b, sum);
#endif
}

// Sixteen weights, each `scale * quant - offset`.
struct group {
    int quants[4];
    float scale;
    float offset;
};

// Takes `bits` bits from each of 16 bytes, starting at bit `shift`.
static __device__ __forceinline__ void unpack(int *quants, const u8 *bytes, int shift, int bits) {
#pragma unroll
    for (int word = 0; word < 4; word++) {
        quants[word] = load32(bytes + 4 * word) >> shift & 0x01010101u * ((1u << bits) - 1);
    }
}

// Decodes group number `index`, counting through all the weights.
template <weight_type type>
static __device__ __forceinline__ group load_group(const u8 *weights, unsigned long long index) {
    group g;
    const int half = index % 2, part = index % 16;
    if (type == Q4_0) {
        const u8 *block = weights + index / 2 * 18;
        unpack(g.quants, block + 2, 4 * half, 4);
        g.scale = load_half(block);
        g.offset = 8 * g.scale;
    } else if (type == Q8_0) {
        const u8 *block = weights + index / 2 * 34;
        unpack(g.quants, block + 2 + 16 * half, 0, 8);
        g.scale = load_half(block);
        g.offset = 0;
    } else if (type == Q2_K) {
        const u8 *block = weights + index / 16 * 84;
        unpack(g.quants, block + 16 + part / 8 * 32 + 16 * half, part % 8 / 2 * 2, 2);
        g.scale = load_half(block + 80) * (block[part] & 15);
        g.offset = load_half(block + 82) * (block[part] >> 4);
    } else if (type == Q4_K) {
        const u8 *block = weights + index / 16 * 144;
        const u8 *packed = block + 4 + part / 2 % 4;
        unpack(g.quants, block + 16 + part / 4 * 32 + 16 * half, part / 2 % 2 * 4, 4);
        g.scale = load_half(block) * (part < 8 ? packed[0] & 63 : packed[0] >> 6 << 4 | (packed[8] & 15));
        g.offset = load_half(block + 2) * (part < 8 ? packed[4] & 63 : packed[4] >> 6 << 4 | packed[8] >> 4);
    } else {
        const u8 *block = weights + index / 16 * 210;
        int high[4];
        unpack(g.quants, block + part / 8 * 64 + part % 4 * 16, part % 8 / 4 * 4, 4);
        unpack(high, block + 128 + part / 8 * 32 + 16 * half, part % 8 / 2 * 2, 2);
#pragma unroll
        for (int word = 0; word < 4; word++) {
            g.quants[word] |= high[word] << 4;
        }
        g.scale = load_half(block + 208) * (signed char)block[192 + part];
        g.offset = 32 * g.scale;
    }
    return g;
}

// For `padgate doctor`.
__global__ void read_byte(const u8 *source, u8 *target) {
    *target = *source;
}

// Sorts the columns of the result by expert. `ids_dst` gets the column at each sorted place, `ids_src1` its row of
// activations, and `bounds` the place at which each expert starts and the last one ends.
// A block for each expert, of THREADS threads.
__global__ void mm_ids_helper(const int *picks, int *ids_src1, int *ids_dst, int *bounds, int columns,
                              int columns_per_row) {
    __shared__ int earlier[THREADS], own[THREADS];
    const int expert = blockIdx.x, share = (columns + THREADS - 1) / THREADS;
    const int first = threadIdx.x * share, end = first + share < columns ? first + share : columns;
    int before = 0, mine = 0;
    for (int column = first; column < end; column++) {
        before += picks[column] < expert;
        mine += picks[column] == expert;
    }
    earlier[threadIdx.x] = before;
    own[threadIdx.x] = mine;
    __syncthreads();
    if (mine == 0 && threadIdx.x != 0) {
        return;
    }
    int place = 0;
    for (int thread = 0; thread < THREADS; thread++) {
        place += earlier[thread] + (thread < (int)threadIdx.x ? own[thread] : 0);
    }
    if (threadIdx.x == 0) {
        bounds[expert] = place;
        if (expert == (int)gridDim.x - 1) {
            bounds[expert + 1] = columns;
        }
    }
    for (int column = first; column < end; column++) {
        if (picks[column] == expert) {
            ids_src1[place] = column / columns_per_row;
            ids_dst[place++] = column;
        }
    }
}

// Quantises activations into src1. A thread takes 32 values; those past `k` are zeros.
__global__ void quantize_mmq_q8_1(const float *activations, const int *ids_src1, int *src1, int columns, int k,
                                  int planes) {
    const unsigned long long thread = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    const int quarter = thread % 4, column = thread / 4 % columns, plane = thread / 4 / columns;
    if (plane >= planes) {
        return;
    }
    const int start = plane * BLOCK_VALUES + quarter * 32;
    const float *row = activations + (unsigned long long)(ids_src1 ? ids_src1[column] : column) * k;
    float values[32], largest = 0;
#pragma unroll
    for (int index = 0; index < 32; index++) {
        values[index] = start < k ? row[start + index] : 0;
        largest = fmaxf(largest, fabsf(values[index]));
    }
    int *block = src1 + ((unsigned long long)plane * columns + column) * BLOCK_WORDS;
    const float inverse = largest > 0 ? 127 / largest : 0;
    block[quarter] = __float_as_int(largest / 127);
#pragma unroll
    for (int word = 0; word < 8; word++) {
        u32 packed = 0;
#pragma unroll
        for (int byte = 0; byte < 4; byte++) {
            packed |= (u32)(u8)(int)rintf(values[4 * word + byte] * inverse) << 8 * byte;
        }
        block[SCALE_WORDS + 8 * quarter + word] = packed;
    }
}

// Multiplies THREADS rows of one expert's weights by a tile of J of its columns.
// The grid is (tiles of rows, tiles of columns, experts). A dense matmul has no `ids_dst` or `bounds`.
//
// Unless it is `bounded`, it loads whole tiles of src1 and ids_dst whatever the number of columns left, as llama.cpp
// does, and relies on padding behind both.
template <weight_type type, int J, bool bounded>
__global__ void mul_mat_q(const u8 *weights, const int *src1, const int *ids_dst, const int *bounds, float *dst, int m,
                          int k, int columns) {
    const int rounds = (J * BLOCK_WORDS + THREADS - 1) / THREADS;
    __shared__ __attribute__((aligned(16))) int tile[rounds * THREADS];
    // The sum of each 16 quants of each column, which the weights' offsets multiply.
    __shared__ float totals[J * 8];
    __shared__ int ids[J];

    const int expert = blockIdx.z, thread = threadIdx.x, row = blockIdx.x * THREADS + thread;
    const int first = (bounds ? bounds[expert] : 0) + blockIdx.y * J;
    const int left = (bounds ? bounds[expert + 1] : columns) - first;
    if (left <= 0) {
        return;
    }
    if (thread < J && (!bounded || thread < left)) {
        ids[thread] = ids_dst ? ids_dst[first + thread] : first + thread;
    }

    float sums[J] = {};
    const unsigned long long first_group = ((unsigned long long)expert * m + (row < m ? row : m - 1)) * (k / 16);
    for (int start = 0; start < k; start += BLOCK_VALUES) {
        const int *blocks = src1 + ((unsigned long long)(start / BLOCK_VALUES) * columns + first) * BLOCK_WORDS;
        __syncthreads();
#pragma unroll
        for (int word = thread; word < rounds * THREADS; word += THREADS) {
            tile[word] = !bounded || word < (left < J ? left : J) * BLOCK_WORDS ? blocks[word] : 0;
        }
        __syncthreads();
        for (int index = thread; index < J * 8; index += THREADS) {
            int total = 0;
#pragma unroll
            for (int word = 0; word < 4; word++) {
                total = dot4(tile[index / 8 * BLOCK_WORDS + SCALE_WORDS + index % 8 * 4 + word], 0x01010101, total);
            }
            totals[index] = total;
        }
        __syncthreads();
#pragma unroll 1
        for (int part = 0; part < 8 && start + 16 * part < k; part++) {
            const group g = load_group<type>(weights, first_group + start / 16 + part);
#pragma unroll
            for (int column = 0; column < J; column++) {
                const int *block = tile + column * BLOCK_WORDS;
                int product = 0;
#pragma unroll
                for (int word = 0; word < 4; word++) {
                    product = dot4(g.quants[word], block[SCALE_WORDS + 4 * part + word], product);
                }
                const float scale = __int_as_float(block[part / 2]);
                sums[column] += scale * (g.scale * product - g.offset * totals[column * 8 + part]);
            }
        }
    }

#pragma unroll
    for (int column = 0; column < J; column++) {
        if (row < m && column < left) {
            dst[(unsigned long long)ids[column] * m + row] = sums[column];
        }
    }
}

#define FORM(type, J, bounded)                                                                                       \
    template __global__ void mul_mat_q<type, J, bounded>(const u8 *, const int *, const int *, const int *, float *, \
                                                         int, int, int);
#define TILE(type, J) FORM(type, J, false) FORM(type, J, true)
#define TYPE(type) TILE(type, 8) TILE(type, 16) TILE(type, 24)

// hipRTC compiles in every worker, so it is asked for one kernel at a time.
#ifdef ONLY
ONLY
#else
TYPE(Q4_0)
TYPE(Q8_0)
TYPE(Q2_K)
TYPE(Q4_K)
TYPE(Q6_K)
#endif
