package shop;

import org.springframework.stereotype.Component;
import org.springframework.web.client.RestClient;

@Component
record TaxClient(RestClient partners) {
    double assess(int cents) {
        return Double.parseDouble(partners.get().uri("/tax?cents={cents}", cents).retrieve().body(String.class));
    }
}
