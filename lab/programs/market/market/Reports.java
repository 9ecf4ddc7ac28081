package market;

import java.io.IOException;
import java.io.StringReader;
import java.time.LocalDate;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import market.Fixtures.Line;
import market.Fixtures.Order;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVRecord;

final class Reports {
    private static final DateTimeFormatter DAY = DateTimeFormatter.ofPattern("dd.MM.yyyy");
    private static final CSVFormat FEED = CSVFormat.DEFAULT.withFirstRecordAsHeader();

    private final Fixtures data;
    private final List<String> feeds = new ArrayList<>();

    Reports(Fixtures data) {
        this.data = data;
        for (int i = 0; i < Fixtures.VARIANTS; i++) {
            feeds.add(lines(data.page(i, 4)).stream()
                    .map(line -> line.product() + ",\"" + line.title() + "\"," + line.quantity())
                    .collect(Collectors.joining("\n", "id,title,count\n", "\n")));
        }
    }

    int importStock(int request) throws IOException {
        return readFeed(feeds.get(request)).size();
    }

    int sales(int request) {
        return byCategory(lines(data.page(request, 20))).size();
    }

    int statement(int request) {
        List<String> rows = new ArrayList<>();
        for (Line line : lines(data.page(request, 8))) rows.add(row(line));
        return layOut(rows).length();
    }

    private Map<String, Integer> readFeed(String feed) throws IOException {
        Map<String, Integer> counts = new TreeMap<>();
        for (CSVRecord record : FEED.parse(new StringReader(feed))) {
            counts.put(record.get("id"), Integer.valueOf(record.get("count")));
        }
        return counts;
    }

    private List<Line> lines(List<Order> orders) {
        return orders.stream().flatMap(order -> order.lines().stream()).toList();
    }

    private Map<String, Long> byCategory(List<Line> lines) {
        return lines.stream().collect(Collectors.groupingBy(
                line -> data.products.get(line.product()).category(),
                TreeMap::new,
                Collectors.summingLong(Line::cents)));
    }

    private String row(Line line) {
        return DAY.format(LocalDate.ofEpochDay(20000 + line.product())) + "  " + line.title() + "  " + line.cents();
    }

    private String layOut(List<String> rows) {
        StringBuilder text = new StringBuilder();
        for (String row : rows) text.append(row).append('\n');
        return text.toString();
    }
}
