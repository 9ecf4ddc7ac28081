package shop;

import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.Statement;
import org.apache.commons.dbcp2.BasicDataSource;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

public class Warehouse {
    public static void main(String[] args) throws Exception {
        BasicDataSource database = new BasicDataSource();
        database.setUrl("jdbc:h2:mem:warehouse;DB_CLOSE_DELAY=-1");
        database.setMaxTotal(6);
        try (Connection connection = database.getConnection();
                Statement statement = connection.createStatement()) {
            statement.execute("CREATE TABLE stock AS SELECT x item, 50 units FROM SYSTEM_RANGE(1, 100)");
            statement.execute("CREATE TABLE reservation (item INT, reference VARCHAR(40))");
        }

        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new WarehouseServlet(database, System.getenv("PARTNERS")), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("SERVER_PORT"))));
        server.setHandler(context);
        server.start();
        server.join();
    }
}
