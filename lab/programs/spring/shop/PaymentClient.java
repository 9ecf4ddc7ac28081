package shop;

import org.springframework.stereotype.Component;
import org.springframework.web.client.RestClient;

@Component
record PaymentClient(RestClient partners) {
    String charge(int cents) {
        return partners.get().uri("/payments?cents={cents}", cents).retrieve().body(String.class);
    }
}
