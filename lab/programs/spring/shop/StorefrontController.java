package shop;

import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
record StorefrontController(
        Baskets baskets, ProductPages pages, Thumbnails thumbnails, RefundService refunds, PriceFeed prices,
        SearchService search, SupplierImports imports) {
    @GetMapping("/catalog")
    int catalog(int products) {
        return String.join("\n", Tiles.of("catalog", products)).length();
    }

    @GetMapping("/basket")
    int basket(String customer) {
        return baskets.open(customer);
    }

    @GetMapping("/page")
    int page(int product) {
        return pages.of(product).length();
    }

    @GetMapping("/thumbnail")
    int thumbnail(int product) {
        return thumbnails.of(product).length;
    }

    @GetMapping("/visit")
    int visit(String visitor) {
        return Visits.of(visitor).recommendations().size();
    }

    @GetMapping("/refund")
    int refund(String key) {
        return refunds.refund(key).length;
    }

    @GetMapping("/chart")
    double chart(int product) {
        PriceChart chart = new PriceChart(product, prices);
        return chart.average();
    }

    @GetMapping("/search")
    int search(String words) {
        return search.find(words).size();
    }

    @GetMapping("/import")
    String importPrices(String supplier) throws ReflectiveOperationException {
        return imports.read(supplier, "{product: 7, cents: 700}").toString();
    }
}
