package shop;

import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import org.springframework.stereotype.Service;

/** Planted fault: a rate is refreshed under the monitor, and a slow answer is stale when it arrives. */
@Service
class ExchangeRates {
    private record Quote(double rate, Instant expiry) {}

    private final Map<String, Quote> quotes = new HashMap<>();
    private final RatesClient client;

    ExchangeRates(RatesClient client) {
        this.client = client;
    }

    synchronized double rate(String currency) {
        Instant now = Instant.now();
        Quote quote = quotes.get(currency);
        if (quote == null || quote.expiry().isBefore(now)) {
            quote = new Quote(client.fetch(currency), now.plusSeconds(1));
            quotes.put(currency, quote);
        }
        return quote.rate();
    }
}
