package shop;

import java.util.Arrays;

/** Planted fault: a chart is made for one request, and listens for ever. */
class PriceChart {
    private static final int HOURS = 270 * 24;

    private final int product;
    private final double[] hourly = new double[HOURS];

    PriceChart(int product, PriceFeed feed) {
        this.product = product;
        Arrays.fill(hourly, product);
        feed.addListener(this::update);
    }

    double average() {
        return Arrays.stream(hourly).average().orElseThrow();
    }

    private void update(int changed, double price) {
        if (changed == product) {
            hourly[HOURS - 1] = price;
        }
    }
}
