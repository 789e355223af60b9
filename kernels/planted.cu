// Tiny kernels for `padgate doctor --planted`. Each has one fault if `faulty`, and is otherwise its correct twin.
// `scripts/ptx` compiles them to planted.ptx.

typedef unsigned char u8;
typedef unsigned long long u64;

// `buffer` has `size` bytes. `sink` takes 64 bytes that nothing uses.
#define PARAMETERS volatile u8 *buffer, u64 size, u8 *sink, float *dst
#define PLANT(name)                                          \
    template <bool faulty> __global__ void name(PARAMETERS); \
    template __global__ void name<false>(PARAMETERS);        \
    template __global__ void name<true>(PARAMETERS);         \
    template <bool faulty> __global__ void name(PARAMETERS)

// The fault is in how the host launches it.
PLANT(read_last) {
    if (threadIdx.x == 0 && blockIdx.y == 0) {
        *sink = buffer[size - 1];
    }
}

PLANT(read_past) {
    *sink = buffer[size - 1 + faulty];
}

PLANT(write_past) {
    buffer[size - 1 + faulty] = buffer[size - 1];
}

PLANT(read_before) {
    *sink = buffer[-(int)faulty];
}

// `size` is just over 2^31.
PLANT(narrow_offset) {
    *sink = faulty ? buffer[(int)(size - 1)] : buffer[size - 1];
}

// `size` is 61.
PLANT(shared_past) {
    __shared__ volatile u8 tile[61];
    tile[size - 1 + faulty] = 1;
}

PLANT(misaligned) {
    *sink = *(volatile unsigned *)(buffer + (faulty ? size / size : 0));
}

// The next three take 64 threads. All of those write one value to `flag`, which is no race.
PLANT(race_in_block) {
    __shared__ volatile int tile[64], flag;
    flag = 1;
    tile[threadIdx.x] = threadIdx.x + flag;
    if (!faulty) {
        __syncthreads();
    }
    sink[threadIdx.x] = tile[63 - threadIdx.x];
}

PLANT(race_in_warp) {
    __shared__ volatile int tile[64];
    tile[threadIdx.x] = threadIdx.x + 1;
#ifndef __HIP__
    if (!faulty) {
        __syncwarp();
    }
#endif
    sink[threadIdx.x] = tile[threadIdx.x ^ 1];
}

PLANT(missed_barrier) {
    if (threadIdx.x < 64 - faulty) {
        __syncthreads();
    }
    sink[threadIdx.x] = 1;
}

// Sets the bytes of one float, less the last if faulty, and adds none of it to the result. It reads the next float too,
// which is never set, and discards it.
template <bool faulty>
static __device__ __forceinline__ void add_nothing(volatile u8 *bytes, u8 *sink, float *dst) {
    for (int byte = 0; byte < 4 - faulty; byte++) {
        bytes[byte] = 0x80;
    }
    *dst += 0 * ((volatile float *)bytes)[0];
    *sink = bytes[4];
}

PLANT(unset_scratch) {
    add_nothing<faulty>(buffer, sink, dst);
}

PLANT(unset_shared) {
    __shared__ __attribute__((aligned(4))) volatile u8 tile[8];
    add_nothing<faulty>(tile, sink, dst);
}

PLANT(change_input) {
    buffer[size - 1] ^= faulty;
}

// The next two make the result, from a copy of it in `buffer`.
PLANT(skip_last) {
    for (u64 index = 0; index < size / 4 - faulty; index++) {
        dst[index] = ((volatile float *)buffer)[index];
    }
}

// A block for each SM. The faulty one is right only if the values divide evenly among them.
PLANT(split_by_sms) {
    const u64 values = size / 4, share = (values + (faulty ? 0 : gridDim.x - 1)) / gridDim.x;
    for (u64 index = blockIdx.x * share; index < (blockIdx.x + 1) * share && index < values; index++) {
        dst[index] = ((volatile float *)buffer)[index];
    }
}

// `buffer` holds the picks, and `size` is the length of a column. The faulty one drops the first token's second column
// if its two experts are the same.
PLANT(drop_repeat) {
    const volatile int *picks = (volatile int *)buffer;
    for (u64 row = 0; row < size && faulty && picks[0] == picks[1]; row++) {
        dst[size + row] = 0;
    }
}
