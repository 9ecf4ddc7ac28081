package shop;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;

/** A list lives for a few seconds, which is long enough to be promoted. */
class PickLists {
    private static final Duration LIFETIME = Duration.ofSeconds(3);

    private record PickList(List<byte[]> pages, Instant expiry) {}

    private final Deque<PickList> active = new ArrayDeque<>();

    synchronized int start(int wave) {
        Instant now = Instant.now();
        active.removeIf(list -> list.expiry().isBefore(now));
        active.add(new PickList(Documents.pages("Wave " + wave, 50), now.plus(LIFETIME)));
        return active.size();
    }
}
