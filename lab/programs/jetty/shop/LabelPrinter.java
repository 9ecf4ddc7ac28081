package shop;

import java.io.IOException;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.BasicHttpClientResponseHandler;

/** Prints one label at a time. */
record LabelPrinter(HttpClient http, String url) {
    String print(int parcel) throws IOException {
        return http.execute(new HttpGet(url + "/printer?parcel=" + parcel), new BasicHttpClientResponseHandler());
    }
}
