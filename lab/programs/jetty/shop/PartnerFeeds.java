package shop;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.zip.Deflater;

/** Planted fault: each feed compresses as one stream, and no stream is ended. Its state is in zlib's own memory. */
class PartnerFeeds {
    private final Map<Integer, Deflater> streams = new ConcurrentHashMap<>();

    int send(int feed) {
        Deflater stream = streams.computeIfAbsent(feed, key -> new Deflater(Deflater.BEST_SPEED));
        byte[] packet = new byte[16 * 1024];
        int sent = 0;
        for (byte[] page : Documents.pages("Feed " + feed, 7)) {
            stream.setInput(page);
            sent += stream.deflate(packet, 0, packet.length, Deflater.SYNC_FLUSH);
        }
        // The stream would otherwise keep the last page.
        stream.setInput(new byte[0]);
        return sent;
    }
}
