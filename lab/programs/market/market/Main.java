package market;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import jdk.jfr.Configuration;
import jdk.jfr.Recording;
import one.profiler.AsyncProfiler;

/** Serves seeded requests under both profilers, and times each route. Arguments: SEED WARM_UP REQUESTS. */
public final class Main {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static long answered;

    public static void main(String[] arguments) throws Exception {
        Random random = new Random(Long.parseLong(arguments[0]));
        List<Router.Route> routes = new Router().routes();
        List<Integer> mix = new ArrayList<>();
        for (int route = 0; route < routes.size(); route++) {
            double weight = routes.get(route).weight() * 10 * (1 + 0.03 * random.nextGaussian());
            for (int i = 0; i < Math.round(weight); i++) mix.add(route);
        }
        try (Recording recording = new Recording(Configuration.getConfiguration("default"))) {
            recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(1));
            recording.disable("jdk.InitialEnvironmentVariable");
            recording.disable("jdk.SystemProcess");
            serve(routes, mix, random, Integer.parseInt(arguments[1]));
            recording.start();
            // Loaded at the start, it would turn on DebugNonSafepoints, which JFR's users seldom have.
            AsyncProfiler profiler = AsyncProfiler.getInstance();
            profiler.execute("start,event=cpu,interval=1500us,jfr,file=async.jfr");
            List<String> times = serve(routes, mix, random, Integer.parseInt(arguments[2]));
            profiler.execute("stop");
            recording.stop();
            recording.dump(Path.of("flight.jfr"));
            Files.write(Path.of("routes.tsv"), times);
        }
    }

    /** Gives each route's name, requests and CPU nanoseconds. */
    private static List<String> serve(List<Router.Route> routes, List<Integer> mix, Random random, int count)
            throws Exception {
        long[] requests = new long[routes.size()];
        long[] nanos = new long[routes.size()];
        long now = THREADS.getCurrentThreadCpuTime();
        for (int served = 0; served < count; served++) {
            int route = mix.get(random.nextInt(mix.size()));
            answered += routes.get(route).handler().handle(random.nextInt(Fixtures.VARIANTS));
            long before = now;
            now = THREADS.getCurrentThreadCpuTime();
            requests[route]++;
            nanos[route] += now - before;
        }
        List<String> lines = new ArrayList<>();
        for (int i = 0; i < routes.size(); i++) lines.add(routes.get(i).name() + "\t" + requests[i] + "\t" + nanos[i]);
        return lines;
    }
}
