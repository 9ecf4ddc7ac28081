package market;

import com.google.common.cache.CacheBuilder;
import com.google.common.cache.CacheLoader;
import com.google.common.cache.LoadingCache;
import market.Fixtures.Line;
import market.Fixtures.Order;

final class Shipping {
    private final Fixtures data;
    private final LoadingCache<String, Integer> zones = CacheBuilder.newBuilder()
            .maximumSize(Long.parseLong(System.getenv().getOrDefault("CACHE_SIZE", "1000")))
            .build(CacheLoader.from(this::nearestDepot));

    Shipping(Fixtures data) {
        this.data = data;
    }

    int quote(int request) {
        int cents = 0;
        for (Order order : data.page(request, 20)) {
            cents += parcels(order) * (300 + zones.getUnchecked(order.postcode()));
        }
        return cents;
    }

    int planTour(int request) {
        int[] stops = data.page(request, 40).stream().mapToInt(order -> order.email().hashCode() & 0xffff).toArray();
        untangle(stops);
        return stops[1];
    }

    private int parcels(Order order) {
        int parcels = 1;
        int room = 20000;
        for (Line line : order.lines()) {
            int grams = data.products.get(line.product()).grams() * line.quantity();
            if (grams > room) {
                parcels++;
                room = 20000;
            }
            room -= grams;
        }
        return parcels;
    }

    private int nearestDepot(String postcode) {
        int place = postcode.hashCode() & 0xffff;
        int nearest = 0;
        for (int depot = 1; depot < 600; depot++) {
            if (distance(place, depot * 109) < distance(place, nearest * 109)) nearest = depot;
        }
        return nearest;
    }

    private void untangle(int[] stops) {
        for (int pass = 0; pass < 4; pass++) {
            for (int i = 1; i < stops.length - 2; i++) {
                for (int j = i + 1; j < stops.length - 1; j++) {
                    double now = distance(stops[i - 1], stops[i]) + distance(stops[j], stops[j + 1]);
                    if (distance(stops[i - 1], stops[j]) + distance(stops[i], stops[j + 1]) < now) reverse(stops, i, j);
                }
            }
        }
    }

    private void reverse(int[] stops, int from, int to) {
        for (; from < to; from++, to--) {
            int stop = stops[from];
            stops[from] = stops[to];
            stops[to] = stop;
        }
    }

    private double distance(int from, int to) {
        int east = (from >> 8) - (to >> 8);
        int north = (from & 0xff) - (to & 0xff);
        return Math.sqrt(east * east + north * north);
    }
}
