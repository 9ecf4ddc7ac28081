package shop;

import org.springframework.stereotype.Service;
import org.springframework.util.ConcurrentLruCache;

@Service
class ProductPages {
    private final ConcurrentLruCache<Integer, String> pages = new ConcurrentLruCache<>(400, ProductPages::render);

    String of(int product) {
        return pages.get(product);
    }

    private static String render(int product) {
        return String.join("\n", Tiles.of("like-" + product, 100));
    }
}
