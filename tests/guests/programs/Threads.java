import java.util.concurrent.atomic.AtomicInteger;

/** The JVM catches a null pointer with SIGSEGV, and stops its threads for a collection. */
public class Threads {
    public static void main(String[] arguments) throws Exception {
        AtomicInteger caught = new AtomicInteger();
        Thread[] threads = new Thread[8];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(() -> {
                try {
                    for (int round = 100000; ; round--) (round > 0 ? new byte[1000] : null).hashCode();
                } catch (NullPointerException expected) {
                    System.gc();
                    caught.incrementAndGet();
                }
            });
            threads[i].start();
        }
        for (Thread thread : threads) thread.join();
        System.out.println("caught " + caught + ", child gave " + new ProcessBuilder("true").start().waitFor());
    }
}
