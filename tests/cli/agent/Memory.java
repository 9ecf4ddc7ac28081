import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Prints the most that its heap may hold. Then takes 64 MiB for each byte of its input: of heap for 'h', else outside it. */
public class Memory {
    static final List<Object> kept = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        System.out.println(Runtime.getRuntime().maxMemory());
        for (int kind; (kind = System.in.read()) >= 0; ) {
            if (kind == 'h') {
                byte[] bytes = new byte[64 << 20];
                Arrays.fill(bytes, (byte) 1);
                kept.add(bytes);
            } else {
                kept.add(ByteBuffer.allocateDirect(64 << 20));
            }
        }
    }
}
