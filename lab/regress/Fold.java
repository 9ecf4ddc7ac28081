import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordedMethod;
import jdk.jfr.consumer.RecordedStackTrace;
import jdk.jfr.consumer.RecordingFile;

/** Prints the CPU samples of each recording as folded stacks, and an empty line after each recording. */
public final class Fold {
    public static void main(String[] paths) throws Exception {
        for (String path : paths) {
            Map<RecordedStackTrace, Integer> samples = new HashMap<>();
            try (RecordingFile file = new RecordingFile(Path.of(path))) {
                while (file.hasMoreEvents()) {
                    RecordedEvent event = file.readEvent();
                    if (event.getEventType().getName().equals("jdk.ExecutionSample")) {
                        samples.merge(event.getStackTrace(), 1, Integer::sum);
                    }
                }
            }
            Map<RecordedMethod, String> names = new HashMap<>();
            StringBuilder text = new StringBuilder();
            samples.forEach((stack, count) -> text.append(fold(stack, names)).append(' ').append(count).append('\n'));
            System.out.println(text);
        }
    }

    private static String fold(RecordedStackTrace stack, Map<RecordedMethod, String> names) {
        if (stack == null) return "unknown";
        Deque<String> frames = new ArrayDeque<>();
        for (RecordedFrame frame : stack.getFrames()) {
            frames.push(names.computeIfAbsent(frame.getMethod(), each -> each.getType().getName() + "." + each.getName()));
        }
        return String.join(";", frames);
    }
}
