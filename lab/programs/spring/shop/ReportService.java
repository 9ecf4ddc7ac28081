package shop;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;
import org.springframework.stereotype.Service;

/** Planted fault: a report and its sections share one pool, so four reports at once leave no worker for a section. */
@Service
class ReportService {
    private final ExecutorService workers = Executors.newFixedThreadPool(4, new CustomizableThreadFactory("reports-"));
    private final ProductRepository products;
    private final RatesClient rates;

    ReportService(ProductRepository products, RatesClient rates) {
        this.products = products;
        this.rates = rates;
    }

    String monthly() throws ExecutionException, InterruptedException {
        return workers.submit(this::assemble).get();
    }

    private String assemble() throws ExecutionException, InterruptedException {
        double rate = rates.fetch("EUR");
        List<Future<String>> sections = new ArrayList<>();
        for (int product : List.of(1, 2, 3)) {
            sections.add(workers.submit(() -> "Sales: " + products.find(product).cents() * rate));
        }
        StringBuilder report = new StringBuilder();
        for (Future<String> section : sections) {
            report.append(section.get()).append('\n');
        }
        return report.toString();
    }
}
