package shop;

import java.lang.ref.SoftReference;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.stereotype.Service;

/** Keeps pictures for as long as the collector has room for them. */
@Service
class Thumbnails {
    private static final int SIDE = 192;

    private final Map<Integer, SoftReference<int[]>> pictures = new ConcurrentHashMap<>();

    int[] of(int product) {
        SoftReference<int[]> kept = pictures.get(product);
        int[] pixels = kept == null ? null : kept.get();
        if (pixels == null) {
            pixels = new int[SIDE * SIDE];
            Arrays.fill(pixels, product);
            pictures.values().removeIf(picture -> picture.refersTo(null));
            pictures.put(product, new SoftReference<>(pixels));
        }
        return pixels;
    }
}
