import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;

/** Fills a heap, and dumps it to FILE. */
public class Hoard {
    static class Link {
        Link next;
        int value;
    }

    static class Cart {
        final String customer;
        final List<Object> items = new ArrayList<>();

        Cart(String customer) {
            this.customer = customer;
        }
    }

    record Item(String product, Long price, int count) {}

    static Link chain;
    static final Map<String, Cart> CARTS = new HashMap<>();

    /** `list COUNT FILE` makes a linked list. `spring COUNT FILE` starts the lab's shop, and leaks carts beside it. */
    public static void main(String[] args) throws Exception {
        int count = Integer.parseInt(args[1]);
        if (args[0].equals("list")) {
            for (int i = 0; i < count; i++) {
                Link link = new Link();
                link.next = chain;
                chain = link;
            }
            fill(count / 200);
        } else {
            Class.forName("shop.ShopApplication").getMethod("main", String[].class).invoke(null, (Object) new String[0]);
            fill(count);
        }
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[2], true);
        Runtime.getRuntime().halt(0);
    }

    /** Carts get their items in no order, so that references cross the whole heap. */
    static void fill(int count) {
        Random random = new Random(1);
        List<Cart> carts = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            carts.add(new Cart("customer-" + random.nextLong()));
            CARTS.put(carts.get(i).customer, carts.get(i));
        }
        for (int i = 0; i < 2 * count; i++) {
            carts.get(random.nextInt(count)).items.add(new Item("product-" + random.nextInt(5_000), random.nextLong(), 1));
        }
    }
}
