import java.nio.file.Files;
import java.nio.file.Path;
import one.profiler.AsyncProfiler;
import one.profiler.Counter;

/**
 * Works under async-profiler, and writes what that saw: Profiled FOLDER EVENT...
 *
 * <p>For each event there is EVENT-SAMPLES and EVENT-TOTAL, as .otlp and as .folded.
 */
public class Profiled {
    static final Object TILL = new Object();
    static volatile Object kept;
    static volatile long turns;

    static void spin() {
        for (long end = turns + 3_000_000; turns < end; turns++) {}
    }

    static void allocate() {
        kept = new byte[1 << 20];
    }

    static void contend() throws InterruptedException {
        Thread waiter = new Thread(() -> { synchronized (TILL) { turns++; } }, "waiter");
        synchronized (TILL) {
            waiter.start();
            while (waiter.getState() != Thread.State.BLOCKED) Thread.sleep(1);
            Thread.sleep(5);
        }
        waiter.join();
    }

    public static void main(String[] arguments) throws Exception {
        AsyncProfiler profiler = AsyncProfiler.getInstance();
        for (int at = 1; at < arguments.length; at++) {
            String event = arguments[at];
            profiler.execute("start,threads,cstack=no,event=" + event + (event.equals("alloc") ? "" : ",interval=2ms"));
            for (int round = 0; round < 5; round++) {
                spin();
                allocate();
                contend();
            }
            profiler.stop();
            for (Counter counter : Counter.values()) {
                String name = event + "-" + counter;
                Files.write(Path.of(arguments[0], name + ".otlp"), profiler.dumpOtlp(counter));
                Files.writeString(Path.of(arguments[0], name + ".folded"), profiler.dumpCollapsed(counter));
            }
        }
    }
}
