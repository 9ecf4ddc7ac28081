package shop;

import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
record CatalogController(ProductRepository products, ExchangeRates rates, Paginator paginator, ReportService reports) {
    @GetMapping("/product")
    ProductRepository.Product product(int id) {
        return products.find(id);
    }

    @GetMapping("/price")
    double price(int cents, String currency) {
        return cents * rates.rate(currency);
    }

    @GetMapping("/pages")
    long pages(int size) {
        return paginator.countPages(100, size);
    }

    @GetMapping("/report")
    String report() throws Exception {
        return reports.monthly();
    }
}
