package shop;

import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Planted fault: a visit never ends. */
final class Visits {
    record Visit(Instant start, List<String> recommendations) {}

    private static final Map<String, Visit> BY_VISITOR = new ConcurrentHashMap<>();

    private Visits() {}

    static Visit of(String visitor) {
        return BY_VISITOR.computeIfAbsent(visitor, key -> new Visit(Instant.now(), Tiles.of(key, 48)));
    }
}
