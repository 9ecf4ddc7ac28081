package shop;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

class Invoice {
    private static final String TERMS = String.join(" ", Collections.nCopies(20, "Payable within 30 days."));

    final long created = System.nanoTime();
    private final List<String> lines;

    Invoice(int number, int lineCount) {
        lines = new ArrayList<>(lineCount);
        for (int line = 0; line < lineCount; line++) {
            lines.add(number + "/" + line + " " + TERMS);
        }
    }

    int total() {
        return 700 * lines.size();
    }
}
