package shop;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.stereotype.Service;

/** Planted fault: opposite transfers lock two wallets in opposite orders. */
@Service
class WalletService {
    private static class Wallet {
        long cents;
    }

    private final Map<String, Wallet> wallets = new ConcurrentHashMap<>();
    private final FraudClient fraud;

    WalletService(FraudClient fraud) {
        this.fraud = fraud;
    }

    void transfer(String from, String to, long cents) {
        Wallet payer = wallets.computeIfAbsent(from, key -> new Wallet());
        Wallet payee = wallets.computeIfAbsent(to, key -> new Wallet());
        synchronized (payer) {
            if (fraud.score(from) > 50) {
                throw new IllegalStateException("The transfer from " + from + " was refused");
            }
            synchronized (payee) {
                payer.cents -= cents;
                payee.cents += cents;
            }
        }
    }
}
