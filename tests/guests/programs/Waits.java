// Allocates on a thread of its own until stdin ends.
public class Waits {
    public static void main(String[] arguments) throws Exception {
        Thread worker = new Thread(() -> {
            while (true) new StringBuilder("garbage").append(System.nanoTime()).toString().hashCode();
        });
        worker.setDaemon(true);
        worker.start();
        System.out.println("ready");
        System.in.read();
    }
}
