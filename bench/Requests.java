import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Serves about 500 requests a second. Each computes and allocates under 120 frames, and then waits there for a socket: for
 * 50 ms, or one in ten for 200 ms, which the agent records. Prints the requests so far for each byte of its input.
 */
public class Requests {
    static final AtomicLong served = new AtomicLong();
    static volatile Object kept;

    static void filter(int depth, Socket downstream) throws IOException {
        if (depth > 0) {
            filter(depth - 1, downstream);
            return;
        }
        Map<String, Integer> prices = new TreeMap<>();
        for (int item = 0; item < 3_000; item++) {
            prices.merge("item-" + item * 7919 % 1_000, item, Integer::sum);
        }
        kept = prices.toString();
        downstream.getInputStream().read();
        served.incrementAndGet();
    }

    interface Step {
        void take() throws Exception;
    }

    static void repeat(Step step) {
        Thread thread = new Thread(() -> {
            try {
                while (true) step.take();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    static void serve(int workers, long waitMillis) throws IOException {
        ServerSocket server = new ServerSocket(0, workers, InetAddress.getLoopbackAddress());
        List<Socket> callers = new ArrayList<>();
        for (int number = 0; number < workers; number++) {
            Socket downstream = new Socket(server.getInetAddress(), server.getLocalPort());
            Socket caller = server.accept();
            caller.setTcpNoDelay(true);
            callers.add(caller);
            repeat(() -> filter(120, downstream));
        }
        repeat(() -> {
            for (Socket caller : callers) {
                caller.getOutputStream().write(0);
                Thread.sleep(waitMillis / workers);
            }
        });
    }

    public static void main(String[] arguments) throws IOException {
        serve(25, 50);
        serve(10, 200);
        while (System.in.read() >= 0) {
            System.out.println(served.get());
        }
    }
}
