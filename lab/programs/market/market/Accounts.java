package market;

import com.google.common.hash.Hashing;
import com.google.common.io.BaseEncoding;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import java.util.regex.Pattern;
import market.Fixtures.Order;

final class Accounts {
    private static final Pattern EMAIL = Pattern.compile("[a-z0-9._%+-]+@[a-z0-9.-]+\\.[a-z]{2,}");
    private static final Pattern POSTCODE = Pattern.compile("[A-Z]{1,2}[0-9][A-Z0-9]? ?[0-9][A-Z]{2}");

    private final Fixtures data;

    Accounts(Fixtures data) {
        this.data = data;
    }

    int signUp(int request) {
        int accepted = 0;
        for (Order order : data.page(request, 30)) {
            if (validEmail(order.email()) && validPostcode(order.postcode())) accepted += token(order.email()).length();
        }
        return accepted;
    }

    int logIn(int request) {
        String email = data.orders.get(request).email();
        return token(email).length() + stretch(email.getBytes(StandardCharsets.UTF_8))[0];
    }

    private boolean validEmail(String email) {
        return EMAIL.matcher(email.toLowerCase(Locale.ROOT)).matches();
    }

    private boolean validPostcode(String postcode) {
        return POSTCODE.matcher(postcode).matches();
    }

    private String token(String email) {
        return BaseEncoding.base64Url().encode(Hashing.murmur3_128().hashUnencodedChars(email).asBytes());
    }

    private byte[] stretch(byte[] secret) {
        for (int round = 0; round < 200; round++) secret = Hashing.sha256().hashBytes(secret).asBytes();
        return secret;
    }
}
