import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Virtual threads that stay where they are put. Its first argument is how many queue for a lock. With a second, there is
 * also a mounted one, and a monitor that each sort of thread holds against the other.
 */
public class Virtual {
    static class Ledger {}

    static class Stock {}

    static final Ledger ledger = new Ledger();
    static final Stock stock = new Stock();
    static final ReentrantLock orders = new ReentrantLock();

    static void rest() {
        while (true) LockSupport.park();
    }

    static void order() {
        orders.lock();
    }

    static void hold(Object monitor) {
        synchronized (monitor) {
            rest();
        }
    }

    static void read(CountDownLatch mounted) {
        mounted.countDown();
        try {
            new java.io.FileInputStream(java.io.FileDescriptor.in).read();
        } catch (java.io.IOException ignored) {
        }
    }

    static void settle(Thread.Builder builder, String name, Runnable task) throws InterruptedException {
        Thread thread = builder.name(name).start(task);
        while (thread.getState() == Thread.State.RUNNABLE) Thread.yield();
    }

    public static void main(String[] arguments) throws InterruptedException {
        orders.lock();
        for (int count = Integer.parseInt(arguments[0]); count > 0; count--) settle(Thread.ofVirtual(), "", Virtual::order);
        if (arguments.length > 1) {
            settle(Thread.ofVirtual(), "virtual-holder", () -> hold(ledger));
            settle(Thread.ofPlatform(), "platform-waiter", () -> hold(ledger));
            settle(Thread.ofPlatform(), "platform-holder", () -> hold(stock));
            settle(Thread.ofVirtual(), "virtual-waiter", () -> hold(stock));
            CountDownLatch mounted = new CountDownLatch(1);
            Thread.ofVirtual().name("reader").start(() -> read(mounted));
            mounted.await();
        }
        System.out.println("ready");
        rest();
    }
}
