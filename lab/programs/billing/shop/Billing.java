package shop;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;
import java.util.function.IntUnaryOperator;

/** A service for JDK 8, on the JDK's own HTTP server. */
public class Billing {
    public static void main(String[] args) throws IOException {
        int port = Integer.parseInt(System.getenv("SERVER_PORT"));
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 0);
        route(server, "/statement", lines -> new Invoice(0, lines).total());
        route(server, "/draft", new Drafts()::open);
        route(server, "/invoice", InvoiceArchive::issue);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
    }

    private static void route(HttpServer server, String path, IntUnaryOperator answer) {
        server.createContext(path, exchange -> {
            int id = Integer.parseInt(exchange.getRequestURI().getQuery().substring("id=".length()));
            byte[] body = Integer.toString(answer.applyAsInt(id)).getBytes(StandardCharsets.UTF_8);
            exchange.sendResponseHeaders(200, body.length);
            try (OutputStream out = exchange.getResponseBody()) {
                out.write(body);
            }
        });
    }
}
