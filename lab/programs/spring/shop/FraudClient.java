package shop;

import org.springframework.stereotype.Component;
import org.springframework.web.client.RestClient;

@Component
record FraudClient(RestClient partners) {
    double score(String customer) {
        return Double.parseDouble(partners.get().uri("/fraud?customer={id}", customer).retrieve().body(String.class));
    }
}
