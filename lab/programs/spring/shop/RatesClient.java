package shop;

import org.springframework.stereotype.Component;
import org.springframework.web.client.RestClient;

@Component
record RatesClient(RestClient partners) {
    double fetch(String currency) {
        return Double.parseDouble(partners.get().uri("/rates?to={code}", currency).retrieve().body(String.class));
    }
}
