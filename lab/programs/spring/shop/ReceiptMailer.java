package shop;

import java.util.concurrent.Executors;
import org.springframework.stereotype.Component;
import org.springframework.web.client.RestClient;

/** Planted fault: each receipt gets an executor that is never shut down. */
@Component
record ReceiptMailer(RestClient partners) {
    void send(String customer) {
        Executors.newFixedThreadPool(1)
                .execute(() -> partners.get().uri("/mail?to={id}", customer).retrieve().toBodilessEntity());
    }
}
