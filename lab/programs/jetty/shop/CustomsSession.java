package shop;

import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.ByteBuffer;

/** Planted fault: it signs out in its finalizer, over the network. */
class CustomsSession {
    private final ByteBuffer form = ByteBuffer.allocate(256 * 1024);
    private final String url;

    CustomsSession(String url) {
        this.url = url;
    }

    int declare(int parcel) {
        return form.putInt(parcel).position();
    }

    @Override
    @SuppressWarnings({"deprecation", "removal"})
    protected void finalize() throws IOException {
        try (InputStream answer = URI.create(url + "/sign-out").toURL().openStream()) {
            answer.readAllBytes();
        }
    }
}
