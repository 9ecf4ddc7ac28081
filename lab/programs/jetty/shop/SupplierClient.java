package shop;

import java.io.IOException;
import org.apache.hc.client5.http.HttpResponseException;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.BasicHttpClientResponseHandler;

/** Planted fault: `restock` tries again by calling itself, with no limit. */
record SupplierClient(HttpClient http, String url) {
    String order(int item) throws IOException {
        return http.execute(new HttpGet(url + "/orders?item=" + item), new BasicHttpClientResponseHandler());
    }

    String price(int item) throws IOException {
        return http.execute(new HttpGet(url + "/prices?item=" + item), new BasicHttpClientResponseHandler());
    }

    String restock(int item) throws IOException {
        try {
            return http.execute(new HttpGet(url + "/restock?item=" + item), new BasicHttpClientResponseHandler());
        } catch (HttpResponseException refused) {
            return restock(item);
        }
    }
}
