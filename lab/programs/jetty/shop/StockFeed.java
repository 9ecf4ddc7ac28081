package shop;

import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;

/** Planted fault: a subscriber's thread outlives the subscriber. */
class StockFeed {
    private final List<BlockingQueue<String>> subscribers = new CopyOnWriteArrayList<>();

    int subscribe(int item) {
        BlockingQueue<String> updates = new LinkedBlockingQueue<>(List.of("subscribed"));
        subscribers.add(updates);
        new Thread(() -> forward(item, updates)).start();
        return subscribers.size();
    }

    private void forward(int item, BlockingQueue<String> updates) {
        try {
            while (true) {
                System.out.println("Item " + item + ": " + updates.take());
            }
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }
}
