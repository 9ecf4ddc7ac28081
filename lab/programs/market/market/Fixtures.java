package market;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** The same catalogue and orders in every run. */
final class Fixtures {
    static final int VARIANTS = 256;
    private static final String[] SYLLABLES = {"ka", "lo", "mi", "ren", "tas", "vo", "pel", "dur", "si", "nob", "fa"};

    record Product(int id, String title, String category, long cents, int grams) {}

    record Line(int product, String title, int quantity, long cents) {}

    record Order(int id, String email, String postcode, List<Line> lines) {}

    private final Random random = new Random(1);
    final List<String> words = new ArrayList<>();
    final List<Product> products = new ArrayList<>();
    final List<Order> orders = new ArrayList<>();

    Fixtures() {
        for (int i = 0; i < 400; i++) words.add(pick(SYLLABLES) + pick(SYLLABLES) + pick(SYLLABLES));
        for (int i = 0; i < 2000; i++) {
            products.add(new Product(i, phrase(4), words.get(i % 24), 99 + random.nextInt(9000), random.nextInt(4000)));
        }
        for (int i = 0; i < VARIANTS; i++) {
            List<Line> lines = new ArrayList<>();
            for (int n = 10 + random.nextInt(20); n > 0; n--) {
                Product product = products.get(random.nextInt(products.size()));
                lines.add(new Line(product.id(), product.title(), 1 + random.nextInt(5), product.cents()));
            }
            orders.add(new Order(i, phrase(1) + "@" + phrase(1) + ".example", "AB" + i % 90 + " 4CD", lines));
        }
    }

    List<Order> page(int first, int count) {
        List<Order> page = new ArrayList<>();
        for (int i = 0; i < count; i++) page.add(orders.get((first + i) % VARIANTS));
        return page;
    }

    String phrase(int length) {
        List<String> chosen = new ArrayList<>();
        for (int i = 0; i < length; i++) chosen.add(words.get(random.nextInt(words.size())));
        return String.join(" ", chosen);
    }

    private String pick(String[] choices) {
        return choices[random.nextInt(choices.length)];
    }
}
