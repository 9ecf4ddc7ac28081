package shop;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import javax.sql.DataSource;
import org.springframework.stereotype.Component;

/** Planted fault: an unknown code leaks its connection. */
@Component
record CouponRepository(DataSource database) {
    int discount(String code) throws SQLException {
        Connection connection = database.getConnection();
        PreparedStatement query = connection.prepareStatement("SELECT percent FROM coupon WHERE code = ?");
        query.setString(1, code);
        ResultSet rows = query.executeQuery();
        if (!rows.next()) {
            return 0;
        }
        int percent = rows.getInt(1);
        connection.close();
        return percent;
    }
}
