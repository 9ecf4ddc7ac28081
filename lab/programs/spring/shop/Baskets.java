package shop;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.stereotype.Service;

/** A basket lives for a few seconds, which is long enough to be promoted. */
@Service
class Baskets {
    private static final Duration LIFETIME = Duration.ofSeconds(3);

    private record Basket(List<String> offers, Instant expiry) {}

    private final Map<String, Basket> open = new ConcurrentHashMap<>();

    int open(String customer) {
        Instant now = Instant.now();
        open.values().removeIf(basket -> basket.expiry().isBefore(now));
        open.put(customer, new Basket(Tiles.of(customer, 500), now.plus(LIFETIME)));
        return open.size();
    }
}
