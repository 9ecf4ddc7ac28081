package market;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import market.Fixtures.Line;
import market.Fixtures.Order;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

final class Orders {
    private static final Logger LOG = LoggerFactory.getLogger(Orders.class);
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final BigDecimal TAX = new BigDecimal("0.19");

    record Refund(int order, String email, long cents) {}

    private final Fixtures data;
    private final List<String> bodies = new ArrayList<>();

    Orders(Fixtures data) throws IOException {
        this.data = data;
        for (Order order : data.orders) bodies.add(JSON.writeValueAsString(order));
    }

    int place(int request) throws IOException {
        Order order = decode(bodies.get(request));
        return confirm(order, total(order)).length;
    }

    int history(int request) throws IOException {
        return JSON.writeValueAsBytes(data.page(request, 20)).length;
    }

    int refund(int request) throws IOException {
        Order order = decode(bodies.get(request));
        return auditRecord(new Refund(order.id(), order.email(), total(order).unscaledValue().longValue())).length();
    }

    int priceCart(int request) {
        BigDecimal sum = BigDecimal.ZERO;
        for (Order order : data.page(request, 12)) sum = sum.add(discount(order, total(order)));
        return sum.intValue();
    }

    private Order decode(String body) throws IOException {
        return JSON.readValue(body, Order.class);
    }

    private byte[] confirm(Order order, BigDecimal total) throws IOException {
        return JSON.writeValueAsBytes(Map.of("order", order, "total", total));
    }

    private String auditRecord(Refund refund) throws IOException {
        return JSON.writeValueAsString(refund);
    }

    private BigDecimal total(Order order) {
        BigDecimal total = BigDecimal.ZERO;
        for (Line line : order.lines()) {
            total = total.add(withTax(BigDecimal.valueOf(line.cents() * line.quantity(), 2)));
        }
        return total;
    }

    private BigDecimal withTax(BigDecimal net) {
        return net.add(net.multiply(TAX)).setScale(2, RoundingMode.HALF_EVEN);
    }

    private BigDecimal discount(Order order, BigDecimal total) {
        int percent = Math.min(order.lines().size() / 4, 6);
        LOG.debug("Discount for order {}", order.id());
        return total.multiply(BigDecimal.valueOf(100 - percent)).divide(BigDecimal.valueOf(100), RoundingMode.DOWN);
    }
}
