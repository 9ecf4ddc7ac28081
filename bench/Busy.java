import java.util.concurrent.locks.LockSupport;

/** Burns CPU down many call paths, beside idle threads: java Busy.java SECONDS BUSY_THREADS IDLE_THREADS */
public class Busy {
    static volatile Object kept;

    static long left(long seed, int depth) {
        return depth == 0 ? mix(seed) : branch(seed * 31 + 1, depth - 1) + 1;
    }

    static long right(long seed, int depth) {
        return depth == 0 ? mix(~seed) : branch(seed * 17 + 3, depth - 1) + 2;
    }

    static long branch(long seed, int depth) {
        return depth < 10 && (seed >> 7 & 1) == 0 ? left(seed, depth) : right(seed, depth);
    }

    static long mix(long seed) {
        for (int turn = 0; turn < 500; turn++) {
            seed = seed * 6364136223846793005L ^ seed >>> 29;
        }
        return seed;
    }

    static void start(int threads, Runnable step) {
        for (int number = 0; number < threads; number++) {
            Thread thread = new Thread(() -> {
                while (true) {
                    step.run();
                }
            });
            thread.setDaemon(true);
            thread.start();
        }
    }

    static void rest(int depth) {
        if (depth == 0) {
            LockSupport.park();
        } else {
            rest(depth - 1);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        start(Integer.parseInt(arguments[1]), () -> kept = branch(System.nanoTime(), 20));
        start(Integer.parseInt(arguments[2]), () -> rest(30));
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000L;
        while (System.nanoTime() < end) {
            kept = new byte[200_000];
            Thread.sleep(10);
        }
    }
}
