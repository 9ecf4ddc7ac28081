import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.*;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;
import javax.management.ObjectName;

/** `Planted FAULTS OUT` plants each fault, then dumps its heap to OUT.hprof. `shapes` adds a histogram in OUT.txt. */
public class Planted {
    static class Session {
        final byte[] payload = new byte[400];
        final Map<String, Object> attributes = new HashMap<>();
    }

    static class Sessions {
        static final Map<Integer, Session> ALL = new HashMap<>();
        static final List<Session> AUDITED = new ArrayList<>();
    }

    static class Widget {
        final long[] pixels = new long[250];

        void refresh() {}
    }

    static class Bus {
        final List<Runnable> listeners = new CopyOnWriteArrayList<>();
    }

    static class Order {
        final byte[] lines = new byte[100_000];
    }

    static class Orders {
        final List<Order> recent = new ArrayList<>();
    }

    static class Mailer {
        final Executor senders = Executors.newFixedThreadPool(1, work -> daemon(work, "sender"));
    }

    static class Row {
        final String region = new String("a region with a name that every row repeats in full".toCharArray());
        final List<Object> notes = new ArrayList<>(100);
    }

    static class Link {
        Link next;
    }

    public static class Plugin {}

    static class PluginLoader extends ClassLoader {
        Object load(byte[] code) throws Exception {
            return defineClass("Planted$Plugin", code, 0, code.length).getConstructor().newInstance();
        }
    }

    // Fields whose order and padding differ between JDKs.
    static class Byte1 { byte a; }
    static class Byte2 extends Byte1 { byte b; }
    static class Long3 extends Byte2 { long c; Object d; }
    static class Short4 extends Long3 { short e; boolean f; }
    static class Long1 { long a; }
    static class Int2 extends Long1 { int b; }
    static class Softly { final byte[] bytes = new byte[1 << 20]; }
    static class Weakly {}
    static class Garbage {}

    static final String SECRET = new StringBuilder("terces-detnalp").reverse().toString();
    static final ThreadLocal<List<Order>> HISTORY = ThreadLocal.withInitial(ArrayList::new);
    static final Bus BUS = new Bus();
    static final Map<String, Object> BEANS = new ConcurrentHashMap<>();
    static final List<Object> PLUGINS = new ArrayList<>(), BUFFERS = new ArrayList<>(), ROWS = new ArrayList<>();
    static Object[] shapes;
    static Link chain;

    static Thread daemon(Runnable work, String name) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        return thread;
    }

    static void deadlock(Lock first, Lock second, Phaser both) {
        first.lock();
        both.arriveAndAwaitAdvance();
        second.lock();
    }

    static void plant(String fault) throws Exception {
        switch (fault) {
            case "sessions":
                for (int i = 0; i < 18_000; i++) Sessions.ALL.put(i, new Session());
                for (Session session : Sessions.ALL.values()) session.attributes.put(SECRET, SECRET);
                break;
            case "audited":
                Sessions.AUDITED.addAll(Sessions.ALL.values());
                break;
            case "listeners":
                for (int i = 0; i < 3_000; i++) BUS.listeners.add(new Widget()::refresh);
                break;
            case "bean":
                for (int i = 0; i < 300; i++) BEANS.put("bean" + i, new Object());
                Orders orders = new Orders();
                BEANS.put("orders", orders);
                for (int i = 0; i < 60; i++) orders.recent.add(new Order());
                break;
            case "backlog":
                Mailer mailer = new Mailer();
                BEANS.put("mailer", mailer);
                mailer.senders.execute(() -> new Phaser(2).arriveAndAwaitAdvance());
                for (int i = 0; i < 60; i++) mailer.senders.execute(new Order()::toString);
                break;
            case "locals":
                ExecutorService pool = Executors.newFixedThreadPool(70, work -> daemon(work, "worker"));
                for (int i = 0; i < 70; i++) pool.submit(() -> HISTORY.get().add(new Order())).get();
                break;
            case "loaders":
                byte[] code = Files.readAllBytes(Paths.get(Planted.class.getResource("Planted$Plugin.class").toURI()));
                for (int i = 0; i < 40; i++) PLUGINS.add(new PluginLoader().load(code));
                break;
            case "direct":
                for (int i = 0; i < 32; i++) BUFFERS.add(ByteBuffer.allocateDirect(1 << 20).slice());
                break;
            case "waste":
                for (int i = 0; i < 20_000; i++) ROWS.add(new Row());
                break;
            case "chain":
                for (int i = 0; i < 300_000; i++) {
                    Link link = new Link();
                    link.next = chain;
                    chain = link;
                }
                break;
            case "shapes":
                shapes = new Object[] {
                    new Byte1(), new Byte2(), new Long3(), new Short4(), new Long1(), new Int2(), new PluginLoader(),
                    new Byte1[0], new Byte2[1], new Long3[2], new Short4[3], new float[3], new double[3],
                    new SoftReference<>(new Softly()), new Thread() {},
                };
                break;
            case "garbage":
                shapes = new Object[] {new WeakReference<>(new Weakly()), new Garbage()};
                shapes[1] = null;
                break;
            case "deadlock":
                ReentrantLock left = new ReentrantLock(), right = new ReentrantLock();
                Phaser both = new Phaser(2);
                daemon(() -> deadlock(left, right, both), "gauche-\u03b1").start();
                daemon(() -> deadlock(right, left, both), "droite").start();
                while (!left.hasQueuedThreads() || !right.hasQueuedThreads()) Thread.sleep(10);
                Thread.sleep(200);
                break;
            case "healthy":
                break;
            default:
                throw new IllegalArgumentException(fault);
        }
    }

    static String histogram() throws Exception {
        ObjectName commands = new ObjectName("com.sun.management:type=DiagnosticCommand");
        return (String) ManagementFactory.getPlatformMBeanServer()
            .invoke(commands, "gcClassHistogram", new Object[] {null}, new String[] {String[].class.getName()});
    }

    public static void main(String[] args) throws Exception {
        HotSpotDiagnosticMXBean jvm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        for (String fault : args[0].split(",")) plant(fault);
        boolean collects = !args[0].contains("garbage");
        if (args[0].contains("shapes")) {
            // The first round loads the classes that the second would otherwise add between histogram and dump.
            for (int i = 0; i < 2; i++) Files.write(Paths.get(args[1] + ".txt"), histogram().getBytes("UTF-8"));
        }
        jvm.dumpHeap(args[1] + ".hprof", collects);
    }
}
