package shop;

import org.springframework.stereotype.Component;

/** Planted fault: a page size of 0 loops for ever. */
@Component
class Paginator {
    long countPages(long items, int size) {
        long pages = 0;
        for (long left = items; left > 0; left -= size) {
            pages++;
        }
        return pages;
    }
}
