package shop;

import java.io.IOException;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.BasicHttpClientResponseHandler;

/** Planted fault: its client keeps the library's default of five connections to a host. */
record CarrierClient(HttpClient http, String url) {
    String track(int parcel) throws IOException {
        return http.execute(new HttpGet(url + "/tracking?parcel=" + parcel), new BasicHttpClientResponseHandler());
    }
}
