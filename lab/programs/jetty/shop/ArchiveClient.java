package shop;

import java.io.IOException;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.BasicHttpClientResponseHandler;

record ArchiveClient(HttpClient http, String url) {
    String store(String name) throws IOException {
        return http.execute(new HttpGet(url + "/archive?name=" + name), new BasicHttpClientResponseHandler());
    }
}
