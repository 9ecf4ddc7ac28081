package shop;

import java.security.GeneralSecurityException;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
record AccountController(PasswordHasher hasher, FraudClient fraud, WalletService wallets, AuditTrail audit) {
    @GetMapping("/login")
    int login(String customer) throws GeneralSecurityException {
        return hasher.hash(customer, "correct horse").length;
    }

    @GetMapping("/risk")
    double risk(String customer) {
        return fraud.score(customer);
    }

    @GetMapping("/transfer")
    void transfer(String from, String to) {
        wallets.transfer(from, to, 100);
    }

    @GetMapping("/consent")
    void consent(String customer) {
        audit.record(customer, "I agree to the terms of sale. ".repeat(60));
    }
}
