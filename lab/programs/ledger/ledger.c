// Books as many orders as its argument says.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

INLINED uint64_t checksum(uint64_t x) {
    for (int i = 0; i < 1500; i++) x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
    return x;
}

APART uint64_t parse_order(uint64_t x) {
    for (int i = 0; i < 1500; i++) x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    return x;
}

APART uint64_t check_stock(uint64_t x) {
    for (int i = 0; i < 1200; i++) x = (x ^ x >> 23) * 0x2127599bf4325c37;
    return x;
}

APART uint64_t price_order(uint64_t x) {
    for (int i = 0; i < 4500; i++) x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x;
}

APART uint64_t store_order(uint64_t x) {
    for (int i = 0; i < 1000; i++) x = (x ^ x >> 33) * 0xff51afd7ed558ccd;
    return checksum(x);
}

APART uint64_t render_receipt(uint64_t x) {
    for (int i = 0; i < 1300; i++) x = (x ^ x >> 32) * 0xc4ceb9fe1a85ec53;
    return x;
}

APART uint64_t serve(uint64_t x) {
    return render_receipt(store_order(price_order(check_stock(parse_order(x))))) + 1;
}

int main(int count, char **arguments) {
    uint64_t total = 1;
    for (long orders = count > 1 ? atol(arguments[1]) : 0; orders > 0; orders--) total = serve(total);
    fprintf(stderr, "%llu\n", (unsigned long long)total);
}
