import java.lang.management.ManagementFactory;
import java.util.TreeMap;

/** Keeps two threads at an eighth of a core each, and makes garbage. */
public class Burn {
    static volatile int kept;

    static void work() {
        TreeMap<String, Integer> counts = new TreeMap<>();
        for (int number = 0; number < 2_000; number++) counts.merge("key" + number * 31 % 997, 1, Integer::sum);
        kept = counts.size();
    }

    static void pace() {
        long start = System.nanoTime();
        while (true) {
            work();
            long used = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
            long ahead = used * 8 - (System.nanoTime() - start);
            if (ahead > 200_000_000) java.util.concurrent.locks.LockSupport.parkNanos(ahead);
        }
    }

    public static void main(String[] arguments) {
        new Thread(Burn::pace).start();
        pace();
    }
}
