package market;

import java.util.ArrayList;
import java.util.List;
import market.Fixtures.Line;
import market.Fixtures.Order;
import org.commonmark.parser.Parser;
import org.commonmark.renderer.html.HtmlRenderer;
import org.jsoup.Jsoup;
import org.jsoup.nodes.Element;

final class Listings {
    private final Parser markdown = Parser.builder().build();
    private final HtmlRenderer renderer = HtmlRenderer.builder().build();
    private final List<String> sources = new ArrayList<>();
    private final List<String> pages = new ArrayList<>();

    Listings(Fixtures data) {
        for (Order order : data.orders) {
            StringBuilder text = new StringBuilder("# " + data.phrase(3) + "\n\n" + data.phrase(40) + "\n\n");
            for (Line line : order.lines()) {
                text.append("- [" + line.title() + "](/p/" + line.product() + ") at **" + line.cents() + "**\n");
            }
            sources.add(text.toString());
            pages.add(render(text.toString()));
        }
    }

    int describe(int request) {
        return render(sources.get(request)).length();
    }

    int preview(int request) {
        String text = plainText(pages.get(request));
        return text.lastIndexOf(' ', 200);
    }

    int checkLinks(int request) {
        return (int) links(pages.get(request)).stream().filter(link -> link.startsWith("/p/")).count();
    }

    int rivalPrices(int request) {
        return prices(pages.get(request)).stream().min(Integer::compare).orElse(0);
    }

    private String render(String source) {
        return renderer.render(markdown.parse(source));
    }

    private String plainText(String page) {
        return Jsoup.parse(page).text();
    }

    private List<String> links(String page) {
        return Jsoup.parse(page).select("a[href]").eachAttr("href");
    }

    private List<Integer> prices(String page) {
        List<Integer> prices = new ArrayList<>();
        for (Element price : Jsoup.parse(page).select("li > strong")) prices.add(Integer.parseInt(price.text()));
        return prices;
    }
}
