package shop;

import java.io.IOException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import javax.sql.DataSource;

/** Planted fault: a reservation keeps its connection while it calls the supplier. */
record StockRepository(DataSource database, SupplierClient supplier) {
    int level(int item) throws SQLException {
        try (Connection connection = database.getConnection();
                PreparedStatement query = connection.prepareStatement("SELECT units FROM stock WHERE item = ?")) {
            query.setInt(1, item);
            ResultSet rows = query.executeQuery();
            return rows.next() ? rows.getInt(1) : 0;
        }
    }

    int reserve(int item) throws SQLException, IOException {
        try (Connection connection = database.getConnection();
                PreparedStatement insert = connection.prepareStatement("INSERT INTO reservation VALUES (?, ?)")) {
            insert.setInt(1, item);
            insert.setString(2, supplier.order(item));
            return insert.executeUpdate();
        }
    }
}
