package shop;

import java.time.Instant;
import java.util.Map;
import java.util.TreeMap;

/** Planted fault: every parcel's last scan is kept, long after its delivery. */
final class ScanHistory {
    private static final int PARCELS_IN_A_LORRY = 300;

    private record Scan(Instant time, int lorry, int gate) {}

    private static final Map<String, Scan> BY_PARCEL = new TreeMap<>();

    private ScanHistory() {}

    static synchronized int unload(int lorry) {
        for (int place = 0; place < PARCELS_IN_A_LORRY; place++) {
            long parcel = 340_000_000_000L + (long) lorry * PARCELS_IN_A_LORRY + place;
            BY_PARCEL.put("JD" + parcel, new Scan(Instant.now(), lorry, place % 8));
        }
        return BY_PARCEL.size();
    }
}
