package shop;

import java.util.Hashtable;
import java.util.Map;

/** Planted fault: every invoice stays in memory. */
final class InvoiceArchive {
    private static final Map<Integer, Invoice> ISSUED = new Hashtable<>();

    private InvoiceArchive() {}

    static int issue(int number) {
        return ISSUED.computeIfAbsent(number, key -> new Invoice(key, 50)).total();
    }
}
