package shop;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.TimeUnit;

/** A draft lives for a few seconds, which is long enough to be promoted. */
class Drafts {
    private static final long LIFETIME_NANOS = TimeUnit.SECONDS.toNanos(3);

    private final Deque<Invoice> open = new ArrayDeque<>();

    synchronized int open(int number) {
        long now = System.nanoTime();
        open.removeIf(draft -> now - draft.created > LIFETIME_NANOS);
        open.add(new Invoice(number, 500));
        return open.size();
    }
}
