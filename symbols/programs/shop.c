/* `discount` is always inlined into `price`, which is never inlined. */
#include <stdio.h>
#include <stdlib.h>

static inline __attribute__((always_inline)) long discount(long amount) {
    return amount % 7 * amount / 13;
}

__attribute__((noinline)) long price(long items) {
    long total = 0;
    for (long item = 0; item < items; item++) {
        total += discount(item + total);
    }
    return total;
}

int main(int count, char **arguments) {
    printf("%ld\n", price(count > 1 ? atol(arguments[1]) : 0));
    return 0;
}
