package market;

import java.util.List;

final class Router {
    interface Handler {
        int handle(int request) throws Exception;
    }

    record Route(String name, int weight, Handler handler) {}

    List<Route> routes() throws Exception {
        Fixtures data = new Fixtures();
        Orders orders = new Orders(data);
        Listings listings = new Listings(data);
        Accounts accounts = new Accounts(data);
        Search search = new Search(data);
        Reports reports = new Reports(data);
        Shipping shipping = new Shipping(data);
        return List.of(
                new Route("place", 361, orders::place),
                new Route("history", 104, orders::history),
                new Route("refund", 22, orders::refund),
                new Route("priceCart", 64, orders::priceCart),
                new Route("preview", 56, listings::preview),
                new Route("checkLinks", 56, listings::checkLinks),
                new Route("rivalPrices", 56, listings::rivalPrices),
                new Route("describe", 95, listings::describe),
                new Route("signUp", 62, accounts::signUp),
                new Route("logIn", 109, accounts::logIn),
                new Route("find", 28, search::find),
                new Route("suggest", 87, search::suggest),
                new Route("related", 95, search::related),
                new Route("importStock", 91, reports::importStock),
                new Route("sales", 136, reports::sales),
                new Route("statement", 85, reports::statement),
                new Route("quote", 136, shipping::quote),
                new Route("planTour", 138, shipping::planTour));
    }
}
