package shop;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Planted fault: the transaction keeps its connection while the card is charged. */
@Service
class CheckoutService {
    private final ProductRepository products;
    private final PaymentClient payments;
    private final JdbcTemplate jdbc;

    CheckoutService(ProductRepository products, PaymentClient payments, JdbcTemplate jdbc) {
        this.products = products;
        this.payments = payments;
        this.jdbc = jdbc;
    }

    @Transactional
    public String purchase(int product) {
        String receipt = payments.charge(products.find(product).cents());
        jdbc.update("INSERT INTO purchase (product, receipt) VALUES (?, ?)", product, receipt);
        return receipt;
    }
}
