package shop;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import javax.sql.DataSource;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManager;

class WarehouseServlet extends HttpServlet {
    private final String partners;
    private final SupplierClient supplier;
    private final StockRepository stock;
    private final CarrierClient carrier;
    private final LabelService labels;
    private final ExportService exports;
    private final EventDispatcher events;
    private final RoutePlanner routes = new RoutePlanner();
    private final StockFeed feed = new StockFeed();
    private final Outbox outbox;
    private final PickLists pickLists = new PickLists();
    private final ManifestService manifests = new ManifestService();
    private final CameraLinks cameras = new CameraLinks();
    private final PartnerFeeds partnerFeeds = new PartnerFeeds();
    private final RoadMap roads = new RoadMap(Integer.parseInt(System.getenv().getOrDefault("JUNCTIONS", "1000")));

    WarehouseServlet(DataSource database, String partners) {
        PoolingHttpClientConnectionManager connections = new PoolingHttpClientConnectionManager();
        connections.setMaxTotal(100);
        connections.setDefaultMaxPerRoute(100);
        HttpClient http = HttpClients.custom().setConnectionManager(connections).disableAutomaticRetries().build();
        this.partners = partners;
        supplier = new SupplierClient(http, partners);
        stock = new StockRepository(database, supplier);
        carrier = new CarrierClient(HttpClients.createDefault(), partners);
        labels = new LabelService(http, partners);
        exports = new ExportService(new ArchiveClient(http, partners));
        events = new EventDispatcher(http, partners);
        outbox = new Outbox(http, partners);
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws ServletException {
        try {
            int id = Integer.parseInt(request.getParameter("id"));
            Object answer = switch (request.getPathInfo()) {
                case "/stock" -> stock.level(id);
                case "/reserve" -> stock.reserve(id);
                case "/price" -> supplier.price(id);
                case "/restock" -> supplier.restock(id);
                case "/track" -> carrier.track(id);
                case "/label" -> labels.label(id);
                case "/export" -> exports.export(id);
                case "/ship" -> events.publish(id);
                case "/route" -> routes.plan(id);
                case "/subscribe" -> feed.subscribe(id);
                case "/declare" -> new CustomsSession(partners).declare(id);
                case "/inventory" -> Documents.pages("Inventory", id).size();
                case "/pick" -> pickLists.start(id);
                case "/scan" -> ScanHistory.unload(id);
                case "/manifest" -> manifests.issue(id).pages().size();
                case "/notify" -> outbox.add(id);
                case "/camera" -> cameras.connect(id);
                case "/feed" -> partnerFeeds.send(id);
                case "/close-road" -> roads.close(id);
                default -> throw new IllegalArgumentException("No such page: " + request.getPathInfo());
            };
            response.getWriter().print(answer);
        } catch (Exception error) {
            throw new ServletException(error);
        }
    }
}
