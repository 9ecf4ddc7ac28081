package shop;

import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Planted fault: a camera that reconnects gets a new link, and the old link keeps its direct buffer. */
class CameraLinks {
    private static final int FRAME_BYTES = 256 * 1024;

    private final Map<Integer, ByteBuffer> frames = new ConcurrentHashMap<>();

    int connect(int link) {
        return frames.computeIfAbsent(link, key -> ByteBuffer.allocateDirect(FRAME_BYTES)).remaining();
    }
}
