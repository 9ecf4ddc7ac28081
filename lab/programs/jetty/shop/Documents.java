package shop;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

final class Documents {
    private static final String ROW = "%-99s\n".formatted("4006381333931;Lamp, oak and linen;aisle 12;50 units");

    private Documents() {}

    /** A page is 100 rows of 100 bytes. */
    static byte[] page(String title) {
        return (title + "\n" + ROW.repeat(100)).getBytes(StandardCharsets.UTF_8);
    }

    static List<byte[]> pages(String title, int count) {
        List<byte[]> pages = new ArrayList<>(count);
        for (int number = 1; number <= count; number++) {
            pages.add(page(title + ", page " + number));
        }
        return pages;
    }
}
