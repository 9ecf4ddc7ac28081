package shop;

import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.springframework.stereotype.Service;

/** Planted fault: each answer is kept in case its request is repeated, and none expires. */
@Service
class RefundService {
    private final Map<String, byte[]> answers = new HashMap<>();

    synchronized byte[] refund(String idempotencyKey) {
        return answers.computeIfAbsent(idempotencyKey, RefundService::creditNote);
    }

    private static byte[] creditNote(String key) {
        return String.join("\n", Tiles.of(key, 48)).getBytes(StandardCharsets.UTF_8);
    }
}
