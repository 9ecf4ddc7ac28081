package shop;

import java.sql.SQLException;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
record OrderController(
        CheckoutService checkout, CouponRepository coupons, ShippingClient shipping, CartService carts,
        ReceiptMailer mailer) {
    @GetMapping("/checkout")
    String checkout(int product) {
        return checkout.purchase(product);
    }

    @GetMapping("/coupon")
    int coupon(String code) throws SQLException {
        return coupons.discount(code);
    }

    @GetMapping("/shipping")
    String shipping(String postcode) throws Exception {
        return shipping.quote(postcode);
    }

    @GetMapping("/cart")
    double cart(String customer) {
        return carts.total(customer);
    }

    @GetMapping("/receipt")
    void receipt(String customer) {
        mailer.send(customer);
    }
}
