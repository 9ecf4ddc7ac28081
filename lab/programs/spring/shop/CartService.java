package shop;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.stereotype.Service;

/** Planted fault: before JDK 24, a virtual thread keeps its carrier while it holds the cart's monitor. */
@Service
class CartService {
    private static class Cart {
        int cents = 2500;
    }

    private final Map<String, Cart> carts = new ConcurrentHashMap<>();
    private final TaxClient tax;

    CartService(TaxClient tax) {
        this.tax = tax;
    }

    double total(String customer) {
        Cart cart = carts.computeIfAbsent(customer, key -> new Cart());
        synchronized (cart) {
            return cart.cents + tax.assess(cart.cents);
        }
    }
}
