package shop;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.stereotype.Component;

@Component
class ShippingClient {
    private final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private final String url;

    ShippingClient(@Value("${partners}") String url) {
        this.url = url;
    }

    String quote(String postcode) throws IOException, InterruptedException {
        HttpRequest request = HttpRequest.newBuilder(URI.create(url + "/shipping?postcode=" + postcode)).build();
        return http.send(request, HttpResponse.BodyHandlers.ofString()).body();
    }
}
