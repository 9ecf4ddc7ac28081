package shop;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Repository;

@Repository
class ProductRepository {
    record Product(String name, int cents) {}

    private final JdbcTemplate jdbc;

    ProductRepository(JdbcTemplate jdbc) {
        this.jdbc = jdbc;
    }

    Product find(int id) {
        return jdbc.queryForObject(
                "SELECT name, cents FROM product WHERE id = ?",
                (row, number) -> new Product(row.getString(1), row.getInt(2)),
                id);
    }
}
