from sqlalchemy import create_engine, text

AMOUNT = text("SELECT cents FROM invoice WHERE number = :number")


class InvoiceRepository:
    def __init__(self, bank):
        self.bank = bank
        self.engine = create_engine("sqlite:///billing.db", pool_size=5, max_overflow=0)
        with self.engine.begin() as connection:
            connection.execute(text("CREATE TABLE invoice (number INTEGER PRIMARY KEY, cents INTEGER)"))
            connection.execute(text("INSERT INTO invoice VALUES (7, 2500)"))

    def amount(self, number):
        with self.engine.connect() as connection:
            return connection.scalar(AMOUNT, {"number": number})

    def settle(self, number):
        """Planted fault: it keeps its connection while it calls the bank."""
        with self.engine.begin() as connection:
            return self.bank.collect(connection.scalar(AMOUNT, {"number": number}))
