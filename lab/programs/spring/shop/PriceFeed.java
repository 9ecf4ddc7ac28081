package shop;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.stereotype.Component;

@Component
class PriceFeed {
    interface Listener {
        void priceChanged(int product, double price);
    }

    private final List<Listener> listeners = new CopyOnWriteArrayList<>();

    void addListener(Listener listener) {
        listeners.add(listener);
    }

    void publish(int product, double price) {
        listeners.forEach(listener -> listener.priceChanged(product, price));
    }
}
