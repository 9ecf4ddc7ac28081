package shop;

import java.io.IOException;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.BasicHttpClientResponseHandler;

/** Planted fault: the queue has no bound, so it grows for as long as the partner refuses. */
class Outbox {
    private record Notice(int parcel, List<byte[]> attachments) {}

    private final Queue<Notice> pending = new LinkedBlockingQueue<>();
    private final HttpClient http;
    private final String url;

    Outbox(HttpClient http, String url) {
        this.http = http;
        this.url = url;
        Executors.newSingleThreadScheduledExecutor().scheduleWithFixedDelay(this::flush, 1, 1, TimeUnit.SECONDS);
    }

    int add(int parcel) {
        pending.add(new Notice(parcel, Documents.pages("Parcel " + parcel, 5)));
        return pending.size();
    }

    private void flush() {
        try {
            for (Notice next = pending.peek(); next != null; next = pending.peek()) {
                HttpGet request = new HttpGet(url + "/notices?parcel=" + next.parcel());
                http.execute(request, new BasicHttpClientResponseHandler());
                pending.remove();
            }
        } catch (IOException refused) {
            System.err.println("Notices will be sent again: " + refused.getMessage());
        }
    }
}
