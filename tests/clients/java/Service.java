import io.pyroscope.labels.v2.LabelsSet;
import io.pyroscope.labels.v2.Pyroscope;

/** A service for the stock Pyroscope agent, which works until its input ends. */
public class Service {
    static byte[] kept;

    static void javaHot() {
        kept = new byte[4 << 20];
        for (int i = 0; i < 60_000_000; i++) {
            kept[i & 1023] += i;
        }
    }

    static void work() {
        try {
            while (true) {
                Pyroscope.LabelsWrapper.run(new LabelsSet("route", "/cart"), Service::javaHot);
                Thread.sleep(400);
            }
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread worker = new Thread(Service::work, "worker");
        worker.setDaemon(true);
        worker.start();
        System.in.readAllBytes();
    }
}
