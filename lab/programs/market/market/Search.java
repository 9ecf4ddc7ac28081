package market;

import com.google.common.base.Splitter;
import com.google.common.collect.ArrayListMultimap;
import com.google.common.collect.ListMultimap;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import market.Fixtures.Line;
import market.Fixtures.Product;

final class Search {
    private static final Splitter WORDS = Splitter.on(' ').omitEmptyStrings();

    private final Fixtures data;
    private final ListMultimap<String, Product> index = ArrayListMultimap.create();

    Search(Fixtures data) {
        this.data = data;
        for (Product product : data.products) {
            for (String word : WORDS.split(product.title())) index.put(word, product);
        }
    }

    int find(int request) {
        String query = data.products.get(request).title();
        return rank(score(query)).get(0).id();
    }

    int suggest(int request) {
        String typed = data.words.get(request).substring(1);
        int best = Integer.MAX_VALUE;
        for (String word : data.words) best = Math.min(best, editDistance(typed, word));
        return best;
    }

    int related(int request) {
        List<Product> candidates = new ArrayList<>();
        for (Line line : data.orders.get(request).lines().subList(0, 4)) {
            for (String word : WORDS.split(line.title())) candidates.addAll(index.get(word));
        }
        return distinct(candidates).size();
    }

    private Map<Product, Double> score(String query) {
        Map<Product, Double> scores = new HashMap<>();
        for (String word : WORDS.split(query)) {
            List<Product> matches = index.get(word);
            for (Product product : matches) scores.merge(product, rarity(matches.size()), Double::sum);
        }
        return scores;
    }

    private double rarity(int matches) {
        return Math.log((double) data.products.size() / matches);
    }

    private List<Product> rank(Map<Product, Double> scores) {
        List<Product> ranked = new ArrayList<>(scores.keySet());
        ranked.sort(Comparator.<Product, Double>comparing(scores::get).reversed().thenComparing(Product::title));
        return ranked;
    }

    private int editDistance(String typed, String word) {
        int[] row = new int[word.length() + 1];
        for (int j = 0; j < row.length; j++) row[j] = j;
        for (int i = 1; i <= typed.length(); i++) {
            int diagonal = row[0]++;
            for (int j = 1; j < row.length; j++) {
                int replaced = diagonal + (typed.charAt(i - 1) == word.charAt(j - 1) ? 0 : 1);
                diagonal = row[j];
                row[j] = Math.min(replaced, Math.min(row[j], row[j - 1]) + 1);
            }
        }
        return row[word.length()];
    }

    private Collection<Integer> distinct(List<Product> products) {
        Collection<Integer> seen = new LinkedHashSet<>();
        for (Product product : products) {
            if (!seen.contains(product.id())) seen.add(product.id());
        }
        return seen;
    }
}
