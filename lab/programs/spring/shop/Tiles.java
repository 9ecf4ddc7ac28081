package shop;

import java.util.ArrayList;
import java.util.List;

/** A tile is a product's picture and description in HTML, of about a kilobyte. */
final class Tiles {
    private static final String DESCRIPTION = "A lamp of oak and linen, for a desk or a bedside. ".repeat(20);

    private Tiles() {}

    static List<String> of(String list, int count) {
        List<String> tiles = new ArrayList<>(count);
        for (int place = 0; place < count; place++) {
            tiles.add("<li id='" + list + "-" + place + "'>" + DESCRIPTION + "</li>");
        }
        return tiles;
    }
}
