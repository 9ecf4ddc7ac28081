import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.locks.LockSupport;

/**
 * Computes under a deep stack, allocates, collects, and waits in each way that Flight Recorder notes. It rests from the end
 * of its input, and prints how often it parked in `nap`.
 */
public class Work {
    static volatile Object kept;
    static volatile boolean ending;
    static int naps;

    static void descend(int depth) {
        if (depth > 0) {
            descend(depth - 1);
            return;
        }
        for (int turn = 0; turn < 200_000; turn++) kept = Integer.toString(turn * 31).concat("-").hashCode();
    }

    static void nap() {
        long start = System.nanoTime();
        LockSupport.parkNanos(150_000_000);
        if (System.nanoTime() - start > 140_000_000) naps++;
    }

    static synchronized void hold() throws InterruptedException {
        Thread.sleep(50);
    }

    static void receive(Socket socket) throws Exception {
        socket.getInputStream().read();
    }

    /** No JDK can unmount a virtual thread that is in a static initialiser. */
    static class Pinned implements Runnable {
        static class Slow {
            static {
                LockSupport.parkNanos(100_000_000);
            }
        }

        public void run() {
            kept = new Slow();
        }
    }

    interface Step {
        void take() throws Exception;
    }

    static Thread repeat(String name, Step step) {
        Thread thread = new Thread(() -> {
            try {
                while (!ending) step.take();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        // The test says when the recording has begun.
        System.in.read();
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Socket socket = new Socket(server.getInetAddress(), server.getLocalPort());
        Socket peer = server.accept();
        try {
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, new Pinned());
        } catch (NoSuchMethodException | java.lang.reflect.InvocationTargetException older) {
        }
        Thread napper = repeat("napper", Work::nap);
        repeat("holder", Work::hold);
        repeat("holder", Work::hold);
        repeat("sender", () -> {
            Thread.sleep(150);
            peer.getOutputStream().write(0);
        });
        repeat("receiver", () -> receive(socket));
        repeat("worker", () -> {
            descend(200);
            Thread.sleep(5);
        });
        while (System.in.read() >= 0) {}
        ending = true;
        napper.join();
        System.out.println(naps);
        Thread.sleep(3_600_000);
    }
}
