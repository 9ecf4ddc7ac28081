package shop;

import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/** Planted fault: all requests share one solver, under a lock. */
class RoutePlanner {
    private final Lock lock = new ReentrantLock();
    private final TourSolver solver = new TourSolver();

    int plan(int stops) {
        lock.lock();
        try {
            return solver.shortest(stops);
        } finally {
            lock.unlock();
        }
    }
}
