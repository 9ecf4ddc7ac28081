package shop;

import java.io.IOException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.BasicHttpClientResponseHandler;

/** Planted fault: a worker sleeps between attempts, so a subscriber that is down takes all of them. */
class EventDispatcher {
    private static final int ATTEMPTS = 5;

    private final ExecutorService workers = Executors.newFixedThreadPool(8);
    private final HttpClient http;
    private final String url;

    EventDispatcher(HttpClient http, String url) {
        this.http = http;
        this.url = url;
    }

    String publish(int parcel) {
        workers.submit(() -> deliver(parcel));
        return "accepted";
    }

    private boolean deliver(int parcel) throws InterruptedException {
        for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
            try {
                http.execute(new HttpGet(url + "/events?parcel=" + parcel), new BasicHttpClientResponseHandler());
                return true;
            } catch (IOException failed) {
                backOff(attempt);
            }
        }
        return false;
    }

    private void backOff(int attempt) throws InterruptedException {
        Thread.sleep(1000L << attempt);
    }
}
