/** Says that it has started, and stays there to be dumped. */
public class Idle {
    public static void main(String[] arguments) throws InterruptedException {
        System.out.println("ready");
        Thread.sleep(3_600_000);
    }
}
