package shop;

import java.util.ArrayList;
import java.util.List;

/** Planted fault: nothing clears the context when a request ends, and the server's threads are pooled. */
final class RequestContext {
    private record Step(String name, Object result) {}

    private static final ThreadLocal<RequestContext> CURRENT = ThreadLocal.withInitial(RequestContext::new);

    private final List<Step> steps = new ArrayList<>();

    static RequestContext current() {
        return CURRENT.get();
    }

    /** Notes a result, for the report that is written if the request fails. */
    <T> T note(String name, T result) {
        steps.add(new Step(name, result));
        return result;
    }
}
